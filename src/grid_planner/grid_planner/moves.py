"""The eight moves, and their cost in whole numbers.

Whole numbers keep equal paths exactly equal, so ties break the same way everywhere and a search
runs straight across open ground. 1393/985 is √2 to 2.6e-7, and rounding a weight loses at most
1.6e-7, so the path found is within 1e-6 of the best.
"""

from __future__ import annotations

import numpy as np

from grid_planner.compiled import Array

# Anticlockwise from east: odd directions are diagonal, and d ± 1 are the sides of d.
DX = np.array([1, 1, 0, -1, -1, -1, 0, 1])
DY = np.array([0, 1, 1, 1, 0, -1, -1, -1])
ANY_DIRECTION = 8  # how the start was reached

# The default cost_weight gives weights that are exact in coarse units, which landmarks use.
COARSE_BITS = 6
STRAIGHT = 985 * 100 << COARSE_BITS
DIAGONAL = 1393 * 100 << COARSE_BITS
DEAREST_MOVE = 128 * DIAGONAL  # above any, at the highest cost_weight

FLAT = 128  # added to a cost where all eight neighbours have that same cost
DIAGONALS = 256  # where they start in a table of half weights


def half_weights(cost_weight: float) -> Array:
    """What each of its two cells adds to a move, by terrain byte: straight, then diagonal."""
    cost = np.arange(256) % FLAT
    halves = np.rint(np.outer([STRAIGHT, DIAGONAL], 1 + cost_weight * cost / 100) / 2)
    return halves.astype(np.int64).ravel()
