"""A volume to keep out of, or within, and the columns of a site that it covers."""

from __future__ import annotations

import math
from typing import Annotated

import msgspec
import numpy as np

from grid_planner.compiled import Array, inlined, kernel
from grid_planner.maps import lines
from grid_planner.maps.grid import Grid
from grid_planner.maps.layer import Box

SKY = 1e6  # metres
_Metres = Annotated[float, msgspec.Meta(ge=-1e7, le=1e7)]
Ring = Annotated[tuple[tuple[_Metres, _Metres], ...], msgspec.Meta(min_length=1)]


class Level(msgspec.Struct, frozen=True, array_like=True):
    """A height in metres, above the ground beneath or above the sea."""

    metres: _Metres
    above_ground: bool = True


class Zone(msgspec.Struct, frozen=True, array_like=True):
    """A polygon in a site's frame, between two levels. Its first ring is the outer one."""

    name: str
    rings: Annotated[tuple[Ring, ...], msgspec.Meta(min_length=1)]
    floor: Level = Level(0.0)
    ceiling: Level = Level(SKY)
    is_inclusion: bool = False  # it is a fence to stay within

    def __str__(self) -> str:
        return f"the {'fence' if self.is_inclusion else 'zone'} {self.name!r}"

    def cover(self, grid: Grid, margin: float, within: Box | None = None) -> tuple[Box, Array]:
        """Which columns of a box come within `margin` metres of the polygon, or of its outside.

        A polygon that crosses itself needs no repair: all that it winds round is in it, and so is
        whatever two holes share. For a fence, both are outside.
        """
        rings = [np.column_stack(grid.to_cells(*np.array(ring).T)) for ring in self.rings]
        box, reach = within or Box(0, 0, grid.width, grid.height), margin / grid.resolution
        if not self.is_inclusion:
            low = np.floor(rings[0].min(axis=0) - reach).clip(box[:2], box[2:])
            high = np.ceil(rings[0].max(axis=0) + reach + 1).clip(box[:2], box[2:])
            box = Box(*map(int, (*low, *high)))
        shape = box.y1 - box.y0, box.x1 - box.x0
        near, (outer, holes) = np.zeros(shape, np.bool_), np.zeros((2, *shape), np.int16)
        for index, ring in enumerate(rings if near.size else ()):
            _trace(ring - box[:2], reach, holes if index else outer, near)
        outer, holes = (each.cumsum(axis=1, dtype=np.int16) for each in (outer, holes))
        if self.is_inclusion:
            return box, near | (outer & 1 == 0) | (holes != 0)
        return box, near | ((outer != 0) & (holes & 1 == 0))


@inlined
def _x_at(a: lines.Vector, b: lines.Vector, y: float) -> float:
    return a[0] + (b[0] - a[0]) * min(max((y - a[1]) / (b[1] - a[1]), 0.0), 1.0)


@kernel
def _trace(ring: Array, reach: float, crossings: Array, near: Array) -> None:
    """Count where a ring crosses each row of centres, and mark the cells within reach of it."""
    height, width = near.shape
    for index in range(len(ring)):
        a, b = lines.row_of(ring, (index + len(ring) - 1) % len(ring)), lines.row_of(ring, index)
        for y in lines.cells_near(a[1], b[1], reach + 1, height):
            left, right = a[0], b[0]
            if a[1] != b[1]:
                left, right = _x_at(a, b, y - reach), _x_at(a, b, y + 1 + reach)
                x = max(math.ceil(_x_at(a, b, y + 0.5) - 0.5), 0)
                if (a[1] <= y + 0.5) != (b[1] <= y + 0.5) and x < width:
                    crossings[y, x] += 1 if b[1] > a[1] else -1
            for x in lines.cells_near(left, right, reach + 1, width):
                low, high = (x + 0.0, y + 0.0, 0.0), (x + 1.0, y + 1.0, 0.0)
                near[y, x] = near[y, x] or lines.nearer(a, b, low, high, reach + 1) <= reach
