"""What a search returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array


class Route(NamedTuple):
    """A path's points in metres, its cost, and how many cells the search expanded."""

    points: Array
    """Metres in the map's frame, from the exact start through the corners to the exact goal.
    There is a z column if the start or the goal had a z."""
    cost: float
    """The optimum on the grid, from the start's cell to the goal's."""
    expanded: int
    """Cells, or jump points, that the search expanded."""

    @property
    def length(self) -> float:
        """Metres along `points`."""
        return float(np.linalg.norm(np.diff(self.points, axis=0), axis=1).sum())


def joined(routes: Sequence[Route]) -> Route:
    """Routes that follow one another, as one."""
    points = np.vstack([routes[0].points[:1], *(route.points[1:] for route in routes)])
    return Route(points, sum(r.cost for r in routes), sum(r.expanded for r in routes))


def with_heights(points: Array, start_z: float, goal_z: float) -> Array:
    """Add a z that goes evenly from the start's to the goal's."""
    along = np.zeros(len(points))
    np.cumsum(np.hypot(*(points[1:] - points[:-1]).T), out=along[1:])
    lifted = np.empty((len(points), 3))
    lifted[:, :2] = points
    lifted[:, 2] = start_z + (goal_z - start_z) * along / (along[-1] or 1.0)
    lifted[-1, 2] = goal_z
    return lifted


def densified(points: Array, spacing: float) -> Array:
    """The same path with its corners kept, and no gap longer than `spacing`."""
    steps = np.ceil(np.linalg.norm(np.diff(points, axis=0), axis=1) / spacing).astype(int).clip(1)
    corners = np.concatenate([[0], np.cumsum(steps)])
    return np.column_stack(
        [np.interp(np.arange(corners[-1] + 1), corners, axis) for axis in points.T]
    )
