"""Paints a map version into the flat array that searches read."""

from __future__ import annotations

import numpy as np

from grid_planner.clearance import BLOCKED, Costs
from grid_planner.compiled import Array, kernel
from grid_planner.layer import TILE, TILE_BITS, Box, tile_row
from grid_planner.moves import FLAT


@kernel
def paint(costs: Costs, box: Box, terrain: Array, cheapest: Array, dearest: Array) -> None:
    """Write the costs of a run of tiles, and the range of each tile's free cells."""
    for x in range(box.x0, box.x1, TILE):
        cheapest[box.y0 >> TILE_BITS, x >> TILE_BITS] = BLOCKED
        dearest[box.y0 >> TILE_BITS, x >> TILE_BITS] = 0
    for y in range(box.y0, box.y1):
        for x in range(box.x0, box.x1, TILE):
            values = tile_row(costs.values, x, y, box.x1)
            levels = tile_row(costs.levels, x, y, box.x1)
            out = terrain[y + 1][x + 1 : x + 1 + len(values)]
            for index in range(len(out)):
                out[index] = max(costs.value_cost[values[index]], costs.level_cost[levels[index]])
            tile = (y >> TILE_BITS, x >> TILE_BITS)
            low, high = cheapest[tile], dearest[tile]
            for index in range(len(out)):
                low = min(low, out[index])
                high = max(high, np.uint8(0) if out[index] == BLOCKED else out[index])
            cheapest[tile], dearest[tile] = low, high


@kernel
def mark_flat(box: Box, terrain: Array, row: Array) -> None:
    """Set or clear FLAT on the map cells in a box. `row` is scratch space."""
    count = box.x1 - box.x0
    for y in range(box.y0 + 1, box.y1 + 1):
        below, level, above = (
            terrain[y - 1][box.x0 :],
            terrain[y][box.x0 :],
            terrain[y + 1][box.x0 :],
        )
        for x in range(count):
            cost = level[x + 1]
            differs = (level[x] ^ cost) | (level[x + 2] ^ cost)
            differs |= (below[x] ^ cost) | (below[x + 1] ^ cost) | (below[x + 2] ^ cost)
            differs |= (above[x] ^ cost) | (above[x + 1] ^ cost) | (above[x + 2] ^ cost)
            flat = (differs & (FLAT - 1) == 0) & (cost != BLOCKED)
            row[x] = cost | FLAT if flat else cost & (FLAT - 1)
        for x in range(count):
            level[x + 1] = row[x]
