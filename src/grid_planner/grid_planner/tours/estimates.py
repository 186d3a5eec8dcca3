"""The least that the way between each pair of stops could cost, given the links that are known."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy  # which loads each part only when it is used

from grid_planner.compiled import Array
from grid_planner.tours.neighbours import NEIGHBOURS, Links

_ROWS_AT_ONCE, _WHOLE, _REACH = 50, 500, 6.0
_LOW_QUANTILE = 0.25  # of cost over distance, which a link that is not known is hoped to have


def graph_of(count: int, links: Links) -> scipy.sparse.csr_matrix:
    """The links between that many stops, each in one direction."""
    return scipy.sparse.csr_matrix((links.costs + 1e-9, links.pairs.T), (count, count))


def estimates(points: Array, links: Links, hope: float, keep_going: Callable[[], None]) -> Array:
    """A matrix. No cost is above that of the way through other stops, nor under `hope` times it."""
    (one, other), count = links.pairs.T, len(points)
    costs = scipy.spatial.distance.cdist(points, points).astype(np.float32)
    costs *= np.quantile((links.costs + 1e-9) / (costs[one, other] + 1e-9), _LOW_QUANTILE)
    most, limit = _through_others(count, links, keep_going)
    # What no sweep reached is dearer than all that it did.
    ends, each = links.pairs.ravel(), links.costs.repeat(2)
    order, degrees = np.lexsort((each, ends)), np.bincount(ends, minlength=count)
    last = (np.cumsum(degrees) - degrees + NEIGHBOURS - 1).clip(max=len(order) - 1)
    swept = each[order][last] * (degrees >= NEIGHBOURS)
    # A detour between two stops is one between their neighbours too, by the triangle inequality.
    for index in np.flatnonzero(links.costs > np.maximum(swept[one], swept[other])):
        cost, (first, second) = links.costs[index], most[links.pairs[index]]
        near = np.ix_(np.flatnonzero(first < cost), np.flatnonzero(second < cost))
        costs[near] = np.maximum(costs[near], cost - first[near[0]] - second[near[1]])
    np.maximum(costs, swept[:, None], out=costs)
    np.clip(np.maximum(costs, costs.T), hope * np.minimum(most, limit), most, out=costs)
    costs[one, other] = costs[other, one] = links.costs
    return np.minimum(costs, costs.T)


def _through_others(
    count: int, links: Links, keep_going: Callable[[], None]
) -> tuple[Array, float]:
    """The cost between each pair by known links; among many stops, only up to a limit."""
    graph, most = graph_of(count, links), np.empty((count, count), np.float32)
    graph, limit = graph + graph.T, np.inf
    if count > _WHOLE:
        limit = _REACH * np.quantile(links.costs, 0.9)
    for rows in np.array_split(np.arange(count), count // _ROWS_AT_ONCE + 1):
        keep_going()  # and SciPy lets go of the GIL only between calls
        most[rows] = scipy.sparse.csgraph.dijkstra(graph, indices=rows, limit=limit)
    return most, float(limit)
