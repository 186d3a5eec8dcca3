"""The newest map, ready to plan on."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable
from typing import NamedTuple

from grid_planner import Grid, InvalidMap, Planner, PlannerSettings, PlanningError
from map_monitor.depth import DepthModel
from map_monitor.occupancy import Occupancy
from offload_core.codes import NoMap, as_planning_error
from offload_core.place import Request

_log = logging.getLogger(__name__)


class MapState(NamedTuple):
    planner: Planner
    frame: str
    occupancy: float  # %
    depth_model: DepthModel

    def predicted_depth(self, request: Request) -> float:
        """In cells."""
        start, goal = request.start, request.goal
        straight = math.dist(start[: len(goal)], goal[: len(start)]) / self.planner.grid.resolution
        return self.depth_model.predict(straight, self.occupancy)


class MapKeeper:
    def __init__(self, settings: PlannerSettings, depth_model: DepthModel | None = None) -> None:
        self._settings = settings
        self._depth_model = depth_model or DepthModel()
        self._occupancy = Occupancy(settings)
        self._lock = threading.RLock()
        self._state: MapState | None = None
        self._fault: PlanningError | None = NoMap("no map has arrived on `map` yet")
        self._listeners: list[Callable[[MapState], object]] = []

    def current(self) -> MapState:
        """Waits for a map that has arrived but is still being built, so that none is overlooked."""
        with self._lock:
            if self._fault is not None or self._state is None:
                raise type(self._fault or NoMap())(str(self._fault))
            return self._state

    def listen(self, listener: Callable[[MapState], object]) -> None:
        """Call it with each version, in order, starting with the present one. It must not block."""
        with self._lock:
            self._listeners.append(listener)
            if self._state is not None:
                listener(self._state)

    def set(self, grid: Grid, frame: str = "map") -> None:
        self.receive(lambda: (grid, frame))

    def amend(self, change: Callable[[Grid], Grid]) -> None:
        """Change the present map, if there is a usable one."""
        with self._lock:
            if self._fault is None and (state := self._state) is not None:
                self.receive(lambda: (change(state.planner.grid), state.frame))

    def receive(self, read: Callable[[], tuple[Grid, str]]) -> None:
        """Take the map and frame that `read` returns.

        After a bad map, requests fail until a good one comes: the last good one is out of date.
        """
        with self._lock:
            try:
                state = self._state_for(*read())
            except Exception as error:  # even for lack of memory, the old map must not stay in use
                cause = str(as_planning_error(error))
                fault = error if isinstance(error, InvalidMap) else InvalidMap(cause)
                if str(fault) != str(self._fault):
                    _log.error("The map cannot be used: %s", fault)
                self._fault = fault
                return
            changed, self._state, self._fault = state != self._state, state, None
            for listener in self._listeners if changed else ():
                listener(state)

    def _state_for(self, grid: Grid, frame: str) -> MapState:
        if self._state is None:
            planner = Planner(grid, self._settings)
        else:
            planner = self._state.planner.for_grid(grid.following(self._state.planner.grid))
        return MapState(planner, frame, self._occupancy.percent_of(planner.grid), self._depth_model)
