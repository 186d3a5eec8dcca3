"""The one judge of every path, wherever it was planned."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from grid_planner.compiled import Array, brief_kernel, inlined, kernel
from grid_planner.maps import lines
from grid_planner.maps.clearance import BLOCKED, Costs, kept_radius, slices_flown
from grid_planner.maps.grid import Grid, Placement, to_cells
from grid_planner.maps.lines import Vector
from grid_planner.maps.proximity import gap_to_obstacles, sides_of, touches_obstacle
from grid_planner.maps.sensed import LEAST_RADIUS, NOTHING_SENSED, Sensed, gap_to_sensed
from grid_planner.maps.spans import Spans
from grid_planner.settings import PlannerSettings

Heights = tuple[float, float]  # the lowest z and the highest
ANY_HEIGHT = (-math.inf, math.inf)

_ROUNDING = 1e-9  # metres
_PRECISION = 1e-4  # metres, to which the end of a path's safe part is found
_MARGIN_STEP = 0.25  # of the radius: how often a path inside it is measured, and what it may lose
_MAX_STEPS = 4096  # of those, along one line
_BRIEF_POINTS = 3


class Terms(NamedTuple):
    """A validator's numbers. Lengths are metres."""

    radius: float
    sensed_radius: float
    squash: float  # below 1, it makes sensed things reach further up and down than sideways
    flat: bool
    allowance: float  # of the radius, that lies within what the map blocks


class Obstacles(NamedTuple):
    """All that a kernel needs to measure gaps on one version of the layered map."""

    costs: Any  # `Costs` or `Spans`
    sensed: Sensed
    placement: Placement
    terms: Terms


class _Needs(NamedTuple):
    """What the rest of a path must keep to."""

    map_gap: float
    sensed_gap: float
    floor: float
    ceiling: float


class Validator:
    """Holds every point of a path to `robot_radius` from every obstacle cell and sensed thing.

    A path that starts nearer must never get nearer than it began, nor give up what it has gained.
    Likewise one that starts under the floor must not sink. The map and what was sensed are judged
    apart, so being near a person is no leave to near a wall.

    Over a flat map, a sensed thing also counts for `band` metres above and below it, and at every
    height for a path that has no z.
    """

    def __init__(
        self,
        grid: Grid,
        costs: Costs | Spans,
        settings: PlannerSettings,
        sensed: Sensed = NOTHING_SENSED,
        band: float = 0.0,
    ) -> None:
        self.grid, self.sensed, self._settings = grid, sensed, settings
        self._costs: Any = costs
        radius = kept_radius(settings)
        self.sensed_radius = max(radius, LEAST_RADIUS * (1 - 1e-6))
        self.band = max(band, settings.robot_radius, LEAST_RADIUS)
        squash = max(settings.robot_radius, LEAST_RADIUS) / self.band if grid.flat else 1.0
        allowance = radius if isinstance(costs, Spans) else 0.0
        self._terms = {
            columns: Terms(
                radius, self.sensed_radius, squash * (columns == 3), grid.flat, allowance
            )
            for columns in ((2, 3) if grid.flat else (3,))
        }
        self.heights: Heights = ANY_HEIGHT
        if not grid.flat:
            slices = slices_flown(grid, settings)
            low, high = (grid.origin[2] + n * grid.resolution for n in (slices.start, slices.stop))
            self.heights = low, high

    def with_sensed(self, sensed: Sensed, band: float) -> Validator:
        """The validator for the same map, with those things on it."""
        return Validator(self.grid, self._costs, self._settings, sensed, band)

    def is_safe(self, points: npt.ArrayLike, heights: Heights = ANY_HEIGHT) -> bool:
        """Whether all of a path, in metres, may be flown, and it ends in the clear."""
        return self.safe_length(points, heights) == math.inf

    def safe_length(self, points: npt.ArrayLike, heights: Heights = ANY_HEIGHT) -> float:
        """The metres of a path that may be flown; infinite if `is_safe`.

        It is the path's own length if the only fault is that it ends too near something.
        """
        path = np.array(points, float, order="C")  # a read-only one would need its own kernel
        if path.ndim != 2 or not len(path) or (terms := self._terms.get(path.shape[1])) is None:
            return 0.0
        heights = max(heights[0], self.heights[0]), min(heights[1], self.heights[1])
        measure = _briefly if len(path) <= _BRIEF_POINTS else _safe_length
        return measure(self._costs, self.sensed, self.grid.placement, terms, heights, path)

    def allows(self, one: Sequence[float] | Array, other: Sequence[float] | Array) -> bool:
        """Whether a straight move is safe, though it may end as near to something as it began."""
        return self.safe_length(np.array((one, other), float)) >= math.dist(one, other) - _ROUNDING

    def is_in_free_cell(self, point: Sequence[float]) -> bool:
        """Whether a point is on the map, in a cell that is no obstacle, however near to one."""
        cell = self.grid.cell_under(point)
        return cell is not None and self._costs.value_cost[self.grid.value_at(cell)] != BLOCKED

    def clearance(self, points: npt.ArrayLike, limit: float) -> float:
        """The least distance from a path to anything, or `limit` if that is less; 0 off the map."""
        path = np.array(points, float, order="C")
        return _clearance(*self.obstacles(path.shape[1]), path, float(limit))

    def gaps(self, points: Array, limits: Array, columns: int = 3) -> Array:
        """For each line of a path, its distance to anything, or its limit if that is less.

        It is negative for a line that touches an obstacle or leaves the map.
        """
        found = np.array(limits, float)
        _gaps(*self.obstacles(columns), np.ascontiguousarray(points), found)
        return found

    def excused_gaps(self, points: Array, limits: Array, columns: int = 3) -> Array:
        """`gaps`, for the lines of a safe path that `gaps` finds to touch something."""
        return self.gaps(points, limits, columns)

    def obstacles(self, columns: int) -> Obstacles:
        """What kernels measure against, for a path with that many coordinates."""
        return Obstacles(self._costs, self.sensed, self.grid.placement, self._terms[columns])


@inlined
def in_cells(placement: Placement, terms: Terms, point: Vector) -> Vector:
    """A point in fractional cells. On a flat map, its z is 0."""
    x, y = to_cells(placement, point[0], point[1])
    return x, y, 0.0 if terms.flat else (point[2] - placement.z) / placement.resolution


@inlined
def _is_on_map(costs: Costs, point: Vector) -> bool:
    width, height, depth = sides_of(costs)
    return 0 <= point[0] < width and 0 <= point[1] < height and 0 <= point[2] < depth


@inlined
def _map_gap(
    costs: Costs, placement: Placement, terms: Terms, a: Vector, b: Vector, limit: float
) -> float:
    """In metres; negative if the line touches an obstacle or leaves the map."""
    p = in_cells(placement, terms, a)
    q = in_cells(placement, terms, b)
    size = placement.resolution
    if not (_is_on_map(costs, p) and _is_on_map(costs, q)):
        return -1.0
    reach = (limit - terms.allowance) / size
    gap = gap_to_obstacles(costs, (terms.radius - terms.allowance) / size, p, q, reach)
    if gap * size < _PRECISION and touches_obstacle(costs, p, q):
        return -1.0
    return limit if gap >= reach else gap * size + terms.allowance


@kernel
def _meets(
    costs: Costs,
    sensed: Sensed,
    placement: Placement,
    terms: Terms,
    needs: _Needs,
    a: Vector,
    b: Vector,
) -> bool:
    return (
        math.isfinite(b[2])
        and needs.floor - _ROUNDING <= b[2] <= needs.ceiling + _ROUNDING
        and _map_gap(costs, placement, terms, a, b, needs.map_gap) >= needs.map_gap - _ROUNDING
        and gap_to_sensed(sensed, terms.squash, a, b, needs.sensed_gap)
        >= needs.sensed_gap - _ROUNDING
    )


@inlined
def _raised(need: float, gap: float, radius: float) -> float:
    return radius if gap >= radius else max(need, gap - _MARGIN_STEP * radius)


@kernel
def _gaps_at(
    costs: Costs, sensed: Sensed, placement: Placement, terms: Terms, point: Vector
) -> tuple[float, float]:
    gap = _map_gap(costs, placement, terms, point, point, terms.radius)
    if gap < 0 or not math.isfinite(point[2]):
        return -1.0, -1.0
    return gap, gap_to_sensed(sensed, terms.squash, point, point, terms.sensed_radius)


@kernel
def _safe_length(
    costs: Costs,
    sensed: Sensed,
    placement: Placement,
    terms: Terms,
    heights: Heights,
    points: Array,
) -> float:
    here = lines.row_of(points, 0)
    floor, ceiling = heights if points.shape[1] > 2 else (-np.inf, np.inf)
    map_gap, sensed_gap = _gaps_at(costs, sensed, placement, terms, here)
    if map_gap < 0:
        return 0.0
    needs = _Needs(map_gap, sensed_gap, min(floor, here[2]), max(ceiling, here[2]))
    wanted = _Needs(terms.radius, terms.sensed_radius, floor, ceiling)
    done = 0.0
    for index in range(1, len(points)):
        first, last = here, lines.row_of(points, index)
        length, share = lines.distance(first, last), 0.0
        if not math.isfinite(length):
            return done
        while share < 1:
            step = max(_MARGIN_STEP * terms.sensed_radius / length, 1 / _MAX_STEPS)
            share = min(share + step, 1.0) if needs[:2] != wanted[:2] else 1.0
            there = lines.between(first, last, share)
            if not _meets(costs, sensed, placement, terms, needs, here, there):
                good, bad, span = 0.0, 1.0, lines.distance(here, there)
                for _ in range(math.ceil(math.log2(1 + span / _PRECISION))):
                    middle = (good + bad) / 2
                    end = lines.between(here, there, middle)
                    if _meets(costs, sensed, placement, terms, needs, here, end):
                        good = middle
                    else:
                        bad = middle
                return done + good * span
            done, here = done + lines.distance(here, there), there
            if needs != wanted:
                map_gap, sensed_gap = _gaps_at(costs, sensed, placement, terms, here)
                needs = _Needs(
                    _raised(needs.map_gap, map_gap, terms.radius),
                    _raised(needs.sensed_gap, sensed_gap, terms.sensed_radius),
                    max(needs.floor, min(floor, here[2])),
                    min(needs.ceiling, max(ceiling, here[2])),
                )
    return np.inf if needs == wanted else done


@brief_kernel
def _briefly(
    costs: Costs,
    sensed: Sensed,
    placement: Placement,
    terms: Terms,
    heights: Heights,
    points: Array,
) -> float:
    return _safe_length(costs, sensed, placement, terms, heights, points)


@kernel
def _clearance(
    costs: Costs, sensed: Sensed, placement: Placement, terms: Terms, points: Array, limit: float
) -> float:
    for index in range(len(points)):
        a, b = lines.row_of(points, max(index - 1, 0)), lines.row_of(points, index)
        limit = _map_gap(costs, placement, terms, a, b, limit)
        if limit <= 0:
            return 0.0
        limit = gap_to_sensed(sensed, terms.squash, a, b, limit)
    return limit


@kernel
def _gaps(
    costs: Costs, sensed: Sensed, placement: Placement, terms: Terms, points: Array, limits: Array
) -> None:
    for index in range(len(limits)):
        a, b = lines.row_of(points, index), lines.row_of(points, index + 1)
        gap = _map_gap(costs, placement, terms, a, b, limits[index])
        limits[index] = gap_to_sensed(sensed, terms.squash, a, b, gap) if gap > 0 else gap
