"""A* from both ends of a voxel map, which halves the volume that a hard search expands.

Each side's bound is the mean of the bound to its goal and the negated bound to its start (Ikeda
and others, "A Fast Algorithm for Finding Better Routes by AI Search Techniques", 1994). A cell's
two estimates then add up to the cost of the path through it, and a constant. So once the sides'
least estimates add up to the best path through a queued cell, no path is better.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from grid_planner.compiled import Array, kernel
from grid_planner.search import astar
from grid_planner.search import frontier as f
from grid_planner.search.end_runs import pin_ends
from grid_planner.search.frontier import Frontier
from grid_planner.search.tracing import TOO_MANY_CORNERS, begin, trace

_SHARED = slice(f.STRAIGHT_BOUND, None)
_LEAST_SLICE, _MOST_SLICE = 2000, 40_000  # of A*'s budget


class TwoWaySearch:
    """The second frontier of a workspace. It takes no memory until it is needed."""

    def __init__(self, prices: tuple[float, float], *, pins_ends: bool) -> None:
        self._prices, self._pins_ends = prices, pins_ends
        self._backward: Frontier | None = None
        self.other_expansions = 0  # than those that the workspace's own frontier counts

    def buffers(self) -> list[Array]:
        """The arrays that it keeps alive, for counting memory."""
        return list(self._backward or ())

    def search(
        self,
        forward: Frontier,
        bucket_bits: int,
        ends: tuple[int, int],
        worth_going_on: Callable[[], bool],
    ) -> tuple[Array, float] | None:
        """Start afresh, and return the best path's corners and its cost in cells, if any."""
        if self._backward is None:
            blank = f.blank(f.zeroed_records(len(forward.records)))
            self._backward = blank._replace(terrain=forward.terrain, weights=forward.weights)
        self._backward.registers[_SHARED] = forward.registers[_SHARED]
        sides, earlier = [forward, self._backward], int(forward.registers[f.EXPANSIONS])
        begin(sides[0], bucket_bits, *ends, True)
        begin(sides[1], bucket_bits, *ends[::-1], True)
        while True:
            # Slices grow, so that looking for a meeting and overshooting it both stay cheap.
            budget = min(max(sides[1].registers[f.EXPANSIONS] // 4, _LEAST_SLICE), _MOST_SLICE)
            outcome, meeting = _advance(sides[0], sides[1], int(budget))
            self.other_expansions = earlier + int(sides[1].registers[f.EXPANSIONS])
            if meeting != f.NONE:
                return self._path(sides, meeting)
            if outcome == f.EXHAUSTED or not worth_going_on():
                return None
            if outcome == f.NEEDS_ROOM:
                sides = [f.with_more_room(side) for side in sides]

    def _path(self, sides: list[Frontier], meeting: int) -> tuple[Array, float]:
        halves, cost = [], 0.0
        for side in sides:
            first, corners = TOO_MANY_CORNERS, np.empty((64, 3))
            while first == TOO_MANY_CORNERS:
                corners = np.tile(corners, (4, 1))
                first, half = trace(side, meeting, *self._prices, corners)
            halves.append(corners[first:])
            cost += half
        # The second half was priced from the goal, so it paid for the wrong climbs.
        cost += self._prices[1] * (halves[1][0, 2] - halves[1][-1, 2])
        corners = np.vstack([np.empty((2, 3)), halves[0], halves[1][-2::-1]])
        return corners[pin_ends(sides[0], corners, 2) if self._pins_ends else 2 :], cost


@kernel
def _advance(forward: Frontier, backward: Frontier, budget: int) -> tuple[int, int]:
    """Give each side a slice. Returns how they ended, and a cell of the best path once proved."""
    bounds = 0
    for side in (forward, backward):
        outcome, registers = astar.search(side, budget), side.registers
        if outcome != f.PAUSED:
            has_arrived = (
                outcome == f.EXHAUSTED and f.cost_of(side, registers[f.GOAL]) != f.UNREACHED
            )
            return outcome, registers[f.GOAL] if has_arrived else f.NONE
        bounds += registers[f.BUCKET] << registers[f.BUCKET_BITS]
    best, meeting = bounds - forward.registers[f.END_TO_END] + 1, f.NONE
    for entry in range(0, forward.registers[f.FRESH_ENTRY], 2):
        cell = f.place(forward, forward.entries[entry])[0]
        cost = f.cost_of(forward, cell) + f.cost_of(backward, cell)
        if cost < best:
            best, meeting = cost, cell
    return f.PAUSED, meeting
