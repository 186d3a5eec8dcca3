"""Between latitude and longitude on WGS 84, and metres east and north of an anchor."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

_EQUATOR, _FLATTENING = 6_378_137.0, 1 / 298.257223563
_SQUASH = np.array([1.0, 1.0, (1 - _FLATTENING) ** 2])


class Anchor(NamedTuple):
    """The plane that touches the ellipsoid here, in degrees. Its methods take arrays too.

    Points are dropped straight onto it, which shortens 10 km from the anchor by 4 mm.
    """

    latitude: float
    longitude: float

    def to_local(self, latitude: Any, longitude: Any) -> tuple[Any, Any]:
        """Metres east and north. It holds only within a few thousand kilometres."""
        east, north, _ = self._axes()
        offset = _on_ellipsoid(latitude, longitude) - _on_ellipsoid(*self)
        return offset @ east, offset @ north

    def to_geographic(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The inverse of `to_local`."""
        east, north, up = self._axes()
        point = _on_ellipsoid(*self) + np.multiply.outer(x, east) + np.multiply.outer(y, north)
        a, b, c = up**2 @ (1 / _SQUASH), point @ (up / _SQUASH), point**2 @ (1 / _SQUASH)
        c = c - _EQUATOR**2
        point = point - np.multiply.outer(c / (b + np.sqrt(b**2 - a * c)), up)
        p, q, r = np.moveaxis(point / _SQUASH, -1, 0)
        return np.degrees(np.arctan2(r, np.hypot(p, q))), np.degrees(np.arctan2(q, p))

    def _axes(self) -> tuple[Any, Any, Any]:
        up, longitude = _normal(*self), np.radians(self.longitude)
        east = np.array([-np.sin(longitude), np.cos(longitude), 0.0])
        return east, np.cross(up, east), up


def _normal(latitude: Any, longitude: Any) -> Any:
    north, east = np.radians(latitude), np.radians(longitude)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def _on_ellipsoid(latitude: Any, longitude: Any) -> Any:
    normal = _normal(latitude, longitude)
    return _EQUATOR * normal * _SQUASH / np.sqrt(normal**2 @ _SQUASH)[..., None]
