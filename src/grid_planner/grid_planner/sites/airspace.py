"""Which voxels of a site may be flown: every point of each keeps every rule."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, kernel
from grid_planner.errors import InvalidSetting
from grid_planner.maps.layer import Box
from grid_planner.maps.spans import NO_CUTS, Spans
from grid_planner.settings import PlannerSettings
from grid_planner.sites.site import BARE, KIND, NO_DATA, Site
from grid_planner.sites.zones import Level, Zone

_WIDEST_REACH = 100  # cells


class Airspace(NamedTuple):
    """One run of voxels for each column, [y, x], less some cuts. Heights are indices of voxels."""

    lows: Array
    highs: Array
    cuts: Array  # rows of column, low and high
    shut: Array  # below this, a zone keeps the drone from climbing to the run

    @staticmethod
    def over(site: Site, settings: PlannerSettings) -> Airspace:
        """What the surface and the height rules leave, with no zones."""
        floors = _highest_near(site, *kept_clear_of(site, settings), beyond=np.inf, rounded=True)
        ceilings = site.lowest() + np.float32(settings.max_height)
        lows = _index(site, np.maximum(floors, settings.floor), np.ceil)
        highs = _index(site, np.minimum(ceilings, settings.ceiling), np.floor)
        return Airspace(lows, highs, NO_CUTS, np.zeros_like(lows))

    def without(self, zones: Sequence[Zone], site: Site, settings: PlannerSettings) -> Airspace:
        """What is left outside those zones and their margins, and inside those fences."""
        if not zones:
            return self
        lows, highs, shut = self.lows.copy(), self.highs.copy(), self.shut.copy()
        cuts = [self.cuts]
        for zone in zones:
            box, covered = zone.cover(site, settings.zone_margin)
            low, high, under = (each[box.slices()] for each in (lows, highs, shut))
            for bottom, top, where in extents(zone, box, covered, site, settings):
                from_below = where & (bottom <= low)
                within = where & ~from_below & (top < high)
                np.maximum(under, top, out=under, where=from_below)
                np.maximum(low, top, out=low, where=from_below)
                np.minimum(high, bottom, out=high, where=where & ~from_below & ~within)
                y, x = np.nonzero(within)
                ends = (np.broadcast_to(each, within.shape)[y, x] for each in (bottom, top))
                cuts.append(np.column_stack([(y + box.y0) * site.width + x + box.x0, *ends]))
        return Airspace(lows, highs, np.vstack(cuts).astype(np.int32), shut)

    def spans(self, site: Site, occupied: Array = NO_CUTS) -> Spans:
        """Its free voxels, but for those rows of x, y and z."""
        x, y, z = occupied.T
        cuts = np.vstack([self.cuts, np.column_stack([y * site.width + x, z, z + 1])])
        return Spans.of(self.lows, self.highs, site.depth, cuts.astype(np.int32))


def kept_clear_of(site: Site, settings: PlannerSettings) -> tuple[Array, float]:
    """The top of each column, with room for what is not known, and how far to keep from those."""
    kinds, clearance = site.relief[KIND], max(settings.clearance, settings.robot_radius)
    tops = site.surface()
    unseen = site.highest() + np.float32(max(settings.bare_clearance - clearance, 0))
    np.maximum(tops, unseen, out=tops, where=kinds == BARE)
    tops[kinds == NO_DATA] = np.inf
    return tops, clearance


def extents(
    zone: Zone, box: Box, covered: Array, site: Site, settings: PlannerSettings
) -> list[tuple[Array, Array, Array]]:
    """What a zone and its margin take from a box: the first voxel, the first beyond, and where."""
    margin, (ground, sky) = settings.zone_margin, np.array([0, site.depth], np.int16)
    if not covered.size:
        return []

    def height(level: Level, way: int) -> Array:
        """The voxel at the highest that a level comes near a column, or by −1 the lowest."""
        rounded, metres = np.ceil if way > 0 else np.floor, np.float32(level.metres + way * margin)
        if not level.above_ground:
            return _index(site, np.asarray(metres), rounded)
        around = box.grown(math.ceil(margin / site.resolution) + 1, site.shape[1:])
        heights = way * (site.highest if way > 0 else site.lowest)(around.slices())
        heights[site.relief[KIND][around.slices()] == NO_DATA] = -np.inf
        near = way * _highest_near(site, heights, margin, beyond=-np.inf, rounded=False)
        return _index(site, near[box.slices(around.x0, around.y0)] + metres, rounded)

    floor, ceiling = zone.floor, zone.ceiling
    is_open_above = ceiling.above_ground and ceiling.metres + margin >= settings.max_height
    is_open_below = floor.above_ground and floor.metres <= 0
    if not zone.is_inclusion:
        bottom = ground if is_open_below else height(floor, -1)
        return [(bottom, sky if is_open_above else height(ceiling, 1), covered)]
    taken = [(ground, sky, covered)]
    if not is_open_below:
        taken.append((ground, height(floor, 1), ~covered))
    if not ceiling.above_ground or ceiling.metres - margin < settings.max_height:
        taken.append((height(ceiling, -1), sky, ~covered))
    return taken


def _index(site: Site, z: Array, rounded: np.ufunc) -> Array:
    cells = (z - np.float32(site.origin[2])) / np.float32(site.resolution)
    return np.asarray(rounded(cells).clip(0, site.depth), np.int16)


def _highest_near(site: Site, tops: Array, reach: float, *, beyond: float, rounded: bool) -> Array:
    """For each column, the highest top within reach of it. If `rounded`, a ball rests on each."""
    cells = math.ceil(reach / site.resolution)
    if cells > _WIDEST_REACH:
        raise InvalidSetting(
            f"clearance and zone_margin may span at most {_WIDEST_REACH} cells, which is "
            f"{_WIDEST_REACH * site.resolution:g} m on this site, not {reach:g} m"
        )
    gaps = site.resolution * np.maximum(abs(np.arange(-cells, cells + 1)) - 1, 0)
    left = reach**2 - gaps**2 - gaps[:, None] ** 2
    lifts = np.where(left >= 0, np.sqrt(left.clip(0)) * rounded, np.nan).astype(np.float32)
    highest = np.full(tops.shape, -np.inf, np.float32)
    _dilate(np.pad(tops.astype(np.float32), cells, constant_values=beyond), lifts, highest)
    return highest


@kernel
def _dilate(tops: Array, lifts: Array, highest: Array) -> None:
    for y in range(len(highest)):
        row = highest[y]
        for up in range(len(lifts)):
            for across in range(len(lifts)):
                lift, near = lifts[up, across], tops[y + up][across:]
                for x in range(0 if math.isnan(lift) else len(row)):
                    top = near[x] + lift
                    row[x] = top if top > row[x] else row[x]
