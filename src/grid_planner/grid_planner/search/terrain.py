"""Paints a map version into the array that searches read, which has a blocked border all round."""

from __future__ import annotations

import numpy as np

from grid_planner.compiled import Array, kernel, shared
from grid_planner.maps.clearance import BLOCKED, Costs
from grid_planner.maps.layer import TILE, TILE_BITS, Box, tile_row
from grid_planner.search.moves import SMOOTH, SMOOTH_RATIO


@shared
def padded_row(row: int, height: int, plane: int) -> int:
    """The row of the bordered map that holds a map row.

    `plane` is the rows of one slice with its border, or 0 for a flat map.
    """
    return plane + 1 + row + 2 * (row // height)


@kernel
def paint(
    costs: Costs, box: Box, terrain: Array, plane: int, cheapest: Array, dearest: Array
) -> None:
    """Write the costs of a run of tiles, and the range of each tile's free cells."""
    for x in range(box.x0, box.x1, TILE):
        cheapest[box.y0 >> TILE_BITS, x >> TILE_BITS] = BLOCKED
        dearest[box.y0 >> TILE_BITS, x >> TILE_BITS] = 0
    for y in range(box.y0, box.y1):
        row = terrain[padded_row(y, costs.height, plane)]
        for x in range(box.x0, box.x1, TILE):
            values = tile_row(costs.values, x, y, box.x1)
            levels = tile_row(costs.levels, x, y, box.x1)
            out = row[x + 1 : x + 1 + len(values)]
            for index in range(len(out)):
                out[index] = max(costs.value_cost[values[index]], costs.level_cost[levels[index]])
            tile = (y >> TILE_BITS, x >> TILE_BITS)
            low, high = cheapest[tile], dearest[tile]
            for index in range(len(out)):
                low = min(low, out[index])
                high = max(high, np.uint8(0) if out[index] == BLOCKED else out[index])
            cheapest[tile], dearest[tile] = low, high


@kernel
def mark_smooth(
    box: Box, terrain: Array, height: int, plane: int, cost_weight: float, scratch: Array
) -> None:
    """Set or clear SMOOTH on the map cells in a box. `scratch` has two rows."""
    ratio, headroom = np.float32(SMOOTH_RATIO), np.float32((SMOOTH_RATIO - 1) * 100 / cost_weight)
    count, slices = box.x1 - box.x0, 1 if plane else 0
    lows, highs = scratch[0], scratch[1]
    for y in range(box.y0, box.y1):
        row = padded_row(y, height, plane)
        for x in range(count + 2):
            lows[x], highs[x] = BLOCKED, 0
        for dz in range(-slices, slices + 1):
            for dy in range(-1, 2):
                near = terrain[row + dz * plane + dy][box.x0 :]
                for x in range(count + 2):
                    cost = np.uint8(near[x] & (SMOOTH - 1))
                    lows[x] = min(lows[x], cost)
                    highs[x] = max(highs[x], cost)
        own = terrain[row][box.x0 + 1 :]
        for x in range(count):
            low = min(lows[x], lows[x + 1], lows[x + 2])
            high = max(highs[x], highs[x + 1], highs[x + 2])
            cost = np.uint8(own[x] & (SMOOTH - 1))
            alike = (np.float32(high) <= ratio * np.float32(low) + headroom) & (high != BLOCKED)
            own[x] = cost | SMOOTH if alike & ((cost != 0) | (high == 0)) else cost
