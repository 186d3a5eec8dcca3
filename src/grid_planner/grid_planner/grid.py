"""One immutable version of an occupancy grid, and where it lies in its frame."""

from __future__ import annotations

import hashlib
import math
import operator
import struct
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

from grid_planner.compiled import Array, kernel
from grid_planner.errors import InvalidMap
from grid_planner.layer import TILE, Box, Layer

UNKNOWN = -1
MOST_CELLS = 16_384**2
LONGEST_SIDE = 32_000
NAME_BYTES = 16


def check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise InvalidMap(f"the map is empty: {width} x {height} cells")
    if width * height > MOST_CELLS or max(width, height) > LONGEST_SIDE:
        raise InvalidMap(
            f"the map has {width} x {height} cells; the limit is "
            f"{MOST_CELLS:,} in all and {LONGEST_SIDE:,} a side"
        )


def _as_bytes(cells: npt.ArrayLike) -> Array:
    """A private copy of valid cell values, as the uint8 that layers hold."""
    try:
        values = np.asarray(cells)
    except ValueError:
        raise InvalidMap("the rows of the map differ in length") from None
    if values.ndim != 2:
        raise InvalidMap(f"cells must be a 2D array [y, x], not {values.ndim}D")
    check_size(values.shape[1], values.shape[0])
    if values.dtype.kind not in "iuf":
        raise InvalidMap(f"cells must be numbers from -1 to 100, not {values.dtype}")
    for extreme in (values.min(), values.max()):
        if not UNKNOWN <= extreme <= 100:
            raise InvalidMap(f"cells must be from -1 to 100, but one is {extreme}")
    owned = np.array(values, np.int8, order="C")
    if values.dtype.kind == "f" and not np.array_equal(owned, values):
        raise InvalidMap("cells must be whole percentages, but some are fractions")
    return owned.view(np.uint8)


class Grid:
    """`OccupancyGrid` values, indexed [y, x], with row 0 at the origin.

    `resolution` is metres a cell. `origin` and `yaw` are the pose of cell (0, 0)'s outer corner.
    The cells are copied, so the caller's array may change afterwards.
    """

    def __init__(
        self,
        cells: npt.ArrayLike,
        resolution: float = 0.05,
        origin: Sequence[float] = (0.0, 0.0, 0.0),
        yaw: float = 0.0,
    ) -> None:
        if not 1e-6 <= resolution <= 1e6:
            raise InvalidMap(f"resolution must be from 1e-6 to 1e6 metres, not {resolution}")
        if len(origin) not in (2, 3) or not all(abs(value) < 1e9 for value in (*origin, yaw)):
            raise InvalidMap(f"the origin must be a finite pose, not {tuple(origin)}, yaw {yaw}")
        self.resolution, self.yaw = float(resolution), float(yaw)
        self.origin = (float(origin[0]), float(origin[1]), float((*origin, 0)[2]))
        self._cos, self._sin = math.cos(yaw), math.sin(yaw)
        self._turn = complex(self._cos, self._sin) * self.resolution
        self._corner = complex(*self.origin[:2])
        self.layer = Layer.of(_as_bytes(cells))
        self.height, self.width = self.layer.base.shape
        self.size: int = self.layer.base.size
        stamps = self.layer.stamps
        self._hashed = (np.zeros_like(stamps), np.zeros(stamps.shape, f"V{NAME_BYTES}"))

    def __repr__(self) -> str:
        return f"<Grid of {self.width} x {self.height} cells at {self.resolution:g} m>"

    @cached_property
    def cells(self) -> npt.NDArray[np.int8]:
        view = self.layer.dense().view(np.int8)
        view.flags.writeable = False
        return view

    @property
    def geometry(self) -> tuple[float, ...]:
        return (self.width, self.height, self.resolution, *self.origin, self.yaw)

    @cached_property
    def name(self) -> bytes:
        """A hash of the geometry and every tile. Only tiles that changed are hashed again."""
        stamps, digests = self._hashed
        digests = digests.copy()
        for box in self.layer.boxes(stamps != self.layer.stamps):
            strip = self.layer.window(box)
            for x in range(0, strip.shape[1], TILE):
                digest = hashlib.sha256(strip[:, x : x + TILE].tobytes()).digest()
                digests[box.y0 // TILE, (box.x0 + x) // TILE] = digest[:NAME_BYTES]
        self._hashed = (self.layer.stamps, digests)
        header = struct.pack("<7d", *self.geometry)
        return hashlib.sha256(header + digests.tobytes()).digest()[:NAME_BYTES]

    def updated(self, patch: npt.ArrayLike, at: Sequence[int]) -> Grid:
        """The next version, with `patch` written so that its first cell is cell `at` = (x, y)."""
        return self.patched([(patch, at)])

    def patched(self, patches: Sequence[tuple[npt.ArrayLike, Sequence[int]]]) -> Grid:
        """`updated`, for several patches at once."""
        pieces = []
        for patch, at in patches:
            try:
                x, y = map(operator.index, at)
            except (TypeError, ValueError):
                raise InvalidMap(f"a patch goes at a whole cell (x, y), not at {at}") from None
            cells = _as_bytes(patch)
            height, width = cells.shape
            if not (0 <= x <= self.width - width and 0 <= y <= self.height - height):
                raise InvalidMap(f"a {width} x {height} patch at ({x}, {y}) sticks out of {self}")
            pieces.append((x, y, cells))
        return self._with(self.layer.patched(pieces))

    def following(self, earlier: Grid) -> Grid:
        """This same map, made to share with an earlier version all tiles that have not changed."""
        if self.geometry != earlier.geometry or (self.layer.stamps == earlier.layer.stamps).any():
            return self
        return earlier._with(earlier.layer.patched([(0, 0, self.layer.dense())]))

    def _with(self, layer: Layer) -> Grid:
        if layer is self.layer:
            return self
        grid = object.__new__(Grid)
        grid.__dict__ = self.__dict__ | {"layer": layer}
        for cached in ("cells", "name"):
            grid.__dict__.pop(cached, None)
        return grid

    def to_cells(self, x: Any, y: Any) -> tuple[Any, Any]:
        """From metres in the map's frame to fractional cells. Arrays work too."""
        dx, dy = x - self.origin[0], y - self.origin[1]
        return (
            (dx * self._cos + dy * self._sin) / self.resolution,
            (dy * self._cos - dx * self._sin) / self.resolution,
        )

    def to_voxels(self, point: Sequence[float]) -> tuple[float, float, float]:
        """`to_cells` for a point; a flat map is one layer."""
        x, y = self.to_cells(point[0], point[1])
        return x, y, 0.0

    def value_at(self, x: int, y: int) -> int:
        return int(self.layer.window(Box(x, y, x + 1, y + 1)).view(np.int8)[0, 0])

    def path_in_metres(self, points: Array, start: Sequence[float], goal: Sequence[float]) -> Array:
        """`to_metres` for rows of (x, y), with the two ends set exactly."""
        metres = np.empty(points.shape)
        ends = complex(start[0], start[1]), complex(goal[0], goal[1])
        _transform(points, self._turn, self._corner, *ends, metres)
        return metres

    def to_metres(self, x: float, y: float) -> tuple[float, float]:
        """The inverse of `to_cells`."""
        point = complex(x, y) * self._turn + self._corner
        return point.real, point.imag


@kernel
def _transform(
    points: Array, turn: complex, shift: complex, start: complex, goal: complex, out: Array
) -> None:
    for row in range(len(out)):
        point = complex(points[row, 0], points[row, 1]) * turn + shift
        point = start if row == 0 else goal if row == len(out) - 1 else point
        out[row, 0], out[row, 1] = point.real, point.imag
