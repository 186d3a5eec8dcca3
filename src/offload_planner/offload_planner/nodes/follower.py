"""Flies `plan` by velocity setpoints. It only runs where it is asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Path
from rclpy.serialization import deserialize_message

from grid_planner import PlanningError
from grid_planner.settings import Settings
from offload_core.ros import messages
from offload_core.ros.parameters import read_settings
from offload_core.ros.runtime import Runtime, subscribe_to_any_durability
from offload_core.settings import FollowerSettings, NodeSettings
from offload_planner.follower import Follower
from offload_planner.nodes.groups import GROUPS
from offload_planner.nodes.poses import Poses

_PERIOD = 0.04


class FollowerNode:
    """It never falls silent: an autopilot leaves offboard mode when setpoints stop."""

    def __init__(
        self, ros_arguments: Sequence[str] = (), defaults: Sequence[Settings] = ()
    ) -> None:
        self._runtime = Runtime(ros_arguments)
        self.node = node = self._runtime.node("path_follower", holds_parameters=True)
        groups = read_settings(node, self._runtime.parameter_files, GROUPS, defaults)
        self._settings, self._frame = groups[FollowerSettings], groups[NodeSettings].map_frame
        self._poses = Poses(self._runtime.node("follower_pose_listener"), groups[NodeSettings])
        self._follower: Follower | None = None
        self._last = b""
        self._setpoints = node.create_publisher(TwistStamped, "cmd_vel", 1)
        self._topic = subscribe_to_any_durability(node, Path, "plan", self._on_plan)
        node.create_timer(_PERIOD, self._steer)
        self._runtime.start()

    def close(self) -> None:
        self._runtime.stop()
        self._follower = None
        self._steer()
        self._runtime.close()

    def _on_plan(self, data: bytes) -> None:
        if data != self._last:
            self._last = data
            path = deserialize_message(data, Path)
            points = messages.points_of(path)
            self._frame = path.header.frame_id or self._frame
            usable = len(points) > 0 and np.isfinite(points).all()
            self._follower = Follower(points, self._settings) if usable else None

    def _steer(self) -> None:
        setpoint = TwistStamped()
        setpoint.header.frame_id = self._frame
        setpoint.header.stamp = self.node.get_clock().now().to_msg()
        # With no planner left, nothing would say that the path had become blocked.
        if self._follower is not None and self.node.count_publishers(self._topic):
            with contextlib.suppress(PlanningError):
                position = messages.point_of(self._poses.drone(self._frame))
                linear = setpoint.twist.linear
                linear.x, linear.y, linear.z = self._follower.velocity(position).tolist()
        self._setpoints.publish(setpoint)
