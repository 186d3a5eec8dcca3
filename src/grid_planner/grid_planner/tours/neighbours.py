"""The true costs between each stop and those nearest to it. A good tour needs few others."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # which loads each part only when it is used

from grid_planner.compiled import Array
from grid_planner.errors import GoalBlocked, NoPath, StartBlocked
from grid_planner.planner import Planner

NEIGHBOURS = 10
_CANDIDATES = 32  # nearest in a straight line, among which a sweep looks for them


class Links(NamedTuple):
    """Costs between pairs of stops. Half of a climb is charged each way, so they are symmetric."""

    pairs: Array  # rows of two indices
    costs: Array
    expanded: int = 0

    @staticmethod
    def joined(parts: list[Links]) -> Links:
        """Those links, with each pair once."""
        pairs = np.sort(np.vstack([part.pairs for part in parts]), axis=1)
        pairs, kept = np.unique(pairs, axis=0, return_index=True)
        return Links(pairs, np.concatenate([part.costs for part in parts])[kept])


def nearest(points: Array, sources: Array, count: int = _CANDIDATES) -> Array:
    """For each of those points, the indices of the others that are nearest in a straight line."""
    found = scipy.spatial.KDTree(points).query(points[sources], min(count + 1, len(points)))[1]
    others = np.argsort(found == sources[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(found, others, axis=1)


def two_way_cost(planner: Planner, one: Array, other: Array, cost: float) -> float:
    """The cost of a link, given that of the route from one end to the other."""
    rise = 0.0 if planner.grid.flat else other[2] - one[2]
    return max(float(cost - planner.settings.climb_cost * rise / 2), 0.0)


def links_from(
    planner: Planner, points: Array, sources: int, keep_going: Callable[[], None]
) -> Links:
    """The links from each of the first points to its neighbours.

    A flat map is swept. In three dimensions a sweep would fill a whole ball, and with few stops
    all of the map, so each neighbour is then searched for.
    """
    found, expanded = dict[tuple[int, int], float](), 0
    for source, targets in enumerate(nearest(points, np.arange(sources)).tolist()):
        if planner.grid.flat and len(targets) > NEIGHBOURS:
            costs, work = planner.sweep(points[source], points[targets], NEIGHBOURS, keep_going)
            found |= {(source, n): cost for n, cost in zip(targets, costs.tolist(), strict=True)}
            expanded += work
            continue
        for target in (each for each in targets[:NEIGHBOURS] if (each, source) not in found):
            keep_going()
            one, other = points[source], points[target]
            with contextlib.suppress(StartBlocked, GoalBlocked, NoPath):
                route = planner.route(one.tolist(), other.tolist(), keep_going, False)
                found[source, target] = two_way_cost(planner, one, other, route.cost)
                expanded += route.expanded
    pairs = [pair for pair, cost in found.items() if cost < math.inf]
    costs = np.array([found[pair] for pair in pairs], float)
    return Links(np.array(pairs, np.int64).reshape(-1, 2), costs, expanded)
