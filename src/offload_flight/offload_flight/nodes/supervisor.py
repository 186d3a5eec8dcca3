"""The supervisor's node: `navigate`, `goal_pose`, `pause`, `resume` and `stop`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from geometry_msgs.msg import Pose, PoseStamped
from offload_interfaces import msg
from offload_interfaces.action import Navigate
from rclpy.node import Node
from std_srvs.srv import Trigger

from grid_planner import PlanningError
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest, code_of
from offload_core.futures import failed, mapped
from offload_core.place import check_tolerance
from offload_core.ros import messages
from offload_core.ros.action_server import Feedback, FutureActionServer
from offload_core.ros.clock import Ticker
from offload_core.ros.services import serve
from offload_flight.goal import Ending, Goal, Waypoint
from offload_flight.itinerary import check_waypoint_count
from offload_flight.nodes.outputs import FlightOutputs
from offload_flight.nodes.poses import Poses
from offload_flight.settings import FlightSettings
from offload_flight.supervisor import PERIOD, Supervisor, World


class SupervisorNode:
    """Translates for one `Supervisor`, and ticks it from `start` until `close`."""

    def __init__(
        self,
        node: Node,
        world: World,
        poses: Poses,
        settings: FlightSettings,
        frame: str,
        result_timeout: int,
    ) -> None:
        self._poses = poses
        self.outputs = FlightOutputs(node, world.clock, frame)
        self._ticker = Ticker(poses.clock, PERIOD, lambda: self.supervisor.tick())
        self.supervisor: Supervisor = Supervisor(world, settings, self.outputs, self._ticker.wake)
        world.maps.watch(self._ticker.wake)
        FutureActionServer(node, Navigate, "navigate", self._navigate, result_timeout)
        node.create_subscription(PoseStamped, "goal_pose", self._on_goal_pose, 10)
        for command in (self.supervisor.pause, self.supervisor.resume, self.supervisor.stop):
            serve(node, Trigger, command.__name__, functools.partial(self._trigger, command))

    def start(self) -> None:
        self.outputs.report(self.supervisor.status, lambda: None, None)
        self._ticker.start()

    def close(self) -> None:
        self._ticker.close()
        self.supervisor.stop("the planner is shutting down")

    def _trigger(self, command: Callable[[], bool], _request: object) -> Trigger.Response:
        # Stopping a drone that has no flight has done what was asked.
        done, status = command() or command == self.supervisor.stop, self.supervisor.status
        message = f"{status.state.value}: {status.reason}" if done else "there is no flight"
        return Trigger.Response(success=done, message=message)

    def _on_goal_pose(self, pose: PoseStamped) -> None:
        """rviz sends z = 0, which means the present height, never the ground."""
        waypoints = [msg.Waypoint(pose=pose)]
        keeps_height = pose.pose.position.z == 0
        self.supervisor.start(
            Goal(lambda f: self._waypoints(waypoints, f), keeps_height=keeps_height)
        )

    def _navigate(
        self, asked: Navigate.Goal, cancel: Cancellation, feedback: Feedback
    ) -> Future[Navigate.Result]:
        flags = asked.skip_blocked, asked.return_home, asked.urgent
        goal = Goal(lambda frame: self._waypoints(asked.waypoints, frame), *flags, asked.tolerance)
        try:
            _check(asked)
        except PlanningError as error:  # it still takes the last goal's place, so the drone stops
            goal = goal._replace(planned=failed(error))
        ended = self.supervisor.start(goal, cancel)

        def tell(state: msg.FlightState) -> None:
            if not ended.done():
                feedback(Navigate.Feedback(state=state))

        self.outputs.on_state = tell
        return mapped(ended, _result)

    def _waypoints(self, waypoints: Sequence[msg.Waypoint], frame: str) -> list[Waypoint]:
        return [
            waypoint_at(self._poses.in_frame(each.pose, frame))._replace(
                use_yaw=each.use_yaw, dwell=each.dwell, name=each.name
            )
            for each in waypoints
        ]


def waypoint_at(pose: Pose) -> Waypoint:
    """A waypoint that is only passed through."""
    return Waypoint(messages.point_of(pose), messages.quaternion_of(pose.orientation))


def _check(asked: Navigate.Goal) -> None:
    check_waypoint_count(len(asked.waypoints))
    check_tolerance(asked.tolerance)
    if asked.reorder:
        raise InvalidRequest("reorder is not supported; give the waypoints in order")
    if asked.land:
        raise InvalidRequest("land is not supported, since `cmd_vel` cannot land a drone")


def _result(ending: Ending) -> Navigate.Result:
    code = code_of(ending.error) if ending.error else 0
    return Navigate.Result(error_code=code, error_msg=ending.remark, skipped=ending.skipped)
