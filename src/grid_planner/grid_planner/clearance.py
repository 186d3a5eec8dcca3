"""How far each cell is from an obstacle, and what it costs to be there.

Distance runs from a cell's centre to the nearest part of an obstacle, so in half cells its square
is a whole number. It is stored as a *level*: one byte that never falls as distance grows. Level 0
is an obstacle. A level never spans two costs, so cost and blocking stay exact.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel, unsigned
from grid_planner.errors import InvalidSetting
from grid_planner.layer import Box, Layer
from grid_planner.settings import PlannerSettings

BLOCKED = 127  # in place of a cost
HIGHEST_INFLATION = 98  # as in a costmap that Nav2 publishes
WIDEST_REACH = 1000  # cells
# ROS carries the resolution in single precision; that must not move a cell across a radius.
_RADIUS_TOLERANCE = 1e-6
_BAND = 256  # rows measured at once, which keeps the scratch arrays in cache
_CHUNK = 128


class Rules(NamedTuple):
    """The settings, as tables for one resolution."""

    reach: int  # cells; an obstacle has no effect beyond
    level_at: Array  # by squared distance in half cells; the last entry is for any further
    level_cost: Array  # by level
    value_cost: Array  # by the cell's own byte


class Costs(NamedTuple):
    """What a kernel needs to read one map version."""

    values: Layer
    levels: Layer
    level_cost: Array
    value_cost: Array


@functools.lru_cache(maxsize=16)
def rules_for(settings: PlannerSettings, resolution: float) -> Rules:
    radius = max(settings.robot_radius, settings.inflation_radius)
    if radius > WIDEST_REACH * resolution:
        raise InvalidSetting(
            f"robot_radius and inflation_radius may span at most {WIDEST_REACH} cells, "
            f"which is {WIDEST_REACH * resolution:g} m on this map, not {radius:g} m"
        )
    reach = math.floor(radius * (1 + _RADIUS_TOLERANCE) / resolution + 0.5)
    spans = np.maximum(2 * np.arange(reach + 1) - 1, 0) ** 2
    beyond = (2 * reach + 1) ** 2
    squares = np.unique(np.minimum(spans[:, None] + spans, beyond))
    squares = np.append(squares[squares < beyond], beyond)
    metres = np.sqrt(squares) * resolution / 2

    past_robot = np.maximum(metres - settings.robot_radius, 0)
    cost = np.rint(HIGHEST_INFLATION * np.exp(-settings.cost_scaling_factor * past_robot))
    cost[metres > settings.inflation_radius * (1 + _RADIUS_TOLERANCE)] = 0
    cost[(metres < settings.robot_radius * (1 - _RADIUS_TOLERANCE)) | (squares == 0)] = BLOCKED

    starts_level = np.diff(cost, prepend=-1) != 0
    starts_level[1] = True
    spare = np.flatnonzero(~starts_level & (metres <= radius))
    room = min(len(spare), 256 - int(starts_level.sum()))
    starts_level[spare[np.linspace(0, len(spare) - 1, room).round().astype(int)]] = True
    level_at = np.searchsorted(squares[starts_level], np.arange(beyond + 1), "right") - 1

    value_cost = np.arange(256, dtype=np.uint8)
    value_cost[settings.occupied_threshold :] = BLOCKED
    value_cost[-1] = 0 if settings.allow_unknown else BLOCKED
    return Rules(reach, level_at.astype(np.uint8), cost[starts_level].astype(np.uint8), value_cost)


def measure(values: Layer, box: Box, rules: Rules) -> Array:
    """The levels of the cells in a box."""
    levels = np.empty((box.y1 - box.y0, box.x1 - box.x0), np.uint8)
    band_rows = max(_BAND, 4 * rules.reach)
    for y in range(box.y0, box.y1, band_rows):
        band = Box(box.x0, y, box.x1, min(y + band_rows, box.y1))
        around = band.grown(rules.reach, values.base.shape)
        gaps = _column_gaps(values.window(around), rules)[band.slices(0, around.y0)[0]]
        row = np.full(levels.shape[1] + 2 * rules.reach, len(rules.level_at) - 1, np.int32)
        inset = around.x0 - (box.x0 - rules.reach)
        out = levels[y - box.y0 : band.y1 - box.y0]
        _combine_columns(gaps, row, inset, np.empty(_CHUNK, np.int32), rules, out)
    return levels


def _column_gaps(values: Array, rules: Rules) -> Array:
    """Cells from each cell to the nearest obstacle in its column, up to reach + 1."""
    gaps = np.empty(values.shape, np.int16)
    _sweep_columns(values, np.where(rules.value_cost == BLOCKED, 0, rules.reach + 1), gaps)
    return gaps


@kernel
def _sweep_columns(values: Array, own_gap: Array, gaps: Array) -> None:
    height, width = values.shape
    for y in range(height):
        for x in range(width):
            gaps[y, x] = own_gap[values[y, x]]
    for y in range(1, height):
        _carry(gaps[y - 1], gaps[y])
    for y in range(height - 1, 0, -1):
        _carry(gaps[y], gaps[y - 1])


@inlined
def _carry(source: Array, target: Array) -> None:
    for x in range(len(source)):
        target[x] = min(target[x], np.int16(source[x] + 1))


@inlined
def _span(gap: int) -> np.int32:
    half_cells = np.int32(max(np.int32(2 * gap - 1), np.int32(0)))
    return np.int32(half_cells * half_cells)


@kernel
def _combine_columns(
    gaps: Array, row: Array, inset: int, best: Array, rules: Rules, levels: Array
) -> None:
    """Take the least of column gap² + sideways gap², a vector of cells at a time."""
    reach, beyond = rules.reach, len(rules.level_at) - 1
    for y in range(levels.shape[0]):
        inside = row[inset:]
        for x in range(gaps.shape[1]):
            inside[x] = _span(gaps[y, x])
        for first in range(0, levels.shape[1], _CHUNK):
            out = levels[y][first : first + _CHUNK]
            near = row[first : first + len(out) + 2 * reach]
            least, most = np.int32(beyond), np.int32(0)
            for x in range(len(near)):
                least, most = min(least, near[x]), max(most, near[x])
            if least == most:
                out[:] = rules.level_at[least]
                continue
            best[:] = beyond
            for sideways in range(reach + 1):
                extra = _span(sideways)
                left, right = near[reach - sideways :], near[reach + sideways :]
                for x in range(len(out)):
                    best[x] = min(best[x], np.int32(min(left[x], right[x]) + extra))
            for x in range(len(out)):
                out[x] = rules.level_at[unsigned(best[x])]
