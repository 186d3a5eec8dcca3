"""Joins a point to the centre of a free cell, where searches begin and end.

Most points see their own cell's centre. This finds the way for those that do not: a start that has
drifted into the margin round an obstacle, or an end at the very edge of that margin.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array
from grid_planner.maps.grid import Cell, Grid
from grid_planner.search.moves import MOVES
from grid_planner.validator import Validator

_MAX_STEPS = 3000  # beyond that the drone is not near free space, but wedged far from it
_Offset = tuple[int, ...]


class Way(NamedTuple):
    """Points that lead from one end of a path to the centre of a free cell."""

    points: Array  # metres, from the point to the cell's centre
    cell: Cell


def centre_of(grid: Grid, cell: Cell, like: Sequence[float]) -> Array:
    """A cell's centre in metres. On a flat map it has the z of `like`, if that has one."""
    centre = grid.to_metres(*(index + 0.5 for index in grid.indices_of(cell)))
    return np.array([*centre, *like[len(centre) :]], float)


def way_out(
    validator: Validator,
    radius: float,
    point: Sequence[float],
    is_free: Callable[[Cell], bool],
    will_do: Callable[[Cell], bool],
    keep_going: Callable[[], None],
) -> Way | None:
    """The shortest way to a free cell that will do, by moves that get no nearer to anything.

    The moves are whole cells from the point itself, so they can run along a wall at its distance.
    """
    grid, start = validator.grid, np.array(point, float)
    axes = len(grid.shape)
    origin = np.array(grid.to_voxels(point)[:axes])
    metres_a_cell = np.zeros((axes, len(start)))
    metres_a_cell[:, :axes] = [
        np.subtract(grid.to_metres(*unit), grid.origin[:axes]) for unit in np.eye(axes)
    ]
    moves = [move[:axes] for move in MOVES[: 3**axes - 1]]
    order = itertools.count()
    seen: set[_Offset] = set()
    # An entry is a way whose last move is not yet checked, to a place on the lattice or to a cell.
    queue: list[tuple[float, int, float, tuple[Array, ...], _Offset, Cell | None]] = [
        (0.0, next(order), 0.0, (start,), (0,) * axes, None)
    ]
    while queue and len(seen) < _MAX_STEPS:
        _, _, length, way, offset, cell = heapq.heappop(queue)
        if (cell is None and offset in seen) or (len(way) > 1 and not validator.allows(*way[-2:])):
            continue
        if cell is not None:
            if will_do(cell):
                return Way(np.array(way), cell)
            continue
        keep_going()
        seen.add(offset)
        here, place = way[-1], origin + offset
        for corner in itertools.product(
            *({math.floor(at - 0.5), math.floor(at + 0.5)} for at in place)
        ):
            if (near := grid.cell_at(corner)) is not None and is_free(near):
                centre = centre_of(grid, near, point)
                total = length + math.dist(here, centre)
                heapq.heappush(queue, (total, next(order), total, (*way, centre), offset, near))
        own = grid.cell_at(np.floor(place).astype(int).tolist())
        if len(way) > 2 and own is not None and is_free(own):
            continue
        short = radius - validator.clearance(here[None], radius)
        for move in moves:
            onward = tuple(a + b for a, b in zip(offset, move, strict=True))
            if onward not in seen:
                step = grid.resolution * math.hypot(*move)
                there = start + onward @ metres_a_cell
                bound = length + max(step, short)
                heapq.heappush(
                    queue, (bound, next(order), length + step, (*way, there), onward, None)
                )
    return None
