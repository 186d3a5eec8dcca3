"""A* over graded costs (Hart, Nilsson and Raphael, 1968).

Cells are expanded a batch at a time, and queued afterwards. Neither loop then has a branch that
depends on the costs, and mispredicted branches are most of what a plain A* spends. On flat ground
a cell tries only one or three neighbours, since a path that goes diagonally first is as good as any
(Sturtevant and Rabin, "Canonical Orderings on Grids", 2016).
"""

from __future__ import annotations

from grid_planner import frontier as f
from grid_planner.clearance import BLOCKED
from grid_planner.compiled import inlined, kernel, prefetch, signed, unsigned
from grid_planner.frontier import Frontier
from grid_planner.moves import ANY_DIRECTION, DIAGONALS, DX, DY, FLAT


@inlined
def _move_if(
    frontier: Frontier, cell: int, position: int, cost: int, direction: int, legal: bool, end: int
) -> int:
    """Add the neighbour to the batch if it improves, and return the batch's new end.

    `cost` already includes this cell's half of the move.
    """
    dx, dy = DX[direction], DY[direction]
    cell += dy * frontier.registers[f.STRIDE] + dx
    there = signed(frontier.terrain[unsigned(cell)])
    cost += frontier.weights[unsigned(DIAGONALS * (direction & 1) + there)]
    better = f.improves(frontier, cell, cost) & legal & (there != BLOCKED)
    f.write_if(frontier, better, cell, cost, direction)
    frontier.batch[unsigned(end)] = position + (dy << 16) + dx
    return end + better


@inlined
def _expand(frontier: Frontier, position: int, end: int) -> int:
    cell = f.place(frontier, position)[0]
    cost, arrival = f.expand(frontier, cell)
    terrain, stride = frontier.terrain, frontier.registers[f.STRIDE]
    here = signed(terrain[unsigned(cell)])
    straight = cost + frontier.weights[unsigned(here)]
    diagonal = cost + frontier.weights[unsigned(DIAGONALS + here)]
    if here & FLAT and arrival != ANY_DIRECTION:
        if arrival & 1 == 0:
            return _move_if(frontier, cell, position, straight, arrival & 7, True, end)
        end = _move_if(frontier, cell, position, diagonal, arrival & 7, True, end)
        end = _move_if(frontier, cell, position, straight, (arrival - 1) & 7, True, end)
        return _move_if(frontier, cell, position, straight, (arrival + 1) & 7, True, end)
    east, west = terrain[unsigned(cell + 1)] != BLOCKED, terrain[unsigned(cell - 1)] != BLOCKED
    north = terrain[unsigned(cell + stride)] != BLOCKED
    south = terrain[unsigned(cell - stride)] != BLOCKED
    end = _move_if(frontier, cell, position, diagonal, 1, north & east, end)
    end = _move_if(frontier, cell, position, diagonal, 3, north & west, end)
    end = _move_if(frontier, cell, position, diagonal, 5, south & west, end)
    end = _move_if(frontier, cell, position, diagonal, 7, south & east, end)
    end = _move_if(frontier, cell, position, straight, 0, True, end)
    end = _move_if(frontier, cell, position, straight, 2, True, end)
    end = _move_if(frontier, cell, position, straight, 4, True, end)
    return _move_if(frontier, cell, position, straight, 6, True, end)


@inlined
def _prefetch_neighbours(frontier: Frontier, position: int) -> None:
    cell, stride = f.place(frontier, position)[0], frontier.registers[f.STRIDE]
    for row in (cell - stride, cell + stride):
        prefetch(frontier.records, row)
        prefetch(frontier.terrain, row)
    prefetch(frontier.terrain, cell)


@kernel
def search(frontier: Frontier, budget: int) -> int:
    """Expand about `budget` cells."""
    while budget > 0:
        if not f.has_room(frontier, 8 * f.BATCH):
            return f.NEEDS_ROOM
        count = end = f.take(frontier, f.BATCH)
        if count == f.NONE:
            return f.EXHAUSTED
        budget -= count
        for index in range(count):
            _prefetch_neighbours(frontier, frontier.batch[unsigned(index)])
        for index in range(count):
            end = _expand(frontier, signed(frontier.batch[unsigned(index)]), end)
        if len(frontier.landmarks):
            for index in range(count, end):
                row = f.place(frontier, frontier.batch[unsigned(index)])[0] * f.LANDMARKS
                prefetch(frontier.landmarks, row)
                prefetch(frontier.landmarks, row + f.LANDMARKS // 2)
        for index in range(count, end):
            cell, x, y = f.place(frontier, frontier.batch[unsigned(index)])
            f.queue(frontier, cell, x, y, signed(f.record_of(frontier, cell)) >> f.COST_SHIFT)
    return f.PAUSED
