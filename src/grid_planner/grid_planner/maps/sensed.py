"""An immutable set of things that a sensor has seen, as small boxes in metres."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from grid_planner.compiled import Array, inlined, kernel, shared
from grid_planner.maps import lines
from grid_planner.maps.grid import Grid, Placement, to_cells
from grid_planner.maps.lines import Vector

_SIDE = 64  # buckets of one metre each way; beyond that they repeat
# A point has no size, so even a robot_radius of 0 keeps this many metres from it.
LEAST_RADIUS = 0.05


class Sensed(NamedTuple):
    """Boxes, sorted by where their low corner lies, so that those near a line are soon found."""

    boxes: Array  # rows of x, y, z least, then x, y, z most
    starts: Array  # for each bucket, its first row
    extent: Array  # the least x and y of their low corners, the most, and their longest side

    @staticmethod
    def of(boxes: Array) -> Sensed:
        """A sorted copy of those boxes."""
        order = np.argsort([bucket_of(x, y) for x, y in boxes[:, :2].tolist()])
        return Sensed.of_sorted(np.array(boxes[order.astype(int)], float))

    @staticmethod
    def of_sorted(boxes: Array) -> Sensed:
        """Those very boxes, which are in the order of `bucket_of` and must never change."""
        made = Sensed(boxes, np.zeros(_SIDE * _SIDE + 1, np.int64), np.zeros(5))
        if len(boxes):
            _index(made)
        return made

    def gaps(self, points: npt.ArrayLike, limit: float, squash: float = 1.0) -> Array:
        """The metres to a box from the line that ends at each point of a path, or else `limit`."""
        path = np.array(points, float, order="C")
        found = np.full(len(path), float(limit))
        _gaps(self, float(squash), path, found)
        return found

    def beyond(self, point: Vector, metres: float) -> Sensed:
        """Only the boxes that are at least that far from a point."""
        apart = np.maximum(self.boxes[:, :3] - point, point - self.boxes[:, 3:]).clip(0)
        return Sensed.of_sorted(self.boxes[np.linalg.norm(apart, axis=1) >= metres])


class Slab(NamedTuple):
    """The heights at which sensed things block a path over a flat map.

    They are those within `band` of any height between the two ends'. With `follows_slope` they are
    only those within `band` of the height that a straight path would have at that place.
    """

    start: Vector
    goal: Vector
    band: float
    follows_slope: bool


def cells_under(sensed: Sensed, grid: Grid, slab: Slab, margin: float) -> Array:
    """Rows of (x, y, z) of the cells within `margin` metres of a box. On a flat map, z is 0."""
    sides = grid.width, grid.height, grid.depth
    arguments = sensed.boxes, grid.placement, sides, grid.flat, slab, margin
    cells = np.empty((_list_cells(*arguments, np.empty((0, 3), np.int64)), 3), np.int64)
    _list_cells(*arguments, cells)
    return cells


@shared
def bucket_of(x: float, y: float) -> int:
    """The bucket of a box whose low corner is there."""
    return (math.floor(y) & (_SIDE - 1)) * _SIDE + (math.floor(x) & (_SIDE - 1))


@kernel
def _index(sensed: Sensed) -> None:
    boxes, starts, extent = sensed
    left, bottom, right, top, longest = np.inf, np.inf, -np.inf, -np.inf, 0.0
    for row in range(len(boxes)):
        x, y, far_x, far_y = boxes[row, 0], boxes[row, 1], boxes[row, 3], boxes[row, 4]
        starts[bucket_of(x, y) + 1] = row + 1
        left, bottom, right, top = min(left, x), min(bottom, y), max(right, x), max(top, y)
        longest = max(longest, far_x - x, far_y - y)
    for bucket in range(1, len(starts)):
        starts[bucket] = max(starts[bucket], starts[bucket - 1])
    extent[0], extent[1], extent[2], extent[3], extent[4] = left, bottom, right, top, longest


@inlined
def buckets_near(one: float, other: float, reach: float, extent: Array, axis: int) -> range:
    """On one axis, the buckets whose boxes may be within `reach` of a span."""
    first = math.floor(max(min(one, other) - reach - extent[4], extent[axis]))
    last = math.floor(min(max(one, other) + reach, extent[axis + 2]))
    return range(first, min(last + 1, first + _SIDE))


@kernel
def gap_to_sensed(sensed: Sensed, squash: float, a: Vector, b: Vector, limit: float) -> float:
    """The metres from a line to the nearest box, or `limit` if that is less.

    Heights are first multiplied by `squash`.
    """
    best = limit
    a, b = (a[0], a[1], a[2] * squash), (b[0], b[1], b[2] * squash)
    pieces = max(math.ceil(math.hypot(b[0] - a[0], b[1] - a[1])), 1) if len(sensed.boxes) else 0
    for piece in range(pieces):
        p, q = lines.between(a, b, piece / pieces), lines.between(a, b, (piece + 1) / pieces)
        for y in buckets_near(p[1], q[1], best, sensed.extent, 1):
            for x in buckets_near(p[0], q[0], best, sensed.extent, 0):
                bucket = bucket_of(x, y)
                for box in sensed.boxes[sensed.starts[bucket] : sensed.starts[bucket + 1]]:
                    low, high = (box[0], box[1], box[2] * squash), (box[3], box[4], box[5] * squash)
                    best = lines.nearer(p, q, low, high, best)
    return best


@kernel
def _gaps(sensed: Sensed, squash: float, points: Array, limits: Array) -> None:
    for index in range(len(points)):
        a, b = lines.row_of(points, max(index - 1, 0)), lines.row_of(points, index)
        limits[index] = gap_to_sensed(sensed, squash, a, b, limits[index])


@inlined
def _is_in(slab: Slab, box: Array) -> bool:
    start, goal = slab.start, slab.goal
    low, high = min(start[2], goal[2]), max(start[2], goal[2])
    if slab.follows_slope:
        behind = math.hypot(box[0] - start[0], box[1] - start[1])
        ahead = math.hypot(box[0] - goal[0], box[1] - goal[1])
        low = high = start[2] + (goal[2] - start[2]) * behind / max(behind + ahead, 1e-9)
    return bool(box[5] >= low - slab.band and box[2] <= high + slab.band)


@kernel
def _list_cells(
    boxes: Array,
    placement: Placement,
    sides: tuple[int, int, int],
    flat: bool,
    slab: Slab,
    margin: float,
    out: Array,
) -> int:
    """Count the cells, and write as many as `out` has room for."""
    count, size = 0, placement.resolution
    cos, sin = abs(placement.cos), abs(placement.sin)
    for box in boxes:
        if flat and not _is_in(slab, box):
            continue
        x, y = to_cells(placement, (box[0] + box[3]) / 2, (box[1] + box[4]) / 2)
        wide, deep = (box[3] - box[0]) / 2, (box[4] - box[1]) / 2
        dx = (wide * cos + deep * sin + margin) / size
        dy = (wide * sin + deep * cos + margin) / size
        low, high = (box[2] - margin - placement.z) / size, (box[5] + margin - placement.z) / size
        for layer in range(1) if flat else lines.cells_near(low, high, 0.0, sides[2]):
            for row in lines.cells_near(y, y, dy, sides[1]):
                for column in lines.cells_near(x, x, dx, sides[0]):
                    if count < len(out):
                        out[count, 0], out[count, 1], out[count, 2] = column, row, layer
                    count += 1
    return count


NOTHING_SENSED = Sensed.of(np.empty((0, 6)))
