"""The map that the drone's next request is likely to be searched on, for servers to hold ready."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from grid_planner import Planner, PlanningError
from map_monitor.keeper import MapKeeper

_SHORTEST_PAUSE = 0.5  # seconds between two views of a live sensor
_PAUSE_A_BUILD = 12.0  # so that building them takes a small share of one core
_log = logging.getLogger(__name__)


class LiveView:
    """Calls `follow` with the base, or with the sensed points at the drone's height laid on it."""

    def __init__(self, maps: MapKeeper, follow: Callable[[Planner], object]) -> None:
        self._maps, self._follow = maps, follow
        self._changed, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        """Begin to follow the map and the sensed points."""
        self._maps.watch(self._on_change)
        self._on_change()
        self._thread.start()

    def close(self) -> None:
        """Stop following them."""
        self._closed.set()
        self._changed.set()
        self._thread.join()

    def _on_change(self) -> None:
        with contextlib.suppress(PlanningError):
            state = self._maps.latest()
            if state.validator is state.planner.validator:
                self._follow(state.planner)
        self._changed.set()

    def _run(self) -> None:
        while self._changed.wait() and not self._closed.is_set():
            self._changed.clear()
            began = time.thread_time()
            try:
                state, level = self._maps.current(), (0.0, 0.0, self._maps.drone_height)
                self._follow(self._maps.for_route(state, state.slab(level, level)).planner)
            except PlanningError:
                continue
            except Exception:
                _log.exception("The servers' map could not be brought up to date")
            self._closed.wait(max(_SHORTEST_PAUSE, _PAUSE_A_BUILD * (time.thread_time() - began)))
