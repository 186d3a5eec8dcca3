"""Dijkstra's search from one cell, which stops once it has the costs to enough of some others."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from grid_planner.compiled import Array, kernel
from grid_planner.search import astar
from grid_planner.search import frontier as f
from grid_planner.search.frontier import Frontier
from grid_planner.search.moves import ANY_DIRECTION, STRAIGHT
from grid_planner.search.workspace import SLICE

_BETWEEN_LOOKS = 1000  # expansions
_BOUNDS = slice(f.STRAIGHT_BOUND, f.CLIMB_BOUND + 1)


def flood_bits(frontier: Frontier) -> int:
    """The bucket bits that suit a flood of the terrain that a frontier shows."""
    return int(frontier.registers[f.STRAIGHT_BOUND]).bit_length() - 1


@kernel
def start_flood(frontier: Frontier, sources: Array, bucket_bits: int) -> None:
    """Set up Dijkstra's search: no bound, and a goal in the border that is never reached."""
    f.clear(frontier)
    registers = frontier.registers
    registers[f.STRAIGHT_BOUND : f.CLIMB_BOUND + 1] = 0
    registers[f.WIDTH] = 0
    registers[f.GOAL] = 1
    registers[f.BUCKET_BITS] = bucket_bits
    for cell in sources:
        y, x = divmod(cell, registers[f.STRIDE])
        f.reach(frontier, cell, x, y, 0, ANY_DIRECTION)


def sweep(
    frontier: Frontier, source: int, targets: Array, wanted: int, keep_going: Callable[[], None]
) -> Array:
    """The cost in cells to the `wanted` nearest targets at least, and infinity to the rest."""
    costs, usual = np.empty(len(targets)), frontier.registers[_BOUNDS].copy()
    try:
        start_flood(frontier, np.array([source]), flood_bits(frontier))
        while (outcome := _advance(frontier, targets, wanted, costs)) != f.EXHAUSTED:
            keep_going()
            if outcome == f.NEEDS_ROOM:
                frontier = f.with_more_room(frontier)
    finally:
        frontier.registers[_BOUNDS] = usual
    return costs


@kernel
def _advance(frontier: Frontier, targets: Array, wanted: int, costs: Array) -> int:
    for _ in range(SLICE // _BETWEEN_LOOKS):
        outcome, found = astar.search(frontier, _BETWEEN_LOOKS), 0
        settled = frontier.registers[f.BUCKET] << frontier.registers[f.BUCKET_BITS]
        settled = f.UNREACHED if outcome == f.EXHAUSTED else settled
        for index in range(len(targets)):
            cost = f.cost_of(frontier, targets[index])
            costs[index] = cost / STRAIGHT if cost < settled else np.inf
            found += cost < settled
        if outcome != f.PAUSED or found >= wanted:
            return f.EXHAUSTED if found >= wanted else outcome
    return f.PAUSED
