"""Small copies of a map, for pictures."""

from __future__ import annotations

import itertools
import math

import numpy as np

from grid_planner import Grid, Planner
from grid_planner.compiled import Array
from grid_planner.maps.grid import OCCUPIED

_UNKNOWN_SHADE, _LOWEST_SHADE = 30, 10


def thumbnail(grid: Grid, most_side: int) -> Grid:
    """A flat map that is small enough to draw.

    Each cell shows the worst of those that it covers, so that thin walls stay visible.
    """
    cells = grid.layer.dense().view(np.int8)
    if not grid.flat:  # from above, darker where it is higher
        heights = np.linspace(_LOWEST_SHADE, OCCUPIED, grid.depth).astype(np.int8)
        slices = cells.reshape(grid.shape)
        cells = np.zeros(grid.shape[1:], np.int8)
        for shade, values in zip(heights, slices, strict=True):
            cells[values == OCCUPIED] = shade
    step = math.ceil(max(cells.shape) / most_side)
    for axis in (0, 1):
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis)
    shades = np.where(cells < 0, _UNKNOWN_SHADE, cells)
    return Grid(shades, grid.resolution * step, grid.origin, grid.yaw)


def surface_voxels(planner: Planner, most: int) -> tuple[Array, float]:
    """Centres and size, in metres, of few enough cubes to draw a voxel map's obstacles."""
    grid, size = planner.grid, 1
    solid = (
        grid.layer.dense().view(np.int8).reshape(grid.shape) >= planner.settings.occupied_threshold
    )
    while True:
        buried = np.zeros_like(solid)
        buried[1:-1, 1:-1, 1:-1] = True
        for axis, side in itertools.product(range(3), (-1, 1)):
            buried &= np.roll(solid, side, axis)
        if np.count_nonzero(surface := solid & ~buried) <= most:
            centres = (np.argwhere(surface)[:, ::-1] + 0.5) * size
            return np.array(
                [grid.to_metres(*centre) for centre in centres.tolist()]
            ), size * grid.resolution
        size *= 2
        for axis in range(3):
            solid = np.logical_or.reduceat(solid, np.arange(0, solid.shape[axis], 2), axis)
