"""The way out for a drone that has drifted into the margin round an obstacle."""

from __future__ import annotations

import functools
import heapq
import math
from collections.abc import Callable
from itertools import pairwise

from grid_planner import sight
from grid_planner.clearance import BLOCKED, Costs
from grid_planner.grid import OCCUPIED, Cell, Grid
from grid_planner.layer import Box
from grid_planner.moves import MOVES, PARTS
from grid_planner.settings import PlannerSettings

_BLOCK = 16
_PARTS = PARTS.tolist()


def way_out(
    grid: Grid,
    costs: Costs,
    start: Cell,
    will_do: Callable[[Cell], bool],
    keep_going: Callable[[], None],
) -> list[Cell] | None:
    """The shortest chain of cells to a free one that will do, never nearing an obstacle."""
    first_free = costs.level_cost.tolist().count(BLOCKED)
    moves = MOVES[: 3 ** len(grid.shape) - 1]

    @functools.cache
    def block(column: int, row: int) -> list[list[int]]:
        keep_going()
        box = Box(column * _BLOCK, row * _BLOCK, (column + 1) * _BLOCK, (row + 1) * _BLOCK)
        return list(costs.levels.window(box.grown(0, costs.levels.base.shape)).tolist())

    def level(x: int, y: int, z: int) -> int:
        if not (0 <= x < grid.width and 0 <= y < grid.height and 0 <= z < grid.depth):
            return 0
        row = z * grid.height + y
        return block(x // _BLOCK, row // _BLOCK)[row % _BLOCK][x % _BLOCK]

    parents: dict[Cell, Cell] = {}
    queue = [(0.0, start, start)]
    while queue:
        distance, cell, parent = heapq.heappop(queue)
        if cell in parents:
            continue
        parents[cell] = parent
        x = cell[0]
        z, y = divmod(cell[1], grid.height)
        if (here := level(x, y, z)) < first_free:
            no_nearer = sum(
                (level(x + dx, y + dy, z + dz) >= here) << n for n, (dx, dy, dz) in enumerate(moves)
            )
            for (dx, dy, dz), parts in zip(moves, _PARTS, strict=False):
                if no_nearer & parts == parts:
                    neighbour = x + dx, cell[1] + dz * grid.height + dy
                    heapq.heappush(queue, (distance + math.hypot(dx, dy, dz), neighbour, cell))
        elif will_do(cell):
            chain = [cell]
            while chain[-1] != start:
                chain.append(parents[chain[-1]])
            return chain[::-1]
    return None


def cost_of(way: list[Cell], grid: Grid, costs: Costs, settings: PlannerSettings) -> float:
    """In cells. Those in the margin count as fully occupied."""
    voxels = [(*grid.indices_of(cell), 0)[:3] for cell in way]
    x, y, z = voxels[-1]
    values = [OCCUPIED] * (len(way) - 1) + [sight.cost_at(costs, (x, y, z))]
    return sum(
        math.dist(a, b) * (1 + settings.cost_weight * sum(pair) / 200)
        + settings.climb_cost * (b[2] > a[2])
        for (a, b), pair in zip(pairwise(voxels), pairwise(values), strict=True)
    )
