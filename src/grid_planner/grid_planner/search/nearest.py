"""Finds where a path should end when its goal cannot be reached."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from grid_planner import errors
from grid_planner.search.components import Components
from grid_planner.search.ends import Ends, locate
from grid_planner.search.escape import centre_of

_FIRST_REACH = 16.0  # cells round the goal that are looked at first
_INSIDE_CELL = 1e-6  # cells


def nearest_point(
    ends: Ends,
    components: Components,
    start: Sequence[float],
    goal: Sequence[float],
    tolerance: float,
) -> tuple[float, ...] | None:
    """The point nearest to the goal that a path from the start reaches, to within a cell.

    None if there is none within about `tolerance` metres.
    """
    grid = ends.validator.grid
    if grid.flat:
        start = (*start[:2], *(start[2:] if len(start) > 2 else goal[2:]))
    first = locate(grid, start, "start", errors.StartOutsideMap)[1]
    x, y, z = map(float, grid.to_voxels(goal))
    farthest = min(tolerance / grid.resolution + 1, math.hypot(x, y, z) + sum(grid.shape))
    ends.check_start(start, first)
    out = ends.way_from_start(start, first, lambda _cell: True)
    cell, reach = None, _FIRST_REACH / 2
    while out and cell is None and reach < max(farthest, _FIRST_REACH):
        reach *= 2
        cell = ends.space.nearest_joined(components, out.cell, (x, y, z), min(reach, farthest))
    if cell is None:
        return None
    # From that cell's centre, go on toward the goal for as far as it is safe.
    centre, low = centre_of(grid, cell, goal), np.array(grid.indices_of(cell))
    inside = np.clip((x, y, z)[: len(low)], low + _INSIDE_CELL, low + 1 - _INSIDE_CELL)
    edge = np.array([*grid.to_metres(*inside), *goal[len(low) :]])
    share = ends.validator.safe_length((centre, edge)) / (math.dist(centre, edge) or 1.0)
    return tuple((centre + min(share, 1.0) * (edge - centre)).tolist())
