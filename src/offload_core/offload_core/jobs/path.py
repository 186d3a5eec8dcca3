"""The job of finding one path."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

import msgspec

from grid_planner import Planner, Route
from grid_planner.validator import ANY_HEIGHT, Validator
from grid_planner.watching import CancelToken
from offload_core.codes import BadAnswer, InvalidRequest
from offload_core.jobs.job import Job

MAX_TOLERANCE = 1e5


class PathJob(Job, frozen=True, omit_defaults=True):
    """The cheapest path between two points, in metres."""

    kind: ClassVar[str] = "path"
    result_type: ClassVar[type] = Route

    start: Sequence[float]
    goal: Sequence[float]
    shorten: bool = True
    tolerance: float = 0.0  # within which a goal that cannot be reached is moved

    def __post_init__(self) -> None:
        for end in ("start", "goal"):
            msgspec.structs.force_setattr(self, end, tuple(map(float, getattr(self, end))))

    @property
    def ends(self) -> tuple[Sequence[float], Sequence[float]]:
        """The start and the goal."""
        return self.start, self.goal

    def run(self, planner: Planner, timeout: float, cancel: CancelToken) -> Route:
        """Search for the path."""
        return planner.plan(*self.ends, timeout=timeout, cancel=cancel, shorten=self.shorten)

    def check(self, result: Route, validator: Validator) -> None:
        """Raise `BadAnswer` unless the path joins the two ends and may be flown."""
        points, start, goal = result.points, self.start, self.goal
        if not (
            points.shape[1:] == (max(len(start), len(goal)),)
            and len(points) >= 2
            and (*points[0].tolist()[: len(start)], *points[-1].tolist()[: len(goal)])
            == (*start, *goal)
            and 0 <= result.cost < math.inf
        ):
            raise BadAnswer("the path that came back does not join the request's ends")
        # Over a flat map, a path has no business outside the heights of its ends.
        given = (*start[2:], *goal[2:])
        heights = (min(given), max(given)) if given and validator.grid.flat else ANY_HEIGHT
        if not validator.is_safe(points, heights):
            raise BadAnswer("the path that came back is not safe on this map")

    def fitted(self, planner: Planner) -> PathJob:
        """The job with its goal moved within the tolerance, if it cannot be reached."""
        if not self.tolerance:
            return self
        goal = planner.nearest_reachable(*self.ends, self.tolerance)
        return PathJob(self.start, goal, self.shorten)

    def route_of(self, result: Route) -> Route:
        """The path itself."""
        return result


def check_tolerance(metres: float) -> None:
    """Raise `InvalidRequest` unless a user's request may have that tolerance."""
    if not 0 <= metres <= MAX_TOLERANCE:
        raise InvalidRequest(f"tolerance must be from 0 to {MAX_TOLERANCE:g} m, not {metres}")
