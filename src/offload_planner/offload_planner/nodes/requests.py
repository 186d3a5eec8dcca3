"""The action `plan_path`: from a goal message, through the dispatcher, to a result message."""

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

from grid_planner import Cancelled, PlanningError
from grid_planner.compiled import Array
from offload_core.backend import LONGEST_TIMEOUT, Request
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest, code_of
from offload_core.futures import mapped
from offload_core.jobs.path import PathJob, check_tolerance
from offload_core.ros import messages
from offload_core.ros.workers import Workers
from offload_flight.nodes.poses import Poses
from offload_flight.nodes.supervisor import SupervisorNode
from offload_flight.polyline import Point
from offload_planner.dispatcher import Dispatcher, Target
from offload_planner.flight_paths import leg_of
from offload_planner.hedged_request import Outcome
from offload_planner.settings import DecisionSettings

MAX_REQUESTS = 256


class Planned(NamedTuple):
    """What a goal of any planning action comes to."""

    frame: str
    points: Array  # from the start that was asked for
    orientation: Quaternion  # at the goal
    goal: Point
    legs: list[Outcome]
    order: Sequence[int] = ()  # of a mission's waypoints
    stops: Sequence[int] = ()  # their indices among the points

    def path(self, poses: Poses, points: Array | None = None) -> Path:
        """Its points, or others, as a message."""
        stamp = messages.header("", poses.clock.ros_time()).stamp
        return messages.path(
            self.points if points is None else points, self.frame, stamp, self.orientation
        )


class PathActions:
    """Serves `plan_path` and its kin. There is no `flight` outside the decision node's process."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        poses: Poses,
        flight: SupervisorNode | None,
        settings: DecisionSettings,
    ) -> None:
        self.dispatcher, self.settings = dispatcher, settings
        self.poses, self.flight = poses, flight
        self.workers = Workers(MAX_REQUESTS, "requests")

    def begin(self, tier: str, goal: PlanPath.Goal, cancel: Cancellation, _: object) -> Future[Any]:
        """Start on a goal of `<tier>/plan_path`, or with no tier of `plan_path`."""
        began, target = time.monotonic(), Target(tier, goal.server) if tier else None
        planned = self.workers.submit(lambda: self.plan(goal, began, cancel, target), cancel)
        if goal.follow and self.flight:
            legs = mapped(planned, lambda done: [leg_of(done.legs[0], time.monotonic() - began)])
            self.flight.follow(
                [goal.goal], legs, cancel, urgent=goal.urgent, tolerance=goal.tolerance
            )
        return mapped(planned, lambda done: self._result(done, began), lambda e: _failure(e, began))

    def plan(
        self, goal: PlanPath.Goal, began: float, cancel: Cancellation, target: Target | None = None
    ) -> Planned:
        """Plan a goal that came at `began`. Blocks, and raises a `PlanningError` if it fails."""
        deadline = deadline_of(began, goal.timeout or self.settings.timeout)
        check_tolerance(goal.tolerance)
        state, poses = self.dispatcher.maps.current(deadline, cancel), self.poses
        last = poses.in_frame(goal.goal, state.frame)
        first = (
            poses.in_frame(goal.start, state.frame) if goal.use_start else poses.drone(state.frame)
        )
        start, end = messages.point_of(first), messages.point_of(last)
        top = self.flying().take_off(state, start, [end]) if goal.follow else start
        job = PathJob(top, end, self.settings.shorten, goal.tolerance)
        outcome = self.dispatcher.run(Request(job, deadline, goal.urgent), cancel, target)
        points = from_start(start, outcome.answer.result.points)
        return Planned(state.frame, points, last.orientation, end, [outcome])

    def flying(self) -> SupervisorNode:
        """The supervisor's node, for a goal with `follow`. Raises if this process has none."""
        if self.flight is None:
            raise InvalidRequest("without composition, only plan_path can take a goal to follow")
        return self.flight

    def _result(self, planned: Planned, began: float) -> PlanPath.Result:
        (route, search_seconds, queue_seconds, prepared), planned_by = planned.legs[0]
        apart = math.dist(route.points[-1], planned.goal)
        remark = f"the goal cannot be reached; the path ends {apart:.2f} m from it" if apart else ""
        return PlanPath.Result(
            path=planned.path(self.poses),
            cost=route.cost,
            planned_by=planned_by,
            planning_time=messages.duration(time.monotonic() - began),
            error_msg=remark,
            distance_to_goal=apart,
            search_time=search_seconds,
            queue_time=queue_seconds,
            expanded=route.expanded,
            prepared=prepared,
        )


def deadline_of(began: float, timeout: float) -> float:
    """When a goal's time is up. Raises `InvalidRequest` if its timeout is out of range."""
    if not 0 < timeout <= LONGEST_TIMEOUT:
        raise InvalidRequest(f"timeout must be from 0 to {LONGEST_TIMEOUT:g} s, not {timeout}")
    return began + timeout


def from_start(start: Point, points: Array) -> Array:
    """A path with the start put before it, if it begins at the top of a climb from there."""
    return points if points[0, 2] == start[2] else np.vstack([start, points])


def failure(kind: Any, error: PlanningError, began: float) -> Any:
    """A planning action's result for an error."""
    seconds = messages.duration(time.monotonic() - began)
    return kind(error_code=code_of(error), error_msg=str(error), planning_time=seconds)


def _failure(error: PlanningError, began: float) -> PlanPath.Result:
    result = failure(PlanPath.Result, error, began)
    if isinstance(error, Cancelled):
        result.expanded, result.search_time = error.expanded, error.seconds
    return result
