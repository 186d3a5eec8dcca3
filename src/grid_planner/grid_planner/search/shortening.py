"""Straightens a grid path by line of sight. Points are in fractional cells."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from grid_planner.compiled import Array, brief_kernel, inlined, kernel
from grid_planner.maps import lines
from grid_planner.maps.clearance import Costs, Room
from grid_planner.maps.lines import Vector
from grid_planner.maps.proximity import (
    cost_at,
    gap_to_obstacles,
    is_any_blocked,
    level_at,
    sides_of,
    touches_obstacle,
)

_SIDEWAYS_SLACK = 2  # path cells either side whose clearance a shortcut may match
_MERGE_SLACK = 1.005  # of its length, that a stretch may gain for having a corner less
_COST_SLACK = 1.01  # a line's cost is only summed roughly


class _Trail(NamedTuple):
    """A grid path, cell by cell."""

    points: Array
    levels: Array
    values: Array
    paid: Array  # cost from the start


def shortened(costs: Costs, room: Room, corners: Array, cost_weight: float) -> Array:
    """Replace stretches of a grid path by straight lines that are as clear and cost no more.

    Every line keeps the radius, but for a first or last one that is a single move.
    """
    count = _count_cells(corners)
    if count < 3:
        return corners
    levels, values, kept = np.empty((3, count), np.int64)
    trail = _Trail(np.empty((count, corners.shape[1])), levels, values, np.empty(count))
    return trail.points[kept[: _shorten(costs, room, corners, cost_weight, trail, kept)]]


def straightened(costs: Any, room: Room, corners: Array, first: Array, last: Array) -> Array:
    """Few straight legs between two exact ends, where all free cells cost the same."""
    corners = corners.repeat(2 if len(corners) == 1 else 1, axis=0)
    corners[0], corners[-1] = first, last
    points = shortened(costs, room, corners, 0.0)
    return points[: _merge_legs(costs, points)]


@kernel
def _merge_legs(costs: Costs, points: Array) -> int:
    """Drop corners, and replace pairs of them by one, in place. Returns how many are left."""
    count, index = len(points), 1
    while index < count - 1:
        before, here = lines.row_of(points, index - 1), lines.row_of(points, index)
        after = lines.row_of(points, index + 1)
        is_spare = not touches_obstacle(costs, before, after)
        if not is_spare and index + 2 < count:
            beyond = lines.row_of(points, index + 2)
            joint = _meeting(before, here, after, beyond)
            old = (
                lines.distance(before, here)
                + lines.distance(here, after)
                + lines.distance(after, beyond)
            )
            new = lines.distance(before, joint) + lines.distance(joint, beyond)
            width, height, depth = sides_of(costs)
            is_spare = (
                new <= old * _MERGE_SLACK
                and 0 <= joint[0] < width
                and 0 <= joint[1] < height
                and 0 <= joint[2] < depth
                and not touches_obstacle(costs, before, joint)
                and not touches_obstacle(costs, joint, beyond)
            )
            if is_spare:
                points[index + 1, 0], points[index + 1, 1], points[index + 1, 2] = joint
        if is_spare:
            count -= 1
            for row in range(index, count):
                points[row, 0], points[row, 1], points[row, 2] = lines.row_of(points, row + 1)
        index = max(index - 1, 1) if is_spare else index + 1
    return count


@inlined
def _meeting(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    """Where the line from a through b comes nearest to that from d through c."""
    one, other, apart = lines.minus(b, a), lines.minus(c, d), lines.minus(a, d)
    p, q, r = lines.dot(one, one), lines.dot(one, other), lines.dot(other, other)
    s, t = lines.dot(one, apart), lines.dot(other, apart)
    first, second = (q * t - r * s) / (p * r - q * q), (p * t - q * s) / (p * r - q * q)
    return lines.between(lines.plus(a, one, first), lines.plus(d, other, second), 0.5)


@brief_kernel
def _count_cells(corners: Array) -> int:
    count = 1
    for corner in range(1, len(corners)):
        line = lines.walk(lines.row_of(corners, corner - 1), lines.row_of(corners, corner))
        count += max(abs(line.x.left), abs(line.y.left), abs(line.z.left))
    return count


@inlined
def _unroll(costs: Costs, corners: Array, cost_weight: float, trail: _Trail) -> None:
    voxel, index = lines.cell_of(lines.row_of(corners, 0)), 0
    trail.levels[0] = level_at(costs, voxel)
    trail.values[0] = cost_at(costs, voxel)
    trail.paid[0] = 0
    for corner in range(1, len(corners)):
        line = lines.walk(lines.row_of(corners, corner - 1), lines.row_of(corners, corner))
        dx, dy, dz = np.sign(line.x.left), np.sign(line.y.left), np.sign(line.z.left)
        for _ in range(max(abs(line.x.left), abs(line.y.left), abs(line.z.left))):
            voxel, index = (voxel[0] + dx, voxel[1] + dy, voxel[2] + dz), index + 1
            for axis in range(corners.shape[1]):
                trail.points[index, axis] = voxel[axis] + 0.5
            trail.levels[index] = level_at(costs, voxel)
            trail.values[index] = cost_at(costs, voxel)
            rate = 1 + cost_weight * (trail.values[index] + trail.values[index - 1]) / 200
            trail.paid[index] = trail.paid[index - 1] + rate * math.sqrt(
                dx * dx + dy * dy + dz * dz
            )
    for axis in range(corners.shape[1]):
        trail.points[0, axis], trail.points[index, axis] = corners[0, axis], corners[-1, axis]


@inlined
def _shortcut_level(costs: Costs, trail: _Trail, first: int, last: int, cost_weight: float) -> int:
    """The lowest level on a line, or -1 unless it is as clear and cheap as the path beside it."""
    a, b = lines.row_of(trail.points, first), lines.row_of(trail.points, last)
    line = lines.walk(a, b)
    length = math.sqrt(line.x.left**2 + line.y.left**2 + line.z.left**2)
    pace = (last - first) / lines.steps_left(line)
    dearest = 0
    for index in range(first, last + 1):
        dearest = max(dearest, trail.values[index])
    touched, values, lowest = 1, trail.values[first], trail.levels[first]
    while lines.steps_left(line):
        left, before, line = lines.steps_left(line), lines.voxel(line), lines.advance(line)
        beside = last - int(pace * lines.steps_left(line))
        kept = trail.levels[beside]
        for index in range(
            max(first, beside - _SIDEWAYS_SLACK), min(last, beside + _SIDEWAYS_SLACK) + 1
        ):
            kept = min(kept, trail.levels[index])
        value, level = cost_at(costs, lines.voxel(line)), level_at(costs, lines.voxel(line))
        if value > dearest or level < kept:
            return -1
        at_a_corner = left - lines.steps_left(line) > 1
        if at_a_corner and is_any_blocked(costs, before, lines.voxel(line)):
            return -1
        touched, values, lowest = touched + 1, values + value, min(lowest, level)
    paid = trail.paid[last] - trail.paid[first]
    is_dearer = length * (1 + cost_weight * values / touched / 100) > paid * _COST_SLACK
    return -1 if is_dearer else lowest


@inlined
def _keeps_radius(costs: Costs, room: Room, trail: _Trail, first: int, last: int) -> bool:
    a, b = lines.row_of(trail.points, first), lines.row_of(trail.points, last)
    return gap_to_obstacles(costs, room.radius, a, b, room.radius) >= room.radius


@kernel
def _shorten(
    costs: Costs, room: Room, corners: Array, cost_weight: float, trail: _Trail, kept: Array
) -> int:
    _unroll(costs, corners, cost_weight, trail)
    end, anchor, count = len(kept) - 1, 0, 1
    kept[0] = 0
    while anchor < end:
        # Gallop out until a shortcut fails, then bisect. One step is always allowed.
        good, bad, level = anchor + 1, end + 1, room.level
        while bad - good > 1:
            trial = min(2 * good - anchor, end) if bad > end else (good + bad) // 2
            found = _shortcut_level(costs, trail, anchor, trial, cost_weight)
            if found >= 0:
                good, level = trial, found
            else:
                bad = trial
        # Exact distances are dear, so only the chosen line is measured, and drawn back if too near.
        step = 1
        while good > anchor + 1 and level < room.level:
            if level >= 0 and _keeps_radius(costs, room, trail, anchor, good):
                break
            good, step = max(good - step, anchor + 1), step + (step + 1) // 2
            level = _shortcut_level(costs, trail, anchor, good, cost_weight)
        kept[count], anchor, count = good, good, count + 1
    return count
