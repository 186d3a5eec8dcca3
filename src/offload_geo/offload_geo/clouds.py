"""Terrain and surface from a LAS or LAZ point cloud."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import pyproj
from scipy import ndimage

from grid_planner import InvalidMap
from offload_geo.sources import UNITS, WHOLE, Columns, Heights, Place, Reading

_GROUND_CLASSES, _LOW_NOISE = (2, 9), 7  # ground and water
_VERTICAL_UNIT_KEY, _UNIT_CODES = 4099, {9001: "m", 9002: "ft", 9003: "us-ft"}
_POINTS_AT_ONCE, _POINTS_A_COLUMN = 1_000_000, 8


class Cloud:
    """One file of points. Raises `InvalidMap` if it cannot be placed."""

    def __init__(self, file: Path, reading: Reading) -> None:
        self.file, self.shift = file, reading.shift
        with self._opened() as reader:
            header = reader.header
            crs = None
            with contextlib.suppress(pyproj.exceptions.CRSError):
                crs = header.parse_crs()
        self.place = Place(file, crs, (*header.mins[:2], *header.maxs[:2]), reading)
        keys = {k.id: k.value_offset for vlr in header.vlrs for k in getattr(vlr, "geo_keys", ())}
        own = UNITS.get(_UNIT_CODES.get(keys.get(_VERTICAL_UNIT_KEY, 0), ""))
        self._unit, self._count = self.place.unit(own, follows_plan=True), header.point_count

    def spacing(self, columns: Columns) -> float:
        """The side, in metres, of a column that would hold a few of its points."""
        x, y = columns.anchor.to_local(*self.place.outline())
        return math.sqrt(_POINTS_A_COLUMN * np.ptp(x) * np.ptp(y) / max(self._count, 1))

    def heights(self, columns: Columns) -> tuple[Heights, Heights]:
        """The ground and the surface. Under a roof, the ground is the nearest that was seen."""
        (ground, surface), count = (Heights.blank(columns.shape) for _ in range(2)), 0
        with self._opened() as reader:
            for points in reader.chunk_iterator(_POINTS_AT_ONCE):
                count += len(points)
                places = self.place.to_geographic(np.array(points.x), np.array(points.y))
                cells = np.array(columns.anchor.to_local(*places)).T - columns.corner
                cells = np.floor(cells / columns.resolution).astype(int)[:, ::-1]
                z = (np.array(points.z) * self._unit + (self.shift or 0.0)).astype(np.float32)
                kinds = np.array(points.classification)
                is_kept = ((cells >= 0) & (cells < columns.shape)).all(axis=1) & (
                    kinds != _LOW_NOISE
                )
                for heights, taken in (
                    (surface, is_kept),
                    (ground, is_kept & np.isin(kinds, _GROUND_CLASSES)),
                ):
                    np.fmin.at(heights.low, tuple(cells[taken].T), z[taken])
                    np.fmax.at(heights.high, tuple(cells[taken].T), z[taken])
        if count != self._count:
            raise InvalidMap(
                f"{self.file}: it is cut short, at {count:,} of {self._count:,} points"
            )
        has_points, is_hidden = np.isfinite(surface.low), np.isnan(ground.low)
        if is_hidden.all():  # it is not classified, so the ground is the lowest that is near
            lowest = np.where(has_points, surface.low, np.inf)
            ground.low[:] = ground.high[:] = ndimage.minimum_filter(lowest, 5)
        else:
            nearest = tuple(ndimage.distance_transform_edt(is_hidden, None, False, True))
            ground.low[:], ground.high[:] = (
                np.fmin(ground.low[nearest], surface.low),
                ground.high[nearest],
            )
            np.fmin(ground.high, surface.high, out=ground.high)
        for heights in (ground, surface):
            heights.low[~has_points] = heights.high[~has_points] = np.nan
            heights.middle[:] = (heights.low + heights.high) / 2
            heights.covered[has_points], heights.is_within[has_points] = WHOLE, True
        return ground, surface

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with laspy.open(self.file) as reader:
                yield reader
        except (laspy.LaspyException, ValueError, RuntimeError) as error:
            raise InvalidMap(f"{self.file}: not a whole LAS or LAZ file: {error}") from None
