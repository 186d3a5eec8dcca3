"""Turns goals into requests, and their outcomes into results."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import Quaternion
from nav_msgs.msg import Path
from offload_interfaces.action import PlanPath
from rclpy.clock import Clock

from grid_planner import Cancelled, PlanningError
from grid_planner.compiled import Array
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest, WrongFrame, code_of
from offload_core.futures import attempted, mapped
from offload_core.place import Request, check_tolerance
from offload_core.ros import messages
from offload_core.ros.action_server import Begin
from offload_core.settings import LONGEST_TIMEOUT, DecisionSettings
from offload_flight.goal import Goal, Leg, Waypoint
from offload_flight.heights import Heights
from offload_flight.itinerary import name_of
from offload_flight.nodes.poses import Poses
from offload_flight.nodes.supervisor import waypoint_at
from offload_flight.polyline import Point
from offload_flight.supervisor import Supervisor
from offload_planner.dispatcher import Dispatcher, Outcome, Target
from offload_planner.flight_paths import leg_of


class Planning(NamedTuple):
    """What every kind of goal needs. There is no supervisor outside the decision node's process."""

    dispatcher: Dispatcher
    poses: Poses
    supervisor: Supervisor | None
    takeoff_height: float
    settings: DecisionSettings
    clock: Clock

    def request(
        self, start: Sequence[float], goal: Sequence[float], *, timeout: float, urgent: bool
    ) -> Request:
        if not 0 <= timeout <= LONGEST_TIMEOUT:
            raise InvalidRequest(f"timeout must be from 0 to {LONGEST_TIMEOUT:g} s, not {timeout}")
        deadline = time.monotonic() + (timeout or self.settings.timeout)
        return Request(tuple(start), tuple(goal), deadline, urgent, self.settings.shorten)

    def path(self, points: Array, frame: str, orientation: Quaternion) -> Path:
        return messages.path(points, frame, self.clock.now().to_msg(), orientation)


def plan_path(planning: Planning, tier: str | None = None) -> Begin:
    """What begins a goal of `plan_path`, or of `<tier>/plan_path`."""

    def begin(goal: PlanPath.Goal, cancel: Cancellation, _feedback: object) -> Future[Any]:
        job = PathJob(planning, goal, cancel, Target(tier, goal.server) if tier else None)
        return mapped(job.outcome, job.result, job.failure)

    return begin


class Job:
    """One goal of any planning action. It starts at once."""

    def __init__(self, planning: Planning) -> None:
        self._planning = planning
        self._began = time.monotonic()
        self.frame, self.orientation = "", Quaternion()
        self._flown: list[Waypoint] = []
        self._climb: list[Point] = []  # the start, if the path begins above it
        self._is_flyable = True

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def path(self, points: Array) -> Path:
        """The message for a planned path, from the start that was asked for."""
        points = np.vstack([self._climb, points]) if self._climb else points
        return self._planning.path(points, self.frame, self.orientation)

    def _prepare_flight(self, start: Point, waypoints: list[Waypoint]) -> Point:
        """For `follow`: refuse heights that may not be flown, and return the top of any climb."""
        planning = self._planning
        if planning.supervisor is None:
            raise InvalidRequest("without composition, only plan_path can take a goal to follow")
        state = planning.dispatcher.maps.current()
        validator, ends = state.validator, [waypoint.position for waypoint in waypoints]
        self._flown = waypoints
        if not all(math.isfinite(value) for point in (start, *ends) for value in point):
            return start  # the search will refuse it
        heights = Heights.of_flight(state, start, planning.takeoff_height)
        for index, end in enumerate(ends):
            heights.check(name_of(waypoints, index), end)
        top, _ = heights.climb(validator, start, heights.climb_height(validator, start, ends[0]))
        self._climb = [start] * (top != start)
        self._is_flyable = top == start and all(heights.approach(validator, e) == e for e in ends)
        return top

    def _follow(self, legs: Future[list[Leg]], cancel: Cancellation, **terms: Any) -> None:
        """Make this the active goal. Its legs are only used if they need no vertical part."""

        def waypoints(frame: str) -> list[Waypoint]:
            if frame != self.frame:
                raise WrongFrame(f"the map's frame changed from {self.frame!r} to {frame!r}")
            return self._flown

        if supervisor := self._planning.supervisor:
            planned = mapped(legs, lambda legs: legs * self._is_flyable)
            supervisor.start(Goal(waypoints, planned=planned, **terms), cancel)

    def _failure(self, kind: Any, error: PlanningError) -> Any:
        result = kind(error_code=code_of(error), error_msg=str(error))
        result.planning_time = messages.duration(self.seconds)
        result.path.header.frame_id = self.frame
        return result


class PathJob(Job):
    def __init__(
        self,
        planning: Planning,
        goal: PlanPath.Goal,
        cancel: Cancellation,
        target: Target | None = None,
    ) -> None:
        super().__init__(planning)
        self._goal, self._end = goal, (0.0, 0.0, 0.0)
        self.outcome = attempted(
            lambda: planning.dispatcher.submit(self._request(), cancel, target)
        )
        if goal.follow:
            legs = mapped(self.outcome, lambda outcome: [leg_of(outcome, self.seconds)])
            self._follow(legs, cancel, urgent=goal.urgent, tolerance=goal.tolerance)

    def result(self, outcome: Outcome) -> PlanPath.Result:
        route, search_seconds, queue_seconds, prepared = outcome.answer
        apart = math.dist(route.points[-1], self._end)
        return PlanPath.Result(
            error_msg=f"the goal cannot be reached; the path ends {apart:.2f} m from it"
            * bool(apart),
            distance_to_goal=apart,
            path=self.path(route.points),
            cost=route.cost,
            planned_by=outcome.planned_by,
            planning_time=messages.duration(self.seconds),
            search_time=search_seconds,
            queue_time=queue_seconds,
            expanded=route.expanded,
            prepared=prepared,
        )

    def failure(self, error: PlanningError) -> PlanPath.Result:
        result = self._failure(PlanPath.Result, error)
        if isinstance(error, Cancelled):
            result.expanded, result.search_time = error.expanded, error.seconds
        return result

    def _request(self) -> Request:
        goal, poses = self._goal, self._planning.poses
        check_tolerance(goal.tolerance)
        self.frame = self._planning.dispatcher.maps.current().frame
        last = poses.in_frame(goal.goal, self.frame)
        first = (
            poses.in_frame(goal.start, self.frame) if goal.use_start else poses.drone(self.frame)
        )
        self.orientation = last.orientation
        start, self._end = messages.point_of(first), messages.point_of(last)
        if goal.follow:
            start = self._prepare_flight(start, [waypoint_at(last)])
        request = self._planning.request(start, self._end, timeout=goal.timeout, urgent=goal.urgent)
        return request._replace(tolerance=goal.tolerance)
