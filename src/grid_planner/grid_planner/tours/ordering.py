"""Orders stops with fast-tsp, by the costs that are known and estimates of the rest."""

from __future__ import annotations

from collections.abc import Callable

import fast_tsp
import numpy as np
import scipy  # which loads each part only when it is used

from grid_planner.compiled import Array
from grid_planner.tours.neighbours import Links

MAX_STOPS = 5000
SECONDS_A_STOP = 2e-4  # for which the solver runs
# The way through other stops is the most that a link can cost. Guessing less has the solver try it.
_HOPE = 0.85
_ROWS_AT_ONCE, _WHOLE, _REACH = 50, 500, 6.0
_SCALE = 30_000  # the solver's costs have 16 bits, and the ends of an open tour need the top one
_BRIDGES = 3


def bridges(points: Array, links: Links) -> list[tuple[int, int]]:
    """For each group of stops that no link leaves, the shortest straight lines to the others."""
    count, labels = scipy.sparse.csgraph.connected_components(
        _graph(len(points), links), directed=False
    )
    found: set[tuple[int, int]] = set()
    for label in range(count) if count > 1 else ():
        inside, outside = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
        apart, others = scipy.spatial.KDTree(points[outside]).query(points[inside])
        for best in np.argsort(apart)[:_BRIDGES]:
            one, other = sorted((int(inside[best]), int(outside[others[best]])))
            found.add((one, other))
    return sorted(found)


def best_order(
    points: Array, links: Links, ending: Array, keep_going: Callable[[], None]
) -> tuple[Array, float]:
    """An order that begins with the first point, and the cost that is expected of it.

    `ending` is what it costs to end at each, or infinity where it may not. Only a closed tour may
    end at the first.
    """
    costs, is_closed = _estimates(points, links, keep_going), ending[0] < np.inf
    allowed = ending[ending < np.inf]
    scale = _SCALE / max(costs.max(), np.ptp(allowed), 1e-9)
    whole = np.rint(costs * scale).astype(np.int32)
    if not is_closed:  # one more stop, which is free to reach only from the first
        dear = scale * (ending[1:] - allowed.min()) + _SCALE * (len(allowed) > 1)
        whole = np.pad(whole, (0, 1))
        whole[-1, 1:-1] = whole[1:-1, -1] = np.rint(dear.clip(max=2 * _SCALE))
    tour = np.array(fast_tsp.find_tour(whole, SECONDS_A_STOP * len(points)))
    tour = np.roll(tour, -int(np.argmin(tour)))
    if is_closed:
        return tour, float(costs[tour, np.roll(tour, 1)].sum())
    tour = np.append(0, tour[:0:-1]) if tour[1] == len(points) else tour
    tour = tour[tour < len(points)]
    return tour, float(costs[tour[:-1], tour[1:]].sum() + ending[tour[-1]])


def _graph(count: int, links: Links) -> scipy.sparse.csr_matrix:
    return scipy.sparse.csr_matrix((links.costs + 1e-9, links.pairs.T), (count, count))


def _estimates(points: Array, links: Links, keep_going: Callable[[], None]) -> Array:
    """Among many stops, the way through others is followed only as far as could matter."""
    (one, other), count = links.pairs.T, len(points)
    costs = scipy.spatial.distance.cdist(points, points).astype(np.float32)
    costs *= np.quantile((links.costs + 1e-9) / (costs[one, other] + 1e-9), 0.25)
    graph = _graph(count, links)
    graph, limit = graph + graph.T, np.inf
    if count > _WHOLE:
        limit = _REACH * np.quantile(links.costs, 0.9)
    for rows in np.array_split(np.arange(count), count // _ROWS_AT_ONCE + 1):
        keep_going()  # and SciPy lets go of the GIL only between calls
        most = scipy.sparse.csgraph.dijkstra(graph, indices=rows, limit=limit)
        costs[rows] = np.clip(costs[rows], _HOPE * np.minimum(most, limit), most)
    costs = np.minimum(costs, costs.T)
    costs[one, other] = costs[other, one] = links.costs
    return costs
