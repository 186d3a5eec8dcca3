"""How near a straight line comes to a map's obstacles. Everything is in fractional cells.

Wherever it takes `Costs`, a site's `Spans` will do.
"""

from __future__ import annotations

import math

import numpy as np

from grid_planner.compiled import inlined, kernel, signed, unless
from grid_planner.maps import lines
from grid_planner.maps.clearance import BLOCKED, Costs
from grid_planner.maps.layer import read
from grid_planner.maps.lines import Vector, Voxel
from grid_planner.maps.spans import Spans, span_cost, span_level, span_sides

_SHORTEST_PIECE = 4.0  # cells of a line whose surroundings are scanned at once


@unless(Spans, span_sides)
def sides_of(costs: Costs) -> Voxel:
    """The map's size in cells, on x, y and z."""
    rows, width = costs.levels.base.shape
    return width, costs.height, rows // costs.height


@unless(Spans, span_level)
def level_at(costs: Costs, voxel: Voxel) -> int:
    """How near a cell is to an obstacle, as a level of `Rules`."""
    return read(costs.levels, voxel[0], voxel[2] * costs.height + voxel[1])


@unless(Spans, span_cost)
def _own_cost(costs: Costs, voxel: Voxel) -> int:
    own = read(costs.values, voxel[0], voxel[2] * costs.height + voxel[1])
    return signed(costs.value_cost[own])


@inlined
def least_gap(costs: Costs, a: Vector, b: Vector) -> float:
    """A distance that a short line on the map is sure to keep from obstacles. One look finds it."""
    middle = lines.between(a, b, 0.5)
    x, y, z = lines.cell_of(middle)
    centre = x + 0.5, y + 0.5, z + 0.5 if sides_of(costs)[2] > 1 else middle[2]
    reach = max(lines.distance(centre, a), lines.distance(centre, b))
    return float(costs.level_gap[level_at(costs, (x, y, z))] - reach)


@inlined
def next_obstacle(costs: Costs, voxel: Voxel, end: int, way: int) -> int:
    """The x of a row's first obstacle from a cell on, going by ±1; `end` if none is sooner."""
    x, y, z = voxel
    while (end - x) * way > 0:
        level = level_at(costs, (x, y, z))
        if level == 0 and _own_cost(costs, (x, y, z)) == BLOCKED:
            return x
        x += way * (int(costs.level_gap[level] + 0.499) + 1)
    return end


@kernel
def cost_at(costs: Costs, voxel: Voxel) -> int:
    """A cell's cost after inflation."""
    return signed(max(_own_cost(costs, voxel), costs.level_cost[level_at(costs, voxel)]))


@inlined
def is_any_blocked(costs: Costs, one: Voxel, other: Voxel) -> bool:
    """Whether any cell is blocked in the block that has these two at opposite corners."""
    level = 255
    for z in range(min(one[2], other[2]), max(one[2], other[2]) + 1):
        for y in range(min(one[1], other[1]), max(one[1], other[1]) + 1):
            for x in range(min(one[0], other[0]), max(one[0], other[0]) + 1):
                level = min(level, level_at(costs, (x, y, z)))
    return bool(costs.level_cost[level] == BLOCKED)


@inlined
def touches_obstacle(costs: Costs, a: Vector, b: Vector) -> bool:
    """Whether a line between two points on the map touches an obstacle cell."""
    line = lines.walk(a, b)
    touches = _own_cost(costs, lines.voxel(line)) == BLOCKED
    while lines.steps_left(line) and not touches:
        before, line = lines.voxel(line), lines.advance(line)
        after = lines.voxel(line)
        for z in range(min(before[2], after[2]), max(before[2], after[2]) + 1):
            for y in range(min(before[1], after[1]), max(before[1], after[1]) + 1):
                for x in range(min(before[0], after[0]), max(before[0], after[0]) + 1):
                    touches |= _own_cost(costs, (x, y, z)) == BLOCKED
    return touches


@inlined
def _share_among_free_centres(costs: Costs, a: Vector, b: Vector) -> float:
    """The share of a line, from its start, along which the cell centres round it are all free.

    Between two neighbouring centres, the gap to any cell only grows or only shrinks on each axis.
    So no point is nearer to an obstacle than the nearest of the centres round it.
    """
    width, height, depth = sides_of(costs)
    line = lines.walk((a[0] + 0.5, a[1] + 0.5, a[2] + 0.5), (b[0] + 0.5, b[1] + 0.5, b[2] + 0.5))
    share = 0.0
    while True:
        x, y, z = lines.voxel(line)
        low = max(x - 1, 0), max(y - 1, 0), max(z - 1, 0)
        if is_any_blocked(costs, low, (min(x, width - 1), min(y, height - 1), min(z, depth - 1))):
            return share
        if not lines.steps_left(line):
            return np.inf
        share, line = min(line.x.next, line.y.next, line.z.next), lines.advance(line)


@kernel
def gap_to_obstacles(costs: Costs, radius: float, a: Vector, b: Vector, limit: float) -> float:
    """The distance from a line on the map to the nearest obstacle, or `limit` if that is less.

    `radius` is the one by which the map's cells were blocked.
    """
    if limit <= 0:
        return limit
    width, height, depth = sides_of(costs)
    pieces = max(math.ceil(lines.distance(a, b) / max(limit, _SHORTEST_PIECE)), 1)
    best, free = limit, 0.0  # and the share of the line that is known to be no nearer
    for piece in range(pieces):
        p, q = lines.between(a, b, piece / pieces), lines.between(a, b, (piece + 1) / pieces)
        if piece + 1 <= free * pieces or least_gap(costs, p, q) >= best:
            continue
        if limit <= radius:
            done = piece / pieces
            free = done + (1 - done) * _share_among_free_centres(costs, p, b)
            if piece + 1 <= free * pieces:
                continue
        for z in lines.cells_near(p[2], q[2], best, depth):
            for y in lines.cells_near(p[1], q[1], best, height):
                row = lines.cells_near(p[0], q[0], best, width)
                x = next_obstacle(costs, (row.start, y, z), row.stop, 1)
                while x < row.stop:
                    low, high = (x + 0.0, y + 0.0, z + 0.0), (x + 1.0, y + 1.0, z + 1.0)
                    best = lines.nearer(p, q, low, high, best)
                    x = next_obstacle(costs, (x + 1, y, z), row.stop, 1)
    return best
