"""The newest map: the base, and the sensed points that lie over it."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from grid_planner import (
    Cancelled,
    Grid,
    InvalidMap,
    Planner,
    PlannerSettings,
    PlanningError,
    Site,
    TimedOut,
)
from grid_planner.maps.sensed import NOTHING_SENSED, Sensed, Slab
from grid_planner.validator import Validator
from map_monitor.depth import DepthModel
from map_monitor.occupancy import Occupancy
from offload_core.cancellation import Cancellation
from offload_core.codes import NoMap, as_planning_error
from offload_geo.geozones import GeoZone, placed_on
from offload_geo.zone_files import autopilot_fence

_LONGEST_BUILD = 1.0  # seconds for which the last map still counts as the newest
_LEVEL = 0.2  # metres by which a level path's ends may differ
_log = logging.getLogger(__name__)


class MapState(NamedTuple):
    """One version of the layered map. Each has a validator of its own."""

    planner: Planner  # it searches the base alone, unless it came from `for_route`
    validator: Validator  # for every layer
    frame: str
    occupancy: float  # % of the base
    depth_model: DepthModel

    def predicted_depth(self, start: Sequence[float], goal: Sequence[float]) -> float:
        """The paper's prediction of a path's length, in cells."""
        straight = math.dist(start[: len(goal)], goal[: len(start)]) / self.planner.grid.resolution
        return self.depth_model.predict(straight, self.occupancy)

    def with_sensed(self, sensed: Sensed) -> MapState:
        """The same base, under other sensed points."""
        return self._replace(validator=self.validator.with_sensed(sensed, self.validator.band))

    def slab(
        self, start: Sequence[float], goal: Sequence[float], *, cautious: bool = False
    ) -> Slab | None:
        """The heights at which sensed points are in a route's way; None if nothing was sensed.

        For a route that slopes they are a guess, which its path must be checked against, unless
        `cautious` asks for all the heights between its ends.
        """
        validator = self.validator
        if not len(validator.sensed.boxes):
            return None
        low, high = sorted((*start[2:3], *goal[2:3]) * 2 or (-math.inf, math.inf) * 2)[::3]
        if not self.planner.grid.flat:
            low = high = 0.0
        elif high - low > _LEVEL and len(start) == len(goal) == 3 and not cautious:
            a, b = ((float(x), float(y), float(z)) for x, y, z in (start, goal))
            return Slab(a, b, validator.band, True)
        return Slab((0.0, 0.0, float(low)), (0.0, 0.0, float(high)), validator.band, False)


class MapKeeper:
    """Holds the newest version of each layer. A new base erases no sensed point."""

    def __init__(self, settings: PlannerSettings, depth_model: DepthModel | None = None) -> None:
        self.settings = settings
        self._depth_model = depth_model or DepthModel()
        self._occupancy = Occupancy(settings)
        self._building = threading.RLock()  # keeps two sources of maps apart; no reader takes it
        self._built = Cancellation()  # set once the base that is being built is ready
        self._built.set()
        self.ignored: dict[str, str] = {}  # for each second source of maps, what to tell the user
        self.drone_height = 0.0  # when the last cloud was taken
        self._building_since: float | None = None
        self._base: MapState | None = None
        self._fault: PlanningError | None = NoMap("no map has arrived on `map` yet")
        self._sensed = NOTHING_SENSED, "", 0.0
        self._zones: Sequence[GeoZone] | InvalidMap = ()
        self._fence: tuple[Sequence[Sequence[float]], float] = (), math.inf
        self._given: tuple[Grid, str] | None = None  # the base and frame, before any zones
        self._layered: tuple[MapState, Sensed, MapState] | None = None
        self._searched: tuple[Validator, Slab, Planner] | None = None
        self._listeners: list[Callable[[MapState], object]] = []
        self._watchers: list[Callable[[], object]] = []

    def current(self, deadline: float = math.inf, cancel: Cancellation | None = None) -> MapState:
        """The newest map. It waits for one that is being built, so that none is overlooked.

        Raises `TimedOut` at the deadline, by time.monotonic(), and `Cancelled` after a cancel.
        """
        if not (built := self._built).is_set():
            woken, seconds = threading.Event(), deadline - time.monotonic()
            for each in filter(None, (built, cancel)):
                each.on_set(woken.set)
            if not woken.wait(min(seconds, threading.TIMEOUT_MAX)):
                raise TimedOut("the request's time ran out while a new map was being read")
            if not built.is_set():
                raise Cancelled("the request was cancelled")
        return self._newest()

    def latest(self) -> MapState:
        """The newest map, at once. It raises `NoMap` if a newer one is taking long to build."""
        since = self._building_since
        if since is not None and time.monotonic() - since > _LONGEST_BUILD:
            raise NoMap("a new map has arrived, and is still being read")
        return self._newest()

    def for_route(self, state: MapState, slab: Slab | None) -> MapState:
        """That version, with a planner that avoids the sensed points in one of its `slab`s."""
        if slab is None:
            return state
        last = self._searched
        if last is None or last[0] is not state.validator or last[1] != slab:
            planner = state.planner.with_sensed(state.validator.sensed, slab, last and last[2])
            self._searched = last = state.validator, slab, planner
        return state._replace(planner=last[2])

    def listen(self, listener: Callable[[MapState], object]) -> None:
        """Call a listener with each base, in order, from the present one. It must not block."""
        with self._building:
            self._listeners.append(listener)
            if self._base is not None:
                listener(self._base)

    def watch(self, watcher: Callable[[], object]) -> None:
        """Call a watcher after any change to any layer. It must not block."""
        self._watchers.append(watcher)

    def set(self, grid: Grid, frame: str = "map") -> None:
        """Replace the base."""
        self.receive(lambda: (grid, frame))

    def set_sensed(self, sensed: Sensed, frame: str, band: float) -> None:
        """Replace the sensed points, which count on any base in that frame."""
        if sensed is not self._sensed[0] or frame != self._sensed[1]:
            self._sensed = sensed, frame, band
            self._tell_watchers()

    def set_zones(self, read: Callable[[], Sequence[GeoZone]]) -> None:
        """Replace the zones over a site. If they cannot be read, nothing is planned."""
        with self._building:
            try:
                self._zones = read()
            except InvalidMap as error:
                self._zones = InvalidMap(f"the last message on `zones` cannot be used: {error}")
            if (given := self._given) is not None:
                self.receive(lambda: given)

    def set_fence(self, items: Sequence[Sequence[float]], ceiling: float) -> None:
        """Replace an autopilot's fence, which counts on a site: its items, and its highest z."""
        with self._building:
            self._fence = items, ceiling
            if (given := self._given) is not None:
                self.receive(lambda: given)

    def explain_absence(self, cause: str) -> None:
        """Say why no map has arrived, if none has."""
        with self._building:
            if isinstance(self._fault, NoMap):
                self._fault = NoMap(f"no map has arrived: {cause}")

    def amend(self, change: Callable[[Grid], Grid]) -> None:
        """Change the present base, if there is a usable one."""
        with self._building:
            if self._fault is None and (state := self._base) is not None:
                self.receive(lambda: (change(state.planner.grid), state.frame))

    def receive(self, read: Callable[[], tuple[Grid, str]]) -> None:
        """Take the base and frame that `read` returns.

        After a bad map, requests fail until a good one comes: the last good one is out of date.
        """
        with self._building:
            self._building_since, self._built = time.monotonic(), Cancellation()
            try:
                self._given = None
                self._given = read()
                state = self._state_for(*self._given)
            except Exception as error:  # even for lack of memory, the old map must not stay in use
                cause = str(as_planning_error(error))
                fault = error if isinstance(error, InvalidMap) else InvalidMap(cause)
                if str(fault) != str(self._fault):
                    _log.error("The map cannot be used: %s", fault)
                self._fault = fault
            else:
                changed = state != self._base
                self._base, self._fault = state if changed else self._base, None
                for listener in self._listeners if changed else ():
                    listener(state)
            finally:
                self._building_since = None
                try:
                    self._tell_watchers()
                finally:
                    self._built.set()

    def _newest(self) -> MapState:
        fault, base, (sensed, frame, band) = self._fault, self._base, self._sensed
        if fault is not None or base is None:
            raise type(fault or NoMap())(str(fault))
        if frame != base.frame or not len(sensed.boxes):
            return base
        layered = self._layered
        if layered is None or layered[0] is not base or layered[1] is not sensed:
            state = base._replace(validator=base.validator.with_sensed(sensed, band))
            self._layered = layered = base, sensed, state
        return layered[2]

    def _zoned(self, grid: Grid) -> Grid:
        if isinstance(zones := self._zones, InvalidMap):
            raise zones
        if zones and not isinstance(grid, Site):
            raise InvalidMap("there are zones on `zones`, but only a site has a place for them")
        if not isinstance(grid, Site):
            return grid
        return grid.with_overlay(placed_on(grid, [*zones, *autopilot_fence(grid, *self._fence)]))

    def _state_for(self, grid: Grid, frame: str) -> MapState:
        grid = self._zoned(grid)
        if self._base is None:
            planner = Planner(grid, self.settings)
        else:
            planner = self._base.planner.for_grid(grid.following(self._base.planner.grid))
        occupancy = self._occupancy.percent_of(planner.grid)
        return MapState(planner, planner.validator, frame.lstrip("/"), occupancy, self._depth_model)

    def _tell_watchers(self) -> None:
        for watcher in self._watchers:
            watcher()
