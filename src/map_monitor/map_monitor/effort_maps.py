"""Keeps an `EffortMap` near enough to the newest map, building it off the requests' path."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence

from grid_planner import Grid, Planner
from map_monitor.effort import EffortMap, warm_up
from offload_core.jobs.job import Effort

_REBUILD_SECONDS = 20.0
_CHANGED_ENOUGH = 0.02  # of the tiles


class EffortMaps:
    """Estimates searches on a changing map, and never makes a request wait for a build."""

    def __init__(self) -> None:
        self._map: EffortMap | None = None
        self._seen: Grid | None = None
        self._built = -math.inf
        self._building = threading.Lock()

    def follow(self, planner: Planner) -> None:
        """Start to build the model for this version, if the present one is too far from it."""
        grid, known = planner.grid, self._map
        if known is not None and known.grid.geometry == grid.geometry:
            changed = (known.grid.layer.stamps != grid.layer.stamps).mean()
            if changed < _CHANGED_ENOUGH or (
                changed < 0.5 and time.monotonic() < self._built + _REBUILD_SECONDS
            ):
                self._seen = grid
                return
        if self._building.acquire(blocking=False):
            self._seen = grid
            threading.Thread(target=self._build, args=(planner,)).start()

    def wait(self) -> None:
        """Block until any build under way has ended."""
        with self._building:
            pass

    def estimate(self, planner: Planner, start: Sequence[float], goal: Sequence[float]) -> Effort:
        """How much work a search should be; a guess from its distance until there is a model."""
        if planner.grid is not self._seen:
            self.follow(planner)
        if (known := self._map) is not None:
            return known.estimate(start, goal)
        distance = math.dist(start[:2], goal[:2]) / planner.grid.resolution
        distance = distance if distance < planner.grid.size else 0.0  # off the map, or NaN
        return Effort(min(distance**2, planner.grid.size) / 3, distance, 1.2)

    def _build(self, planner: Planner) -> None:
        try:
            warm_up()
            self._map = EffortMap(planner)
            self._built = time.monotonic()
        finally:
            self._building.release()
