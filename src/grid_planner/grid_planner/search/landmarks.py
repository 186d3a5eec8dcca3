"""Exact distances from a few far-flung cells, which bound any other distance from below.

After Goldberg and Harrelson, "Computing the Shortest Path: A* Search Meets Graph Theory", 2005.
Distances use weights rounded down to coarse units, and stop at the largest 32-bit number. Both
keep the bound consistent. Every component gets its own landmarks, in the same table.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from grid_planner.compiled import Array, kernel
from grid_planner.maps.clearance import BLOCKED
from grid_planner.search import astar
from grid_planner.search import frontier as f
from grid_planner.search.components import Components
from grid_planner.search.frontier import LANDMARKS, Frontier
from grid_planner.search.moves import COARSE_BITS
from grid_planner.search.sweep import flooding, start_flood
from grid_planner.search.workspace import SLICE

BYTES_A_CELL = 4 * LANDMARKS
_FARTHEST = np.iinfo(np.uint32).max
_CACHE_LINE = 64


def build(frontier: Frontier, components: Components, keep_going: Callable[[], None]) -> Array:
    """A table of LANDMARKS distances for each cell."""
    cells = len(frontier.terrain)
    count = int(components.labels.max(initial=-1)) + 1
    spare = np.zeros(cells * LANDMARKS + _CACHE_LINE, np.uint32)
    table = spare[-spare.ctypes.data % _CACHE_LINE // 4 :][: cells * LANDMARKS]
    frontier = frontier._replace(
        weights=frontier.weights >> COARSE_BITS << COARSE_BITS,
        entries=np.empty(max(len(frontier.entries), 4 * count), np.int32),
    )
    sources = np.zeros(count, np.int64)
    sources[components.labels] = components.starts
    nearest = np.full(cells, _FARTHEST, np.uint32)
    with flooding(frontier) as (frontier, bits):
        # The first flood starts anywhere, and only serves to find a cell at the far edge.
        for column in (0, *range(LANDMARKS)):
            start_flood(frontier, sources, bits)
            while (outcome := astar.search(frontier, SLICE)) != f.EXHAUSTED:
                keep_going()
                if outcome == f.NEEDS_ROOM:
                    frontier = f.with_more_room(frontier)
            _collect(frontier, components, table[column:], nearest, sources, np.full(count, -1))
    return table


@kernel
def _collect(
    frontier: Frontier,
    components: Components,
    column: Array,
    nearest: Array,
    sources: Array,
    farthest: Array,
) -> None:
    """Store a flood's distances, and move each source to the cell farthest from all so far."""
    starts = components.starts
    for span in range(len(starts)):
        label = components.labels[span]
        end = starts[span + 1] if span + 1 < len(starts) else len(nearest)
        for cell in range(starts[span], end):
            if frontier.terrain[cell] != BLOCKED:
                distance = min(f.cost_of(frontier, cell) >> COARSE_BITS, _FARTHEST)
                column[cell * LANDMARKS] = distance
                nearest[cell] = min(nearest[cell], distance)
                if nearest[cell] > farthest[label]:
                    farthest[label], sources[label] = nearest[cell], cell
