"""What Nav2 expects of a planner on its costmap, beyond finding paths."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from grid_planner import Grid, Planner, StartBlocked
from grid_planner.compiled import Array
from grid_planner.maps.grid import OCCUPIED, UNKNOWN, Cell
from grid_planner.maps.layer import Box
from grid_planner.search.ends import text_of
from grid_planner.search.escape import way_out
from grid_planner.watching import carry_on
from map_monitor.keeper import MapState
from offload_flight.polyline import Point

INSCRIBED = 99  # in a published costmap: nearer to an obstacle than the robot's radius
_INSCRIBED_COST = 253  # the same, on Nav2's own scale
_WIDEST_ZONE = 3.0  # metres


class PathTest(NamedTuple):
    """How to judge a path. The names are those of Nav2's `IsPathValid`, and so is the scale."""

    max_cost: int = _INSCRIBED_COST
    consider_unknown_as_obstacle: bool = False
    stop_at_first_collision: bool = True
    max_lookahead_distance: float = -1.0

    def invalid_poses(self, state: MapState, points: Array, robot: Point | None) -> list[int]:
        """The indices of the points that fail, from the one nearest to the robot onward."""
        first = 0 if robot is None else int(np.linalg.norm(points - robot, axis=1).argmin())
        ahead = points[first:]
        along = np.append(0, np.linalg.norm(np.diff(ahead, axis=0), axis=1).cumsum())
        if self.max_lookahead_distance > 0:
            ahead = ahead[: np.searchsorted(along, self.max_lookahead_distance, "right")]
        fails = self._are_too_dear(state.planner.grid, ahead)
        validator = state.validator
        if (safe := validator.safe_length(ahead)) < math.inf:
            met = min(int(np.searchsorted(along, safe)), len(ahead) - 1)
            fails[met] = True
            for index in () if self.stop_at_first_collision else range(met + 1, len(ahead)):
                fails[index] |= not validator.is_safe(ahead[index : index + 1])
        found = np.flatnonzero(fails)[: 1 if self.stop_at_first_collision else None]
        return (first + found).tolist()

    def _are_too_dear(self, grid: Grid, points: Array) -> Array:
        is_stricter = self.max_cost < _INSCRIBED_COST or self.consider_unknown_as_obstacle
        if not (is_stricter and grid.flat):
            return np.zeros(len(points), bool)
        # The validator fails whatever is off the map, so any cell will do for that.
        cells = np.nan_to_num(grid.points_to_cells(points))
        x, y = cells.clip(0, (grid.width - 1, grid.height - 1)).astype(int).T
        values = grid.cells[y, x]
        published = min(1 + 97 * (self.max_cost - 1) // 251, INSCRIBED)
        return (values >= published) | ((values == UNKNOWN) & self.consider_unknown_as_obstacle)


def way_out_of_inscribed_zone(state: MapState, start: Point) -> Array:
    """The points from a start to the nearest free cell, never nearer to an obstacle than it began.

    It is the start alone, unless that is in a costmap's inscribed zone.
    """
    grid, settings = state.planner.grid, state.planner.settings
    is_costmap = grid.flat and settings.occupied_threshold == INSCRIBED
    cell = grid.cell_under(start) if is_costmap and all(map(math.isfinite, start)) else None
    if cell is None or grid.value_at(cell) != INSCRIBED:
        return np.array([start])
    x, y = cell
    box = Box(x, y, x + 1, y + 1).grown(math.ceil(_WIDEST_ZONE / grid.resolution), grid.shape)
    cells = grid.layer.window(box).view(np.int8)
    corner = *grid.to_metres(box.x0, box.y0), grid.origin[2]
    width = ndimage.distance_transform_edt(cells != OCCUPIED)[cells == INSCRIBED].max()
    radius = min(width * grid.resolution, _WIDEST_ZONE)
    around = Grid(cells, grid.resolution, corner, grid.yaw)
    validator = Planner(
        around, settings, occupied_threshold=OCCUPIED, robot_radius=radius
    ).validator
    validator = validator.with_sensed(state.validator.sensed, state.validator.band)

    def is_free(near: Cell) -> bool:
        value = around.value_at(near)
        return value < INSCRIBED and (value != UNKNOWN or settings.allow_unknown)

    if way := way_out(validator, radius, start, is_free, lambda _cell: True, carry_on):
        return way.points
    raise StartBlocked(
        f"the start {text_of(start)} is in the costmap's inscribed zone, "
        "and every way out gets nearer to an obstacle"
    )
