"""Turns `plan_mission` goals into missions, and those into results."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from geometry_msgs.msg import Quaternion
from nav_msgs.msg import Path
from offload_interfaces.action import PlanMission

from grid_planner import PlanningError
from grid_planner.compiled import Array
from offload_core.cancellation import Cancellation
from offload_core.codes import LegFailed
from offload_core.futures import attempted, mapped
from offload_core.ros import messages
from offload_core.ros.action_server import Begin, Feedback
from offload_flight.goal import Leg, Waypoint
from offload_flight.nodes.supervisor import waypoint_at
from offload_flight.polyline import Point
from offload_planner.flight_paths import leg_of
from offload_planner.missions.planner import Mission, MissionPlanner, OnProgress, check_count
from offload_planner.nodes.requests import Job, Planning

_FEEDBACK_SECONDS = 0.1


def plan_mission(planning: Planning, missions: MissionPlanner) -> Begin:
    def begin(goal: PlanMission.Goal, cancel: Cancellation, feedback: Feedback) -> Future[Any]:
        job = MissionJob(planning, missions, goal, cancel, feedback)
        return mapped(job.outcome, job.result, job.failure)

    return begin


class MissionJob(Job):
    def __init__(
        self,
        planning: Planning,
        missions: MissionPlanner,
        goal: PlanMission.Goal,
        cancel: Cancellation,
        feedback: Feedback | None = None,
        *,
        from_drone: bool = False,
    ) -> None:
        super().__init__(planning)
        self._missions, self._goal, self._feedback = missions, goal, feedback
        self._told, self._first_leg = -math.inf, Path()
        self._orientations: list[Quaternion] = []
        self.outcome = attempted(
            lambda: self._submit(self._waypoints(from_drone), cancel, self._tell)
        )
        if goal.follow:
            self._follow(mapped(self.outcome, self._legs), cancel, urgent=goal.urgent)

    def result(self, mission: Mission) -> PlanMission.Result:
        route = mission.route
        return PlanMission.Result(
            path=self.path(route.points),
            cost=route.cost,
            planned_by=mission.planned_by,
            planning_time=messages.duration(self.seconds),
        )

    def failure(self, error: PlanningError) -> PlanMission.Result:
        result = self._failure(PlanMission.Result, error)
        result.failed_leg = error.leg if isinstance(error, LegFailed) else -1
        return result

    def _waypoints(self, from_drone: bool) -> list[Point]:
        check_count(len(self._goal.waypoints) + from_drone)
        self.frame, poses = self._planning.dispatcher.maps.current().frame, self._planning.poses
        found = [poses.drone(self.frame)] if from_drone else []
        found += [poses.in_frame(each, self.frame) for each in self._goal.waypoints]
        self._orientations = [pose.orientation for pose in found]
        self.orientation = self._orientations[-1]
        points = [messages.point_of(pose) for pose in found]
        if self._goal.follow:
            points[0] = self._prepare_flight(points[0], list(map(waypoint_at, found[1:])))
            self._flown.insert(0, Waypoint(points[0]))
        return points

    def _submit(
        self, waypoints: Sequence[Point], cancel: Cancellation, tell: OnProgress
    ) -> Future[Mission]:
        timeout = self._goal.timeout or self._planning.settings.mission_timeout
        terms = self._planning.request((), (), timeout=timeout, urgent=self._goal.urgent)
        return self._missions.submit(waypoints, terms, cancel, tell)

    def _tell(self, planned: int, first_leg: Array | None) -> None:
        if self._feedback and (
            first_leg is not None or time.monotonic() > self._told + _FEEDBACK_SECONDS
        ):
            self._told = time.monotonic()
            message = PlanMission.Feedback(legs_planned=planned, legs=len(self._orientations) - 1)
            if first_leg is not None:
                self._first_leg = self._planning.path(first_leg, self.frame, self._orientations[1])
            message.first_leg = self._first_leg
            self._feedback(message)

    def _legs(self, mission: Mission) -> list[Leg]:
        """The first, to the mission's start, has no length: the drone may be there already."""
        legs = [leg_of(outcome, self.seconds) for outcome in mission.legs]
        return [legs[0]._replace(points=[legs[0].points[0]] * 2), *legs]
