"""The judge of paths over a site, where a flight must also get to and from the flyable space."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from grid_planner.compiled import Array, inlined, kernel
from grid_planner.maps import lines
from grid_planner.maps.grid import Placement
from grid_planner.maps.lines import Vector, Voxel
from grid_planner.maps.sensed import Sensed
from grid_planner.maps.spans import NO_SPAN, Spans, span_at, spans_over
from grid_planner.search.span_components import nearest_free
from grid_planner.settings import PlannerSettings
from grid_planner.sites import site as sites
from grid_planner.sites.airspace import Airspace
from grid_planner.sites.site import Site
from grid_planner.validator import ANY_HEIGHT, Heights, Validator

DRIFT = 1.5  # metres that a drone which begins outside the flyable space may be off its line
ON_GROUND = 2.0  # metres above or below the ground, within which a drone may be standing on it
LOW_COVER = 1.0  # metres of grass, or of two sources' disagreement
_DETOUR = 2.0  # times the straight way out of a zone, that hills may make it
_UPRIGHT = 1e-6  # metres


class _Columns(NamedTuple):
    """What a vertical line is held to. Lengths are cells."""

    relief: Array
    shut: Array
    step: float  # of the relief's heights
    radius: float
    drift: float
    max_height: float
    ground_slack: float
    low_cover: float


class SiteValidator(Validator):
    """A path keeps to the flyable voxels, and `robot_radius` from sensed things.

    But it may leave and join them by a vertical line that is clear of the surface and of zones. And
    a drone that is in the air within a zone may fly out of it, about as directly as it can.
    """

    grid: Site

    def __init__(
        self, site: Site, band: Airspace, airspace: Airspace, settings: PlannerSettings
    ) -> None:
        self.spans, self.band_only, self.airspace = airspace.spans(site), band, airspace
        super().__init__(site, self.spans, settings)
        self.heights = site.origin[2], site.origin[2] + site.depth * site.resolution
        metres = (
            sites.STEP,
            settings.robot_radius,
            DRIFT,
            settings.max_height,
            ON_GROUND,
            LOW_COVER,
        )
        self._columns = _Columns(site.relief, airspace.shut, *(m / site.resolution for m in metres))

    @cached_property
    def zoneless(self) -> Spans:
        """The flyable voxels if there were no zones."""
        return self.band_only.spans(self.grid)

    def safe_length(self, points: npt.ArrayLike, heights: Heights = ANY_HEIGHT) -> float:
        """The metres of a path that may be flown; infinite if `is_safe`."""
        path = np.array(points, float, order="C")
        if (sensed := self._in_the_open.safe_length(path, heights)) == 0:
            return 0.0
        way_out = self.way_out(path[0])
        spans = self.spans, self.zoneless if way_out else self.spans
        reach = 0.0 if way_out is None else self._longest_way_out(path[0], way_out)
        return min(_safe_length(*spans, self._columns, self.grid.placement, reach, path), sensed)

    def clearance(self, points: npt.ArrayLike, limit: float) -> float:
        """The room round a path: `robot_radius`, and as much more as the rules leave."""
        room = super().clearance(points, limit)
        path = np.array(points, float)
        if (
            room == 0
            and self.safe_length(path) >= np.linalg.norm(np.diff(path, axis=0), axis=1).sum() - 1e-6
        ):
            return self._in_the_open.clearance(
                path, min(limit, self._settings.robot_radius + DRIFT / 2)
            )
        return room

    def excused_gaps(self, points: Array, limits: Array, columns: int = 3) -> Array:
        """Outside the flyable voxels, only sensed things have a distance."""
        return self._in_the_open.gaps(points, limits, columns)

    def is_in_free_cell(self, point: Sequence[float]) -> bool:
        """Whether a point is over the site, and above the ground and all that stands on it."""
        return bool(point[2] > self.surface_at(point))

    def surface_at(self, point: Sequence[float] | Array) -> float:
        """The z at which a drone would stand there; NaN if there is no data."""
        if math.isnan(ground := float(self.grid.ground_at(point[0], point[1]))):
            return ground
        x, y = map(int, self.grid.to_cells(point[0], point[1]))
        is_covered = self.grid.relief[sites.COVER, y, x] * sites.STEP > LOW_COVER
        return float(self.grid.surface((y, x))) if is_covered else ground

    def voxel_of(self, point: Sequence[float] | Array) -> Voxel:
        """The indices of the voxel that holds a point on the map."""
        x, y, z = map(int, self.grid.to_voxels(point))
        return x, y, z

    def way_out(self, point: Sequence[float] | Array) -> Voxel | None:
        """The nearest flyable voxel, if the point is in the air and within a zone or its margin."""
        x, y, z = voxel = self.voxel_of(point)
        low, high = int(self.band_only.lows[y, x]), int(self.band_only.highs[y, x])
        if low >= high or self.spans.holding(voxel) != NO_SPAN:
            return None
        level = min(max(z, low), high - 1)
        if self.spans.holding((x, y, level)) != NO_SPAN and z >= self.airspace.shut[y, x]:
            return None
        if not point[2] > self.surface_at(point) + ON_GROUND:
            return None
        across, up, _ = self.grid.to_voxels(point)
        return nearest_free(self.spans, (float(across), float(up), level + 0.5), math.inf)

    def with_sensed(self, sensed: Sensed, band: float) -> SiteValidator:
        """The validator for the same site, with those things on it."""
        made = copy.copy(self)
        made.sensed = sensed
        vars(made).pop("_in_the_open", None)
        return made

    @cached_property
    def _in_the_open(self) -> Validator:
        """It knows only the sensed things, and the site's box."""
        free = self.spans._replace(first=self.spans.first[:0])
        made = Validator(self.grid, free, self._settings, self.sensed)
        made.heights = self.heights
        return made

    def _longest_way_out(self, start: Array, way_out: Voxel) -> float:
        centre = self.grid.to_metres(*(index + 0.5 for index in way_out))
        return _DETOUR * math.dist(start, centre) + 4 * self.grid.resolution


@inlined
def _in_cells(placement: Placement, points: Array, index: int) -> Vector:
    x, y, z = lines.minus(lines.row_of(points, index), (placement.x, placement.y, placement.z))
    return x / placement.resolution, y / placement.resolution, z / placement.resolution


@inlined
def _is_over_surface(columns: _Columns, point: Vector) -> bool:
    relief, step = columns.relief, columns.step
    is_over = True
    for y in lines.cells_near(point[1], point[1], columns.radius, relief.shape[1]):
        for x in lines.cells_near(point[0], point[0], columns.radius, relief.shape[2]):
            ground, cover = step * relief[sites.GROUND, y, x], step * relief[sites.COVER, y, x]
            foot = ground - step * relief[sites.DIP, y, x] - columns.ground_slack
            if cover > columns.low_cover:
                foot = ground + step * relief[sites.RISE, y, x] + cover - step
            is_over &= point[2] >= foot and relief[sites.KIND, y, x] != sites.NO_DATA
    return is_over


@inlined
def _may_join(
    spans: Spans, columns: _Columns, x: int, y: int, z: float, is_first: bool, is_leaving: bool
) -> bool:
    """Whether a vertical line may pass that height, outside a column's spans."""
    over = spans_over(spans, y * spans.sides[0] + x)
    if len(over) == 0:
        return False
    if z <= spans.lows[over.start]:
        return bool(is_leaving or z >= columns.shut[y, x])
    lowest = columns.relief[sites.GROUND, y, x] - columns.relief[sites.DIP, y, x]
    top, ceiling = spans.highs[over.stop - 1], columns.step * lowest + columns.max_height
    return bool(z >= top and (is_first or z <= ceiling < top + 1))


@kernel
def _safe_length(
    spans: Spans,
    zoneless: Spans,
    columns: _Columns,
    placement: Placement,
    way_out: float,
    points: Array,
) -> float:
    """`way_out` is the metres for which a path that begins in a zone may stay in it."""
    start, size, (width, height, depth) = (
        _in_cells(placement, points, 0),
        placement.resolution,
        spans.sides,
    )
    done, is_first, may_end = 0.0, True, True  # it `is_first` until it has been in a span
    for index in range(len(points)):
        a, b = _in_cells(placement, points, max(index - 1, 0)), _in_cells(placement, points, index)
        if not (0 <= b[0] < width and 0 <= b[1] < height and 0 <= b[2] < depth):
            return done
        is_upright = math.hypot(b[0] - a[0], b[1] - a[1]) * size < _UPRIGHT
        line, share, length = lines.walk(a, b), 0.0, lines.distance(a, b) * size
        while True:
            voxel, until = lines.voxel(line), min(line.x.next, line.y.next, line.z.next, 1.0)
            is_leaving = is_first and done + until * length <= way_out and way_out > 0
            if span_at(spans, voxel) != NO_SPAN:
                is_first, may_end = False, True
            elif is_leaving and span_at(zoneless, voxel) != NO_SPAN:
                may_end = False
            else:
                for point in (lines.between(a, b, share + 1e-9), lines.between(a, b, until - 1e-9)):
                    x, y, _ = lines.cell_of(start) if is_first else voxel
                    aside = math.hypot(point[0] - start[0], point[1] - start[1])
                    is_on_line = aside <= columns.drift if is_first else is_upright
                    open_air = zoneless if is_leaving else spans
                    may_end = is_on_line and _may_join(
                        open_air, columns, x, y, point[2], is_first, is_leaving
                    )
                    is_beside = is_first and lines.distance(point, start) <= columns.drift
                    is_beside |= (
                        is_first and is_on_line and span_at(open_air, (x, y, voxel[2])) != NO_SPAN
                    )
                    if not ((may_end or is_beside) and _is_over_surface(columns, point)):
                        return done + max(share * length - 1e-6, 0.0)
                    may_end &= not is_leaving
            if not lines.steps_left(line):
                break
            share, line = until, lines.advance(line)
        done += length
    return np.inf if may_end else done
