"""The supervisor's node: `navigate`, `goal_pose`, `pause`, `resume`, `stop` and `return_home`."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from geometry_msgs.msg import Pose, PoseStamped
from offload_interfaces import msg
from offload_interfaces.action import Navigate
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import BatteryState
from std_srvs.srv import Trigger

from grid_planner import PlanningError
from map_monitor.keeper import MapState
from offload_core.cancellation import Cancellation
from offload_core.codes import code_of
from offload_core.futures import failed, mapped
from offload_core.jobs.path import check_tolerance
from offload_core.ros import messages
from offload_core.ros.action_server import Feedback, FutureActionServer
from offload_core.ros.clock import Ticker
from offload_core.ros.services import serve
from offload_core.ros.subscriptions import LATCHED
from offload_flight.goal import Ending, Goal, Leg, Waypoint
from offload_flight.heights import Heights
from offload_flight.homing import Homing
from offload_flight.itinerary import check_waypoint_count
from offload_flight.nodes.outputs import FlightOutputs
from offload_flight.nodes.poses import Poses
from offload_flight.polyline import Point
from offload_flight.settings import FlightSettings
from offload_flight.supervisor import PERIOD, Supervisor, World

_log = logging.getLogger(__name__)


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
        self.outputs = FlightOutputs(node, poses.clock, frame, poses.base_frame)
        self._ticker = Ticker(poses.clock, PERIOD, self._tick)
        self._home: PoseStamped | None = None
        self._searches = ThreadPoolExecutor(1, "homing")
        world = world._replace(home=self._home_in)
        self.supervisor: Supervisor = Supervisor(world, settings, self.outputs, self._ticker.wake)
        self._homing = Homing(self.supervisor, world, self._searches.submit)
        self.wake = self._ticker.wake
        world.maps.watch(self.wake)
        FutureActionServer(node, Navigate, "navigate", self._navigate, result_timeout)
        node.create_subscription(PoseStamped, "goal_pose", self._on_goal_pose, 10)
        for command in (self.supervisor.pause, self.supervisor.resume, self.supervisor.stop):
            serve(node, Trigger, command.__name__, functools.partial(self._trigger, command))
        serve(node, Trigger, "return_home", self._return_home)
        node.create_subscription(PoseStamped, "home", self._on_home, LATCHED)
        node.create_subscription(
            BatteryState, "battery_state", self._on_battery, qos_profile_sensor_data
        )

    def start(self) -> None:
        """Publish the first state, and begin to tick."""
        self.outputs.report(self.supervisor.status, lambda: None, None)
        self.outputs.trajectories.start()
        self._ticker.start()

    def close(self) -> None:
        """End any flight, and stop ticking."""
        self._ticker.close()
        self.supervisor.stop("the planner is shutting down")
        self._searches.shutdown()
        self.outputs.trajectories.close()

    def follow(
        self,
        poses: Sequence[PoseStamped],
        legs: Future[list[Leg]],
        cancel: Cancellation,
        **terms: Any,
    ) -> None:
        """Fly through the poses of a request with `follow`, whose legs are being planned."""

        def waypoints(frame: str) -> list[Waypoint]:
            return [_waypoint_at(self._poses.in_frame(pose, frame)) for pose in poses]

        self.supervisor.start(Goal(waypoints, planned=legs, **terms), cancel)

    def take_off(self, state: MapState, start: Point, ends: Sequence[Point]) -> Point:
        """Where such a request's path begins: its start, or the top of the climb from there.

        Raises `GoalOutsideMap` if one of its ends is too low or too high to be flown to.
        """
        if not all(math.isfinite(value) for point in (start, *ends) for value in point):
            return start  # the search will refuse it
        heights = Heights.of_flight(state, start, self.supervisor.settings.takeoff_height)
        for end in ends:
            heights.check("the waypoint" if len(ends) > 1 else "the goal", end)
        height = heights.climb_height(state.validator, start, ends[0])
        return heights.climb(state.validator, start, height)[0]

    def _tick(self) -> bool:
        is_watching = False
        try:
            is_watching = self._homing.tick()
        except Exception:
            _log.exception("The battery could not be watched")
        return self.supervisor.tick() or is_watching

    def _on_battery(self, battery: BatteryState) -> None:
        self._homing.battery.add(battery.percentage, self._poses.clock.now())
        if not self.supervisor.has_set_off:  # or it ticks already
            self.wake()

    def _on_home(self, home: PoseStamped) -> None:
        self._home = home

    def _home_in(self, frame: str) -> Point | None:
        with contextlib.suppress(PlanningError):
            point = self._home and messages.point_of(self._poses.in_frame(self._home, frame))
            return point if point and all(map(math.isfinite, point)) else None
        return None

    def _return_home(self, _request: object) -> Trigger.Response:
        try:
            return Trigger.Response(
                success=True, message=f"returning to {self._homing.return_home()}"
            )
        except PlanningError as error:
            return Trigger.Response(success=False, message=str(error))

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
        terms = *flags, asked.tolerance, asked.take_off, asked.land
        goal = Goal(
            lambda frame: self._waypoints(asked.waypoints, frame), *terms, reorder=asked.reorder
        )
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
            _waypoint_at(self._poses.in_frame(each.pose, frame))._replace(
                use_yaw=each.use_yaw, dwell=each.dwell, name=each.name
            )
            for each in waypoints
        ]


def _waypoint_at(pose: Pose) -> Waypoint:
    """A waypoint that is only passed through."""
    return Waypoint(messages.point_of(pose), messages.quaternion_of(pose.orientation))


def _check(asked: Navigate.Goal) -> None:
    check_waypoint_count(len(asked.waypoints) or asked.return_home)
    check_tolerance(asked.tolerance)


def _result(ending: Ending) -> Navigate.Result:
    code = code_of(ending.error) if ending.error else 0
    return Navigate.Result(error_code=code, error_msg=ending.remark, skipped=ending.skipped)
