"""The 8 moves of a flat map and the 26 of a voxel map, and their cost in whole numbers.

Whole numbers keep equal paths exactly equal, so ties break the same way everywhere and a search
runs straight across open ground. 1393/985 is √2 to 2.6e-7, and rounding a weight loses at most
1.6e-7, so the path found is within 1e-6 of the best.
"""

from __future__ import annotations

import itertools

import numpy as np

from grid_planner.compiled import Array

# The flat moves come first, anticlockwise from east: odd ones are diagonal, and d ± 1 flank d.
_FLAT_MOVES = [(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]
MOVES = [(*move, 0) for move in _FLAT_MOVES] + [
    (dx, dy, dz) for dz, dy, dx in itertools.product((1, -1), (0, 1, -1), (0, 1, -1))
]
DX, DY, DZ = np.array(MOVES).T.copy()
LENGTHS = np.linalg.norm(MOVES, axis=1)
ANY_DIRECTION = 31  # how the start was reached
# For each move, a bit for itself and for each that it is made of: all must be free to take it.
PARTS = np.array(
    [
        sum(
            all(p in (0, m) for p, m in zip(part, move, strict=True)) << bit
            for bit, part in enumerate(MOVES)
        )
        for move in MOVES
    ]
)

# The default cost_weight gives weights that are exact in coarse units, which landmarks use.
COARSE_BITS = 6
STRAIGHT = 985 * 100 << COARSE_BITS
DIAGONAL = 1393 * 100 << COARSE_BITS
_CUBIC = 170_607 << COARSE_BITS
DEAREST_MOVE = 256 * _CUBIC  # above any, at the highest cost_weight and climb_cost

# Added to a cost where no neighbour is blocked, and all are so alike that a sharp turn never pays.
SMOOTH = 128
FLAT = SMOOTH + 0  # a cost of 0 is only marked where all its neighbours have that too
SMOOTH_RATIO = 1.6  # of the dearest of their weights to the cheapest; 3 flat moves are then left
# A table of half weights has 256 for each kind of move: straight, diagonal, then three that climb.
DIAGONALS, VERTICALS = 256, 512
TABLES = 256 * (abs(DX) + abs(DY) + 3 * abs(DZ) - 1)


def _gentle_turns() -> Array:
    """For each arrival, a bit for each move that can follow it on a best path over smooth ground.

    After any other, a way of one or two moves past the cell is cheaper, whatever the weights.
    """
    moves = np.array(MOVES)
    arrival, onward, first = moves[:, None, None], moves[:, None], moves
    second = arrival + onward - first
    near = (abs(second).max(axis=-1) <= 1) & (abs(first - arrival).max(axis=-1) <= 1)
    climbs_no_more = (abs(first) + abs(second) <= abs(arrival) + abs(onward))[..., 2]
    a, b, c, d = (np.linalg.norm(move, axis=-1) for move in (arrival, onward, first, second))
    # How much more that way weighs the cell before, the cell after, this cell and its own middle.
    shares = c - a, np.where(d > 0, d, c) - b, -a - b, np.where(d > 0, c + d, 0)
    worst = sum(np.maximum(share, SMOOTH_RATIO * share) for share in shares)
    bettered = (near & climbs_no_more & (worst < -0.01)).any(axis=-1)
    return (~bettered & (arrival + onward).any(axis=-1)[..., 0]) @ (1 << np.arange(len(moves)))


GENTLE_TURNS = _gentle_turns()


def half_weights(cost_weight: float, climb_cost: float) -> Array:
    """What each of its two cells adds to a move, by kind of move and terrain byte.

    Half the cost of climbing is charged going up, and half going down. Between two given ends
    that differs from the true cost by a constant, and it keeps distances symmetric for landmarks.
    """
    units = [STRAIGHT, DIAGONAL, STRAIGHT, DIAGONAL, _CUBIC]
    cost = np.arange(256) % SMOOTH
    climb = STRAIGHT * climb_cost / 4
    halves = np.rint(np.outer(units, 1 + cost_weight * cost / 100) / 2).astype(np.int64)
    halves[VERTICALS // 256 :] += round(climb)
    return halves.ravel()
