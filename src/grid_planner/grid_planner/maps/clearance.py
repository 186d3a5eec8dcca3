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
from grid_planner.maps.grid import Grid
from grid_planner.maps.layer import Box, Layer, copy
from grid_planner.settings import PlannerSettings

BLOCKED = 127  # in place of a cost
HIGHEST_INFLATION = 98  # as in a costmap that Nav2 publishes
_WIDEST_REACH = {2: 1000, 3: 100}  # cells, by the number of axes
# ROS carries the resolution in single precision; that must not move a cell across a radius.
_RADIUS_TOLERANCE = 1e-6
_BAND = 256  # rows measured at once, which keeps the scratch arrays in cache
_CHUNK = 128


class Room(NamedTuple):
    """What a path must keep from obstacles."""

    radius: float  # cells
    level: int  # from this one up, every point of a cell keeps it


class Rules(NamedTuple):
    """The settings, as tables for one resolution."""

    reach: int  # cells; an obstacle has no effect beyond
    level_at: Array  # by squared distance in half cells; the last entry is for any further
    level_cost: Array  # by level
    value_cost: Array  # by the cell's own byte
    level_gap: Array  # by level: the least cells from a centre to an obstacle
    room: Room


class Costs(NamedTuple):
    """What a kernel needs to read one map version."""

    values: Layer
    levels: Layer
    level_cost: Array
    value_cost: Array
    level_gap: Array
    height: int  # rows in one slice


@functools.lru_cache(maxsize=16)
def rules_for(settings: PlannerSettings, resolution: float, axes: int) -> Rules:
    """The tables for those settings. Raises `InvalidSetting` if a radius spans too many cells."""
    widest = _WIDEST_REACH[axes]
    radius = max(settings.robot_radius, settings.inflation_radius)
    if radius > widest * resolution:
        raise InvalidSetting(
            f"robot_radius and inflation_radius may span at most {widest} cells, "
            f"which is {widest * resolution:g} m on this map, not {radius:g} m"
        )
    reach = math.floor(radius * (1 + _RADIUS_TOLERANCE) / resolution + 0.5)
    spans = np.maximum(2 * np.arange(reach + 1) - 1, 0) ** 2
    beyond = (2 * reach + 1) ** 2
    squares = spans
    for _ in range(axes - 1):
        squares = np.unique(np.minimum(squares[:, None] + spans, beyond))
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

    kept = kept_radius(settings) / resolution
    roomy = np.searchsorted(squares[starts_level], (2 * kept + math.sqrt(axes)) ** 2)
    tables = level_at.astype(np.uint8), cost[starts_level].astype(np.uint8), value_costs(settings)
    level_gap = np.sqrt(squares[starts_level]) / 2
    return Rules(reach, *tables, level_gap, Room(kept, int(roomy) if kept else 0))


def value_costs(settings: PlannerSettings) -> Array:
    """The cost of a cell by its own byte, before inflation."""
    costs = np.arange(256, dtype=np.uint8)
    costs[settings.occupied_threshold :] = BLOCKED
    costs[-1] = 0 if settings.allow_unknown else BLOCKED
    return costs


def kept_radius(settings: PlannerSettings) -> float:
    """The metres that a free cell's centre is sure to have, after rounding."""
    return settings.robot_radius * (1 - 2 * _RADIUS_TOLERANCE)


def slices_flown(grid: Grid, settings: PlannerSettings) -> range:
    """The slices whose centres lie from the floor to the ceiling."""
    if grid.flat:
        return range(1)
    centres = grid.origin[2] + (np.arange(grid.depth) + 0.5) * grid.resolution
    return range(
        np.searchsorted(centres, settings.floor),
        np.searchsorted(centres, settings.ceiling, "right"),
    )


def measure(grid: Grid, box: Box, slices: range, settings: PlannerSettings) -> Array:
    """The levels [z, y, x] of the cells in a box of each of those slices."""
    rules = rules_for(settings, grid.resolution, len(grid.shape))
    reach, flown = rules.reach, slices_flown(grid, settings)
    best = np.empty(_CHUNK, np.int32)
    levels = np.zeros((len(slices), box.y1 - box.y0, box.x1 - box.x0), np.uint8)
    row = np.full(levels.shape[2] + 2 * reach, len(rules.level_at) - 1, np.int32)
    for y in range(box.y0, box.y1, band_rows := max(_BAND, 4 * reach)):
        band = Box(box.x0, y, box.x1, min(y + band_rows, box.y1))
        in_slice = functools.lru_cache(2 * reach + 1)(
            functools.partial(_column_squares, grid, band, rules)
        )
        for z in slices:
            if z in flown:
                near = range(max(z - reach, 0), min(z + reach + 1, grid.depth))
                squares = (
                    in_slice(n) if n == z else in_slice(n) + (2 * abs(n - z) - 1) ** 2 for n in near
                )
                out = levels[z - slices.start, y - box.y0 : band.y1 - box.y0]
                _combine_columns(
                    functools.reduce(np.minimum, squares),
                    row,
                    max(reach - box.x0, 0),
                    best,
                    rules,
                    out,
                )
    return levels


def remeasured(levels: Layer, grid: Grid, changed_tiles: Array, settings: PlannerSettings) -> Layer:
    """The levels for a changed map. Only cells within reach of a changed tile are measured."""
    reach, height = rules_for(settings, grid.resolution, len(grid.shape)).reach, grid.height
    boxes = list(grid.layer.boxes(changed_tiles))
    slices = range(1)
    if (
        boxes and not grid.flat
    ):  # one block round them all, or each slice would be measured many times
        z, y = np.divmod(np.concatenate([np.arange(box.y0, box.y1) for box in boxes]), height)
        boxes = [
            Box(min(b.x0 for b in boxes), int(y.min()), max(b.x1 for b in boxes), int(y.max()) + 1)
        ]
        slices = range(max(int(z.min()) - reach, 0), min(int(z.max()) + reach + 1, grid.depth))
    pieces = [
        (box.x0, z * height + box.y0, part)
        for box in (box.grown(reach, grid.shape[-2:]) for box in boxes)
        for z, part in zip(slices, measure(grid, box, slices, settings), strict=True)
    ]
    return levels.patched(pieces)


def _column_squares(grid: Grid, band: Box, rules: Rules, z: int) -> Array:
    """For a band, with a margin either side: squared distance to the nearest obstacle in y."""
    around = band.grown(rules.reach, grid.shape[-2:])
    first = z * grid.height
    values = grid.layer.window(around._replace(y0=first + around.y0, y1=first + around.y1))
    squares = np.empty(values.shape, np.int32)
    _sweep_columns(values, np.where(rules.value_cost == BLOCKED, 0, rules.reach + 1), squares)
    return squares[band.slices(0, around.y0)[0]]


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
    for y in range(height):
        for x in range(width):
            gaps[y, x] = _span(gaps[y, x])


@inlined
def _carry(source: Array, target: Array) -> None:
    for x in range(len(source)):
        target[x] = min(target[x], np.int32(source[x] + 1))


@inlined
def _span(gap: int) -> np.int32:
    half_cells = np.int32(max(np.int32(2 * gap - 1), np.int32(0)))
    return np.int32(half_cells * half_cells)


@kernel
def _combine_columns(
    squares: Array, row: Array, inset: int, best: Array, rules: Rules, levels: Array
) -> None:
    """Take the least of column gap² + sideways gap², a vector of cells at a time."""
    reach, beyond = rules.reach, len(rules.level_at) - 1
    for y in range(levels.shape[0]):
        copy(squares[y], row[inset:])
        for first in range(0, levels.shape[1], _CHUNK):
            out = levels[y][first : first + _CHUNK]
            near = row[first : first + len(out) + 2 * reach]
            least, most = np.int32(beyond), np.int32(0)
            for x in range(len(near)):
                least = min(least, near[x])
                most = max(most, near[x])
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
