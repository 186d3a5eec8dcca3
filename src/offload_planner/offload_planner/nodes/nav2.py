"""Nav2's planner_server interfaces, for Jazzy and Kilted. Importing this needs nav2_msgs."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any

from nav2_msgs.action import ComputePathThroughPoses, ComputePathToPose
from nav2_msgs.srv import IsPathValid
from offload_interfaces.action import PlanMission, PlanPath
from rclpy.node import Node

from grid_planner import PlanningError
from grid_planner.compiled import Array
from grid_planner.route import densified
from offload_core.cancellation import Cancellation
from offload_core.codes import CODES, NoPose, NoWaypoints, WrongFrame, code_of
from offload_core.futures import mapped
from offload_core.ros import messages
from offload_core.ros.action_server import FutureActionServer
from offload_planner.missions.planner import MissionPlanner
from offload_planner.nodes.missions import MissionJob
from offload_planner.nodes.requests import Job, PathJob, Planning

_THROUGH_POSES_OFFSET = 100


class Nav2Servers:
    def __init__(
        self, node: Node, planning: Planning, missions: MissionPlanner, result_timeout: int
    ) -> None:
        self._planning, self._missions = planning, missions
        FutureActionServer(
            node, ComputePathToPose, "compute_path_to_pose", self._to_pose, result_timeout
        )
        FutureActionServer(
            node,
            ComputePathThroughPoses,
            "compute_path_through_poses",
            self._through_poses,
            result_timeout,
        )
        node.create_service(IsPathValid, "is_path_valid", self._is_path_valid)

    @staticmethod
    def are_supported() -> bool:
        """Humble's results have no error codes."""
        return hasattr(ComputePathToPose.Result(), "error_code")

    def _to_pose(self, goal: Any, cancel: Cancellation, _feedback: object) -> Future[Any]:
        ours = PlanPath.Goal(start=goal.start, goal=goal.goal, use_start=goal.use_start)
        job = PathJob(self._planning, ours, cancel)
        kind = ComputePathToPose.Result
        return mapped(
            job.outcome,
            lambda outcome: self._result(kind, job, outcome.answer.route.points),
            lambda error: _failure(kind, error, 0),
        )

    def _through_poses(self, goal: Any, cancel: Cancellation, _feedback: object) -> Future[Any]:
        goals = getattr(goal.goals, "goals", goal.goals)  # Kilted wraps the list in nav_msgs/Goals
        ours = PlanMission.Goal(waypoints=[goal.start] * goal.use_start + list(goals))
        job = MissionJob(
            self._planning, self._missions, ours, cancel, from_drone=not goal.use_start
        )
        kind = ComputePathThroughPoses.Result
        return mapped(
            job.outcome,
            lambda mission: self._result(kind, job, mission.route.points),
            lambda error: _failure(kind, error, _THROUGH_POSES_OFFSET),
        )

    def _result(self, kind: Any, job: Job, corners: Array) -> Any:
        """Nav2's controllers expect a pose about every cell."""
        points = densified(
            corners, self._planning.dispatcher.maps.current().planner.grid.resolution
        )
        return kind(path=job.path(points), planning_time=messages.duration(job.seconds))

    def _is_path_valid(self, request: Any, response: Any) -> Any:
        try:
            state = self._planning.dispatcher.maps.current()
        except PlanningError:
            return response
        same_frame = request.path.header.frame_id in ("", state.frame)
        response.is_valid = same_frame and state.validator.is_safe(messages.points_of(request.path))
        return response


def _failure(kind: Any, error: PlanningError, offset: int) -> Any:
    code = CODES[WrongFrame] if isinstance(error, NoPose) else code_of(error)
    result = kind(
        error_code=offset + (code if code <= CODES[NoWaypoints] else CODES[PlanningError])
    )
    if hasattr(result, "error_msg"):  # early releases of Jazzy have none
        result.error_msg = str(error)
    return result
