"""A map's obstacles as boxes: for Gazebo to draw and collide with, and to measure clearance."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from grid_planner import Grid, Site
from grid_planner.compiled import Array
from grid_planner.route import densified
from grid_planner.sites.site import COVER, KIND, NO_DATA, STEP
from grid_planner.sites.validator import LOW_COVER

WALL_HEIGHT = 3.0  # of a flat map's obstacles, above its origin
_NEAR_ROUTE = 60.0  # metres
_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_FACES = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)
_NORMALS = np.array([[-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, -1], [0, 0, 1]])


class Solids:
    """A map's obstacles, as few boxes."""

    def __init__(self, grid: Grid, threshold: int, route: Array) -> None:
        """Of a site, it has only what lies near the `route`."""
        self._grid, self.yaw = grid, grid.yaw
        boxes = _of_site(grid, route) if isinstance(grid, Site) else _of_cells(grid, threshold)
        tall = WALL_HEIGHT if grid.flat else grid.resolution
        # Metres from the map's origin, along its own axes: [box, low or high, axis].
        self.boxes = _merged(_merged(boxes, 1), 2) * np.array(
            [grid.resolution, grid.resolution, tall]
        )

    def local(self, point: Sequence[float] | Array) -> Array:
        """A point of the map's frame, in that of the boxes."""
        grid = self._grid
        x, y = np.multiply(grid.to_cells(*point[:2]), grid.resolution)
        return np.array([x, y, point[2] - grid.origin[2]])

    def distance(self, point: Array, ground: float = -np.inf) -> float:
        """The metres from a point in the map's frame to the nearest box higher than `ground`."""
        local = self.local(point)
        boxes = self.boxes[self.boxes[:, 1, 2] > ground - self._grid.origin[2] + 1e-6]
        gaps = np.maximum(np.maximum(boxes[:, 0] - local, local - boxes[:, 1]), 0)
        return float(np.sqrt((gaps**2).sum(axis=1).min(initial=np.inf)))

    def ground_under(self, point: Sequence[float]) -> float:
        """The z of the first box beneath a point, or else of the map's origin."""
        local, (low, high) = self.local(point), self.boxes.swapaxes(0, 1)
        is_under = ((low <= local) & (local <= high))[:, :2].all(axis=1) & (high[:, 2] <= local[2])
        return float(self._grid.origin[2] + high[is_under, 2].max(initial=0.0))

    def mesh(self) -> str:
        """The boxes as one Wavefront OBJ mesh, which loads and draws far faster than thousands."""
        vertices = self.boxes[:, _CORNERS, [0, 1, 2]].reshape(-1, 3)
        lines = ["v {:.4f} {:.4f} {:.4f}".format(*vertex) for vertex in vertices.tolist()]
        lines += ["vn {} {} {}".format(*normal) for normal in _NORMALS.tolist()]
        for first, (normal, face) in itertools.product(
            range(1, len(vertices), 8), enumerate(_FACES.tolist(), 1)
        ):
            lines.append("f " + " ".join(f"{first + corner}//{normal}" for corner in face))
        return "\n".join(lines) + "\n"


def _of_cells(grid: Grid, threshold: int) -> Array:
    solid = (grid.cells >= threshold).reshape(-1, grid.height, grid.width)
    z, y, x = np.nonzero(np.diff(solid, axis=2, prepend=False, append=False))
    low = np.column_stack([x[::2], y[::2], z[::2]])
    return np.stack([low, np.column_stack([x[1::2], y[::2] + 1, z[::2] + 1])], axis=1)


def _of_site(site: Site, route: Array) -> Array:
    """Bare ground is as low as it comes in each column, so that a drone can stand on a slope."""
    is_near = np.zeros(site.shape[1:], bool)
    is_near[tuple(site.points_to_cells(densified(route, site.resolution)).astype(int).T[1::-1])] = (
        True
    )
    is_near = ndimage.maximum_filter(is_near, 2 * math.ceil(_NEAR_ROUTE / site.resolution) + 1)
    y, x = where = np.nonzero(is_near & (site.relief[KIND] != NO_DATA))
    is_covered = site.relief[COVER][where] * STEP > LOW_COVER
    tops = np.where(is_covered, site.surface(where), site.lowest(where)) - site.origin[2]
    lows = np.vstack([np.column_stack([x, y, 0 * x]), site.occupied])
    highs = np.vstack([np.column_stack([x + 1, y + 1, tops / site.resolution]), site.occupied + 1])
    return np.stack([lows, highs], axis=1)


def _merged(boxes: Array, axis: int) -> Array:
    """Join boxes that follow each other along an axis, and are alike on the other two."""
    if len(boxes) == 0:
        return boxes
    section = np.delete(boxes, axis, axis=2).reshape(len(boxes), -1)
    order = np.lexsort((boxes[:, 0, axis], *section.T))
    boxes, section = boxes[order], section[order]
    joins = (section[1:] == section[:-1]).all(axis=1) & (boxes[1:, 0, axis] == boxes[:-1, 1, axis])
    return np.stack([boxes[np.append(True, ~joins), 0], boxes[np.append(~joins, True), 1]], axis=1)
