"""What every source of heights has: a place on Earth, a unit, and what it says of each column."""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyproj

from grid_planner import InvalidMap
from grid_planner.compiled import Array
from grid_planner.sites.geodesy import Anchor

UNITS = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}
_BEYOND_ITS_AREA = 6.0  # degrees, to which people stretch a projection


class Reading(NamedTuple):
    """What the user has said of one file."""

    crs: str = ""  # if the file has none that can be right
    unit: str = ""  # of its heights, if it does not say
    shift: float | None = None  # metres to add, with which its heights are taken on trust


class Columns(NamedTuple):
    """Where a site's columns lie."""

    anchor: Anchor
    corner: tuple[float, float]
    resolution: float
    shape: tuple[int, int]  # y and x


class Heights(NamedTuple):
    """One source's heights in each column, in metres; NaN where it has none."""

    low: Array
    middle: Array
    high: Array
    covered: Array  # a bit for each of 3 x 3 points in the column at which it has data
    is_within: Array  # whether the column's centre lies in the source, with data or not

    @staticmethod
    def blank(shape: tuple[int, int]) -> Heights:
        """With no data anywhere."""
        low, middle, high = np.full((3, *shape), np.nan, np.float32)
        return Heights(low, middle, high, np.zeros(shape, np.uint16), np.zeros(shape, bool))


WHOLE = (1 << 9) - 1


class Place:
    """A file's CRS and extent. Raises `InvalidMap`, with the flag to give, if they cannot be."""

    def __init__(
        self, file: Path, own: object, bounds: tuple[float, ...], reading: Reading
    ) -> None:
        self.file, self._bounds, self._reading = file, bounds, reading
        fault = self._take(own) if own else "it has no CRS"
        if fault and reading.crs:
            fault = self._take(reading.crs)
        if fault:
            raise InvalidMap(f"{file}: {fault}; give the right one with --crs, such as EPSG:32633")
        axes = self.crs.axis_info
        if len(axes) == 3 and not self.crs.is_compound and reading.shift is None:
            raise InvalidMap(
                f"{file}: its heights are above the ellipsoid, not the sea; "
                f"give minus the geoid's height there with --shift {file} METRES"
            )

    def unit(self, own: float | None, *, follows_plan: bool) -> float:
        """The metres in a unit of its heights, given what the file says beside its CRS."""
        axes = self.crs.axis_info
        plan = 1.0 if self.crs.is_geographic else axes[0].unit_conversion_factor
        if known := own or (axes[2].unit_conversion_factor if len(axes) == 3 else None):
            return float(known)
        if not self._reading.unit and plan != 1 and not follows_plan:
            raise InvalidMap(
                f"{self.file}: its x and y are in {axes[0].unit_name}, and it does not say what "
                "its heights are in; give that with --height-unit"
            )
        return UNITS.get(self._reading.unit, plan)

    def outline(self) -> tuple[Array, Array]:
        """Latitudes and longitudes round its edge."""
        left, bottom, right, top = self._bounds
        x, y = np.meshgrid(np.linspace(left, right, 9), np.linspace(bottom, top, 9))
        return self.to_geographic(x.ravel(), y.ravel())

    def to_geographic(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Latitude and longitude, from its own coordinates."""
        longitude, latitude = self._transformer.transform(x, y)
        return latitude, longitude

    def from_geographic(self, latitude: Array, longitude: Array) -> tuple[Array, Array]:
        """The inverse. A longitude comes back on the file's own side of the date line."""
        x, y = self._transformer.transform(longitude, latitude, direction="INVERSE")
        middle = (self._bounds[0] + self._bounds[2]) / 2
        return (middle + (x - middle + 180) % 360 - 180 if self.crs.is_geographic else x), y

    def _take(self, text: object) -> str:
        try:
            self.crs = crs = pyproj.CRS.from_user_input(text)
            if not (crs.is_projected or crs.is_geographic):
                return f"its CRS ({crs.name}, {crs.type_name}) places no map on the Earth"
            self._transformer = pyproj.Transformer.from_crs(crs.to_2d(), 4326, always_xy=True)
        except pyproj.exceptions.ProjError as error:
            return f"its CRS cannot be used ({' '.join(str(error).split())[:200]})"
        latitude, longitude = (each[len(each) // 2] for each in self.outline())
        is_possible = (
            np.isfinite(self.outline()).all() and abs(latitude) < 90 and abs(longitude) <= 360
        )
        if is_possible and (area := crs.area_of_use):
            span = (area.east - area.west) % 360 or 360.0
            east = abs(math.remainder(longitude - area.west - span / 2, 360)) - span / 2
            is_possible = (
                max(east, area.south - latitude, latitude - area.north) <= _BEYOND_ITS_AREA
            )
        return "" if is_possible else f"its coordinates cannot be in {crs.name}"
