"""Prepares, in the background, the maps on a server that are much used and hold still."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from cloud_bridge import heap
from cloud_bridge.server.map_store import CachedPlanner, MapStore
from grid_planner import Cancelled, Site
from grid_planner.search.landmarks import BYTES_A_CELL
from grid_planner.warming import warm_up_sites

FEWEST_SEARCHES = 8
STILL_SECONDS = 5.0
# About a fiftieth of what preparing takes: the core that does it would otherwise be idle.
SEARCH_SECONDS_A_CELL = 5e-8
_log = logging.getLogger(__name__)


class Preparer:
    """Prepares, on idle cores, the maps that drones are planning on.

    Tables belong to one immutable version, so a change can never make them stale.
    """

    def __init__(self, store: MapStore, has_free_core: Callable[[], bool]) -> None:
        self._store, self._has_free_core = store, has_free_core
        self._closed = threading.Event()
        self._target: CachedPlanner | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Cancel any preparation, and wait for it to end."""
        self._closed.set()
        self._thread.join()

    def is_set(self) -> bool:
        """Whether the preparation is cancelled. It blocks while searches need the cores."""
        while not self._has_free_core() and not self._closed.wait(0.005):
            pass
        return self._closed.is_set() or self._target not in self._store.all_current()

    def _run(self) -> None:
        tables = 0
        while not self._closed.wait(0.5):
            before, tables = tables, self._store.prepared_count()
            if tables < before:
                heap.trim()
            if any(isinstance(held.planner.grid, Site) for held in self._store.all_current()):
                warm_up_sites()
            worthy = filter(self._is_worthy, self._store.all_current())
            self._target = max(worthy, key=lambda held: held.search_seconds, default=None)
            if self._target is not None:
                with contextlib.suppress(Cancelled, MemoryError):
                    self._target.planner.prepare(cancel=self)
                    _log.info("Prepared %s", self._target.planner.grid)
                self._target = None

    def _is_worthy(self, held: CachedPlanner) -> bool:
        cells = held.planner.grid.size
        return (
            not held.planner.prepared
            and not isinstance(held.planner.grid, Site)
            and held.searches >= FEWEST_SEARCHES
            and held.search_seconds >= cells * SEARCH_SECONDS_A_CELL
            and time.monotonic() - held.since >= STILL_SECONDS
            and self._store.used_bytes() + cells * BYTES_A_CELL <= self._store.budget_bytes
        )
