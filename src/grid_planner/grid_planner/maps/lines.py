"""Straight lines: the cells that one touches, and how near it comes to a box.

A line touches every cell that it enters and, where it passes through an edge or corner, all the
cells round that too. On a flat map, z is 0.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined

_CORNER_TOLERANCE = 1e-6  # cells

Voxel = tuple[int, int, int]
Vector = tuple[float, float, float]


class _Axis(NamedTuple):
    """A walk along a line, on one axis. The line runs from 0 to 1."""

    cell: int
    left: int  # borders still to cross, signed
    next: float  # where it crosses the next one
    pitch: float


class Walk(NamedTuple):
    """How far a line has been followed through the cells, on each axis."""

    x: _Axis
    y: _Axis
    z: _Axis


@inlined
def row_of(points: Array, index: int) -> Vector:
    """One row of an array of points, with a z of 0 if it has none."""
    return points[index, 0], points[index, 1], points[index, 2] if points.shape[1] > 2 else 0.0


@inlined
def cell_of(point: Vector) -> Voxel:
    """The cell that holds a point on the map."""
    return int(point[0]), int(point[1]), int(point[2])


@inlined
def between(a: Vector, b: Vector, share: float) -> Vector:
    """The point that share of the way from `a` to `b`."""
    if share >= 1:
        return b
    return a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1]), a[2] + share * (b[2] - a[2])


@inlined
def distance(a: Vector, b: Vector) -> float:
    """The length of the straight line between two points."""
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@inlined
def minus(a: Vector, b: Vector) -> Vector:
    """The vector from `b` to `a`."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def plus(a: Vector, b: Vector, times: float) -> Vector:
    """`a`, and `b` that many times."""
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@inlined
def dot(a: Vector, b: Vector) -> float:
    """The scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def unit(a: Vector) -> Vector:
    """The direction of a vector; zero if it has none."""
    scale = 1 / max(math.sqrt(dot(a, a)), 1e-300)
    return a[0] * scale, a[1] * scale, a[2] * scale


@inlined
def nearest_on(a: Vector, b: Vector, point: Vector) -> Vector:
    """The point of a line that is nearest to another."""
    span = minus(b, a)
    return plus(a, span, min(max(dot(minus(point, a), span) / (dot(span, span) + 1e-300), 0), 1))


@inlined
def cells_near(one: float, other: float, reach: float, side: int) -> range:
    """On one axis of a map, the cells within `reach` of the span between two coordinates."""
    low, high = min(one, other) - reach, max(one, other) + reach
    return range(math.floor(min(max(low, 0), side)), math.floor(max(min(high, side - 1), -1)) + 1)


@inlined
def _axis(start: float, end: float) -> _Axis:
    cell, pitch = int(start), 1 / abs(end - start)
    if int(end) == cell:
        return _Axis(cell, 0, np.inf, 0.0)
    return _Axis(
        cell, int(end) - cell, (cell + 1 - start if end > start else start - cell) * pitch, pitch
    )


@inlined
def walk(a: Vector, b: Vector) -> Walk:
    """Begin a walk from cell to cell, between two points in fractional cells."""
    return Walk(_axis(a[0], b[0]), _axis(a[1], b[1]), _axis(a[2], b[2]))


@inlined
def _crossed(axis: _Axis, until: float) -> _Axis:
    if axis.left == 0 or axis.next > until + _CORNER_TOLERANCE * axis.pitch:
        return axis
    step = 1 if axis.left > 0 else -1
    following = axis.next + axis.pitch if axis.left != step else np.inf
    return _Axis(axis.cell + step, axis.left - step, following, axis.pitch)


@inlined
def advance(line: Walk) -> Walk:
    """Step into the next cell that the line enters."""
    until = min(line.x.next, line.y.next, line.z.next)
    return Walk(_crossed(line.x, until), _crossed(line.y, until), _crossed(line.z, until))


@inlined
def steps_left(line: Walk) -> int:
    """How many cell boundaries the line has still to cross."""
    return abs(line.x.left) + abs(line.y.left) + abs(line.z.left)


@inlined
def voxel(line: Walk) -> Voxel:
    """The cell that a walk is in."""
    return line.x.cell, line.y.cell, line.z.cell


@inlined
def offset(point: Vector, low: Vector, high: Vector) -> Vector:
    """The vector to a point from the nearest part of a box."""
    return (
        point[0] - min(max(point[0], low[0]), high[0]),
        point[1] - min(max(point[1], low[1]), high[1]),
        point[2] - min(max(point[2], low[2]), high[2]),
    )


@inlined
def _slope(a: Vector, b: Vector, low: Vector, high: Vector, share: float) -> float:
    x, y, z = offset(between(a, b, share), low, high)
    return x * (b[0] - a[0]) + y * (b[1] - a[1]) + z * (b[2] - a[2])


@inlined
def nearer(a: Vector, b: Vector, low: Vector, high: Vector, best: float) -> float:
    """The distance from a line to a box, exactly, or `best` if that is less."""
    bound = 0.0
    for axis in range(3):
        gap = max(low[axis] - max(a[axis], b[axis]), min(a[axis], b[axis]) - high[axis], 0.0)
        bound += gap * gap
    if bound >= best * best:
        return best
    # The squared distance is convex along the line, and its slope is linear between the places
    # where the line crosses the box's planes.
    first, last = 0.0, 1.0
    falling, rising = _slope(a, b, low, high, first), _slope(a, b, low, high, last)
    share = first if falling >= 0 else last
    if falling < 0 < rising:
        for plane in range(6):
            axis = plane >> 1
            crossing = ((high[axis] if plane & 1 else low[axis]) - a[axis]) / (b[axis] - a[axis])
            if first < crossing < last:
                slope = _slope(a, b, low, high, crossing)
                if slope < 0:
                    first, falling = crossing, slope
                else:
                    last, rising = crossing, slope
        share = first + (last - first) * falling / (falling - rising)
    return min(best, distance(offset(between(a, b, share), low, high), (0.0, 0.0, 0.0)))
