"""A small copy of a map, for pictures."""

from __future__ import annotations

import math

import numpy as np

from grid_planner import Grid

_UNKNOWN_SHADE = 30


def thumbnail(grid: Grid, most_side: int) -> Grid:
    """Each cell shows the worst of those that it covers, so that thin walls stay visible."""
    cells = grid.layer.dense().view(np.int8)
    step = math.ceil(max(cells.shape) / most_side)
    for axis in (0, 1):
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis)
    shades = np.where(cells < 0, _UNKNOWN_SHADE, cells)
    return Grid(shades, grid.resolution * step, grid.origin, grid.yaw)
