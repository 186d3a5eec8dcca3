"""Optimal paths on one version of a map."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from grid_planner import errors
from grid_planner.compiled import Array
from grid_planner.maps.clearance import Costs, measure, remeasured, rules_for
from grid_planner.maps.grid import Cell, Grid
from grid_planner.maps.layer import Box, Layer
from grid_planner.maps.sensed import LEAST_RADIUS, Sensed, Slab, cells_under
from grid_planner.route import Route
from grid_planner.search.components import joined
from grid_planner.search.ends import Ends, at_one_height, locate, no_path, whole_path
from grid_planner.search.escape import Way, centre_of
from grid_planner.search.frontier import EXPANSIONS
from grid_planner.search.nearest import nearest_point
from grid_planner.search.shortening import shortened
from grid_planner.search.sweep import sweep
from grid_planner.search.tables import NO_TABLES
from grid_planner.search.workspace import Workspace
from grid_planner.searchable import Searchable
from grid_planner.settings import PlannerSettings
from grid_planner.sites.site import Site
from grid_planner.validator import Validator
from grid_planner.watching import CancelToken, carry_on, watch

# Labelling a map costs about as much as expanding this share of its cells.
_WORTH_LABELLING = 1 / 16


class Planner(Searchable):
    """Plans on one immutable map version, from any number of threads at once.

    Keyword arguments are the fields of `PlannerSettings`, and override `settings`.
    """

    def __new__(cls, grid: Grid | None = None, *_: Any, **_changes: Any) -> Planner:
        """A site has a planner of its own."""
        from grid_planner.sites.planner import SitePlanner  # late, as that builds on this

        return super().__new__(SitePlanner if isinstance(grid, Site) else cls)

    def __init__(self, grid: Grid, settings: PlannerSettings | None = None, **changes: Any) -> None:
        self.grid = grid
        self._take_settings(settings, changes)
        rules = rules_for(self.settings, grid.resolution, len(grid.shape))
        measured = measure(
            grid, Box(0, 0, grid.width, grid.height), range(grid.depth), self.settings
        )
        levels = Layer.of(measured.reshape(-1, grid.width))
        tables = rules.level_cost, rules.value_cost, rules.level_gap
        self._costs = Costs(grid.layer, levels, *tables, grid.height)
        self._room = rules.room
        self.validator = Validator(grid, self._costs, self.settings)
        self.tables = NO_TABLES
        self._components = None
        self._idle = []
        with self._borrowed() as space:
            self._label(space)

    def updated(self, patch: npt.ArrayLike, at: Sequence[int]) -> Planner:
        """The planner for the map with `patch` written from cell `at`. This one is unchanged."""
        return self.for_grid(self.grid.updated(patch, at))

    def for_grid(self, grid: Grid) -> Planner:
        """The planner for another version of the map. Only tiles that differ are worked on."""
        if grid.layer is self.grid.layer:
            return self
        if grid.geometry != self.grid.geometry or type(grid) is not Grid:
            return Planner(grid, self.settings)
        changed = grid.layer.stamps != self.grid.layer.stamps
        if changed.mean() > 0.5:
            return Planner(grid, self.settings).using(self.tables)
        following = copy.copy(self)
        following.grid = grid
        levels = remeasured(self._costs.levels, grid, changed, self.settings)
        following._costs = self._costs._replace(values=grid.layer, levels=levels)
        following.validator = Validator(grid, following._costs, self.settings)
        following._components = None
        return following

    def with_sensed(self, sensed: Sensed, slab: Slab, earlier: Planner | None = None) -> Planner:
        """The planner that also avoids sensed things: on a flat map, those in the slab.

        It is quickest if `earlier` is what this last returned, for any version of the map.
        """
        validator = self.validator.with_sensed(sensed, slab.band)
        margin = max(LEAST_RADIUS - self.settings.robot_radius, 0.0)
        cells = cells_under(sensed, self.grid, slab._replace(band=validator.band), margin)
        grid = self.grid.with_occupied(cells)
        if earlier is None or grid is self.grid:
            earlier = self
        grid = grid.following(earlier.grid)
        made = copy.copy(earlier if grid is earlier.grid else earlier.for_grid(grid))
        made.validator, made.tables = validator, self.tables
        return made

    def plan(
        self,
        start: Sequence[float],
        goal: Sequence[float],
        *,
        timeout: float | None = None,
        cancel: CancelToken | None = None,
        shorten: bool = False,
        tolerance: float = 0.0,
    ) -> Route:
        """The cheapest route between two points (x, y) or (x, y, z), in metres.

        Blocks, without the GIL, until it is found or a `PlanningError` is raised. `timeout`
        (seconds) and `cancel` take effect within a few milliseconds. `shorten` straightens the
        staircase by line of sight; `cost` stays the optimum on the grid. With a `tolerance`, in
        metres, the route ends at `nearest_reachable`.
        """
        keep_going = watch(timeout, cancel)
        if tolerance:
            goal = self.nearest_reachable(start, goal, tolerance)
        return self.route(start, goal, keep_going, shorten)

    def route(
        self,
        start: Sequence[float],
        goal: Sequence[float],
        keep_going: Callable[[], None],
        shorten: bool,
    ) -> Route:
        """`plan`, as one of several searches. `keep_going` raises to end it."""
        if len(start) != len(goal) and self.grid.flat:
            start, goal = at_one_height(start, goal)
        source, first = locate(self.grid, start, "start", errors.StartOutsideMap)
        target, last = locate(self.grid, goal, "goal", errors.GoalOutsideMap)
        space = self._borrow()  # not `_borrowed`, whose generator is slow beside a short search
        try:
            out = back = None
            cost = 0.0
            plain_start, plain_goal = self._is_plain(space, first), self._is_plain(space, last)
            if not (
                (plain_start or self._sees_centre(space, start, first))
                and (plain_goal or self._sees_centre(space, goal, last))
            ):
                out, back, cost = self._ways(space, start, goal, first, last, keep_going)
                first, last = out.cell if out else first, back.cell if back else last

            def worth_going_on() -> bool:
                try:
                    keep_going()
                except errors.Cancelled as cancelled:
                    cancelled.expanded = space.expansions
                    raise
                return self._may_join(space, first, last)

            found = space.search(first, last, worth_going_on)
            if found is None:
                self._label(space)
                raise no_path(start, goal)
            corners, cells, expanded = found
            # A line to an exact end can cut a corner that one to its cell's centre clears.
            while True:
                line, exact = corners, (None if out else source, None if back else target)
                if shorten or len(corners) == 1:
                    line = self._shortened(corners, *exact)
                points = whole_path(self.validator, line, start, goal, out, back)
                if len(points) == 2 and not (plain_start and plain_goal and self._room.radius):
                    plain_start = plain_goal = False  # one line joins them
                if not (out or plain_start or self.validator.is_safe(points[:2])):
                    out = Way(np.array([start, centre_of(self.grid, first, start)]), first)
                elif not (back or plain_goal or self.validator.is_safe(points[-2:])):
                    back = Way(np.array([goal, centre_of(self.grid, last, goal)]), last)
                else:
                    break
        finally:
            self._idle.append(space)
        return Route(points, cost + cells * self.grid.resolution, expanded)

    def sweep(
        self, start: Array, goals: Array, wanted: int, keep_going: Callable[[], None]
    ) -> tuple[Array, int]:
        """The costs to the `wanted` nearest goals at least, infinity to the rest, and the work.

        It goes from cell to cell, so it does not reach an end whose own cell is blocked.
        """
        ends = [start.tolist(), *goals.tolist()]
        cells = [locate(self.grid, at, "stop", errors.GoalOutsideMap)[1] for at in ends]
        with self._borrowed() as space:
            if space.is_blocked(cells[0]):
                return np.full(len(goals), np.inf), 0
            source, *targets = map(space.number, cells)
            wanted = min(wanted, sum(not space.is_blocked(cell) for cell in cells[1:]))
            costs = sweep(space.frontier, source, np.array(targets), wanted, keep_going)
            return costs * self.grid.resolution, int(space.frontier.registers[EXPANSIONS])

    def is_safe(self, points: npt.ArrayLike) -> bool:
        """Whether a path, in metres, may be flown on this version of the map."""
        return self.validator.is_safe(points)

    def check(self, start: Sequence[float], goal: Sequence[float]) -> None:
        """Raise what `plan` would, without searching."""
        if len(start) != len(goal) and self.grid.flat:
            start, goal = at_one_height(start, goal)
        first = locate(self.grid, start, "start", errors.StartOutsideMap)[1]
        last = locate(self.grid, goal, "goal", errors.GoalOutsideMap)[1]
        with self._borrowed() as space:
            if not (self._is_plain(space, first) and self._is_plain(space, last)):
                out, back, _ = self._ways(space, start, goal, first, last, carry_on)
                first, last = out.cell if out else first, back.cell if back else last
            if not self._joined(space, first, last):
                raise no_path(start, goal)

    def nearest_reachable(
        self, start: Sequence[float], goal: Sequence[float], tolerance: float
    ) -> Sequence[float]:
        """The goal if a path leads there, or else the nearest point that one does, to a cell.

        If that is over `tolerance` metres from the goal, it raises what `plan` would.
        """
        if not tolerance >= 0:
            raise errors.InvalidSetting(f"tolerance must be 0 m or more, not {tolerance}")
        try:
            self.check(start, goal)
        except (errors.GoalBlocked, errors.GoalOutsideMap, errors.NoPath) as error:
            usable = len(self.grid.shape) <= len(goal) <= 3 and all(map(math.isfinite, goal))
            near = self._nearest(start, goal, tolerance) if usable else None
            if near is None or math.dist(near, goal) > tolerance:
                further = f", and nowhere within {tolerance:g} m of the goal can be reached"
                raise type(error)(f"{error}{further if 0 < tolerance < math.inf else ''}") from None
            return near
        return goal

    def connects(self, start: Sequence[float], goal: Sequence[float]) -> bool:
        """Whether `plan` would find a path."""
        try:
            self.check(start, goal)
        except errors.PlanningError:
            return False
        return True

    def coarse_costs(self) -> Array:
        """Costs to estimate searches by. They may have fewer axes than the map."""
        return self.cost_map()

    def _take_settings(self, settings: PlannerSettings | None, changes: dict[str, Any]) -> None:
        self.settings = (settings or PlannerSettings()).changed(changes)
        if self.settings.floor > self.settings.ceiling:
            raise errors.InvalidSetting("floor must not be above ceiling")

    def _nearest(
        self, start: Sequence[float], goal: Sequence[float], tolerance: float
    ) -> Sequence[float] | None:
        with self._borrowed() as space:
            ends = Ends(self.validator, self.settings, self._costs, space, carry_on)
            return nearest_point(ends, self._label(space), start, goal, tolerance)

    def _joined(self, space: Workspace, one: Cell, other: Cell) -> bool:
        return joined(*self._label(space), space.number(one), space.number(other))

    def _may_join(self, space: Workspace, first: Cell, last: Cell) -> bool:
        """A changed map is labelled again only once a search has cost about as much."""
        cheap_so_far = space.expansions < _WORTH_LABELLING * len(space.frontier.terrain)
        return (self._components is None and cheap_so_far) or self._joined(space, first, last)

    def _is_plain(self, space: Workspace, cell: Cell) -> bool:
        """Whether every point of a cell is sure to be clear, and to see its centre."""
        if self._room.radius or self.validator.grid is not self.grid:
            return space.is_open(cell)
        return not space.is_blocked(cell)

    def _sees_centre(self, space: Workspace, point: Sequence[float], cell: Cell) -> bool:
        """Whether a point is clear, and so is the line to its cell's centre."""
        there_and_back = np.array([point, centre_of(self.grid, cell, point), point])
        return not space.is_blocked(cell) and self.validator.is_safe(there_and_back)

    def _shortened(
        self, corners: Array, first: tuple[float, ...] | None, last: tuple[float, ...] | None
    ) -> Array:
        """A search's corners straightened, between those exact ends where they are given."""
        corners = corners.repeat(2 if len(corners) == 1 else 1, axis=0)
        corners[0], corners[-1] = first or corners[0], last or corners[-1]
        return shortened(self._costs, self._room, corners, self.settings.cost_weight)

    def _ways(
        self,
        space: Workspace,
        start: Sequence[float],
        goal: Sequence[float],
        first: Cell,
        last: Cell,
        keep_going: Callable[[], None],
    ) -> tuple[Way | None, Way | None, float]:
        """Check both ends. For each that does not see its own centre, the way; and their cost."""
        ends = Ends(self.validator, self.settings, self._costs, space, keep_going)
        ends.check_start(start, first)
        back = ends.way_to_goal(goal, last)
        out = ends.way_from_start(start, first, lambda cell: self._joined(space, cell, back.cell))
        if out is None:
            raise no_path(start, goal)
        return (
            None if out.cell == first and len(out.points) == 2 else out,
            None if back.cell == last and len(back.points) == 2 else back,
            0.0 if out.cell == first else ends.cost_of(out),
        )
