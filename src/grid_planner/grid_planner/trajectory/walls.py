"""The nearest obstacle on each side of each line of a path, as a plane that shuts it out.

Planes make the room round a path convex, so that the best curve in it is one linear solve away.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel
from grid_planner.maps import lines
from grid_planner.maps.lines import Vector, dot, minus
from grid_planner.maps.proximity import least_gap, next_obstacle, sides_of
from grid_planner.maps.sensed import bucket_of, buckets_near
from grid_planner.validator import Obstacles, in_cells

_SIDES = 4  # left, right, above and below


class Walls(NamedTuple):
    """Planes for each line. The gap from a point p to one is normal · p − offset, in metres."""

    planes: Array  # [line, wall]: the normal's x, y and z, and the offset
    counts: Array
    nearest: Array  # scratch, for each side: a squared distance, and a box's two corners

    @staticmethod
    def none(count: int) -> Walls:
        """Room for the walls of that many lines."""
        planes = np.empty((count, 2 * _SIDES, 4))
        return Walls(planes, np.zeros(count, np.int64), np.empty((_SIDES, 7)))


class _Line(NamedTuple):
    a: Vector
    b: Vector
    left: Vector
    up: Vector


@inlined
def _line(a: Vector, b: Vector) -> _Line:
    x, y, z = lines.unit(minus(b, a))
    if math.hypot(x, y) < 1e-6:
        return _Line(a, b, (1.0, 0.0, 0.0), (0.0, 1.0, 0.0))
    left = lines.unit((-y, x, 0.0))
    return _Line(a, b, left, (-z * left[1], z * left[0], x * left[1] - y * left[0]))


@inlined
def _offer(nearest: Array, line: _Line, low: Vector, high: Vector) -> None:
    """Keep a box if it is the nearest so far on its side."""
    centre = lines.between(low, high, 0.5)
    away = minus(centre, lines.nearest_on(line.a, line.b, centre))
    across, up = dot(away, line.left), dot(away, line.up)
    side, squared = 2 + int(up < 0), dot(away, away)
    if abs(across) >= abs(up):
        side = int(across < 0)
    if squared < nearest[side, 0]:
        nearest[side, 0] = squared
        for axis in range(3):
            nearest[side, 1 + axis], nearest[side, 4 + axis] = low[axis], high[axis]


@inlined
def _plane(line: _Line, box: Array) -> tuple[Vector, float]:
    """The normal of a plane that touches a box and faces a line, and the line's start's gap."""
    low, high = (box[1], box[2], box[3]), (box[4], box[5], box[6])
    centre = point = lines.between(low, high, 0.5)
    for _ in range(2):
        foot = lines.nearest_on(line.a, line.b, point)
        away = lines.offset(foot, low, high)
        point = minus(foot, away)
    normal = lines.unit(away if dot(away, away) > 1e-18 else minus(foot, centre))
    gap = dot(normal, line.a)
    for axis in range(3):
        gap -= normal[axis] * (high[axis] if normal[axis] > 0 else low[axis])
    return normal, gap


@inlined
def _add(walls: Walls, index: int, normal: Vector, start: Vector, gap: float) -> None:
    plane = walls.planes[index, walls.counts[index]]
    plane[0], plane[1], plane[2], plane[3] = *normal, dot(normal, start) - gap
    walls.counts[index] += 1


@inlined
def _add_cells(
    obstacles: Obstacles, a: Vector, b: Vector, reach: float, walls: Walls, index: int
) -> None:
    costs, _, placement, terms = obstacles
    size, (width, height, depth) = placement.resolution, sides_of(costs)
    p, q = in_cells(placement, terms, a), in_cells(placement, terms, b)
    if terms.flat:
        p, q = (p[0], p[1], 0.5), (q[0], q[1], 0.5)
    x, y, z = lines.between(p, q, 0.5)
    reach /= size
    if 0 <= x < width and 0 <= y < height and 0 <= z < depth and least_gap(costs, p, q) >= reach:
        return
    line, nearest = _line(p, q), walls.nearest
    nearest[:, 0] = (reach + 1) ** 2
    row = lines.cells_near(p[0], q[0], reach, width)
    for slab in lines.cells_near(p[2], q[2], reach, depth):
        for rank in lines.cells_near(p[1], q[1], reach, height):
            # A row is searched outward from the line, as far as its first obstacle each way.
            foot = lines.nearest_on(p, q, (x, rank + 0.5, slab + 0.5))
            middle = min(max(math.floor(foot[0]), row.start), row.stop - 1)
            for first, end, way in ((middle, row.start - 1, -1), (middle + 1, row.stop, 1)):
                found = next_obstacle(costs, (first, rank, slab), end, way) if len(row) else end
                if found != end:
                    low = found + 0.0, rank + 0.0, slab + 0.0
                    _offer(nearest, line, low, (low[0] + 1, low[1] + 1, low[2] + 1))
    for side in range(_SIDES):
        if nearest[side, 0] < (reach + 1) ** 2:
            (u, v, w), gap = _plane(line, nearest[side])
            cos, sin = placement.cos, placement.sin
            _add(
                walls,
                index,
                (u * cos - v * sin, u * sin + v * cos, w),
                a,
                gap * size + terms.allowance,
            )


@inlined
def _add_sensed(
    obstacles: Obstacles, a: Vector, b: Vector, reach: float, walls: Walls, index: int
) -> None:
    sensed, squash, nearest = obstacles.sensed, obstacles.terms.squash, walls.nearest
    line = _line((a[0], a[1], a[2] * squash), (b[0], b[1], b[2] * squash))
    nearest[:, 0] = reach**2
    for y in buckets_near(a[1], b[1], reach, sensed.extent, 1):
        for x in buckets_near(a[0], b[0], reach, sensed.extent, 0):
            bucket = bucket_of(x, y)
            for box in sensed.boxes[sensed.starts[bucket] : sensed.starts[bucket + 1]]:
                low, high = (box[0], box[1], box[2] * squash), (box[3], box[4], box[5] * squash)
                _offer(nearest, line, low, high)
    for side in range(_SIDES):
        if nearest[side, 0] < reach**2:
            (u, v, w), gap = _plane(line, nearest[side])
            _add(walls, index, (u, v, w * squash), a, gap)


@kernel
def find_walls(
    obstacles: Obstacles, a: Vector, b: Vector, reach: float, walls: Walls, index: int
) -> None:
    """Set the walls of one line: those within `reach` metres of it."""
    walls.counts[index] = 0
    _add_cells(obstacles, a, b, reach, walls, index)
    if len(obstacles.sensed.boxes):
        _add_sensed(obstacles, a, b, reach, walls, index)
