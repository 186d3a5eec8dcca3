"""The follower's node: `vouch` in, commands to a vehicle out."""

from __future__ import annotations

import logging

import numpy as np
from geometry_msgs.msg import TwistStamped
from offload_interfaces import msg
from rclpy.node import Node

from grid_planner import PlanningError
from grid_planner.trajectory.spline import COLUMNS
from offload_core.ros import messages
from offload_core.ros.clock import Ticker
from offload_core.transforms import parts_of, yaw_of
from offload_flight.follower import Follower, Vouch
from offload_flight.nodes.poses import Poses
from offload_flight.polyline import Point
from offload_flight.vehicles.vehicle import Manoeuvre, Rates, Vehicle
from offload_flight.vehicles.velocity import VelocityVehicle

VOUCH_TOPIC = "supervisor/vouch"
_PERIOD = 0.04
_log = logging.getLogger(__name__)


class FollowerNode:
    """Commands a vehicle 25 times a second, even to stop. With no `vehicle`, it is on `cmd_vel`.

    Setpoints are in the map's frame, but a `vehicle` gets them in `frame`.
    """

    def __init__(
        self, node: Node, poses: Poses, frame: str, vehicle: Vehicle | None = None
    ) -> None:
        self._poses, self._clock, self._frame = poses, poses.clock, frame
        self._has_own_frame = vehicle is not None
        if vehicle is None:
            self._setpoints = node.create_publisher(TwistStamped, "cmd_vel", 1)
        self._vehicle = vehicle or VelocityVehicle(self._publish)
        self._follower = Follower(self._vehicle, poses.fix)
        self._is_vouched, self._complaint = False, ""
        self._ticker = Ticker(self._clock, _PERIOD, self._steer)
        self.start = self._ticker.start
        node.create_subscription(msg.Vouch, VOUCH_TOPIC, self._on_vouch, 1)

    def close(self) -> None:
        """Stop the drone, and command it no more."""
        self._ticker.close()
        self._vehicle.close()

    def is_supervised(self) -> bool:
        """Whether a supervisor has a flight in hand."""
        return self._follower.is_supervised(self._clock.now())

    def _on_vouch(self, message: msg.Vouch) -> None:
        age = self._clock.ros_time() - messages.seconds_of(message.header.stamp)
        try:
            vouch = self._vouch_of(message)
        except (PlanningError, ValueError) as error:
            vouch = None
            self._complain(str(error))
        self._follower.accept(vouch, message.supervisor, self._clock.now(), age)
        if self._is_vouched != (vouch is not None):  # a stop does not wait for the next tick
            self._is_vouched = vouch is not None
            self._ticker.wake()

    def _vouch_of(self, message: msg.Vouch) -> Vouch | None:
        rows, frame = np.array(message.setpoints).reshape(-1, len(COLUMNS)), message.header.frame_id
        if not len(rows):
            return None
        if not self._has_own_frame:
            self._frame = frame
        elif frame != self._frame and message.manoeuvre != Manoeuvre.RELEASE:
            transform = self._poses.transform(self._frame, frame)
            rows[:, 1:10] = (rows[:, 1:10].reshape(-1, 3) @ transform[:3, :3].T).reshape(-1, 9)
            rows[:, 1:4] += transform[:3, 3]
            rows[:, 10] += yaw_of(parts_of(transform)[1])
        terms = Rates(*message.rates.tolist()), message.leash, Manoeuvre(message.manoeuvre)
        return Vouch(self._frame, rows.tolist(), *terms, message.epoch)

    def _steer(self) -> bool:
        complaint = self._follower.steer(self._clock.now())
        if self._is_vouched:
            self._complain(complaint)
        return True

    def _complain(self, complaint: str) -> None:
        if complaint and not self._complaint:
            _log.warning("Holding: %s", complaint)
        self._complaint = complaint

    def _publish(self, velocity: Point, yaw_rate: float) -> None:
        setpoint = TwistStamped(header=messages.header(self._frame, self._clock.ros_time()))
        linear = setpoint.twist.linear
        linear.x, linear.y, linear.z = velocity
        setpoint.twist.angular.z = yaw_rate
        self._setpoints.publish(setpoint)
