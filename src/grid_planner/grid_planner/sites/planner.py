"""Optimal paths over one version of a site."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from grid_planner import errors
from grid_planner.compiled import Array
from grid_planner.maps.clearance import BLOCKED, Room
from grid_planner.maps.grid import Grid
from grid_planner.maps.lines import Voxel
from grid_planner.maps.sensed import Sensed, Slab, cells_under
from grid_planner.maps.spans import NO_SPAN, Spans
from grid_planner.planner import Planner
from grid_planner.route import Route
from grid_planner.search import span_landmarks
from grid_planner.search.shortening import straightened
from grid_planner.search.span_components import labels_of, nearest_free
from grid_planner.search.span_workspace import SpanWorkspace
from grid_planner.search.table_fit import Drift
from grid_planner.search.tables import NO_TABLES, Allowance, Tables, key_for
from grid_planner.settings import PlannerSettings
from grid_planner.sites import causes
from grid_planner.sites.airspace import Airspace
from grid_planner.sites.site import Site
from grid_planner.sites.validator import SiteValidator
from grid_planner.watching import carry_on

MAX_VOXELS = 1_000_000_000  # that may be flown
_NEIGHBOURS = sorted(itertools.product(range(-2, 3), repeat=3), key=lambda way: math.hypot(*way))


class _Way(NamedTuple):
    """From one end of a path to a point in a free voxel."""

    points: list[Sequence[float]]
    voxel: Voxel


class SitePlanner(Planner):
    """What `Planner(site)` makes. An end that is too low joins the route by a vertical line."""

    grid: Site
    validator: SiteValidator

    def __init__(self, grid: Site, settings: PlannerSettings | None = None, **changes: Any) -> None:
        self._take_settings(settings, changes)
        self._band = Airspace.over(grid, self.settings)
        voxels = int((self._band.highs - self._band.lows).clip(0).sum(dtype=np.int64))
        if voxels > MAX_VOXELS:
            fits = math.ceil(2.02 * grid.resolution * (voxels / MAX_VOXELS) ** (1 / 3)) / 2
            raise errors.InvalidMap(
                f"{voxels:,} voxels of the site could be flown, and the limit is {MAX_VOXELS:,}; "
                f"build it with a resolution of {fits:g} m"
            )
        self._zoned = self._band.without(grid.zones, grid, self.settings)
        self._tables_key = key_for(grid.with_overlay(()).content_hash, self.settings)
        self.tables = NO_TABLES
        self._spare: list[SpanWorkspace] = []  # shared with the versions that follow
        self._show(grid, None)

    def for_grid(self, grid: Grid) -> Planner:
        """The planner for another version. Only its live zones and voxels are worked on."""
        if grid is self.grid:
            return self
        if not (isinstance(grid, Site) and grid.shares_ground_with(self.grid)):
            return Planner(grid, self.settings)
        following = copy.copy(self)
        following._show(grid, self.validator if grid.live_zones == self.grid.live_zones else None)
        return following

    def with_sensed(self, sensed: Sensed, slab: Slab, earlier: Planner | None = None) -> Planner:
        """The planner that also avoids the voxels that come within `robot_radius` of those."""
        cells = cells_under(sensed, self.grid, slab, self.validator.sensed_radius + 1e-3)
        x, y, z = cells.T
        in_band = (self._band.lows[y, x] <= z) & (z < self._band.highs[y, x])
        made = copy.copy(self.for_grid(self.grid.with_occupied(cells[in_band])))
        made.validator = self.validator.with_sensed(sensed, slab.band)
        return made

    def drift(self) -> Drift:
        """None, if it has tables: they are made without live zones and sensed things."""
        return Drift(is_usable=self.tables is not NO_TABLES)

    def misfit(self, basis: Array) -> float:
        """None: all tables with its key were made on this very site."""
        return 0.0

    @property
    def tables_key(self) -> bytes:
        """Planners with the same key can use each other's tables."""
        return self._tables_key

    def route(
        self,
        start: Sequence[float],
        goal: Sequence[float],
        keep_going: Callable[[], None],
        shorten: bool,
    ) -> Route:
        """As on a voxel map. The ways to and from the flyable space add to `cost`."""
        out, back = self._join(start, goal, keep_going)
        middle, cells, expanded = self._between(self.spans, out, back, keep_going, shorten)
        points = np.array([*out.points[:-1], *middle, *back.points[-2::-1]])
        moves = np.vstack([np.diff(out.points, axis=0), -np.diff(back.points, axis=0)])
        joining = np.linalg.norm(moves, axis=1) + self.settings.climb_cost * moves[:, 2].clip(0)
        return Route(points, cells * self.grid.resolution + float(joining.sum()), expanded)

    def check(self, start: Sequence[float], goal: Sequence[float]) -> None:
        """Raise what `plan` would, without searching."""
        self._join(start, goal, carry_on)

    def cost_map(self) -> Array:
        """0 for each voxel that may be flown, and 127 for the rest. It is as large as the box."""
        spans, site = self.spans, self.grid
        columns = np.repeat(np.arange(site.width * site.height), np.diff(spans.first))
        changes = np.zeros((site.depth + 1, site.width * site.height), np.uint8)
        changes[0], changes[spans.highs, columns] = BLOCKED, BLOCKED
        changes[spans.lows, columns] -= np.uint8(BLOCKED)
        return np.cumsum(changes, axis=0, out=changes)[:-1].reshape(site.shape)

    def coarse_costs(self) -> Array:
        """A flat map to estimate searches by, which is dear where the flyable space slopes."""
        lows = np.minimum(self._band.lows, self._band.highs).astype(np.float32)
        slopes = np.hypot(*(np.diff(lows, axis=n, prepend=lows.take([0], n)) for n in (0, 1)))
        is_free = np.diff(self.spans.first).reshape(lows.shape) > 0
        return np.where(is_free, (10 * slopes).clip(0, 60), BLOCKED).astype(np.uint8)

    def buffers(self) -> list[Array]:
        """The arrays that it keeps alive, for counting memory. Versions share some."""
        spaces = [array for space in list(self._spare) for array in space.buffers()]
        spaces += self.tables.buffers()
        return [self.grid.relief, *self._band, *self._zoned, *self.spans[:3], *spaces]

    @cached_property
    def _labels(self) -> Array:
        return labels_of(self.spans)

    def _show(self, grid: Site, validator: SiteValidator | None) -> None:
        if validator is None:
            airspace = self._zoned.without(grid.live_zones, grid, self.settings)
            validator = SiteValidator(grid, self._band, airspace, self.settings)
        self.grid, self.validator, self.spans = grid, validator, validator.spans
        if len(grid.occupied):
            self.spans = validator.airspace.spans(grid, grid.occupied)
        vars(self).pop("_labels", None)

    def _made_tables(self, allowance: Allowance, keep_going: Callable[[], None]) -> Tables:
        spans, climb_cost = self._zoned.spans(self.grid), self.settings.climb_cost
        return span_landmarks.build(self.tables_key, spans, climb_cost, allowance, keep_going)

    def claim_memory(self) -> None:
        """Nothing: a site's searches need memory only for the spans that they reach."""

    def _let_go(self) -> None:
        self._spare.clear()

    def _nearest(
        self, start: Sequence[float], goal: Sequence[float], tolerance: float
    ) -> Sequence[float] | None:
        label = self._labels[self.spans.holding(self._way_out(start, carry_on).voxel)]
        x, y, z = map(float, self.grid.to_voxels(goal))
        reach = tolerance / self.grid.resolution + 1
        voxel = nearest_free(self.spans, (x, y, z), reach, self._labels, int(label))
        return voxel and self._centre(voxel)

    def _join(
        self, start: Sequence[float], goal: Sequence[float], keep_going: Callable[[], None]
    ) -> tuple[_Way, _Way]:
        out = self._way_out(start, keep_going)
        self._locate(goal, "goal", errors.GoalOutsideMap)
        back = self._vertical(self.spans, goal)
        if back is None or not self.validator.is_safe([*back.points[::-1], goal]):
            cause = causes.why_blocked(self.validator, self.settings, goal)
            raise errors.GoalBlocked(f"the goal {causes.place_of(self.grid, goal)} {cause}")
        first, last = (self._labels[self.spans.holding(way.voxel)] for way in (out, back))
        if first != last:
            zoneless, path = self.validator.zoneless, None
            first, last = labels_of(zoneless)[[zoneless.holding(way.voxel) for way in (out, back)]]
            if first == last:
                path = self._between(zoneless, out, back, keep_going, False)[0]
            cause = causes.what_closes(self.validator, self.settings, path, np.array([start, goal]))
            ends = " to ".join(causes.place_of(self.grid, end) for end in (start, goal))
            raise errors.NoPath(f"no path leads from {ends}: {cause}")
        return out, back

    def _way_out(self, start: Sequence[float], keep_going: Callable[[], None]) -> _Way:
        self._locate(start, "start", errors.StartOutsideMap)
        validator, way = self.validator, None
        if (outside := validator.way_out(start)) is None:
            way = self._vertical(self.spans, start)
        elif up := self._vertical(validator.zoneless, start):
            end = _Way([self._centre(outside)], outside)
            points = self._between(validator.zoneless, up, end, keep_going, True)[0]
            if len(points) and (beyond := self._vertical(self.spans, end.points[0])):
                way = _Way([*up.points[:-1], *points[:-1].tolist(), *beyond.points], beyond.voxel)
        if way is None or not validator.is_safe(way.points):
            way = self._beside(start)
        if way is None:
            cause = causes.why_blocked(validator, self.settings, start)
            raise errors.StartBlocked(f"the start {causes.place_of(self.grid, start)} {cause}")
        return way

    def _vertical(self, spans: Spans, end: Sequence[float]) -> _Way | None:
        """The way up or down to the nearest of a column's free voxels, if it has any."""
        x, y, z = self.validator.voxel_of(end)
        levels = [int(min(max(z, spans.lows[s]), spans.highs[s] - 1)) for s in spans.over(x, y)]
        if not levels:
            return None
        voxel = x, y, min(levels, key=lambda level: abs(level - z))
        joint = [(end[0], end[1], self._centre(voxel)[2])] * (voxel[2] != z)
        return _Way([tuple(end), *joint], voxel)

    def _beside(self, start: Sequence[float]) -> _Way | None:
        """The way to a voxel near by, for a drone that has strayed or is near a sensed thing."""
        x, y, z = self.validator.voxel_of(start)
        for voxel in ((x + dx, y + dy, z + dz) for dx, dy, dz in _NEIGHBOURS):
            is_free = self.grid.cell_at(voxel) and self.spans.holding(voxel) != NO_SPAN
            if is_free and self.validator.is_safe(points := [tuple(start), self._centre(voxel)]):
                return _Way(list(points), voxel)
        return None

    def _between(
        self, spans: Spans, out: _Way, back: _Way, keep_going: Callable[[], None], shorten: bool
    ) -> tuple[Array, float, int]:
        """The points between the ends of two ways, if they are joined; the cost, and the work."""
        try:
            space = self._spare.pop()
        except IndexError:
            space = SpanWorkspace()
        try:
            tables, voxels = (
                self.tables if spans is self.spans else NO_TABLES,
                (out.voxel, back.voxel),
            )
            found = space.search(spans, voxels, self.settings.climb_cost, tables, keep_going)
            expanded = space.expansions
        except errors.Cancelled as cancelled:
            cancelled.expanded = space.expansions
            raise
        finally:
            self._spare.append(space)
        if found is None:
            return np.empty((0, 3)), math.inf, expanded
        (corners, cells), ends = found, np.array([out.points[-1], back.points[-1]])
        if shorten or len(corners) == 1:
            corners = straightened(spans, Room(0.0, 0), corners, *self.grid.points_to_cells(ends))
        else:  # a line from an exact end to the next corner could leave the voxels between
            corners = corners[[0, *range(len(corners)), -1]]
        points = self.grid.path_in_metres(corners, *ends)
        is_new = np.append(np.abs(np.diff(points, axis=0)).max(axis=1) > 1e-9, True)
        is_new[0] = True
        return points[is_new], cells, expanded

    def _centre(self, voxel: Voxel) -> tuple[float, ...]:
        return self.grid.to_metres(*(index + 0.5 for index in voxel))

    def _locate(
        self, point: Sequence[float], role: str, outside: type[errors.PlanningError]
    ) -> None:
        site = self.grid
        if len(point) != 3 or not all(map(math.isfinite, point)):
            raise outside(f"the {role} must be a finite (x, y, z) on a site, not {tuple(point)}")
        if site.cell_under(point) is None:
            x, y = site.to_cells(point[0], point[1])
            is_over = 0 <= x < site.width and 0 <= y < site.height
            where = "far above max_height, or under the ground" if is_over else "outside the site"
            place = causes.place_of(site, point) if max(map(abs, point)) < 1e6 else tuple(point)
            raise outside(f"the {role} {place} is {where}")
