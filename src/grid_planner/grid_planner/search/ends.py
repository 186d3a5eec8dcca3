"""A path's two ends: their cells, why one cannot be used, and how they join the grid."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from grid_planner import errors
from grid_planner.compiled import Array
from grid_planner.maps.clearance import Costs, slices_flown
from grid_planner.maps.grid import OCCUPIED, UNKNOWN, Cell, Grid
from grid_planner.maps.proximity import cost_at
from grid_planner.maps.sensed import NOTHING_SENSED
from grid_planner.route import with_heights
from grid_planner.search.escape import Way, centre_of, way_out
from grid_planner.search.workspace import Workspace
from grid_planner.settings import PlannerSettings
from grid_planner.validator import Validator

_SAME_POINT = 1e-9  # metres


def text_of(point: Sequence[float]) -> str:
    """A point as messages show it."""
    return "(" + ", ".join(f"{value:g}" for value in point) + ")"


def locate(
    grid: Grid, point: Sequence[float], role: str, outside: type[errors.PlanningError]
) -> tuple[tuple[float, ...], Cell]:
    """A point in fractional cells, and its cell. Raises `outside` if it is not on the map."""
    if not ((len(point) == 2 and grid.flat) or (len(point) == 3 and math.isfinite(point[2]))):
        forms = "(x, y) or (x, y, z)" if grid.flat else "(x, y, z) on a voxel map"
        raise outside(f"the {role} must be a finite {forms}, not {text_of(point)}")
    x, y = grid.to_cells(float(point[0]), float(point[1]))
    if 0 <= x < grid.width and 0 <= y < grid.height:
        if grid.flat:
            return (x, y), (int(x), int(y))
        if 0 <= (z := float(grid.to_voxels(point)[2])) < grid.depth:
            return (x, y, z), (int(x), int(z) * grid.height + int(y))
    corners = grid.origin[: len(grid.shape)], grid.to_metres(*grid.shape[::-1])
    span = " to ".join(map(text_of, corners))
    raise outside(f"the {role} {text_of(point)} is outside the map, which runs from {span}")


def whole_path(
    validator: Validator,
    corners: Array,
    start: Sequence[float],
    goal: Sequence[float],
    out: Way | None,
    back: Way | None,
) -> Array:
    """A search's corners in metres, from the exact start to the exact goal, by those ways."""
    first, last = out.points[-1] if out else start, back.points[-1] if back else goal
    points = validator.grid.path_in_metres(corners, first, last)
    lifted = validator.grid.flat and len(start) > 2
    if lifted:
        points = with_heights(points, start[2], goal[2])
    if out or back:
        before, after = out.points[:-1] if out else (), back.points[-2::-1] if back else ()
        points = np.array([*before, *points, *after])
        # A way past sensed things is only safe at the height at which it was found.
        if lifted and not len(validator.sensed.boxes):
            points = with_heights(points[:, :2], start[2], goal[2])
    return points


class Ends(NamedTuple):
    """Joins ends that are near obstacles to the cells of one search."""

    validator: Validator
    settings: PlannerSettings
    costs: Costs
    space: Workspace
    keep_going: Callable[[], None]

    def check_start(self, start: Sequence[float], cell: Cell) -> None:
        """Raise if the start is somewhere that no path may leave."""
        if cause := self._why_unusable(cell):
            raise errors.StartBlocked(f"the start {text_of(start)} {cause}")

    def way_to_goal(self, goal: Sequence[float], cell: Cell) -> Way:
        """The way from the goal to a free centre, which the path will fly backwards."""
        if not self.space.is_blocked(cell) and self.validator.is_safe([goal]):
            way = self._way(goal, cell, lambda _cell: True)
            if way is not None:
                return way
        raise errors.GoalBlocked(f"the goal {text_of(goal)} {self._why_blocked(goal, cell)}")

    def way_from_start(
        self, start: Sequence[float], cell: Cell, leads_to_goal: Callable[[Cell], bool]
    ) -> Way | None:
        """The way to a free centre; None if there are some, but none leads to the goal."""
        exits = []

        def will_do(exit_cell: Cell) -> bool:
            exits.append(exit_cell)
            return leads_to_goal(exit_cell)

        way = self._way(start, cell, will_do)
        if way is None and not exits:
            raise errors.StartBlocked(
                f"the start {text_of(start)} {self._why_blocked(start, cell)}, "
                "and every way out gets nearer to one"
            )
        return way

    def cost_of(self, way: Way) -> float:
        """What a way out of a blocked cell costs, in metres. It counts as fully occupied."""
        grid, settings = self.validator.grid, self.settings
        x, y, z = (*grid.indices_of(way.cell), 0)[:3]
        values = [OCCUPIED] * (len(way.points) - 1) + [cost_at(self.costs, (x, y, z))]
        return sum(
            math.dist(a, b) * (1 + settings.cost_weight * sum(pair) / 200)
            + settings.climb_cost * max(b[-1] - a[-1], 0) * (not grid.flat)
            for (a, b), pair in zip(pairwise(way.points.tolist()), pairwise(values), strict=True)
        )

    def _way(
        self, point: Sequence[float], cell: Cell, will_do: Callable[[Cell], bool]
    ) -> Way | None:
        validator, space = self.validator, self.space
        here, centre = np.array(point, float), centre_of(validator.grid, cell, point)
        is_free = not space.is_blocked(cell)
        if is_free and validator.allows(here, centre):
            return Way(np.array([here, centre]), cell)
        if is_free and not will_do(cell):
            return None
        radius = self.settings.robot_radius
        way = way_out(
            validator, radius, point, lambda c: not space.is_blocked(c), will_do, self.keep_going
        )
        if way is None:
            return None
        points: Array = way.points
        # A search's cost runs from the point's own cell, so go on to that if it can be used.
        if is_free and validator.allows(points[-1], centre):
            points, way = np.vstack([points, centre]), way._replace(cell=cell)
        moves = np.linalg.norm(np.diff(points[1:], axis=0), axis=1) > _SAME_POINT
        return way._replace(points=points[np.concatenate([[True], moves, [True]])])

    def _why_unusable(self, cell: Cell) -> str:
        grid = self.validator.grid
        value = grid.value_at(cell)
        if value == UNKNOWN and not self.settings.allow_unknown:
            return "is in unknown space, and allow_unknown is off"
        if value >= self.settings.occupied_threshold:
            return "is inside an obstacle"
        if cell[1] // grid.height not in slices_flown(grid, self.settings):
            return "is in a voxel below the floor or above the ceiling"
        return ""

    def _why_blocked(self, point: Sequence[float], cell: Cell) -> str:
        validator = self.validator
        within = f"within robot_radius ({self.settings.robot_radius:g} m) of an obstacle"
        bare = validator.with_sensed(NOTHING_SENSED, 0)
        centre = centre_of(validator.grid, cell, point)
        if cause := self._why_unusable(cell):
            return cause
        if not bare.is_safe([point]):
            return f"is {within}"
        if not bare.is_safe([centre]) or not len(validator.sensed.boxes):
            return f"is in a cell whose centre is {within}"
        heights = f", less than {validator.band:g} m above or below" * validator.grid.flat
        return f"is {within} that a sensor has seen{heights}"


def at_one_height(
    start: Sequence[float], goal: Sequence[float]
) -> tuple[Sequence[float], Sequence[float]]:
    """On a flat map, an end with no z takes the other's."""
    return (
        (*start, *goal[2:3]) if len(start) == 2 else start,
        (*goal, *start[2:3]) if len(goal) == 2 else goal,
    )


def no_path(start: Sequence[float], goal: Sequence[float]) -> errors.NoPath:
    """The error for two ends that nothing joins."""
    return errors.NoPath(f"no path leads from {text_of(start)} to {text_of(goal)}")
