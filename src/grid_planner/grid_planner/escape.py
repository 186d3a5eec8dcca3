"""The way out for a drone that has drifted into the margin round an obstacle."""

from __future__ import annotations

import functools
import heapq
import math
from collections.abc import Callable

from grid_planner.clearance import BLOCKED, Costs
from grid_planner.layer import Box
from grid_planner.moves import DX, DY
from grid_planner.workspace import Cell

_MOVES = list(zip(DX.tolist(), DY.tolist(), strict=True))
_BLOCK = 16


def way_out(
    costs: Costs, start: Cell, will_do: Callable[[Cell], bool], keep_going: Callable[[], None]
) -> list[Cell] | None:
    """The shortest chain of cells to a free one that will do, never nearing an obstacle."""
    height, width = costs.levels.base.shape
    first_free = costs.level_cost.tolist().count(BLOCKED)

    @functools.cache
    def block(column: int, row: int) -> list[list[int]]:
        keep_going()
        box = Box(column * _BLOCK, row * _BLOCK, (column + 1) * _BLOCK, (row + 1) * _BLOCK)
        return list(costs.levels.window(box.grown(0, (height, width))).tolist())

    def level(x: int, y: int) -> int:
        inside = 0 <= x < width and 0 <= y < height
        return block(x // _BLOCK, y // _BLOCK)[y % _BLOCK][x % _BLOCK] if inside else 0

    parents: dict[Cell, Cell] = {}
    queue = [(0.0, start, start)]
    while queue:
        distance, cell, parent = heapq.heappop(queue)
        if cell in parents:
            continue
        parents[cell], (x, y) = parent, cell
        here = level(x, y)
        if here < first_free:
            for dx, dy in _MOVES:
                if min(level(x + dx, y + dy), level(x + dx, y), level(x, y + dy)) >= here:
                    heapq.heappush(queue, (distance + math.hypot(dx, dy), (x + dx, y + dy), cell))
        elif will_do(cell):
            chain = [cell]
            while chain[-1] != start:
                chain.append(parents[chain[-1]])
            return chain[::-1]
    return None
