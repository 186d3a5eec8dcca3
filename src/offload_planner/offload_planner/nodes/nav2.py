"""Nav2's planner_server interfaces, from Humble to Lyrical. Importing this needs nav2_msgs."""

from __future__ import annotations

import contextlib
import functools
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped
from nav2_msgs.action import ComputePathThroughPoses, ComputePathToPose
from nav2_msgs.srv import IsPathValid
from nav_msgs.msg import Path
from offload_interfaces.action import PlanMission, PlanPath
from rclpy.node import Node

from grid_planner import PlanningError
from grid_planner.route import densified
from offload_core.cancellation import Cancellation
from offload_core.codes import CODES, InvalidRequest, NoPose, NoWaypoints, WrongFrame, code_of
from offload_core.ros import messages
from offload_core.ros.action_server import FutureActionServer
from offload_core.ros.services import serve
from offload_planner.costmaps import PathTest, way_out_of_inscribed_zone
from offload_planner.missions.planner import check_count
from offload_planner.nodes.missions import MissionAction
from offload_planner.nodes.requests import PathActions
from offload_planner.settings import NodeSettings

_log = logging.getLogger(__name__)


class Nav2Servers:
    """Serves Nav2's two planning actions, and `is_path_valid`."""

    def __init__(
        self, node: Node, paths: PathActions, missions: MissionAction, settings: NodeSettings
    ) -> None:
        self._paths, self._missions, self._maps = paths, missions, paths.dispatcher.maps
        self._poses, self._tolerance = paths.poses, settings.nav2_tolerance
        for kind, name, code_offset in (
            (ComputePathToPose, "compute_path_to_pose", 0),
            (ComputePathThroughPoses, "compute_path_through_poses", 100),
        ):
            begin = functools.partial(self._begin, kind.Result)
            failure = functools.partial(_failure, kind.Result, code_offset)
            FutureActionServer(node, kind, name, begin, settings.result_timeout, failure)
        serve(node, IsPathValid, "is_path_valid", self._is_path_valid)

    def _begin(self, kind: Any, goal: Any, cancel: Cancellation, _feedback: object) -> Future[Any]:
        began = time.monotonic()
        if hasattr(goal, "goal"):
            goals = [*getattr(goal, "viapoints", ()), goal.goal]  # which came with Lyrical
        else:
            goals = getattr(goal.goals, "goals", goal.goals)  # since Kilted, in nav_msgs/Goals

        def answer() -> Any:
            path = self._path(goal.start if goal.use_start else None, goals, began, cancel)
            return kind(path=path, planning_time=messages.duration(time.monotonic() - began))

        return (self._paths if len(goals) == 1 else self._missions).workers.submit(answer, cancel)

    def _path(
        self,
        start: PoseStamped | None,
        goals: Sequence[PoseStamped],
        began: float,
        cancel: Cancellation,
    ) -> Path:
        check_count(1 + len(goals))
        state, poses = self._maps.current(began + self._paths.settings.timeout, cancel), self._poses
        first = poses.in_frame(start, state.frame) if start else poses.drone(state.frame)
        way_out = way_out_of_inscribed_zone(state, messages.point_of(first))
        stops = [messages.pose_stamped(way_out[-1], "")]
        if len(goals) == 1:
            asked = PlanPath.Goal(start=stops[0], goal=goals[0], use_start=True)
            asked.tolerance = self._tolerance
            planned = self._paths.plan(asked, began, cancel)
        else:
            for pose in (poses.in_frame(each, state.frame) for each in goals):
                ends = messages.point_of(stops[-1].pose), messages.point_of(pose)
                near = messages.point(state.planner.nearest_reachable(*ends, self._tolerance))
                stops.append(PoseStamped(pose=Pose(position=near, orientation=pose.orientation)))
            planned = self._missions.plan(PlanMission.Goal(waypoints=stops), began, cancel)
        # Nav2's controllers expect a pose about every cell.
        points = np.vstack([way_out[:-1], planned.points])
        return planned.path(poses, densified(points, state.planner.grid.resolution))

    def _is_path_valid(self, request: Any) -> Any:
        try:
            invalid = self._invalid_poses(request)
        except PlanningError as error:
            _log.warning("A path cannot be checked: %s", error)
            return IsPathValid.Response()
        return _filled(
            IsPathValid.Response, success=True, is_valid=not invalid, invalid_pose_indices=invalid
        )

    def _invalid_poses(self, request: Any) -> list[int]:
        state, robot = self._maps.latest(), None
        if not request.path.poses:
            raise InvalidRequest("it is empty")
        if (frame := request.path.header.frame_id.lstrip("/")) not in ("", state.frame):
            raise WrongFrame(f"it is in the frame {frame!r}, and the map in {state.frame!r}")
        if getattr(request, "footprint", ""):
            raise InvalidRequest("it comes with a footprint, and we only know the robot's radius")
        with contextlib.suppress(PlanningError):  # then all of it is checked
            robot = messages.point_of(self._poses.drone(state.frame))
        test = PathTest(**{n: getattr(request, n) for n in PathTest._fields if hasattr(request, n)})
        return test.invalid_poses(state, messages.points_of(request.path), robot)


def _failure(kind: Any, code_offset: int, error: PlanningError) -> Any:
    _log.warning("No path for Nav2: %s", error)  # Humble's result has no place for the cause
    code = CODES[WrongFrame] if isinstance(error, NoPose) else code_of(error)
    code = code if code <= CODES[NoWaypoints] else CODES[PlanningError]
    return _filled(kind, error_code=code_offset + code, error_msg=str(error))


def _filled(kind: Any, **values: object) -> Any:
    """A message with those of the fields that this release of Nav2 has."""
    return kind(**{name: value for name, value in values.items() if hasattr(kind, name)})
