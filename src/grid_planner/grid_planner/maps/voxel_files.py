"""Reads voxel maps: Moving AI `.3dmap`, point clouds and NumPy arrays."""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from grid_planner.compiled import Array
from grid_planner.errors import InvalidMap
from grid_planner.maps.grid import OCCUPIED, Grid, check_size

_CLOUD_RESOLUTION, _EASY_VOXELS = 0.25, 50_000_000  # metres, unless that makes more than these


def read_numpy(file: Path, resolution: float, origin: Sequence[float]) -> Grid:
    """The map in a `.npy` file, by default at 1 m a cell. True is an obstacle."""
    place = resolution or 1.0, origin if len(origin) else (0.0, 0.0)
    try:
        cells = np.lib.format.open_memmap(file, "r")
    except ValueError as error:
        raise InvalidMap(f"not a plain NumPy array: {error}") from None
    check_size(*(cells.shape[::-1] or (0,)))
    if cells.dtype == bool:
        return Grid(cells * np.int8(OCCUPIED), *place)
    grid = Grid(cells, *place)
    if grid.cells.max() == 1:
        raise InvalidMap("no cell is above 1, which means 1%: save obstacles as 100, or as bool")
    return grid


def read_point_cloud(file: Path, resolution: float, origin: Sequence[float]) -> Grid:
    """The map in a `.pcd` file: free within the box round its points, but at those.

    `origin` is where the cloud's own origin lies on the map.
    """
    try:
        import pypcd4  # late, as few need it
    except ImportError:
        raise InvalidMap("a `.pcd` file needs pypcd4: install the extra `geo`") from None
    size = resolution or _CLOUD_RESOLUTION
    if len(origin) not in (0, 2, 3) or not 1e-6 <= size <= 1e6:
        raise InvalidMap(f"no map has a resolution of {size} m and the origin {tuple(origin)}")
    try:
        cloud = pypcd4.pypcd4.PointCloud.from_path(file)
        points = cloud.numpy(("x", "y", "z")).astype(float) + (*origin, 0, 0, 0)[:3]
    except (ValueError, RuntimeError, KeyError, IndexError, struct.error, TypeError) as error:
        raise InvalidMap(f"not a whole PCD file with x, y and z: {error}") from None
    if len(points) != cloud.points:
        raise InvalidMap(f"it is cut short, at {len(points):,} points of {cloud.points:,}")
    if not len(points := points[np.isfinite(points).all(axis=1)]):
        raise InvalidMap("the cloud has no points")
    while not resolution and np.prod(np.ptp(points, axis=0) / size + 1) > _EASY_VOXELS:
        size *= 2
    low, high = np.floor(points.min(axis=0) / size), np.floor(points.max(axis=0) / size) + 1
    return grid_of_points(points, (np.append(low, high) * size).tolist(), size)


def read_moving_ai(file: Path) -> Grid:
    """The map in a Moving AI `.3dmap` file."""
    with file.open(encoding="utf-8-sig") as stream:
        header = re.fullmatch(r"voxel\s+(\d+)\s+(\d+)\s+(\d+)", stream.readline(100).strip())
        if header is None:
            raise InvalidMap("expected 'voxel X Y Z' on the first line")
        sides = list(map(int, header.groups()))
        check_size(*sides)
        blocked = np.loadtxt(itertools.chain(["0 0 0"], stream), np.int64, ndmin=2)[1:]
    if ((blocked < 0) | (blocked >= sides)).any():
        raise InvalidMap("a blocked voxel lies outside the size on the first line")
    cells = np.zeros(sides[::-1], np.int8)
    cells[tuple(blocked.T[::-1])] = OCCUPIED
    return Grid(cells, 1.0)


def grid_of_points(points: Array, bounds: Sequence[float], size: float) -> Grid:
    """A map that is free within the bounds (least x, y, z, then most), but at the points."""
    if len(bounds) != 6 or not all(abs(value) < 1e9 for value in bounds):
        raise InvalidMap("a map on `voxels` needs voxel_bounds: least x, y, z, then most x, y, z")
    sides = np.ceil(np.subtract(bounds[3:], bounds[:3]) / size - 1e-6).astype(int).tolist()
    check_size(*sides)
    return Grid(np.zeros(sides[::-1], np.int8), size, bounds[:3]).with_obstacles(points)
