"""Other people's planners, each set up once for a map and then asked in cells."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import nano_astar
import numpy as np
import pyastar2d
import tcod.path
from w9_pathfinding import envs, pf

from grid_planner import Planner
from grid_planner.compiled import Array
from grid_planner.maps.clearance import BLOCKED

Cell = tuple[int, int]
EXACT = ("nano-astar", "w9 A*", "w9 BiA*")
EASIER = ("pyastar2d", "tcod")  # both cut corners, and pyastar2d's diagonals cost 1


class Peer(NamedTuple):
    solve: Callable[[Cell, Cell], Any]
    cells: Callable[[Any], list[Cell]] | None = None  # reads an exact answer as (x, y)


def weights_of(planner: Planner) -> Array:
    """What a metre costs in each cell; infinity where it is blocked."""
    costs = planner.cost_map()
    return np.where(costs == BLOCKED, np.inf, 1 + planner.settings.cost_weight * costs / 100)


def cost_of(cells: list[Cell], weights: Array) -> float:
    """A path's cost in cells, by our rule."""
    return sum(
        math.dist(a, b) * (weights[b[::-1]] + weights[a[::-1]]) / 2 for a, b in pairwise(cells)
    )


def peers_for(weights: Array) -> dict[str, Peer]:
    blocked = np.isinf(weights)
    grid = envs.Grid(
        np.where(blocked, -1, weights).tolist(),
        diagonal_movement=envs.DiagonalMovement.only_when_no_obstacle,
        diagonal_movement_cost_multiplier=math.sqrt(2),
    )
    floats = weights.astype(np.float32)
    whole = tcod.path.AStar(np.where(blocked, 0, floats), diagonal=math.sqrt(2))
    peers = {
        "w9 A*": Peer(pf.AStar(grid).find_path, list),
        "w9 BiA*": Peer(pf.BiAStar(grid).find_path, list),
        "pyastar2d": Peer(lambda a, b: pyastar2d.astar_path(floats, a[::-1], b[::-1], True)),
        "tcod": Peer(lambda a, b: whole.get_path(*a[::-1], *b[::-1])),
    }
    if np.ptp(weights[~blocked]) == 0:  # nano-astar has no costs
        walls = blocked.astype(np.uint8)
        peers["nano-astar"] = Peer(
            lambda a, b: nano_astar.astar(walls, a[::-1], b[::-1]),
            lambda answer: [(x, y) for y, x in answer[0].tolist()],
        )
    return peers
