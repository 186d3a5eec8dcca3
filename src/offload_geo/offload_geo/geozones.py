"""A zone in longitude and latitude, and how it is laid on a site."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from grid_planner import Site
from grid_planner.compiled import Array
from grid_planner.route import densified
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.zones import SKY, Level, Zone

_AROUND = 1500.0  # metres round a site, which is more than any zone_margin
_LONGEST_EDGE = 0.005  # degrees, over which a line on a chart is straight on the ground too
_CIRCLE_ERROR, _LARGEST_RADIUS = 0.1, 300_000.0  # metres


class GeoZone(NamedTuple):
    """A polygon between two levels. Its rings are longitudes and latitudes, the outer first."""

    names: tuple[str, ...]  # all that it may be allowed by; messages use the first
    rings: tuple[Array, ...]
    floor: Level = Level(0.0)
    ceiling: Level = Level(SKY)
    is_inclusion: bool = False


def ring_of(points: Sequence[Sequence[Any]]) -> Array:
    """A closed ring that is continuous across the date line. Raises `ValueError` if it is bad."""
    ring = np.array([point[:2] for point in (*points, *points[:1])], float)
    if ring.shape[1:] != (2,) or not (abs(ring) <= (360, 90)).all():
        raise ValueError("its points must be longitude and latitude, in degrees")
    jumps = np.diff(ring[:, 0])
    ring[1:, 0] -= 360 * np.cumsum(np.sign(jumps) * ((abs(jumps) > 180) & (abs(jumps) < 360)))
    return ring


def circle(centre: Sequence[float], radius: float) -> Array:
    """A ring that is within a few centimetres of a circle of that many metres."""
    longitude, latitude = centre[:2]
    if not 0 < radius <= _LARGEST_RADIUS:
        raise ValueError(f"its radius must be up to {_LARGEST_RADIUS:g} m, not {radius}")
    (longitude, latitude), _ = ring_of([(longitude, latitude)])
    sides = max(math.ceil(math.pi * math.sqrt(radius / (2 * _CIRCLE_ERROR))), 16)
    rim = radius / math.cos(math.pi / sides) * np.exp(1j * math.tau * np.arange(sides) / sides)
    north, east = Anchor(latitude, longitude).to_geographic(rim.real, rim.imag)
    return ring_of(np.column_stack([east, north]).tolist())


def placed_on(site: Site, zones: Iterable[GeoZone]) -> list[Zone]:
    """Those of the zones that come near a site, and every fence, in its frame."""
    anchor, (left, bottom, _) = site.anchor, site.origin
    right, top = site.to_metres(site.width, site.height)
    x, y = np.meshgrid(
        np.linspace(left - _AROUND, right + _AROUND, 9), (bottom - _AROUND, top + _AROUND)
    )
    north, east = anchor.to_geographic(x, y)
    east = anchor.longitude + (east - anchor.longitude + 180) % 360 - 180
    low, high = np.array([east.min(), north.min()]), np.array([east.max(), north.max()])

    def moved(ring: Array) -> Array:
        middle = (ring[:, 0].min() + ring[:, 0].max()) / 2
        return np.add(ring, (360 * round((anchor.longitude - middle) / 360), 0))

    def local(ring: Array) -> tuple[tuple[float, float], ...]:
        # Pressing what lies far off onto a box round the site changes nothing within it.
        points = densified(moved(ring), _LONGEST_EDGE).clip(low, high)
        points = points[np.append(True, np.diff(points, axis=0).any(axis=1))]
        x, y = np.round(anchor.to_local(points[:, 1], points[:, 0]), 2).tolist()
        return tuple(zip(x, y, strict=True))

    return [
        Zone(zone.names[0], tuple(map(local, zone.rings)), *zone[2:])
        for zone in zones
        if zone.is_inclusion
        or (
            (moved(zone.rings[0]).max(axis=0) >= low) & (moved(zone.rings[0]).min(axis=0) <= high)
        ).all()
    ]
