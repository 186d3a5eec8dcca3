"""Keeps track of where one workspace's terrain differs from the basis of its tables."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array
from grid_planner.maps.layer import Layer
from grid_planner.search import tables as t
from grid_planner.search.moves import SMOOTH
from grid_planner.search.tables import NO_TABLES, Tables

# Past this share of tiles, finding the range of the cheaper places costs more than tables save.
_MOST_CHEAPER, _FEW_TILES = 1 / 8, 16


class Drift(NamedTuple):
    """How a version of a map differs from the one that was prepared."""

    cheaper: int = 0  # cells
    dearer: int = 0
    is_usable: bool = True


def misfit(terrain: Array, basis: Array) -> float:
    """The share of cells that are dearer than on a basis, and 20 times that of the cheaper."""
    if terrain.shape != basis.shape:
        return math.inf
    now, then = terrain & np.uint8(SMOOTH - 1), basis & np.uint8(SMOOTH - 1)
    return (20 * np.count_nonzero(now < then) + np.count_nonzero(now > then)) / len(basis)


class TableFit:
    """Compares only the tiles that were painted since it last looked."""

    def __init__(self, terrain: Array, height: int, plane: int, tiles: tuple[int, ...]) -> None:
        self._terrain, self._rows = terrain, (height, plane)
        self._cheaper, self._dearer = np.zeros((2, *tiles), np.int32)
        self.tables, self.drift = NO_TABLES, Drift(is_usable=False)

    def update(self, tables: Tables, layer: Layer, painted: Array, ranges: Array) -> None:
        """Follow those tiles, or other tables, and write the range of what has got cheaper."""
        is_new, self.tables = tables is not self.tables, tables
        if tables is NO_TABLES:
            self.drift = Drift(is_usable=False)
            return
        both = self._terrain, tables.basis.reshape(self._terrain.shape)
        had_cheaper = self._cheaper[painted].any()
        for box in layer.boxes(painted | is_new):
            t.compare(*both, box, self._rows, self._cheaper, self._dearer)
        cheaper = self._cheaper > 0
        is_usable = np.count_nonzero(cheaper) <= max(_MOST_CHEAPER * cheaper.size, _FEW_TILES)
        self.drift = Drift(int(self._cheaper.sum()), int(self._dearer.sum()), bool(is_usable))
        if is_usable and (is_new or had_cheaper or cheaper[painted].any()):
            ranges[:] = t.open_ranges()
            least, most = ranges[t.CHEAPER :].reshape(2, -1)[:, : tables.width]
            least[:], most[:] = t.FARTHEST, 0
            for box in layer.boxes(cheaper):
                t.widen_to_cheaper(*both, box, self._rows, tables.distances, tables.width, ranges)
