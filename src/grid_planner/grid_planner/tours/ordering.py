"""Orders stops with fast-tsp, and searches for each cost that it relies on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import fast_tsp
import numpy as np
import scipy  # which loads each part only when it is used

from grid_planner.compiled import Array
from grid_planner.planner import Planner
from grid_planner.tours.estimates import estimates, graph_of
from grid_planner.tours.neighbours import Links, two_way_cost

MAX_STOPS = 5000
SECONDS_A_STOP = 5e-5  # for which the solver runs in one round
_THOROUGH = 4  # times as long, once its tour holds no more surprises
_GROUPS_SECONDS = 0.2  # at least, in such a round: it is slow to move a whole group of stops
_ALPHA_STOPS = 1000  # beyond which a quick round has no time to rank candidate links
_HOPES = *[0.0] * 16, 0.7, 0.9, 1.0  # for each round; the last ones settle for what is known
_NEAR_ENOUGH = 1.003  # times the cost that was hoped for
_SCALE = 30_000  # the solver's costs have 16 bits, and the ends of an open tour need the top one
_BRIDGES = 3

Pair = tuple[int, int]


class Order(NamedTuple):
    """The indices of the stops in turn, and the cells that were searched to settle that."""

    stops: Array
    expanded: int


def cheapest_order(
    planner: Planner, points: Array, links: Links, last: int | None, keep_going: Callable[[], None]
) -> Order:
    """The order of points that paths join, from the first to `last`. With 0, it is a round trip.

    The solver is given the known links, and the least that each other could cost. Those that it
    takes up are searched for, until its tour costs what it thought.
    """
    known, expanded = (
        dict(zip(map(tuple, links.pairs.tolist()), links.costs.tolist(), strict=True)),
        0,
    )

    def search(pairs: Sequence[Pair]) -> Links:
        """Each from its lower index: the first point may be one that can only be left."""
        nonlocal expanded
        for pair in (pair for pair in pairs if pair not in known):
            one, other = points[list(pair)]
            route = planner.route(one.tolist(), other.tolist(), keep_going, False)
            known[pair], expanded = (
                two_way_cost(planner, one, other, route.cost),
                expanded + route.expanded,
            )
        return Links(np.array(list(known)), np.array(list(known.values())))

    quick = SECONDS_A_STOP * (len(points) + 20)
    thorough = _THOROUGH * quick
    while missing := _bridges(points, links):
        links, thorough = search(missing), max(thorough, _GROUPS_SECONDS)
    ending = _cost_of_ending(planner, points, last)
    best, least, is_settled = np.arange(len(points)), math.inf, False
    for hope in _HOPES:
        costs = estimates(points, links, hope, keep_going)
        is_thorough = is_settled or hope > 0
        ranks = is_thorough or len(points) <= _ALPHA_STOPS
        tour = _solved(costs, ending, thorough if is_thorough else quick, ranks=ranks)
        flown = tour.tolist() + [0] * (last == 0)
        pairs = [(min(each), max(each)) for each in itertools.pairwise(flown)]
        links, hoped = search(pairs), float(costs[flown[:-1], flown[1:]].sum())
        cost = sum(known[pair] for pair in pairs)
        if cost + ending[flown[-1]] < least:
            best, least = tour, cost + ending[flown[-1]]
        was_settled, is_settled = is_settled, least - ending[flown[-1]] <= _NEAR_ENOUGH * hoped
        if was_settled and is_settled:
            break
    return Order(best, expanded)


def _bridges(points: Array, links: Links) -> list[Pair]:
    """For each group of stops that no link leaves, the shortest straight lines to the others."""
    count, labels = scipy.sparse.csgraph.connected_components(graph_of(len(points), links), False)
    found: set[Pair] = set()
    for label in range(count) if count > 1 else ():
        inside, outside = np.flatnonzero(labels == label), np.flatnonzero(labels != label)
        apart, others = scipy.spatial.KDTree(points[outside]).query(points[inside])
        for best in np.argsort(apart)[:_BRIDGES]:
            one, other = sorted((int(inside[best]), int(outside[others[best]])))
            found.add((one, other))
    return sorted(found)


def _cost_of_ending(planner: Planner, points: Array, last: int | None) -> Array:
    """What links leave out of a tour's cost, if it ends at each point; infinity if it may not."""
    rises, each = points[:, -1] - points[0, -1], np.arange(len(points))
    costs = rises * planner.settings.climb_cost * (not planner.grid.flat) / 2
    return np.where(each > 0 if last is None else each == last, costs, np.inf)


def _solved(costs: Array, ending: Array, seconds: float, *, ranks: bool) -> Array:
    allowed, is_closed = ending[ending < np.inf], ending[0] < np.inf
    scale = _SCALE / max(costs.max(), np.ptp(allowed), 1e-9)
    whole = np.rint(costs * scale).astype(np.int32)
    if not is_closed:  # one more stop, which is free to reach only from the first
        dear = scale * (ending[1:] - allowed.min()) + _SCALE * (len(allowed) > 1)
        whole = np.pad(whole, (0, 1))
        whole[-1, 1:-1] = whole[1:-1, -1] = np.rint(dear.clip(max=2 * _SCALE))
    # Among groups, a stop's nearest neighbours hold none of the links from group to group.
    tour = np.array(fast_tsp.find_tour(whole, seconds, candidates="alpha" if ranks else "nearest"))
    tour = np.roll(tour, -int(np.argmin(tour)))
    tour = np.append(0, tour[:0:-1]) if tour[1] == len(costs) else tour
    return tour[tour < len(costs)]
