"""What a server knows of the map that one drone flies on, beneath whatever it has sensed."""

from __future__ import annotations

import copy
import logging
import time

import numpy as np

from grid_planner import Grid, Planner, Site
from grid_planner.maps.clearance import value_costs
from grid_planner.search.table_fit import Drift
from grid_planner.search.tables import NO_TABLES, Tables

_MOVERS_SECONDS = 2.0  # in which something that moves has left its cells
_log = logging.getLogger(__name__)


class BaseMap:
    """It lasts from version to version, and so do its tables. `MapStore` changes it."""

    def __init__(self, drone: str, planner: Planner) -> None:
        self.drone, self.tables = drone, NO_TABLES
        self.key, self.drift = b"", Drift(is_usable=False)
        self.follow(planner)

    def follow(self, planner: Planner) -> None:
        """Take the drone's next version."""
        now = time.monotonic()
        if planner.tables_key != self.key:
            self.key, self.tables, self.since = planner.tables_key, NO_TABLES, now
            _log.info("%s has a new map: %s", self.drone, planner.grid)
            self.start_counting()
            self.was_tried = self.was_looked_up = False
            self._earlier, self._lately, self._noted = planner.grid, planner.grid, now
        elif now - self._noted > _MOVERS_SECONDS:
            self._earlier, self._lately, self._noted = self._lately, planner.grid, now
        was_usable = self.drift.is_usable
        self.planner, self.drift = planner, planner.using(self.tables).drift()
        self.was_looked_up &= self.drift.is_usable or not was_usable
        self._followed = now

    def take(self, tables: Tables) -> None:
        """Use those from now on, unless the drone has meanwhile moved to another kind of map."""
        if tables is NO_TABLES or tables.key == self.key:
            self.tables, self.drift = tables, self.planner.using(tables).drift()

    def start_counting(self) -> None:
        """Forget the searches so far, which have had their try at preparing."""
        self.searches, self.search_seconds, self.was_tried = 0, 0.0, True

    def without_movers(self) -> Planner:
        """A planner of its own, for the cheaper of each cell now and a few seconds ago.

        Tables that count on a walker would stop holding when the walker moved on.
        """
        planner, earlier = copy.copy(self.planner), self._earlier
        grid, is_changing = planner.grid, time.monotonic() - self._followed < 2 * _MOVERS_SECONDS
        if isinstance(grid, Site) or not is_changing or earlier.geometry != grid.geometry:
            return planner
        return planner.for_grid(_cheaper_of(grid, earlier, planner))


def _cheaper_of(grid: Grid, other: Grid, planner: Planner) -> Grid:
    costs, pieces = value_costs(planner.settings), []
    for box in grid.layer.boxes(grid.layer.stamps != other.layer.stamps):
        own, others = grid.layer.window(box), other.layer.window(box)
        pieces.append((box.x0, box.y0, np.where(costs[others] < costs[own], others, own)))
    return grid.with_layer(grid.layer.patched(pieces))
