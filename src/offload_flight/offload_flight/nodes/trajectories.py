"""Publishes `trajectory`, on a thread of its own: a long one takes rclpy tens of milliseconds."""

from __future__ import annotations

import math
import time

import numpy as np
from geometry_msgs.msg import Quaternion, Transform, Twist, Vector3
from rclpy.node import Node
from trajectory_msgs.msg import MultiDOFJointTrajectory, MultiDOFJointTrajectoryPoint

from offload_core.ros import messages
from offload_core.ros.clock import RosClock, Ticker
from offload_core.ros.subscriptions import LATCHED
from offload_flight.setpoint import Setpoint

_STEP, _MOST_POINTS = 0.1, 300  # seconds between points, unless that makes more than these
_BUSY_SHARE = 0.1  # of the time, at most


class TrajectoryPublisher:
    """Publishes the newest trajectory that it has been shown, from `start` until `close`."""

    def __init__(self, node: Node, clock: RosClock, frame: str, joint: str) -> None:
        self._clock, self._joint = clock, joint
        self._publisher = node.create_publisher(MultiDOFJointTrajectory, "trajectory", LATCHED)
        self._newest: tuple[Setpoint | None, str, float] = None, frame, clock.ros_time()
        self._published: object = None
        self._due = -math.inf
        self._ticker = Ticker(clock, _STEP, self._publish)
        self.start = self._ticker.start

    def close(self) -> None:
        """Publish what is still to be, and no more."""
        self._ticker.close()
        self._publish()

    @property
    def setpoint(self) -> Setpoint | None:
        """The one that is being flown."""
        return self._newest[0]

    def show(self, setpoint: Setpoint | None, frame: str) -> None:
        """Publish a setpoint's trajectory, or an empty one, unless that has been done."""
        if setpoint is not self._newest[0]:
            began = self._clock.ros_time() - (setpoint.time if setpoint else 0.0)
            self._newest = setpoint, frame or self._newest[1], max(began, 0.0)
            self._ticker.wake()

    def _publish(self) -> bool:
        setpoint, frame, stamp = newest = self._newest
        if newest is self._published:
            return False
        if setpoint is not None and (began := time.monotonic()) < self._due:
            return True
        header = messages.header(frame, stamp)
        message = MultiDOFJointTrajectory(header=header, joint_names=[self._joint])
        if setpoint is not None:
            duration = setpoint.trajectory.duration
            times = np.linspace(0, duration, min(math.ceil(duration / _STEP) + 1, _MOST_POINTS))
            message.points = list(map(_point, setpoint.trajectory.sample(times).tolist()))
            self._due = began + (time.monotonic() - began) / _BUSY_SHARE
        self._publisher.publish(message)
        self._published = newest
        return False


def _point(row: list[float]) -> MultiDOFJointTrajectoryPoint:
    position, velocity, acceleration = (messages.vector(row[first:]) for first in (1, 4, 7))
    facing = Quaternion(z=math.sin(row[10] / 2), w=math.cos(row[10] / 2))
    return MultiDOFJointTrajectoryPoint(
        transforms=[Transform(translation=position, rotation=facing)],
        velocities=[Twist(linear=velocity, angular=Vector3(z=row[11]))],
        accelerations=[Twist(linear=acceleration)],
        time_from_start=messages.duration(row[0]),
    )
