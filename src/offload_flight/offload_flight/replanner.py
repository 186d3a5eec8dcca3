"""Has one leg at a time planned for a course: to mend it, to extend it, or to shorten it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from grid_planner import PlanningError
from grid_planner.validator import Validator
from offload_core.codes import as_planning_error
from offload_core.futures import attempted
from offload_flight.course import Course
from offload_flight.goal import Leg
from offload_flight.legs import LegPlanner, LegRequest
from offload_flight.polyline import Point, Polyline

# Seconds before the same leg is planned again: on a changed map, on any, and only to improve it.
_AFTER_CHANGE, _REGARDLESS, _TO_IMPROVE = 0.15, 1.0, 1.0
_IMPROVING_SHARE = 0.2  # of the time, at most
# A new path replaces a clear one only if it gains this much, so equals never take turns.
_WORTH_METRES, _WORTH_SHARE, _WORTH_NEARING = 1.0, 0.05, 0.1


class Need(NamedTuple):
    """A leg that should be planned."""

    waypoint: int
    joint: float | None  # where on the course it begins; None is at the drone itself
    optional: bool = False  # the present one is clear, but a better one may have opened
    to_look: bool = False  # as if the sensed points that are out of view had gone


class Failure(NamedTuple):
    """Why a leg could not be planned, and since when."""

    error: PlanningError
    since: float


class _Job(NamedTuple):
    need: Need
    course: Course | None
    request: LegRequest
    began: float
    future: Future[Leg]


class Replanner:
    """Starts legs on the planner, paces the tries, and hands over what is worth having."""

    def __init__(self, planner: LegPlanner, wake: Callable[[], object]) -> None:
        self._planner, self._wake = planner, wake
        self._job: _Job | None = None
        # By waypoint: on what map, and when. Each map that was kept would keep its sensed points.
        self._tried: dict[int, tuple[Callable[[], Validator | None], float]] = {}
        self.seconds = 0.0  # that the last leg took
        self.failures: dict[int, Failure] = {}  # by waypoint

    def is_due(self, need: Need, validator: Validator, now: float) -> bool:
        """Whether to start on that leg now, in place of any job that is under way."""
        job = self._job
        if job and (
            need.optional or (need.waypoint, False) >= (job.need.waypoint, job.need.optional)
        ):
            return False
        planned_on, ended = self._tried.get(need.waypoint, (lambda: None, -math.inf))
        changed, rested = validator is not planned_on(), now - ended
        if need.optional:
            return changed and rested >= max(_TO_IMPROVE, self.seconds / _IMPROVING_SHARE)
        return rested >= (_AFTER_CHANGE if changed else _REGARDLESS)

    def settle(self, course: Course | None, passed: int, clear: int) -> None:
        """Drop what is moot: for another course, a waypoint passed, or a leg that is clear."""
        job = self._job
        if job and (
            job.course is not course or job.need.waypoint < (passed if job.need.optional else clear)
        ):
            self.cancel()
        self._tried = {n: tried for n, tried in self._tried.items() if n >= passed}
        self.failures = {n: failure for n, failure in self.failures.items() if n >= clear}

    def start(self, need: Need, course: Course | None, request: LegRequest, now: float) -> None:
        """Have a leg planned, in place of any that is under way."""
        self.cancel()
        future = attempted(lambda: self._planner(request))
        self._job = _Job(need, course, request, now, future)
        future.add_done_callback(lambda _: self._wake())

    def cancel(self) -> None:
        """Drop the leg that is being planned, if there is one."""
        if job := self._job:
            self._job = None
            job.request.cancel.set()

    def take(self, course: Course | None, now: float) -> tuple[Need, Leg] | None:
        """The leg that has just been planned, if it is worth putting into that course."""
        job = self._job
        if job is None or not job.future.done():
            return None
        need, self._job, self.seconds = job.need, None, now - job.began
        is_current = job.course is course and (
            course is None or need.joint is None or need.joint >= course.done
        )
        if is_current:  # one that came too late is asked for again at once
            self._tried[need.waypoint] = weakref.ref(job.request.map.validator), now
        try:
            leg = _checked(job.future.result(), job.request)
        except Exception as error:
            if not need.optional:
                self._fail(need.waypoint, error, now)
            return None
        self.failures.pop(need.waypoint, None)
        return (need, leg) if is_current and (not need.optional or _is_better(leg, job)) else None

    def _fail(self, waypoint: int, error: Exception, now: float) -> None:
        last = self.failures.get(waypoint)
        known = as_planning_error(error).with_traceback(None)
        self.failures[waypoint] = Failure(known, last.since if last else now)


def _checked(leg: Leg, request: LegRequest) -> Leg:
    """The leg, unless it is wrong for the map that it was planned on."""
    points = leg.points
    ends = request.goal, request.heights.approach(request.map.validator, request.goal)
    if not (
        len(points) >= 2
        and points[0] == request.start
        and min(math.dist(points[-1], end) for end in ends) <= request.tolerance
        and math.isfinite(Polyline(points).length)
    ):
        raise PlanningError("the path that was planned does not join the leg's ends")
    flown = Polyline(points).between(leg.in_ground, math.inf)
    if not request.map.validator.is_safe(flown, request.heights[:2]):
        raise PlanningError("the path that was planned is not safe")
    return leg


def may_be_bettered(course: Course, joint: float, goal: Point) -> bool:
    """Whether the leg being flown ends short of its waypoint, or is far from straight."""
    stop = course.stops[0]
    straight = math.dist(course.path.at(joint), goal)
    is_short = stop.leg.points[-1] != goal or stop.leg.meets_edge
    return is_short or _is_much_shorter(straight, stop.along - joint)


def _is_much_shorter(metres: float, than: float) -> bool:
    return metres < than - max(_WORTH_METRES, _WORTH_SHARE * than)


def _is_better(leg: Leg, job: _Job) -> bool:
    assert job.course is not None
    if not job.course.stops:
        return False
    stop, goal = job.course.stops[0], job.request.goal
    old, new = math.dist(stop.leg.points[-1], goal), math.dist(leg.points[-1], goal)
    if new < old - _WORTH_NEARING or new == 0 < old or leg.meets_edge < stop.leg.meets_edge:
        return True
    left = stop.along - (job.course.done if job.need.joint is None else job.need.joint)
    return new <= old and _is_much_shorter(Polyline(leg.points).length, left)
