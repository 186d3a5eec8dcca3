"""By how many metres a line keeps or breaks each of a site's rules.

The planner and its validator go by whole voxels, which is safe for our own routes. A route from
elsewhere is not to be blamed for what is only in the same voxel, so this measures.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, kernel
from grid_planner.maps import lines
from grid_planner.route import densified
from grid_planner.settings import PlannerSettings
from grid_planner.sites.airspace import kept_clear_of
from grid_planner.sites.site import STEP, Site
from grid_planner.sites.zones import Level, Zone

_STEP = 0.5  # metres between the points that are measured
_ROUNDING = 0.03  # metres, as of a latitude in a file


class Breach(NamedTuple):
    """The worst place at which a line breaks one rule."""

    margin: float  # metres, below 0; infinite where there is no data
    point: tuple[float, ...]
    rule: str  # it reads on from "is so many metres"


class Margins:
    """Measures lines against the height rules and the zones."""

    def __init__(self, site: Site, settings: PlannerSettings) -> None:
        self.site, self._settings = site, settings
        self._tops, self._clearance = kept_clear_of(site, settings)
        self._zones = [
            (zone, [np.array(ring, float) for ring in zone.rings])
            for zone in (*site.zones, *site.live_zones)
        ]

    def breaches(self, path: Array, *, is_on_pad: bool = False) -> Iterator[Breach]:
        """One for each rule that a path breaks. Over a pad, it may come down to the ground."""
        x, y = self.site.to_cells(*path.T[:2])
        is_off = ~((x >= 0) & (x < self.site.width) & (y >= 0) & (y < self.site.height))
        if (is_off := is_off | ~(abs(path[:, 2]) < 1e5)).any():
            yield Breach(-math.inf, tuple(path[is_off][0].tolist()), "")
            return
        points = densified(path, _STEP)
        for margins, rule in self._margins(points, is_on_pad):
            if margins[worst := int(margins.argmin())] < -_ROUNDING:
                yield Breach(float(margins[worst]), tuple(points[worst].tolist()), rule)

    def _margins(self, points: Array, is_on_pad: bool) -> Iterator[tuple[Array, str]]:
        site, settings, z = self.site, self._settings, points[:, 2]
        cells = np.column_stack(site.to_cells(*points.T[:2]))
        under = tuple(cells.astype(int).T[::-1])
        lowest, highest = site.lowest(under), site.highest(under)
        if not is_on_pad:
            floors = np.empty(len(points))
            _floors(self._tops, cells, self._clearance, site.resolution, floors)
            rules = f"clearance ({settings.clearance:g} m)"
            rules += f" and bare_clearance ({settings.bare_clearance:g} m)"
            yield _unrounded(z - floors), f"too low for {rules}"
            yield z - settings.floor, "under the floor"
        is_known = np.isfinite(self._tops[under])
        ceilings = np.where(is_known, lowest + settings.max_height, np.inf)
        yield _unrounded(ceilings - z), f"above max_height ({settings.max_height:g} m)"
        yield settings.ceiling - z, "above the ceiling"
        margin = settings.zone_margin
        low, high = points[:, :2].min(axis=0) - margin, points[:, :2].max(axis=0) + margin
        for zone, rings in self._zones:
            if zone.is_inclusion or ((rings[0].max(0) >= low) & (rings[0].min(0) <= high)).all():
                side = "too near the edge of, or outside," if zone.is_inclusion else "into"
                apart = _apart(zone, rings, points, lowest, highest)
                yield apart - margin, f"{side} {zone}, with its zone_margin ({margin:g} m)"


def _unrounded(margins: Array) -> Array:
    """A site rounds its heights outward, and no breach is made of that alone."""
    return np.where(margins >= -STEP, margins.clip(0), margins)


def _apart(zone: Zone, rings: list[Array], points: Array, lowest: Array, highest: Array) -> Array:
    """Metres outside a zone, or inside a fence. It winds as `Zone.cover` does."""

    def height(level: Level, ground: Array) -> Array:
        return level.metres + ground * level.above_ground

    edge, (outer, holes) = np.full(len(points), np.inf), np.zeros((2, len(points)), np.int64)
    for index, ring in enumerate(rings):
        _measure_ring(ring, points, edge, holes if index else outer)
    z, is_grounded = points[:, 2], zone.floor.above_ground and zone.floor.metres <= 0
    if zone.is_inclusion:
        across = np.where((outer & 1 == 1) & (holes == 0), edge, -edge)
        over = np.inf if is_grounded else z - height(zone.floor, highest)
        return np.minimum(np.minimum(across, over), height(zone.ceiling, lowest) - z)
    across = np.where((outer != 0) & (holes & 1 == 0), -edge, edge)
    under = -np.inf if is_grounded else height(zone.floor, lowest) - z
    return np.maximum(np.maximum(across, under), z - height(zone.ceiling, highest))


@kernel
def _floors(tops: Array, cells: Array, clearance: float, size: float, floors: Array) -> None:
    """The lowest z at each point at which a ball clears every column."""
    (height, width), reach = tops.shape, clearance / size
    for index in range(len(cells)):
        u, v = cells[index, 0], cells[index, 1]
        floors[index] = np.inf if min(u, v, width - u, height - v) < reach else -np.inf
        for y in lines.cells_near(v, v, reach, height):
            for x in lines.cells_near(u, u, reach, width):
                left = reach**2 - max(x - u, u - x - 1, 0) ** 2 - max(y - v, v - y - 1, 0) ** 2
                if left >= 0:
                    floors[index] = max(floors[index], tops[y, x] + size * math.sqrt(left))


@kernel
def _measure_ring(ring: Array, points: Array, edge: Array, winding: Array) -> None:
    """Lower each point's distance to the nearest edge, and add how the ring winds round it."""
    for corner in range(len(ring)):
        (ax, ay), (bx, by) = ring[(corner + len(ring) - 1) % len(ring)], ring[corner]
        dx, dy = bx - ax, by - ay
        squared = max(dx * dx + dy * dy, 1e-18)
        for index in range(len(points)):
            x, y = points[index, 0] - ax, points[index, 1] - ay
            share = min(max((x * dx + y * dy) / squared, 0.0), 1.0)
            edge[index] = min(edge[index], math.sqrt((x - share * dx) ** 2 + (y - share * dy) ** 2))
            if (ay <= points[index, 1]) != (by <= points[index, 1]) and x > y * dx / dy:
                winding[index] += 1 if dy > 0 else -1
