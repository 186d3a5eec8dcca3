"""Optimal paths on one version of a map."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from grid_planner import errors, landmarks, sight
from grid_planner.clearance import BLOCKED, Costs, measure, rules_for
from grid_planner.compiled import Array
from grid_planner.components import Components, joined
from grid_planner.escape import way_out
from grid_planner.grid import UNKNOWN, Grid
from grid_planner.layer import Layer
from grid_planner.route import Route, with_heights
from grid_planner.settings import PlannerSettings
from grid_planner.workspace import NO_LANDMARKS, Cell, Workspace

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
        self.grid, self.settings = grid, (settings or PlannerSettings()).changed(changes)
        self._rules = rules = rules_for(self.settings, grid.resolution)
        levels = Layer.of(measure(grid.layer, grid.layer.whole, rules))
        self._costs = Costs(grid.layer, levels, rules.level_cost, rules.value_cost)
        self._landmarks = NO_LANDMARKS
        self._components: Components | None = None
        self._idle: list[Workspace] = []  # shared with the versions that follow
        space = self._borrow()
        self._label(space)
        self._idle.append(space)

    def updated(self, patch: npt.ArrayLike, at: Sequence[int]) -> Planner:
        """The planner for the map with `patch` written at cell (x, y). This one is unchanged."""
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
        reach, shape = self._rules.reach, grid.layer.base.shape
        boxes = [box.grown(reach, shape) for box in grid.layer.boxes(changed)]
        pieces = [(box.x0, box.y0, measure(grid.layer, box, self._rules)) for box in boxes]
        following = copy.copy(self)
        following.grid, levels = grid, self._costs.levels.patched(pieces)
        following._costs = self._costs._replace(values=grid.layer, levels=levels)
        following._landmarks, following._components = NO_LANDMARKS, None
        return following

    def prepare(self, *, cancel: CancelToken | None = None) -> None:
        """Spend seconds, and 128 bytes a cell, so that searches on this version are faster."""
        if self.prepared:
            return
        space = self._borrow()
        try:
            table = landmarks.build(space.frontier, self._label(space), _watch(None, cancel))
        finally:
            self._idle.append(space)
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
        space = self._borrow()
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
            cost += self._cost_of_leaving(way)
        if len(start) > 2 or len(goal) > 2:
            heights = (*start[2:], *goal[2:])
            points = with_heights(points, heights[0], heights[-1])
        return Route(points, cost * self.grid.resolution, expanded)

    def is_safe(self, points: npt.ArrayLike) -> bool:
        """Whether a path, in metres, may be flown on this version of the map."""
        metres = np.asarray(points, float)
        if metres.ndim != 2 or len(metres) == 0 or not np.isfinite(metres).all():
            return False
        cells = np.column_stack(self.grid.to_cells(metres[:, 0], metres[:, 1]))
        return sight.first_unsafe_segment(self._costs, cells) < 0

    def check(self, start: Sequence[float], goal: Sequence[float]) -> None:
        """Raise what `plan` would, without searching."""
        first = self._locate(start, "start", errors.StartOutsideMap)[1]
        last = self._locate(goal, "goal", errors.GoalOutsideMap)[1]
        space = self._borrow()
        try:
            way = self._way_in(space, start, goal, first, last, _carry_on)
            if not self._joined(space, way[-1] if way else first, last):
                raise _no_path(start, goal)
        finally:
            self._idle.append(space)

    def connects(self, start: Sequence[float], goal: Sequence[float]) -> bool:
        """Whether `plan` would find a path."""
        try:
            self.check(start, goal)
        except errors.PlanningError:
            return False
        return True

    def cost_map(self) -> Array:
        """Each cell's value after inflation, [y, x]; 127 where it is blocked."""
        space = self._borrow()
        try:
            return space.cost_map()
        finally:
            self._idle.append(space)

    def buffers(self) -> list[Array]:
        """The arrays that it keeps alive, for counting memory. Versions share some."""
        spaces = [array for space in list(self._idle) for array in space.buffers()]
        return [*self.grid.layer, *self._costs.levels, self._landmarks, *spaces]

    def _borrow(self) -> Workspace:
        try:
            space = self._idle.pop()
        except IndexError:
            space = Workspace(self.grid.layer, self.settings)
        space.show(self._costs, self._landmarks)
        return space

    def _label(self, space: Workspace) -> Components:
        if self._components is None:
            self._components = Components.of(space.frontier.terrain, space.stride)
        return self._components

    def _joined(self, space: Workspace, one: Cell, other: Cell) -> bool:
        return joined(*self._label(space), space.number(one), space.number(other))

    def _may_join(self, space: Workspace, first: Cell, last: Cell) -> bool:
        """A changed map is labelled again only once a search has cost about as much."""
        cheap_so_far = space.expansions < _WORTH_LABELLING * len(space.frontier.terrain)
        return (self._components is None and cheap_so_far) or self._joined(space, first, last)

    def _locate(
        self, point: Sequence[float], role: str, outside: type[errors.PlanningError]
    ) -> tuple[tuple[float, float], Cell]:
        if not (len(point) == 2 or (len(point) == 3 and math.isfinite(point[2]))):
            raise outside(f"the {role} must be a finite (x, y) or (x, y, z), not {_text(point)}")
        grid = self.grid
        x, y = grid.to_cells(float(point[0]), float(point[1]))
        if not (0 <= x < grid.width and 0 <= y < grid.height):
            span = f"{_text(grid.origin[:2])} to {_text(grid.to_metres(grid.width, grid.height))}"
            raise outside(f"the {role} {_text(point)} is outside the map, which runs from {span}")
        return (x, y), (int(x), int(y))

    def _why_blocked(self, cell: Cell) -> str:
        value = self.grid.value_at(*cell)
        if value == UNKNOWN and not self.settings.allow_unknown:
            return "is in unknown space, and allow_unknown is off"
        if value >= self.settings.occupied_threshold:
            return "is inside an obstacle"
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
        if self._costs.value_cost[self.grid.value_at(*first)] == BLOCKED:
            raise errors.StartBlocked(blocked)
        exits = []

        def leads_to_goal(cell: Cell) -> bool:
            exits.append(cell)
            return space.is_blocked(last) or self._joined(space, cell, last)

        way = way_out(self._costs, first, leads_to_goal, keep_going)
        if not exits:
            raise errors.StartBlocked(f"{blocked}, and every way out gets nearer to one")
        return way or exits[:1]

    def _cost_of_leaving(self, way: list[Cell]) -> float:
        values = [100] * (len(way) - 1) + [sight.cost_at(self._costs, *way[-1])]
        return sum(
            math.dist(*step) * (1 + self.settings.cost_weight * sum(pair) / 200)
            for step, pair in zip(pairwise(way), pairwise(values), strict=True)
        )

    def _finish(
        self,
        way: list[Cell] | None,
        corners: Array,
        source: tuple[float, float],
        target: tuple[float, float],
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
            corners = np.vstack([source, np.add(way[:-1], 0.5), corners])
        if len(corners) == 2 and sight.first_unsafe_segment(self._costs, corners) >= 0:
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
