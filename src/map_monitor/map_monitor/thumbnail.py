"""Small copies of a map, for pictures."""

from __future__ import annotations

import itertools
import math

import numpy as np

from grid_planner import Grid, Planner, Site
from grid_planner.compiled import Array
from grid_planner.maps.grid import OCCUPIED
from grid_planner.sites.site import KIND, NO_DATA

_UNKNOWN_SHADE, _LOWEST_SHADE, _HIGHEST_SHADE = 30, 10, 80


def thumbnail(grid: Grid, most_side: int) -> Grid:
    """A flat map that is small enough to draw.

    Each cell shows the worst of those that it covers, so that thin walls stay visible.
    """
    if grid.flat:
        cells = grid.layer.dense().view(np.int8)
    else:  # from above, darker where it is higher
        tops = _tops(grid)
        shades = _LOWEST_SHADE + (_HIGHEST_SHADE - _LOWEST_SHADE) * tops / max(tops.max(), 1)
        cells = np.where(tops > 0, shades, 0).astype(np.int8)
    step = math.ceil(max(cells.shape) / most_side)
    for axis in (0, 1):
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], step), axis)
    shades = np.where(cells < 0, _UNKNOWN_SHADE, cells)
    return Grid(shades, grid.resolution * step, grid.origin, grid.yaw)


def _tops(grid: Grid) -> Array:
    """For each column, the cells from the map's bottom to the top of its highest obstacle."""
    if isinstance(grid, Site):
        tops = (grid.surface() - grid.origin[2]) / grid.resolution
        return np.where(grid.relief[KIND] == NO_DATA, 0, tops)
    tops = np.zeros(grid.shape[1:], np.float32)
    for z, values in enumerate(grid.layer.dense().view(np.int8).reshape(grid.shape), 1):
        tops[values == OCCUPIED] = z
    return tops


def surface_voxels(planner: Planner, most: int) -> tuple[Array, float]:
    """Centres and size, in metres, of few enough cubes to draw a voxel map's obstacles."""
    grid, size = planner.grid, 1
    if isinstance(grid, Site):
        size = math.ceil(math.sqrt(grid.width * grid.height / most))
        y, x = np.nonzero(tops := _tops(grid)[size // 2 :: size, size // 2 :: size])
        cells = np.column_stack([(x + 0.5) * size, (y + 0.5) * size, tops[y, x] - size / 2])
        return grid.origin + cells * grid.resolution, size * grid.resolution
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
