"""Straight lines over the grid: the one check of a path, and shortening by line of sight.

Points here are in fractional cells, with a column for each of the map's axes. A line touches every
cell that it enters and, where it passes through an edge or corner, all the cells round that too.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner.clearance import BLOCKED, Costs
from grid_planner.compiled import Array, brief_kernel, inlined, kernel, signed
from grid_planner.layer import read

_CORNER_TOLERANCE = 1e-6  # cells
_SIDEWAYS_SLACK = 2  # path cells either side whose clearance a shortcut may match
_COST_SLACK = 1.01  # a line's cost is only summed roughly

Voxel = tuple[int, int, int]


class _Axis(NamedTuple):
    """A walk along a line, on one axis. The line runs from 0 to 1."""

    cell: int
    left: int  # borders still to cross, signed
    next: float  # where it crosses the next one
    pitch: float


class _Line(NamedTuple):
    x: _Axis
    y: _Axis
    z: _Axis


@inlined
def _axis(points: Array, first: int, last: int, axis: int) -> _Axis:
    if axis >= points.shape[1]:
        return _Axis(0, 0, np.inf, 0.0)
    start, end = points[first, axis], points[last, axis]
    cell, pitch = int(start), 1 / abs(end - start)
    if int(end) == cell:
        return _Axis(cell, 0, np.inf, 0.0)
    return _Axis(
        cell, int(end) - cell, (cell + 1 - start if end > start else start - cell) * pitch, pitch
    )


@inlined
def _walk(points: Array, first: int, last: int) -> _Line:
    x, y = _axis(points, first, last, 0), _axis(points, first, last, 1)
    return _Line(x, y, _axis(points, first, last, 2))


@inlined
def _crossed(axis: _Axis, until: float) -> _Axis:
    if axis.left == 0 or axis.next > until + _CORNER_TOLERANCE * axis.pitch:
        return axis
    step = 1 if axis.left > 0 else -1
    following = axis.next + axis.pitch if axis.left != step else np.inf
    return _Axis(axis.cell + step, axis.left - step, following, axis.pitch)


@inlined
def _advance(line: _Line) -> _Line:
    until = min(line.x.next, line.y.next, line.z.next)
    return _Line(_crossed(line.x, until), _crossed(line.y, until), _crossed(line.z, until))


@inlined
def _steps_left(line: _Line) -> int:
    return abs(line.x.left) + abs(line.y.left) + abs(line.z.left)


@inlined
def _voxel(line: _Line) -> Voxel:
    return line.x.cell, line.y.cell, line.z.cell


@inlined
def _voxel_of(points: Array, index: int) -> Voxel:
    return (
        int(points[index, 0]),
        int(points[index, 1]),
        int(points[index, 2]) if points.shape[1] > 2 else 0,
    )


@inlined
def _level_at(costs: Costs, voxel: Voxel) -> int:
    return read(costs.levels, voxel[0], voxel[2] * costs.height + voxel[1])


@inlined
def _lowest_level(costs: Costs, before: Voxel, after: Voxel) -> int:
    """Of all the cells that a step touches."""
    level = _level_at(costs, after)
    if (before[0] != after[0]) + (before[1] != after[1]) + (before[2] != after[2]) > 1:
        for x in (before[0], after[0]):
            for y in (before[1], after[1]):
                for z in (before[2], after[2]):
                    level = min(level, _level_at(costs, (x, y, z)))
    return level


@kernel
def cost_at(costs: Costs, voxel: Voxel) -> int:
    own = read(costs.values, voxel[0], voxel[2] * costs.height + voxel[1])
    return signed(max(costs.value_cost[own], costs.level_cost[_level_at(costs, voxel)]))


@brief_kernel
def is_safe(costs: Costs, points: Array) -> bool:
    """Whether a path stays on the map, and touches no blocked cell.

    The one exception is the way out from a blocked start, by steps that touch no obstacle and get
    no nearer to one.
    """
    rows, width = costs.levels.base.shape
    sides = (width, costs.height, rows // costs.height)
    for index in range(len(points)):
        for axis in range(points.shape[1]):
            if not 0 <= points[index, axis] < sides[axis]:
                return False
    if _level_at(costs, _voxel_of(points, 0)) == 0:
        return False
    for index in range(len(points) - 1):
        line = _walk(points, index, index + 1)
        while _steps_left(line):
            before, line = _voxel(line), _advance(line)
            level = _lowest_level(costs, before, _voxel(line))
            if costs.level_cost[level] == BLOCKED and level < _level_at(costs, before):
                return False
    return bool(costs.level_cost[_level_at(costs, _voxel_of(points, len(points) - 1))] != BLOCKED)


class _Trail(NamedTuple):
    """A grid path, cell by cell."""

    points: Array
    levels: Array
    values: Array
    paid: Array  # cost from the start


def shortened(costs: Costs, corners: Array, cost_weight: float) -> Array:
    """Replace stretches of a grid path by straight lines that are as clear and cost no more."""
    count = _count_cells(corners)
    if count < 3:
        return corners
    levels, values, kept = np.empty((3, count), np.int64)
    trail = _Trail(np.empty((count, corners.shape[1])), levels, values, np.empty(count))
    return trail.points[kept[: _shorten(costs, corners, cost_weight, trail, kept)]]


@brief_kernel
def _count_cells(corners: Array) -> int:
    count = 1
    for corner in range(1, len(corners)):
        line = _walk(corners, corner - 1, corner)
        count += max(abs(line.x.left), abs(line.y.left), abs(line.z.left))
    return count


@inlined
def _unroll(costs: Costs, corners: Array, cost_weight: float, trail: _Trail) -> None:
    voxel, index = _voxel_of(corners, 0), 0
    trail.levels[0] = _level_at(costs, voxel)
    trail.values[0] = cost_at(costs, voxel)
    trail.paid[0] = 0
    for corner in range(1, len(corners)):
        line = _walk(corners, corner - 1, corner)
        dx, dy, dz = np.sign(line.x.left), np.sign(line.y.left), np.sign(line.z.left)
        for _ in range(max(abs(line.x.left), abs(line.y.left), abs(line.z.left))):
            voxel, index = (voxel[0] + dx, voxel[1] + dy, voxel[2] + dz), index + 1
            for axis in range(corners.shape[1]):
                trail.points[index, axis] = voxel[axis] + 0.5
            trail.levels[index] = _level_at(costs, voxel)
            trail.values[index] = cost_at(costs, voxel)
            rate = 1 + cost_weight * (trail.values[index] + trail.values[index - 1]) / 200
            trail.paid[index] = trail.paid[index - 1] + rate * math.sqrt(
                dx * dx + dy * dy + dz * dz
            )
    for axis in range(corners.shape[1]):
        trail.points[0, axis], trail.points[index, axis] = corners[0, axis], corners[-1, axis]


@inlined
def _is_a_fair_shortcut(
    costs: Costs, trail: _Trail, first: int, last: int, cost_weight: float
) -> bool:
    """Whether the line is, all along, as far from obstacles as the path beside it."""
    line = _walk(trail.points, first, last)
    length = math.sqrt(line.x.left**2 + line.y.left**2 + line.z.left**2)
    pace = (last - first) / _steps_left(line)
    dearest = 0
    for index in range(first, last + 1):
        dearest = max(dearest, trail.values[index])
    touched, values = 1, trail.values[first]
    while _steps_left(line):
        before, line = _voxel(line), _advance(line)
        beside = last - int(pace * _steps_left(line))
        kept = trail.levels[beside]
        for index in range(
            max(first, beside - _SIDEWAYS_SLACK), min(last, beside + _SIDEWAYS_SLACK) + 1
        ):
            kept = min(kept, trail.levels[index])
        value = cost_at(costs, _voxel(line))
        if value > dearest or _level_at(costs, _voxel(line)) < kept:
            return False
        if costs.level_cost[_lowest_level(costs, before, _voxel(line))] == BLOCKED:
            return False
        touched, values = touched + 1, values + value
    paid = trail.paid[last] - trail.paid[first]
    return bool(length * (1 + cost_weight * values / touched / 100) <= paid * _COST_SLACK)


@kernel
def _shorten(costs: Costs, corners: Array, cost_weight: float, trail: _Trail, kept: Array) -> int:
    _unroll(costs, corners, cost_weight, trail)
    end, anchor, count = len(kept) - 1, 0, 1
    kept[0] = 0
    while anchor < end:
        # Gallop out until a shortcut fails, then bisect. One step is always allowed.
        good, bad = anchor + 1, end + 1
        while bad - good > 1:
            trial = min(2 * good - anchor, end) if bad > end else (good + bad) // 2
            if _is_a_fair_shortcut(costs, trail, anchor, trial, cost_weight):
                good = trial
            else:
                bad = trial
        kept[count], anchor, count = good, good, count + 1
    return count
