"""Heights from any raster that GDAL reads."""

from __future__ import annotations

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from scipy import ndimage

from grid_planner import InvalidMap
from grid_planner.compiled import Array, inlined, kernel
from offload_geo.sources import UNITS, Columns, Heights, Place, Reading

_BLOCK, _PITCH = 256, 16  # columns that are read at once, and between two that PROJ places
_MOST_PIXELS = 3000  # along a block
_DEEPEST, _HIGHEST = -500.0, 9000.0  # metres; beyond them, a value is an undeclared void
_UNIT_NAMES = {"m": "m", "metre": "m", "meter": "m", "ft": "ft", "foot": "ft", "feet": "ft"}
_UNIT_NAMES |= {"us survey foot": "us-ft", "ftus": "us-ft", "us-ft": "us-ft"}


class Raster:
    """One raster's first band. Raises `InvalidMap` if it cannot be placed."""

    def __init__(self, file: Path, reading: Reading) -> None:
        self.file, self.shift = file, reading.shift
        with self._opened() as raster:
            if raster.transform.is_identity or raster.count in (0, 3, 4):
                raise InvalidMap(
                    f"{file}: it is a picture, or has no position; not a raster of heights"
                )
            self.place = Place(file, raster.crs and raster.crs.to_wkt(), raster.bounds, reading)
            named = _UNIT_NAMES.get((raster.units[0] or "").lower().removesuffix("s"), "")
            unit = self.place.unit(UNITS.get(named), follows_plan=False)
            self._scale, self._offset = unit * raster.scales[0], unit * raster.offsets[0]
            middle = np.add([(0, 1, 0), (0, 0, 1)], [[raster.width / 2], [raster.height / 2]])
            self._pixels = self.place.to_geographic(*(raster.transform @ middle))

    def spacing(self, columns: Columns) -> float:
        """The metres along the shorter side of a pixel."""
        x, y = columns.anchor.to_local(*self._pixels)
        return float(np.hypot(x[1:] - x[0], y[1:] - y[0]).min())

    def heights(self, columns: Columns) -> Heights:
        """The least and the most that it holds over each column, as pixels or as smooth ground."""
        found = Heights.blank(columns.shape)
        side = min(max(int(_MOST_PIXELS * self.spacing(columns) / columns.resolution), 1), _BLOCK)
        with self._opened() as raster:
            for y, x in itertools.product(*(range(0, length, side) for length in columns.shape)):
                block = Heights(*(each[y : y + side, x : x + side] for each in found))
                self._read(raster, columns, (y, x), block)
        return found

    def _read(self, raster: Any, columns: Columns, first: tuple[int, int], block: Heights) -> None:
        shape = block.low.shape
        y, x = np.meshgrid(
            *(f + np.arange(0, n + _PITCH, _PITCH) for f, n in zip(first, shape, strict=True)),
            indexing="ij",
        )
        local = (
            columns.corner[0] + x * columns.resolution,
            columns.corner[1] + y * columns.resolution,
        )
        coarse = np.array(
            ~raster.transform @ self.place.from_geographic(*columns.anchor.to_geographic(*local))
        )
        if not np.isfinite(coarse).all():
            return
        low = np.floor(coarse.min(axis=(1, 2)) - 2).clip(0, raster.shape[::-1]).astype(int)
        high = np.ceil(coarse.max(axis=(1, 2)) + 2).clip(0, raster.shape[::-1]).astype(int)
        if (low >= high).any():
            return
        values = raster.read(1, window=((low[1], high[1]), (low[0], high[0])), masked=True)
        metres = values.astype(float).filled(np.nan) * self._scale + self._offset
        metres[~((metres > _DEEPEST) & (metres < _HIGHEST))] = np.nan
        corners = np.indices([side + 1 for side in shape]) / _PITCH
        u, v = (
            ndimage.map_coordinates(each - n, corners, order=1)
            for each, n in zip(coarse, low, strict=True)
        )
        filled = Heights(*map(np.ascontiguousarray, block))
        _resample(metres + (self.shift or 0.0), u, v, *filled)
        for target, source in zip(block, filled, strict=True):
            target[:] = source

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        self.file.stat()  # so that only a file is opened, never an address that GDAL would fetch
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
                with rasterio.open(self.file) as raster:
                    yield raster
        except rasterio.errors.RasterioError as error:
            raise InvalidMap(f"{self.file}: {error.__cause__ or error}") from None


@inlined
def _smooth(metres: Array, u: float, v: float) -> float:
    """The height between the centres of pixels; NaN beside a void."""
    u, v = min(max(u - 0.5, 0.0), metres.shape[1] - 1), min(max(v - 0.5, 0.0), metres.shape[0] - 1)
    x, y = int(u), int(v)
    right, up = min(x + 1, metres.shape[1] - 1), min(y + 1, metres.shape[0] - 1)
    near = metres[y, x] + (u - x) * (metres[y, right] - metres[y, x])
    return float(
        near + (v - y) * (metres[up, x] + (u - x) * (metres[up, right] - metres[up, x]) - near)
    )


@kernel
def _resample(
    metres: Array,
    u: Array,
    v: Array,
    lows: Array,
    middles: Array,
    highs: Array,
    covered: Array,
    is_within: Array,
) -> None:
    """`u` and `v` place each corner of the columns among the pixels."""
    height, width = metres.shape
    for y in range(lows.shape[0]):
        for x in range(lows.shape[1]):
            left = min(u[y, x], u[y, x + 1], u[y + 1, x], u[y + 1, x + 1])
            right = max(u[y, x], u[y, x + 1], u[y + 1, x], u[y + 1, x + 1])
            bottom = min(v[y, x], v[y, x + 1], v[y + 1, x], v[y + 1, x + 1])
            top = max(v[y, x], v[y, x + 1], v[y + 1, x], v[y + 1, x + 1])
            low, high, bits = np.inf, -np.inf, 0
            for point in range(9):
                p = left + (right - left) * (point % 3) / 2
                q = bottom + (top - bottom) * (point // 3) / 2
                if 0 <= p <= width and 0 <= q <= height:
                    value, bits = _smooth(metres, p, q), bits | 1 << point
                    low, high = (value if value < low else low), (value if value > high else high)
                    if point == 4:
                        middles[y, x], is_within[y, x] = value, True
            for row in range(max(math.floor(bottom), 0), min(math.ceil(top), height)):
                for pixel in range(max(math.floor(left), 0), min(math.ceil(right), width)):
                    value = metres[row, pixel]
                    if math.isnan(value):
                        across = min(max(int(3 * (pixel + 0.5 - left) / (right - left)), 0), 2)
                        up = min(max(int(3 * (row + 0.5 - bottom) / (top - bottom)), 0), 2)
                        is_all = (
                            pixel <= left
                            and right <= pixel + 1
                            and row <= bottom
                            and top <= row + 1
                        )
                        bits &= 0 if is_all else ~(1 << (3 * up + across))
                    else:
                        low, high = min(low, value), max(high, value)
            if low <= high:
                lows[y, x], highs[y, x], covered[y, x] = low, high, bits
