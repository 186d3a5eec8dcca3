"""One immutable version of an occupancy grid, and where it lies in its frame."""

from __future__ import annotations

import hashlib
import math
import operator
import struct
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from grid_planner.compiled import Array, brief_kernel, shared
from grid_planner.errors import InvalidMap
from grid_planner.maps.layer import TILE, Box, Layer

UNKNOWN, OCCUPIED = -1, 100
MAX_CELLS = 16_384**2
LONGEST_SIDE = 32_000
HASH_BYTES = 16

Cell = tuple[int, int]  # x and row


class Placement(NamedTuple):
    """Where a grid lies in its frame, for kernels."""

    x: float
    y: float
    z: float
    cos: float
    sin: float
    resolution: float


@shared
def to_cells(placement: Placement, x: Any, y: Any) -> tuple[Any, Any]:
    """Convert metres in the map's frame to fractional cells."""
    left, bottom, _, cos, sin, resolution = placement
    dx, dy = x - left, y - bottom
    return (dx * cos + dy * sin) / resolution, (dy * cos - dx * sin) / resolution


def check_size(*sides: int) -> None:
    """Raise `InvalidMap` unless a map may have that width, height and perhaps depth."""
    size = " x ".join(map(str, sides))
    if min(sides) < 1:
        raise InvalidMap(f"the map is empty: {size} cells")
    if math.prod(sides) > MAX_CELLS or max(sides) > LONGEST_SIDE:
        raise InvalidMap(
            f"the map has {size} cells; "
            f"the limit is {MAX_CELLS:,} in all and {LONGEST_SIDE:,} a side"
        )


def as_bytes(cells: npt.ArrayLike) -> Array:
    """A private copy of valid cell values, as the uint8 that layers hold."""
    try:
        values = np.asarray(cells)
    except ValueError:
        raise InvalidMap("the rows of the map differ in length") from None
    if values.ndim not in (2, 3):
        raise InvalidMap(f"cells must be an array [y, x] or [z, y, x], not {values.ndim}D")
    check_size(*values.shape[::-1])
    if values.dtype.kind not in "iuf":
        raise InvalidMap(f"cells must be numbers from -1 to 100, not {values.dtype}")
    for extreme in (values.min(), values.max()):
        if not UNKNOWN <= extreme <= OCCUPIED:
            raise InvalidMap(f"cells must be from -1 to 100, but one is {extreme}")
    owned = np.array(values, np.int8, order="C")
    if values.dtype.kind == "f" and not np.array_equal(owned, values):
        raise InvalidMap("cells must be whole percentages, but some are fractions")
    return owned.view(np.uint8)


class Grid:
    """`OccupancyGrid` values, indexed [y, x] or [z, y, x], with index 0 at the origin.

    `resolution` is metres a cell. `origin` and `yaw` are the pose of the first cell's outer corner.
    The cells are copied, so the caller's array may change afterwards.

    A voxel map is stored as its slices, one after the other: its row number is z × height + y.
    Tiles, hashes and map sync therefore treat both kinds alike.
    """

    def __init__(
        self,
        cells: npt.ArrayLike,
        resolution: float = 0.05,
        origin: Sequence[float] = (0.0, 0.0, 0.0),
        yaw: float = 0.0,
    ) -> None:
        owned = as_bytes(cells)
        self._place(owned.shape, resolution, origin, yaw)
        self.layer = Layer.of(owned.reshape(-1, self.width))
        stamps = self.layer.stamps
        self._hashed = (np.zeros_like(stamps), np.zeros(stamps.shape, f"V{HASH_BYTES}"))

    def _place(
        self, shape: tuple[int, ...], resolution: float, origin: Sequence[float], yaw: float
    ) -> None:
        if not 1e-6 <= resolution <= 1e6:
            raise InvalidMap(f"resolution must be from 1e-6 to 1e6 metres, not {resolution}")
        if len(origin) not in (2, 3) or not all(abs(value) < 1e9 for value in (*origin, yaw)):
            raise InvalidMap(f"the origin must be a finite pose, not {tuple(origin)}, yaw {yaw}")
        self.resolution, self.yaw = float(resolution), float(yaw)
        self.origin = (float(origin[0]), float(origin[1]), float((*origin, 0)[2]))
        self.placement = Placement(*self.origin, math.cos(yaw), math.sin(yaw), self.resolution)
        self._turn = complex(self.placement.cos, self.placement.sin) * self.resolution
        self._corner = complex(*self.origin[:2])
        self.shape, self.size, self.flat = shape, math.prod(shape), len(shape) == 2
        self.depth, self.height, self.width = (1, *shape)[-3:]

    def __repr__(self) -> str:
        return f"<Grid of {' x '.join(map(str, self.shape[::-1]))} cells at {self.resolution:g} m>"

    @cached_property
    def cells(self) -> npt.NDArray[np.int8]:
        """Every cell, as a read-only array."""
        view = self.layer.dense().view(np.int8).reshape(self.shape)
        view.flags.writeable = False
        return view

    @property
    def stored_cells(self) -> int:
        """How many cells it takes the memory of."""
        return int(self.layer.base.size)

    @property
    def geometry(self) -> tuple[float, ...]:
        """Size, resolution, origin and yaw. If two maps' are equal, their cells line up."""
        return (*self.shape[::-1], self.resolution, *self.origin, self.yaw)

    @cached_property
    def content_hash(self) -> bytes:
        """A hash of the geometry and every tile. Only tiles that changed are hashed again."""
        stamps, digests = self._hashed
        digests = digests.copy()
        for box in self.layer.boxes(stamps != self.layer.stamps):
            strip = self.layer.window(box)
            for x in range(0, strip.shape[1], TILE):
                digest = hashlib.sha256(strip[:, x : x + TILE].tobytes()).digest()
                digests[box.y0 // TILE, (box.x0 + x) // TILE] = digest[:HASH_BYTES]
        self._hashed = (self.layer.stamps, digests)
        header = struct.pack(f"<B{len(self.geometry)}d", len(self.shape), *self.geometry)
        return hashlib.sha256(header + digests.tobytes()).digest()[:HASH_BYTES]

    def updated(self, patch: npt.ArrayLike, at: Sequence[int]) -> Grid:
        """The next version, with `patch` written from the cell `at`: (x, y) or (x, y, z)."""
        cells, axes = as_bytes(patch), len(self.shape)
        try:
            corner = [*map(operator.index, at)]
        except TypeError:
            corner = []
        if not len(corner) == cells.ndim == axes:
            raise InvalidMap(
                f"a patch of {self} has {axes} axes, and goes at a whole cell, not at {at}"
            )
        if min(corner) < 0 or (np.add(corner[::-1], cells.shape) > self.shape).any():
            raise InvalidMap(
                f"a patch of {cells.shape[::-1]} cells at {tuple(corner)} sticks out of {self}"
            )
        x, y, z = (*corner, 0)[:3]
        slices = enumerate(cells.reshape(-1, *cells.shape[-2:]), z)
        return self.with_layer(
            self.layer.patched([(x, n * self.height + y, part) for n, part in slices])
        )

    def with_obstacles(self, points: Array) -> Grid:
        """The next version, with the cell under each row of (x, y, z) occupied."""
        cells = np.floor(self.points_to_cells(points))
        inside = ((cells >= 0) & (cells < self.shape[::-1])).all(axis=1)
        return self.with_occupied(cells[inside].astype(np.int64))

    def with_occupied(self, cells: Array) -> Grid:
        """The next version, with the cells whose indices are those rows occupied."""
        columns = cells[:, 0]
        rows = cells[:, 1] + (0 if self.flat else self.height * cells[:, 2])
        tiles = np.zeros(self.layer.stamps.shape, bool)
        across = -(-self.width // TILE)
        numbers = rows // TILE * across + columns // TILE
        tiles.flat[numbers] = True
        order = np.argsort(numbers)
        numbers, pieces = numbers[order], []
        for box in self.layer.boxes(tiles):
            first = box.y0 // TILE * across + box.x0 // TILE
            low, high = np.searchsorted(numbers, (first, first - (box.x0 - box.x1) // TILE))
            inside = order[low:high]
            window = self.layer.window(box)
            window[rows[inside] - box.y0, columns[inside] - box.x0] = OCCUPIED
            pieces.append((box.x0, box.y0, window))
        return self.with_layer(self.layer.patched(pieces))

    def following(self, earlier: Grid) -> Grid:
        """This same map, made to share with an earlier version all tiles that have not changed."""
        if self.geometry != earlier.geometry or type(earlier) is not Grid:
            return self
        layer = self.layer
        if (differ := layer.stamps != earlier.layer.stamps).all():
            pieces = [(0, 0, layer.dense())]
        else:
            pieces = [(box.x0, box.y0, layer.window(box)) for box in layer.boxes(differ)]
        return earlier.with_layer(earlier.layer.patched(pieces))

    def with_layer(self, layer: Layer) -> Grid:
        """The version that has a later version of this one's layer."""
        if layer is self.layer:
            return self
        grid = object.__new__(Grid)
        grid.__dict__ = self.__dict__ | {"layer": layer}
        for cached in ("cells", "content_hash"):
            grid.__dict__.pop(cached, None)
        return grid

    def value_at(self, cell: Cell) -> int:
        """The occupancy of one cell."""
        x, row = cell
        return int(self.layer.window(Box(x, row, x + 1, row + 1)).view(np.int8)[0, 0])

    def cell_at(self, indices: Sequence[int]) -> Cell | None:
        """The cell with those indices, (x, y) or (x, y, z), or None if they are off the map."""
        x, y, z = (*indices, 0)[:3]
        inside = 0 <= x < self.width and 0 <= y < self.height and 0 <= z < self.depth
        return (x, z * self.height + y) if inside else None

    def cell_under(self, point: Sequence[float]) -> Cell | None:
        """The cell that holds a finite point in metres, or None if it is off the map."""
        return self.cell_at([math.floor(value) for value in self.to_voxels(point)])

    def indices_of(self, cell: Cell) -> tuple[int, ...]:
        """A cell's indices, (x, y) or (x, y, z)."""
        return cell if self.flat else (cell[0], cell[1] % self.height, cell[1] // self.height)

    def to_cells(self, x: Any, y: Any) -> tuple[Any, Any]:
        """Convert metres in the map's frame to fractional cells. Arrays work too."""
        return to_cells(self.placement, x, y)

    def to_voxels(self, point: Any) -> tuple[Any, Any, Any]:
        """`to_cells` for a point. A flat map is one slice, and a voxel map needs a z."""
        x, y = self.to_cells(point[0], point[1])
        if self.flat:
            return x, y, 0.0
        return (
            x,
            y,
            (point[2] - self.origin[2]) / self.resolution if len(point) > 2 else x * math.nan,
        )

    def points_to_cells(self, points: Array) -> Array:
        """`to_voxels` for rows of points, with a column for each of the map's axes."""
        return np.column_stack(self.to_voxels(points.T)[: len(self.shape)])

    def to_metres(self, x: float, y: float, z: float | None = None) -> tuple[float, ...]:
        """The inverse of `to_cells` and `to_voxels`."""
        point = complex(x, y) * self._turn + self._corner
        return (
            point.real,
            point.imag,
            *(() if z is None else (self.origin[2] + z * self.resolution,)),
        )

    def path_in_metres(self, points: Array, start: Sequence[float], goal: Sequence[float]) -> Array:
        """`to_metres` for rows of points, with the two ends set exactly."""
        metres = np.empty(points.shape)
        ends = complex(start[0], start[1]), complex(goal[0], goal[1])
        _transform(points, self._turn, self._corner, *ends, metres)
        if not self.flat:
            metres[:, 2] = self.origin[2] + points[:, 2] * self.resolution
            metres[0, 2], metres[-1, 2] = start[2], goal[2]
        return metres


@brief_kernel
def _transform(
    points: Array, turn: complex, shift: complex, start: complex, goal: complex, out: Array
) -> None:
    for row in range(len(out)):
        point = complex(points[row, 0], points[row, 1]) * turn + shift
        point = start if row == 0 else goal if row == len(out) - 1 else point
        out[row, 0], out[row, 1] = point.real, point.imag
