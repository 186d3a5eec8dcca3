"""Optimal paths on one version of a map."""

from __future__ import annotations

import contextlib
import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from grid_planner import errors, escape, landmarks, sight
from grid_planner.clearance import Costs, measure, remeasured, rules_for
from grid_planner.compiled import Array
from grid_planner.components import Components, joined
from grid_planner.grid import UNKNOWN, Cell, Grid
from grid_planner.layer import Box, Layer
from grid_planner.route import Route, with_heights
from grid_planner.settings import PlannerSettings
from grid_planner.workspace import NO_LANDMARKS, Workspace

# Labelling a map costs about as much as expanding this share of its cells.
_WORTH_LABELLING = 1 / 16


class CancelToken(Protocol):
    """`threading.Event` is one."""

    def is_set(self) -> bool: ...


class Planner:
    """Plans on one immutable map version, from any number of threads at once.

    Keyword arguments are the fields of `PlannerSettings`, and override `settings`.
    """

    def __init__(self, grid: Grid, settings: PlannerSettings | None = None, **changes: Any) -> None:
        self.grid = grid
        self.settings = (settings or PlannerSettings()).changed(changes)
        if self.settings.floor > self.settings.ceiling:
            raise errors.InvalidSetting("floor must not be above ceiling")
        rules = rules_for(self.settings, grid.resolution, len(grid.shape))
        measured = measure(
            grid, Box(0, 0, grid.width, grid.height), range(grid.depth), self.settings
        )
        levels = Layer.of(measured.reshape(-1, grid.width))
        self._costs = Costs(grid.layer, levels, rules.level_cost, rules.value_cost, grid.height)
        self._landmarks = NO_LANDMARKS
        self._components: Components | None = None
        self._idle: list[Workspace] = []  # shared with the versions that follow
        with self._borrowed() as space:
            self._label(space)

    def updated(self, patch: npt.ArrayLike, at: Sequence[int]) -> Planner:
        """The planner for the map with `patch` written from cell `at`. This one is unchanged."""
        return self.for_grid(self.grid.updated(patch, at))

    def for_grid(self, grid: Grid) -> Planner:
        """The planner for another version of the map. Only tiles that differ are worked on."""
        if grid.layer is self.grid.layer:
            return self
        if grid.geometry != self.grid.geometry:
            return Planner(grid, self.settings)
        changed = grid.layer.stamps != self.grid.layer.stamps
        if changed.mean() > 0.5:
            return Planner(grid, self.settings)
        following = copy.copy(self)
        following.grid = grid
        levels = remeasured(self._costs.levels, grid, changed, self.settings)
        following._costs = self._costs._replace(values=grid.layer, levels=levels)
        following._landmarks, following._components = NO_LANDMARKS, None
        return following

    def prepare(self, *, cancel: CancelToken | None = None) -> None:
        """Spend seconds, and 128 bytes a cell, so that searches on this version are faster."""
        if self.prepared:
            return
        with self._borrowed() as space:
            table = landmarks.build(space.frontier, self._label(space), _watch(None, cancel))
        self._landmarks = table

    @property
    def prepared(self) -> bool:
        return self._landmarks is not NO_LANDMARKS

    def plan(
        self,
        start: Sequence[float],
        goal: Sequence[float],
        *,
        timeout: float | None = None,
        cancel: CancelToken | None = None,
        shorten: bool = False,
    ) -> Route:
        """The cheapest route between two points (x, y) or (x, y, z), in metres.

        Blocks, without the GIL, until it is found or a `PlanningError` is raised. `timeout`
        (seconds) and `cancel` take effect within a few milliseconds. `shorten` straightens the
        staircase by line of sight; `cost` stays the optimum on the grid.
        """
        keep_going = _watch(timeout, cancel)
        source, first = self._locate(start, "start", errors.StartOutsideMap)
        target, last = self._locate(goal, "goal", errors.GoalOutsideMap)
        space = self._borrow()  # `_borrowed` would add a tenth to a short search
        try:
            way = self._way_in(space, start, goal, first, last, keep_going)
            first = way[-1] if way else first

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
                raise _no_path(start, goal)
            corners, cost, expanded = found
            if way or shorten or len(corners) < 3:
                corners = self._finish(way, corners, source, target, shorten)
            points = self.grid.path_in_metres(corners, start, goal)
        finally:
            self._idle.append(space)

        if way:
            cost += escape.cost_of(way, self.grid, self._costs, self.settings)
        if (len(start) > 2 or len(goal) > 2) and self.grid.flat:
            heights = (*start[2:], *goal[2:])
            points = with_heights(points, heights[0], heights[-1])
        return Route(points, cost * self.grid.resolution, expanded)

    def is_safe(self, points: npt.ArrayLike) -> bool:
        """Whether a path, in metres, may be flown on this version of the map."""
        metres = np.asarray(points, float)
        if metres.shape[1:] not in ((2,), (3,)) or not (len(metres) and np.isfinite(metres).all()):
            return False
        return sight.is_safe(self._costs, self.grid.points_to_cells(metres))

    def check(self, start: Sequence[float], goal: Sequence[float]) -> None:
        """Raise what `plan` would, without searching."""
        first = self._locate(start, "start", errors.StartOutsideMap)[1]
        last = self._locate(goal, "goal", errors.GoalOutsideMap)[1]
        with self._borrowed() as space:
            way = self._way_in(space, start, goal, first, last, _carry_on)
            if not self._joined(space, way[-1] if way else first, last):
                raise _no_path(start, goal)

    def connects(self, start: Sequence[float], goal: Sequence[float]) -> bool:
        """Whether `plan` would find a path."""
        try:
            self.check(start, goal)
        except errors.PlanningError:
            return False
        return True

    def cost_map(self) -> Array:
        """Each cell's value after inflation; 127 where it is blocked."""
        with self._borrowed() as space:
            return space.cost_map()

    def buffers(self) -> list[Array]:
        """The arrays that it keeps alive, for counting memory. Versions share some."""
        spaces = [array for space in list(self._idle) for array in space.buffers()]
        return [*self.grid.layer, *self._costs.levels, self._landmarks, *spaces]

    @contextlib.contextmanager
    def _borrowed(self) -> Iterator[Workspace]:
        space = self._borrow()
        try:
            yield space
        finally:
            self._idle.append(space)

    def _borrow(self) -> Workspace:
        try:
            space = self._idle.pop()
        except IndexError:
            space = Workspace(self.grid, self.settings)
        space.show(self._costs, self._landmarks)
        return space

    def _label(self, space: Workspace) -> Components:
        if self._components is None:
            self._components = Components.of(space.frontier.terrain, space.stride, space.plane)
        return self._components

    def _joined(self, space: Workspace, one: Cell, other: Cell) -> bool:
        return joined(*self._label(space), space.number(one), space.number(other))

    def _may_join(self, space: Workspace, first: Cell, last: Cell) -> bool:
        """A changed map is labelled again only once a search has cost about as much."""
        cheap_so_far = space.expansions < _WORTH_LABELLING * len(space.frontier.terrain)
        return (self._components is None and cheap_so_far) or self._joined(space, first, last)

    def _locate(
        self, point: Sequence[float], role: str, outside: type[errors.PlanningError]
    ) -> tuple[tuple[float, ...], Cell]:
        """The point in fractional cells, and its cell."""
        grid = self.grid
        if not ((len(point) == 2 and grid.flat) or (len(point) == 3 and math.isfinite(point[2]))):
            forms = "(x, y) or (x, y, z)" if grid.flat else "(x, y, z) on a voxel map"
            raise outside(f"the {role} must be a finite {forms}, not {_text(point)}")
        x, y = grid.to_cells(float(point[0]), float(point[1]))
        if 0 <= x < grid.width and 0 <= y < grid.height:
            if grid.flat:
                return (x, y), (int(x), int(y))
            if 0 <= (z := float(grid.to_voxels(point)[2])) < grid.depth:
                return (x, y, z), (int(x), int(z) * grid.height + int(y))
        span = (
            f"{_text(grid.origin[: len(grid.shape)])} to {_text(grid.to_metres(*grid.shape[::-1]))}"
        )
        raise outside(f"the {role} {_text(point)} is outside the map, which runs from {span}")

    def _level(self, cell: Cell) -> int:
        return int(self._costs.levels.window(Box(*cell, cell[0] + 1, cell[1] + 1))[0, 0])

    def _why_blocked(self, cell: Cell) -> str:
        value = self.grid.value_at(cell)
        if value == UNKNOWN and not self.settings.allow_unknown:
            return "is in unknown space, and allow_unknown is off"
        if value >= self.settings.occupied_threshold:
            return "is inside an obstacle"
        if self._level(cell) == 0:
            return "is in a voxel below the floor or above the ceiling"
        return f"is within robot_radius ({self.settings.robot_radius:g} m) of an obstacle"

    def _way_in(
        self,
        space: Workspace,
        start: Sequence[float],
        goal: Sequence[float],
        first: Cell,
        last: Cell,
        keep_going: Callable[[], None],
    ) -> list[Cell] | None:
        """Check both ends. From a start in the margin, the cells that lead into free space."""
        way = (
            self._leave(space, start, first, last, keep_going) if space.is_blocked(first) else None
        )
        if space.is_blocked(last):
            raise errors.GoalBlocked(f"the goal {_text(goal)} {self._why_blocked(last)}")
        return way

    def _leave(
        self,
        space: Workspace,
        start: Sequence[float],
        first: Cell,
        last: Cell,
        keep_going: Callable[[], None],
    ) -> list[Cell]:
        blocked = f"the start {_text(start)} {self._why_blocked(first)}"
        if self._level(first) == 0:
            raise errors.StartBlocked(blocked)
        exits = []

        def leads_to_goal(cell: Cell) -> bool:
            exits.append(cell)
            return space.is_blocked(last) or self._joined(space, cell, last)

        way = escape.way_out(self.grid, self._costs, first, leads_to_goal, keep_going)
        if not exits:
            raise errors.StartBlocked(f"{blocked}, and every way out gets nearer to one")
        return way or exits[:1]

    def _finish(
        self,
        way: list[Cell] | None,
        corners: Array,
        source: tuple[float, ...],
        target: tuple[float, ...],
        shorten: bool,
    ) -> Array:
        """All points in fractional cells, with the exact ends in place of their cells' centres."""
        if len(corners) == 1 and not way:
            return np.array([source, target])
        if not way:
            corners[0] = source
        corners[-1] = target
        if shorten:
            corners = sight.shortened(self._costs, corners, self.settings.cost_weight)
        if way:
            corners = np.vstack(
                [source, np.add([*map(self.grid.indices_of, way[:-1])], 0.5), corners]
            )
        if len(corners) == 2 and not sight.is_safe(self._costs, corners):
            # Ends at the very edge of their cells can graze a corner that the centres clear.
            corners = np.array([source, np.floor(source) + 0.5, target])
        return corners


def _watch(timeout: float | None, cancel: CancelToken | None) -> Callable[[], None]:
    """A function that raises once the work should stop."""
    if timeout is None and cancel is None:
        return _carry_on
    deadline = time.monotonic() + (timeout or 0)

    def keep_going() -> None:
        if cancel is not None and cancel.is_set():
            raise errors.Cancelled("the search was cancelled")
        if timeout is not None and time.monotonic() >= deadline:
            raise errors.TimedOut(f"no path was found within {timeout:.3g} s")

    keep_going()
    return keep_going


def _carry_on() -> None:
    pass


def _no_path(start: Sequence[float], goal: Sequence[float]) -> errors.NoPath:
    return errors.NoPath(f"no path leads from {_text(start)} to {_text(goal)}")


def _text(point: Sequence[float]) -> str:
    return "(" + ", ".join(f"{value:g}" for value in point) + ")"


def warm_up() -> None:
    """Compile every kernel, or load it from the cache, so that no request waits for that."""
    for inflation_radius in (0.0, 3.0):
        cells = np.zeros((300, 300), np.int8)
        cells[2:, 150] = 100
        planner = Planner(Grid(cells, 1.0), robot_radius=0.6, inflation_radius=inflation_radius)
        planner = planner.updated([[100]], at=(20, 20))
        planner.is_safe(planner.plan((21.5, 20.5), (200, 200), shorten=True).points)
