"""Finds a mission's cheapest order, by jobs that the backends share."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import scipy  # which loads each part only when it is used

from grid_planner import Planner
from grid_planner.compiled import Array
from grid_planner.tours import neighbours, ordering
from grid_planner.tours.neighbours import Links
from offload_core.codes import InvalidRequest
from offload_core.jobs import Job, PathJob
from offload_core.jobs.tours import OrderJob, SweepJob, cost_of_ending

_SWEEP_JOBS = 24  # enough to share out evenly, and few enough to cost little in sending
_MOST_ROUNDS = 8
_NEAR_ENOUGH = 1.002  # times the cost that was hoped for

# Runs jobs wherever is quickest, and returns their results in order.
RunJobs = Callable[[Sequence[Job]], Sequence[Any]]


def cheapest_order(planner: Planner, points: Array, run: RunJobs, last: int | None) -> list[int]:
    """The indices of points that paths join, from 0 to `last`. With 0, it is a round trip.

    The solver is given the costs to each stop's neighbours, and hopeful guesses for the rest. Each
    guess that it takes up is searched for, until its tour costs what it thought.
    """
    if len(points) > ordering.MAX_STOPS:
        raise InvalidRequest(
            f"at most {ordering.MAX_STOPS:,} waypoints can be reordered, not {len(points):,}"
        )
    if len(points) < 3:
        return list(range(len(points)))
    # On a flat map a height costs nothing.
    points = np.ascontiguousarray(points[:, : len(planner.grid.shape)], float)
    links = _swept(points, run)
    while missing := ordering.bridges(points, links):
        links = Links.joined([links, _searched(planner, points, missing, run)])
    ending = cost_of_ending(planner, points, last)
    best, least = list[int](), math.inf
    for _ in range(_MOST_ROUNDS):
        stops, hoped, _ = run([OrderJob(points, links, last)])[0]
        order = stops.tolist()
        pairs = [(min(each), max(each)) for each in itertools.pairwise(order + [0] * (last == 0))]
        known = _by_pair(links)
        if missing := [pair for pair in pairs if pair not in known]:
            links = Links.joined([links, searched := _searched(planner, points, missing, run)])
            known |= _by_pair(searched)
        if (
            cost := sum(known[pair] for pair in pairs) + ending[0 if last == 0 else order[-1]]
        ) < least:
            best, least = order, cost
        if least <= _NEAR_ENOUGH * hoped:
            break
    return best


def _swept(points: Array, run: RunJobs) -> Links:
    """Stops that lie together share a job, so that each job names few others."""
    groups = np.array_split(scipy.spatial.KDTree(points).indices, min(_SWEEP_JOBS, len(points)))
    members = [
        np.append(group, np.setdiff1d(neighbours.nearest(points, group), group)) for group in groups
    ]
    jobs = [SweepJob(points[some], len(own)) for some, own in zip(members, groups, strict=True)]
    found = zip(members, run(jobs), strict=True)
    return Links.joined([Links(some[links.pairs], links.costs) for some, links in found])


def _searched(
    planner: Planner, points: Array, pairs: Iterable[tuple[int, int]], run: RunJobs
) -> Links:
    """Each is searched from its lower index: the first point may be one that can only be left."""
    ends = points[indices := np.array(list(pairs))]
    routes = run([PathJob(one, other, False) for one, other in ends])
    costs = [
        neighbours.two_way_cost(planner, one, other, route.cost)
        for (one, other), route in zip(ends, routes, strict=True)
    ]
    return Links(indices, np.array(costs))


def _by_pair(links: Links) -> dict[tuple[int, int], float]:
    return dict(zip(map(tuple, links.pairs.tolist()), links.costs.tolist(), strict=True))
