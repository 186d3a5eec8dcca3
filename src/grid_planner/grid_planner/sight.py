"""Straight lines over the grid: the one check of a path, and shortening by line of sight.

Points here are in fractional cells. A line touches every cell that it enters, and where it passes
through a corner, both cells beside that corner too.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner.clearance import BLOCKED, Costs
from grid_planner.compiled import Array, inlined, kernel, signed
from grid_planner.layer import read

_CORNER_TOLERANCE = 1e-7  # cells
_SIDEWAYS_SLACK = 2  # path cells either side whose clearance a shortcut may match


class _Line(NamedTuple):
    """A walk along a line: its cell, the steps left, and how far along the next borders are."""

    x: int
    y: int
    left_x: int
    left_y: int
    next_x: float
    next_y: float


@inlined
def _walk(x0: float, y0: float, x1: float, y1: float) -> _Line:
    x, y = int(x0), int(y0)
    next_x, next_y = (x + 1 - x0 if x1 > x0 else x0 - x), (y + 1 - y0 if y1 > y0 else y0 - y)
    return _Line(x, y, int(x1) - x, int(y1) - y, next_x, next_y)


@inlined
def _advance(line: _Line, span_x: float, span_y: float) -> _Line:
    lead = line.next_x * span_y - line.next_y * span_x
    tolerance = _CORNER_TOLERANCE * (span_x + span_y)
    dx = np.sign(line.left_x) if line.left_y == 0 or lead <= tolerance else 0
    dy = np.sign(line.left_y) if line.left_x == 0 or lead >= -tolerance else 0
    next_x, next_y = line.next_x + abs(dx), line.next_y + abs(dy)
    return _Line(line.x + dx, line.y + dy, line.left_x - dx, line.left_y - dy, next_x, next_y)


@inlined
def _level(costs: Costs, before: _Line, after: _Line) -> int:
    """The lowest level that a step touches."""
    level = read(costs.levels, after.x, after.y)
    if before.x != after.x and before.y != after.y:
        beside = min(read(costs.levels, before.x, after.y), read(costs.levels, after.x, before.y))
        return min(level, beside)
    return level


@kernel
def first_unsafe_segment(costs: Costs, points: Array) -> int:
    """The index of the first segment that leaves the map or touches what it may not; else -1.

    Blocked cells may be touched only on the way out from a blocked start, by steps that touch
    no obstacle and get no nearer to one.
    """
    height, width = costs.levels.base.shape
    for index in range(len(points)):
        if not (0 <= points[index, 0] < width and 0 <= points[index, 1] < height):
            return max(index - 1, 0)
    if read(costs.levels, int(points[0, 0]), int(points[0, 1])) == 0:
        return 0
    for index in range(len(points) - 1):
        (x0, y0), (x1, y1) = points[index], points[index + 1]
        line = _walk(x0, y0, x1, y1)
        while line.left_x or line.left_y:
            before, line = line, _advance(line, abs(x1 - x0), abs(y1 - y0))
            level = _level(costs, before, line)
            if costs.level_cost[level] == BLOCKED and level < read(
                costs.levels, before.x, before.y
            ):
                return index
    last = read(costs.levels, int(points[-1, 0]), int(points[-1, 1]))
    return max(len(points) - 2, 0) if costs.level_cost[last] == BLOCKED else -1


@kernel
def cost_at(costs: Costs, x: int, y: int) -> int:
    own, inflated = read(costs.values, x, y), read(costs.levels, x, y)
    return signed(max(costs.value_cost[own], costs.level_cost[inflated]))


class _Trail(NamedTuple):
    """A grid path, cell by cell."""

    points: Array
    levels: Array  # the lowest that each step touches
    values: Array
    paid: Array  # cost from the start


def shortened(costs: Costs, corners: Array, cost_weight: float) -> Array:
    """Replace stretches of a grid path by straight lines that are as clear and cost no more."""
    count = int(np.abs(np.diff(np.floor(corners), axis=0)).max(axis=1).sum()) + 1
    if count < 3:
        return corners
    levels, values = np.empty((2, count), np.int64)
    trail = _Trail(np.empty((count, 2)), levels, values, np.empty(count))
    kept = np.empty(count, np.int64)
    return trail.points[kept[: _shorten(costs, corners, cost_weight, trail, kept)]]


@inlined
def _unroll(costs: Costs, corners: Array, cost_weight: float, trail: _Trail) -> None:
    x, y, index = int(corners[0, 0]), int(corners[0, 1]), 0
    trail.levels[0], trail.values[0], trail.paid[0] = (
        read(costs.levels, x, y),
        cost_at(costs, x, y),
        0,
    )
    for corner in range(1, len(corners)):
        while x != int(corners[corner, 0]) or y != int(corners[corner, 1]):
            dx, dy = np.sign(int(corners[corner, 0]) - x), np.sign(int(corners[corner, 1]) - y)
            x, y, index = x + dx, y + dy, index + 1
            trail.points[index, 0], trail.points[index, 1] = x + 0.5, y + 0.5
            trail.levels[index], trail.values[index] = (
                read(costs.levels, x, y),
                cost_at(costs, x, y),
            )
            rate = 1 + cost_weight * (trail.values[index] + trail.values[index - 1]) / 200
            trail.paid[index] = trail.paid[index - 1] + rate * math.sqrt(dx * dx + dy * dy)
    for axis in range(2):
        trail.points[0, axis], trail.points[index, axis] = corners[0, axis], corners[-1, axis]


@inlined
def _is_a_fair_shortcut(
    costs: Costs, trail: _Trail, first: int, last: int, cost_weight: float
) -> bool:
    """Whether the line is, all along, as far from obstacles as the path beside it."""
    (x0, y0), (x1, y1) = trail.points[first], trail.points[last]
    line = _walk(x0, y0, x1, y1)
    steps, dearest = abs(line.left_x) + abs(line.left_y), 0
    for index in range(first, last + 1):
        dearest = max(dearest, trail.values[index])
    touched, values = 1, trail.values[first]
    while line.left_x or line.left_y:
        before, line = line, _advance(line, abs(x1 - x0), abs(y1 - y0))
        beside = last - (last - first) * (abs(line.left_x) + abs(line.left_y)) // steps
        kept = trail.levels[beside]
        for index in range(
            max(first, beside - _SIDEWAYS_SLACK), min(last, beside + _SIDEWAYS_SLACK) + 1
        ):
            kept = min(kept, trail.levels[index])
        value = cost_at(costs, line.x, line.y)
        if value > dearest or read(costs.levels, line.x, line.y) < kept:
            return False
        if costs.level_cost[_level(costs, before, line)] == BLOCKED:
            return False
        touched, values = touched + 1, values + value
    length = math.hypot(int(x1) - int(x0), int(y1) - int(y0))
    paid = trail.paid[last] - trail.paid[first]
    return bool(length * (1 + cost_weight * values / touched / 100) <= paid * 1.01)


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
