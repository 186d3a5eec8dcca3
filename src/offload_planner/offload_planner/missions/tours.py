"""Finds a mission's cheapest order, by jobs that the backends share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy  # which loads each part only when it is used

from grid_planner import Planner
from grid_planner.compiled import Array
from grid_planner.tours import neighbours, ordering
from grid_planner.tours.neighbours import Links
from offload_core.codes import InvalidRequest
from offload_core.jobs import Job
from offload_core.jobs.tours import OrderJob, SweepJob

_SWEEP_JOBS = 24  # enough to share out evenly, and few enough to cost little in sending

# Runs jobs wherever is quickest, and returns their results in order.
RunJobs = Callable[[Sequence[Job]], Sequence[Any]]


def cheapest_order(planner: Planner, points: Array, run: RunJobs, last: int | None) -> list[int]:
    """The indices of points that paths join, from 0 to `last`. With 0, it is a round trip."""
    if len(points) > ordering.MAX_STOPS:
        raise InvalidRequest(
            f"at most {ordering.MAX_STOPS:,} waypoints can be reordered, not {len(points):,}"
        )
    if len(points) < 3:
        return list(range(len(points)))
    # On a flat map a height costs nothing.
    points = np.ascontiguousarray(points[:, : len(planner.grid.shape)], float)
    return list(run([OrderJob(points, _swept(points, run), last)])[0].stops.tolist())


def _swept(points: Array, run: RunJobs) -> Links:
    """Stops that lie together share a job, so that each job names few others."""
    groups = np.array_split(scipy.spatial.KDTree(points).indices, min(_SWEEP_JOBS, len(points)))
    members = [
        np.append(group, np.setdiff1d(neighbours.nearest(points, group), group)) for group in groups
    ]
    jobs = [SweepJob(points[some], len(own)) for some, own in zip(members, groups, strict=True)]
    found = zip(members, run(jobs), strict=True)
    return Links.joined([Links(some[links.pairs], links.costs) for some, links in found])
