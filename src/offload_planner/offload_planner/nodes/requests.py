"""Turns goals into requests, and their outcomes into results."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from geometry_msgs.msg import PoseStamped, Quaternion
from nav_msgs.msg import Path
from offload_interfaces.action import PlanPath
from rclpy.clock import Clock

from grid_planner import Cancelled, PlanningError
from grid_planner.compiled import Array
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest, code_of
from offload_core.futures import attempted, mapped
from offload_core.place import Request
from offload_core.ros import messages
from offload_core.ros.action_server import Begin
from offload_core.settings import LONGEST_TIMEOUT, DecisionSettings
from offload_planner.dispatcher import Dispatcher, Outcome, Target
from offload_planner.flight import Course, Flight, Position
from offload_planner.nodes.poses import Poses


class Planning(NamedTuple):
    """What every kind of goal needs. There is no flight outside the decision node's process."""

    dispatcher: Dispatcher
    poses: Poses
    flight: Flight | None
    settings: DecisionSettings
    clock: Clock

    def request(self, start: Position, goal: Position, *, timeout: float, urgent: bool) -> Request:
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


def fly_to(planning: Planning, pose: PoseStamped) -> None:
    """For `goal_pose`. rviz sends z = 0, which means the present height, never the ground."""
    goal = PlanPath.Goal(goal=pose, follow=True)
    PathJob(planning, goal, Cancellation(), keeps_height=pose.pose.position.z == 0)


class Job:
    """One goal of any planning action. It starts at once."""

    def __init__(self, planning: Planning) -> None:
        self._planning = planning
        self._began = time.monotonic()
        self.frame, self.orientation = "", Quaternion()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def path(self, points: Array) -> Path:
        return self._planning.path(points, self.frame, self.orientation)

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
        *,
        keeps_height: bool = False,
    ) -> None:
        super().__init__(planning)
        self._goal, self._target = goal, target
        self.outcome = attempted(lambda: self._submit(self._ends(keeps_height), cancel))
        if goal.follow and planning.flight is not None:
            course = mapped(self.outcome, self._course)
            planning.flight.adopt(course, cancel, self._replan, self.orientation)

    def result(self, outcome: Outcome) -> PlanPath.Result:
        route, search_seconds, queue_seconds, prepared = outcome.answer
        return PlanPath.Result(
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

    def _ends(self, keeps_height: bool) -> Sequence[Position]:
        goal, poses = self._goal, self._planning.poses
        if goal.follow and self._planning.flight is None:
            raise InvalidRequest("without composition, only plan_path can take a goal to follow")
        self.frame = self._planning.dispatcher.maps.current().frame
        last = poses.in_frame(goal.goal, self.frame)
        first = (
            poses.in_frame(goal.start, self.frame) if goal.use_start else poses.drone(self.frame)
        )
        self.orientation = last.orientation
        start = messages.point_of(first)
        end = messages.point_of(last)
        return start, (*end[:2], start[2]) if keeps_height else end

    def _submit(self, ends: Sequence[Position], cancel: Cancellation) -> Future[Outcome]:
        request = self._planning.request(
            *ends, timeout=self._goal.timeout, urgent=self._goal.urgent
        )
        return self._planning.dispatcher.submit(request, cancel, self._target)

    def _replan(self, ends: Sequence[Position], cancel: Cancellation) -> Future[Course]:
        self._began, self._target = time.monotonic(), None
        return mapped(attempted(lambda: self._submit(ends, cancel)), self._course)

    def _course(self, outcome: Outcome) -> Course:
        points = outcome.answer.route.points
        return Course(points, self.frame, [len(points) - 1], outcome.planned_by, self.seconds)
