"""Keeps a grid path's first and last straight runs clear once its exact ends are put in.

An exact end is up to half a cell off the line through the centres. That is harmless where a cell
and all its neighbours are free, so each of those runs gets a corner where such cells end.
"""

from __future__ import annotations

import numpy as np

from grid_planner.compiled import Array, brief_kernel, inlined, kernel, unsigned
from grid_planner.maps import lines
from grid_planner.maps.clearance import BLOCKED
from grid_planner.search import frontier as f
from grid_planner.search.frontier import Frontier
from grid_planner.search.moves import SMOOTH


@brief_kernel
def is_open(terrain: Array, stride: int, plane: int, cell: int) -> bool:
    """Whether neither a cell of the bordered terrain, nor any of its neighbours, is blocked."""
    if terrain[unsigned(cell)] & SMOOTH:
        return True
    blocked = False
    for dz in range(-1, 2) if plane else range(1):
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                blocked |= terrain[unsigned(cell + (dz * plane + dy) * stride + dx)] == BLOCKED
    return not blocked


@inlined
def _open_steps(frontier: Frontier, corners: Array, end: int, other: int) -> tuple[int, int]:
    """The moves from one corner toward another before a cell that is not open, and in all."""
    stride, plane = frontier.registers[f.STRIDE], frontier.registers[f.PLANE]
    x, y, z = lines.cell_of(lines.row_of(corners, end))
    p, q, r = lines.cell_of(lines.row_of(corners, other))
    step = (np.sign(r - z) * plane + np.sign(q - y)) * stride + np.sign(p - x)
    cell = ((z + 1) * plane + y + 1) * stride + x + 1
    moves = max(abs(p - x), abs(q - y), abs(r - z))
    steps = 0
    while steps < moves and is_open(frontier.terrain, stride, plane, cell + steps * step):
        steps += 1
    return steps, moves


@inlined
def _insert(corners: Array, first: int, before: int, steps: int) -> int:
    """Add a corner that many moves after the row `before`. Returns the new first row."""
    for axis in range(corners.shape[1]):
        for row in range(first, before + 1):
            corners[row - 1, axis] = corners[row, axis]
        corners[before, axis] += steps * np.sign(corners[before + 1, axis] - corners[before, axis])
    return first - 1


@kernel
def pin_ends(frontier: Frontier, corners: Array, first: int) -> int:
    """Add the corners that keep a path's first and last runs clear of obstacles.

    The path is in the rows from `first` on. Returns its new first row.
    """
    last = len(corners) - 1
    if first < last:
        steps, moves = _open_steps(frontier, corners, first, first + 1)
        if 0 < steps < moves:
            first = _insert(corners, first, first, steps)
        steps, moves = _open_steps(frontier, corners, last, last - 1)
        if 0 < steps < moves:
            first = _insert(corners, first, last - 1, moves - steps)
    return first
