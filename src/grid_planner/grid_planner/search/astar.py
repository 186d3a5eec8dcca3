"""A* over graded costs (Hart, Nilsson and Raphael, 1968).

Cells are expanded a batch at a time, and queued afterwards. Neither loop then has a branch that
depends on the costs, and mispredicted branches are most of what a plain A* spends.

Where costs change gently, a sharp turn is always dearer than cutting it short, so a cell tries only
the gentle turns: 3 moves of 8. On flat ground it tries only the move that reached it and its parts,
since a path that goes diagonally first is as good as any (Sturtevant and Rabin, "Canonical
Orderings on Grids", 2016).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from grid_planner.compiled import inlined, kernel, lowest_bit, prefetch, signed, unsigned
from grid_planner.maps.clearance import BLOCKED
from grid_planner.search import frontier as f
from grid_planner.search.frontier import Frontier
from grid_planner.search.moves import (
    ANY_DIRECTION,
    DIAGONALS,
    DX,
    DY,
    FLAT,
    GENTLE_TURNS,
    MOVES,
    PARTS,
    SMOOTH,
    TABLES,
)

_VOXEL_EXPENSE = 4  # a voxel takes about this many times as long to expand as a flat cell
# By arrival: all moves but those back to the parent, or to a cell that shares a face with it.
_NOT_THE_PARENTS = np.full(ANY_DIRECTION + 1, (1 << len(MOVES)) - 1)
_NOT_THE_PARENTS[: len(MOVES)] = (abs(np.array(MOVES)[:, None] + MOVES).sum(axis=2) > 1) @ (
    1 << np.arange(len(MOVES))
)
# By neighbour: the moves that it is a part of.
_SHUT_BY = (PARTS >> np.arange(len(MOVES))[:, None] & 1) @ (1 << np.arange(len(MOVES)))


class Origin(NamedTuple):
    """The cell being expanded, and what a row adds to its number and its position."""

    cell: int
    position: int
    stride: int
    row_step: int


@inlined
def _move_if(
    frontier: Frontier, origin: Origin, cost: int, direction: int, legal: bool, end: int
) -> int:
    """Add the neighbour to the batch if it improves, and return the batch's new end.

    `cost` already includes this cell's half of the move.
    """
    cell = origin.cell + DY[direction] * origin.stride + DX[direction]
    there = signed(frontier.terrain[unsigned(cell)])
    cost += frontier.weights[unsigned(TABLES[direction] + there)]
    better = f.improves(frontier, cell, cost) & legal & (there != BLOCKED)
    f.write_if(frontier, better, cell, cost, direction)
    frontier.batch[unsigned(end)] = (
        origin.position + DY[direction] * origin.row_step + DX[direction]
    )
    return end + better


@inlined
def _origin(frontier: Frontier, position: int) -> Origin:
    registers = frontier.registers
    return Origin(
        f.place(frontier, position)[0], position, registers[f.STRIDE], 1 << registers[f.ROW_SHIFT]
    )


@inlined
def _expand_voxel(frontier: Frontier, position: int, end: int) -> int:
    terrain, weights, registers = frontier.terrain, frontier.weights, frontier.registers
    cell = f.place(frontier, position)[0]
    cost, arrival = f.expand(frontier, cell)
    here = signed(terrain[unsigned(cell)])
    if here & SMOOTH and arrival != ANY_DIRECTION:
        moves = PARTS[unsigned(arrival)] if here == FLAT else GENTLE_TURNS[unsigned(arrival)]
    else:
        moves = _NOT_THE_PARENTS[unsigned(arrival)]
        for direction in range(len(PARTS)):
            is_blocked = terrain[unsigned(cell + registers[f.CELL_STEPS + direction])] == BLOCKED
            moves &= ~(_SHUT_BY[direction] & -signed(is_blocked))
    while moves:
        direction, moves = lowest_bit(moves) & 31, moves & (moves - 1)
        other, table = cell + registers[f.CELL_STEPS + direction], TABLES[direction]
        there = signed(terrain[unsigned(other)])
        total = cost + weights[unsigned(table + here)] + weights[unsigned(table + there)]
        better = f.improves(frontier, other, total)
        f.write_if(frontier, better, other, total, direction)
        frontier.batch[unsigned(end)] = position + registers[f.POSITION_STEPS + direction]
        end += better
    return end


@inlined
def _expand(frontier: Frontier, position: int, end: int) -> int:
    origin = _origin(frontier, position)
    terrain, cell, stride = frontier.terrain, origin.cell, origin.stride
    cost, arrival = f.expand(frontier, cell)
    here = signed(terrain[unsigned(cell)])
    straight = cost + frontier.weights[unsigned(here)]
    diagonal = cost + frontier.weights[unsigned(DIAGONALS + here)]
    if here & SMOOTH and arrival != ANY_DIRECTION:
        ahead, aside = (diagonal, straight) if arrival & 1 else (straight, diagonal)
        end = _move_if(frontier, origin, ahead, arrival & 7, True, end)
        if (here == FLAT) & (arrival & 1 == 0):
            return end
        end = _move_if(frontier, origin, aside, (arrival - 1) & 7, True, end)
        return _move_if(frontier, origin, aside, (arrival + 1) & 7, True, end)
    east, west = terrain[unsigned(cell + 1)] != BLOCKED, terrain[unsigned(cell - 1)] != BLOCKED
    north = terrain[unsigned(cell + stride)] != BLOCKED
    south = terrain[unsigned(cell - stride)] != BLOCKED
    end = _move_if(frontier, origin, diagonal, 1, north & east, end)
    end = _move_if(frontier, origin, diagonal, 3, north & west, end)
    end = _move_if(frontier, origin, diagonal, 5, south & west, end)
    end = _move_if(frontier, origin, diagonal, 7, south & east, end)
    end = _move_if(frontier, origin, straight, 0, True, end)
    end = _move_if(frontier, origin, straight, 2, True, end)
    end = _move_if(frontier, origin, straight, 4, True, end)
    return _move_if(frontier, origin, straight, 6, True, end)


@inlined
def _prefetch_neighbours(frontier: Frontier, position: int) -> None:
    cell, stride = f.place(frontier, position)[0], frontier.registers[f.STRIDE]
    for row in (cell - stride, cell + stride):
        prefetch(frontier.records, row)
        prefetch(frontier.terrain, row)
    prefetch(frontier.terrain, cell)
    area = frontier.registers[f.PLANE] * stride
    if area:
        for row in (cell - stride, cell, cell + stride):
            prefetch(frontier.records, row - area)
            prefetch(frontier.records, row + area)


@kernel
def search(frontier: Frontier, budget: int) -> int:
    """Expand about `budget` cells."""
    while budget > 0:
        if not f.has_room(frontier, len(PARTS) * f.BATCH):
            return f.NEEDS_ROOM
        count = end = f.take(frontier, f.BATCH)
        if count == f.NONE:
            return f.EXHAUSTED
        budget -= count * (_VOXEL_EXPENSE if frontier.registers[f.PLANE] else 1)
        for index in range(count):
            _prefetch_neighbours(frontier, frontier.batch[unsigned(index)])
        if frontier.registers[f.PLANE]:
            for index in range(count):
                end = _expand_voxel(frontier, signed(frontier.batch[unsigned(index)]), end)
        else:
            for index in range(count):
                end = _expand(frontier, signed(frontier.batch[unsigned(index)]), end)
        width = frontier.registers[f.WIDTH]
        if width:
            for index in range(count, end):
                row = f.place(frontier, frontier.batch[unsigned(index)])[0] * width
                prefetch(frontier.distances, row)
                prefetch(frontier.distances, row + width // 2)
        for index in range(count, end):
            cell, x, y = f.place(frontier, frontier.batch[unsigned(index)])
            f.queue(frontier, cell, x, y, signed(f.record_of(frontier, cell)) >> f.COST_SHIFT)
    return f.PAUSED
