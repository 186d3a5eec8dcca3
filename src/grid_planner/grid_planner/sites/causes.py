"""Names the zone, or the height rule, that blocks an end or closes the way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from grid_planner.compiled import Array
from grid_planner.maps.layer import Box
from grid_planner.maps.sensed import NOTHING_SENSED
from grid_planner.route import densified
from grid_planner.settings import PlannerSettings
from grid_planner.sites.airspace import extents
from grid_planner.sites.site import BARE, KIND, NO_DATA, Site
from grid_planner.sites.validator import ON_GROUND, SiteValidator
from grid_planner.sites.zones import Zone

_MOST_NAMED = 3


def place_of(site: Site, point: Sequence[float]) -> str:
    """A point as messages show it: by latitude and longitude, and height."""
    latitude, longitude = site.anchor.to_geographic(point[0], point[1])
    height = point[2] - site.ground_at(point[0], point[1])
    above = (
        f"z = {point[2]:g} m"
        if np.isnan(height)
        else f"{round(height, 1) + 0.0:g} m above the ground"
    )
    return f"({latitude:.6f}, {longitude:.6f}, {above})"


def why_blocked(validator: SiteValidator, settings: PlannerSettings, point: Sequence[float]) -> str:
    """Why no vertical line joins a point on the site to the flyable space."""
    site, (x, y, z) = validator.grid, validator.voxel_of(point)
    low, high = int(validator.band_only.lows[y, x]), int(validator.band_only.highs[y, x])
    ground, top = site.ground_at(point[0], point[1]), site.lowest((y, x)) + settings.max_height
    if site.relief[KIND, y, x] == NO_DATA:
        return "is where the site has no data"
    if point[2] < ground - ON_GROUND:
        return "is under the ground"
    if point[2] > min(float(top), settings.ceiling):
        rule = f"max_height ({settings.max_height:g} m above the lowest ground of its cell)"
        return f"is above {rule if point[2] > top else 'the ceiling'}"
    joint = min(max(z, low), high - 1) if low < high else z
    line = np.array([(x, y, level) for level in range(min(z, joint), max(z, joint) + 1)])
    if named := _named(zones_at(site, settings, line)):
        return f"is in or under {named}, or within zone_margin ({settings.zone_margin:g} m)"
    if low >= high:
        return f"has no height above it that keeps {_height_rules(site, settings, [(x, y)])}"
    above = point[0], point[1], site.origin[2] + (joint + 0.5) * site.resolution
    if validator.with_sensed(NOTHING_SENSED, 0).is_safe([point, above]):
        return "is within robot_radius of something that a sensor has seen, or under it"
    cover = site.surface((y, x)) - ground
    return f"is under or beside something that stands up to {max(cover, 1):.0f} m high or more"


def what_closes(
    validator: SiteValidator, settings: PlannerSettings, zoneless: Array | None, ends: Array
) -> str:
    """Why two ends are not joined. `zoneless` is the path that there would be without zones."""
    site = validator.grid
    points = densified(ends if zoneless is None else zoneless, site.resolution / 2)
    voxels = site.points_to_cells(points).astype(int)
    if zoneless is None:
        return f"no way keeps {_height_rules(site, settings, voxels[:, :2])}"
    named = _named(zones_at(site, settings, voxels))
    return f"the way is closed by {named or 'what a sensor has seen'}"


def zones_at(site: Site, settings: PlannerSettings, voxels: Array) -> Iterator[Zone]:
    """The zones that take any of those rows of x, y and z."""
    around = Box(*voxels[:, :2].min(axis=0).tolist(), *(voxels[:, :2].max(axis=0) + 1).tolist())
    for zone in (*site.zones, *site.live_zones):
        box, covered = zone.cover(site, settings.zone_margin, around)
        x, y, z = (
            voxels[((voxels[:, :2] >= box[:2]) & (voxels[:, :2] < box[2:])).all(axis=1)]
            - (*box[:2], 0)
        ).T
        for extent in extents(zone, box, covered, site, settings):
            bottom, top, where = (np.broadcast_to(each, covered.shape)[y, x] for each in extent)
            if (where & (bottom <= z) & (z < top)).any():
                yield zone
                break


def _named(zones: Iterator[Zone]) -> str:
    names = list(dict.fromkeys(f"the outside of {z}" if z.is_inclusion else str(z) for z in zones))
    more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED)
    return " and ".join(names[:_MOST_NAMED] + more)


def _height_rules(
    site: Site, settings: PlannerSettings, columns: Sequence[Sequence[int]] | Array
) -> str:
    x, y = np.array(columns).T
    low = f"clearance ({settings.clearance:g} m) from the surface"
    if (site.relief[KIND, y, x] == BARE).any():
        low = f"bare_clearance ({settings.bare_clearance:g} m) above the terrain"
    return (
        f"both {low} and max_height ({settings.max_height:g} m), in cells of "
        f"{site.resolution:g} m, and clear of where there is no data"
    )
