"""The share of a map that is obstacles, kept up to date tile by tile."""

from __future__ import annotations

import numpy as np

from grid_planner import Grid, PlannerSettings, Site
from grid_planner.maps.layer import TILE
from grid_planner.sites.site import COVER, KIND, NO_DATA, STEP
from grid_planner.sites.validator import LOW_COVER


class Occupancy:
    """Counts the obstacle cells of successive map versions."""

    def __init__(self, settings: PlannerSettings) -> None:
        self._settings = settings
        self._stamps = self._counts = np.zeros((0, 0), np.int64)

    def percent_of(self, grid: Grid) -> float:
        """The percentage of a map that is obstacles. Only changed tiles are counted again."""
        if isinstance(grid, Site):  # of its columns, those that something stands on
            return 100 * float(
                ((grid.relief[COVER] > LOW_COVER / STEP) | (grid.relief[KIND] == NO_DATA)).mean()
            )
        layer = grid.layer
        if self._stamps.shape != layer.stamps.shape:
            self._stamps, self._counts = np.zeros_like(layer.stamps), np.zeros_like(layer.stamps)
        for box in layer.boxes(self._stamps != layer.stamps):
            # Read unsigned, an unknown cell is above every threshold.
            cells = layer.window(box).view(np.int8 if self._settings.allow_unknown else np.uint8)
            columns = (cells >= self._settings.occupied_threshold).sum(axis=0, dtype=np.uint8)
            tiles = np.add.reduceat(columns, np.arange(0, len(columns), TILE), dtype=np.int64)
            self._counts[box.y0 // TILE, box.x0 // TILE :][: len(tiles)] = tiles
        self._stamps = layer.stamps
        return 100 * int(self._counts.sum()) / grid.size
