"""Nav2's planner_server interfaces, for Jazzy and Kilted. Importing this needs nav2_msgs."""

from __future__ import annotations

import time
from concurrent.futures import Future
from typing import Any

from nav2_msgs.action import ComputePathThroughPoses, ComputePathToPose
from nav2_msgs.srv import IsPathValid
from offload_interfaces.action import PlanMission, PlanPath
from rclpy.node import Node

from grid_planner import PlanningError
from grid_planner.route import densified
from offload_core.cancellation import Cancellation
from offload_core.codes import CODES, NoPose, NoWaypoints, WrongFrame, code_of
from offload_core.futures import mapped
from offload_core.ros import messages
from offload_core.ros.action_server import FutureActionServer
from offload_core.ros.services import serve
from offload_planner.nodes.missions import MissionAction
from offload_planner.nodes.requests import PathActions, Planned

_THROUGH_POSES_OFFSET = 100


class Nav2Servers:
    """Serves Nav2's two planning actions, and `is_path_valid`."""

    def __init__(self, node: Node, paths: PathActions, missions: MissionAction, keep: int) -> None:
        self._paths, self._missions, self._maps = paths, missions, paths.dispatcher.maps
        for kind, name, begin in (
            (ComputePathToPose, "compute_path_to_pose", self._to_pose),
            (ComputePathThroughPoses, "compute_path_through_poses", self._through_poses),
        ):
            FutureActionServer(node, kind, name, begin, keep)
        serve(node, IsPathValid, "is_path_valid", self._is_path_valid)

    @staticmethod
    def are_supported() -> bool:
        """Whether the installed actions have error codes, which Humble's do not."""
        return hasattr(ComputePathToPose.Result(), "error_code")

    def _to_pose(self, goal: Any, cancel: Cancellation, _feedback: object) -> Future[Any]:
        ours = PlanPath.Goal(start=goal.start, goal=goal.goal, use_start=goal.use_start)
        began, paths = time.monotonic(), self._paths
        planned = paths.workers.submit(lambda: paths.plan(ours, began, cancel), cancel)
        return self._answer(ComputePathToPose.Result, planned, began, 0)

    def _through_poses(self, goal: Any, cancel: Cancellation, _feedback: object) -> Future[Any]:
        goals = getattr(goal.goals, "goals", goal.goals)  # Kilted wraps the list in nav_msgs/Goals
        ours = PlanMission.Goal(waypoints=[goal.start] * goal.use_start + list(goals))
        began, missions = time.monotonic(), self._missions
        planned = missions.workers.submit(
            lambda: missions.plan(ours, began, cancel, from_drone=not goal.use_start), cancel
        )
        return self._answer(ComputePathThroughPoses.Result, planned, began, _THROUGH_POSES_OFFSET)

    def _answer(
        self, kind: Any, planned: Future[Planned], began: float, offset: int
    ) -> Future[Any]:
        def result(done: Planned) -> Any:
            # Nav2's controllers expect a pose about every cell.
            points = densified(done.points, self._maps.current().planner.grid.resolution)
            path = done.path(self._paths.poses, points)
            return kind(path=path, planning_time=messages.duration(time.monotonic() - began))

        return mapped(planned, result, lambda error: _failure(kind, error, offset))

    def _is_path_valid(self, request: Any) -> Any:
        try:
            state = self._maps.latest()
        except PlanningError:
            return IsPathValid.Response()
        same_frame = request.path.header.frame_id.lstrip("/") in ("", state.frame)
        is_valid = same_frame and state.validator.is_safe(messages.points_of(request.path))
        return IsPathValid.Response(is_valid=is_valid)


def _failure(kind: Any, error: PlanningError, offset: int) -> Any:
    code = CODES[WrongFrame] if isinstance(error, NoPose) else code_of(error)
    result = kind(
        error_code=offset + (code if code <= CODES[NoWaypoints] else CODES[PlanningError])
    )
    if hasattr(result, "error_msg"):  # early releases of Jazzy have none
        result.error_msg = str(error)
    return result
