"""Makes the tables of a flat or voxel map, by flooding it from far-flung cells.

Distances use weights rounded down to coarse units, and stop at the largest 32-bit number. Both
keep the bound consistent. Every component gets its own landmarks, in the same table.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from grid_planner.compiled import Array, inlined, kernel, unsigned
from grid_planner.maps.clearance import BLOCKED
from grid_planner.search import astar
from grid_planner.search import frontier as f
from grid_planner.search.components import Components
from grid_planner.search.frontier import Frontier
from grid_planner.search.moves import COARSE_BITS, STRAIGHT
from grid_planner.search.sweep import flood_bits, start_flood
from grid_planner.search.tables import FARTHEST, Allowance, Tables
from grid_planner.search.workspace import SLICE

_FLOOD_BYTES = 8  # a cell, for each thread
_OTHER_BYTES = 5  # a cell: the basis, and its distance to its nearest landmark
# What a straight line is taken to cost, for each cell, from a landmark that is not yet flooded.
_GUESS = 2 * (STRAIGHT >> COARSE_BITS)


def build(
    key: bytes,
    shown: Frontier,
    components: Components,
    allowance: Allowance,
    keep_going: Callable[[], None],
) -> Tables:
    """The tables for a frontier's terrain, which becomes their basis. Each thread floods alone."""
    cells, count = len(shown.terrain), int(components.labels.max(initial=-1)) + 1
    width, threads = allowance.shared_out(cells, _OTHER_BYTES * cells, _FLOOD_BYTES * cells)
    tables = Tables.blank(key, width, cells, shown.terrain)
    floods = [_flood_frontier(shown, count) for _ in range(threads)]
    bits = flood_bits(shown)
    nearest = np.full(cells, FARTHEST, np.uint32)
    sources = np.zeros((threads, count), np.int64)
    sources[0, components.labels] = components.starts

    def flood(thread: int) -> None:
        start_flood(frontier := floods[thread], sources[thread], bits)
        while (outcome := astar.search(frontier, SLICE)) != f.EXHAUSTED:
            keep_going()
            if outcome == f.NEEDS_ROOM:
                frontier = floods[thread] = f.with_more_room(frontier)

    def collect(columns: range, low: int, high: int) -> None:
        for frontier, column in zip(floods, columns, strict=False):
            _collect(frontier, low, high, tables.distances[column:], width, nearest)

    parts = np.linspace(0, cells, threads + 1).astype(int).tolist()
    rounds = [range(first, min(first + threads, width)) for first in range(0, width, threads)]
    with ThreadPoolExecutor(threads, "prepare") as pool:
        # The first flood starts anywhere, and only serves to find a cell at the far edge.
        for columns, following in zip([range(1), *rounds], [*rounds, ()], strict=True):
            list(pool.map(flood, range(len(columns))))
            list(pool.map(functools.partial(collect, columns), parts, parts[1:]))
            for thread in range(len(following)):
                keep_going()
                _pick(floods[0], components, nearest, sources[: thread + 1], np.full(count, -1.0))
    return tables


def _flood_frontier(shown: Frontier, sources: int) -> Frontier:
    made = f.blank(np.zeros(len(shown.terrain), np.int64))
    made.registers[f.STRIDE :] = shown.registers[f.STRIDE :]
    return made._replace(
        terrain=shown.terrain,
        weights=shown.weights >> COARSE_BITS << COARSE_BITS,
        entries=np.empty(max(len(made.entries), 4 * sources), np.int32),
    )


@kernel
def _collect(
    frontier: Frontier, low: int, high: int, column: Array, width: int, nearest: Array
) -> None:
    for cell in range(low, high):
        if frontier.terrain[unsigned(cell)] != BLOCKED:
            distance = min(f.cost_of(frontier, cell) >> COARSE_BITS, FARTHEST)
            column[unsigned(cell * width)] = distance
            nearest[unsigned(cell)] = min(nearest[unsigned(cell)], distance)


@inlined
def _cells_between(registers: Array, one: int, other: int) -> float:
    (row, x), (other_row, other_x) = (
        divmod(one, registers[f.STRIDE]),
        divmod(other, registers[f.STRIDE]),
    )
    (y, z), (other_y, other_z) = f.split_row(registers, row), f.split_row(registers, other_row)
    return math.sqrt((x - other_x) ** 2 + (y - other_y) ** 2 + (z - other_z) ** 2)


@kernel
def _pick(
    frontier: Frontier, components: Components, nearest: Array, sources: Array, farthest: Array
) -> None:
    """Set the last row of `sources` to each component's cell that is farthest from all so far."""
    starts = components.starts
    for run in range(len(starts)):
        label = components.labels[run]
        for cell in range(starts[run], starts[run + 1] if run + 1 < len(starts) else len(nearest)):
            apart = float(nearest[unsigned(cell)])
            if apart > farthest[label] and frontier.terrain[unsigned(cell)] != BLOCKED:
                for other in sources[:-1, label]:
                    apart = min(apart, _GUESS * _cells_between(frontier.registers, cell, other))
                if apart > farthest[label]:
                    farthest[label], sources[-1, label] = apart, cell
