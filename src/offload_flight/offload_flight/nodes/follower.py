"""The follower's node: `vouch` in, `cmd_vel` out. It only runs where it is asked for."""

from __future__ import annotations

import logging

from geometry_msgs.msg import TwistStamped
from offload_interfaces import msg
from rclpy.node import Node

from grid_planner import PlanningError
from offload_core.ros import messages
from offload_core.ros.clock import Ticker
from offload_flight.follower import STOP, Follower, Vouch
from offload_flight.nodes.poses import Poses
from offload_flight.polyline import Point
from offload_flight.settings import FlightSettings

VOUCH_TOPIC = "supervisor/vouch"
_PERIOD = 0.04
_SILENCE = "the supervisor has stopped vouching, or its clock is behind ours"
_log = logging.getLogger(__name__)


class FollowerNode:
    """Publishes a setpoint 25 times a second, even a zero: an autopilot leaves offboard without."""

    def __init__(self, node: Node, poses: Poses, settings: FlightSettings, frame: str) -> None:
        self._poses, self._clock, self._frame = poses, poses.clock, frame
        self._follower = Follower(settings)
        self._end: list[Point] = []
        self._complaint = ""
        self._setpoints = node.create_publisher(TwistStamped, "cmd_vel", 1)
        self._ticker = Ticker(self._clock, _PERIOD, self._steer)
        self.start = self._ticker.start
        node.create_subscription(msg.Vouch, VOUCH_TOPIC, self._on_vouch, 1)

    def close(self) -> None:
        """Stop the drone, and publish no more."""
        self._ticker.close()
        self._publish(STOP)

    def _on_vouch(self, message: msg.Vouch) -> None:
        values = iter(message.points)
        points = list(zip(values, values, values, strict=False))
        self._frame = message.header.frame_id or self._frame
        age = self._clock.ros_time() - messages.seconds_of(message.header.stamp)
        vouch = Vouch(self._frame, points, message.room)
        self._follower.accept(vouch, message.supervisor, self._clock.now(), age)
        if points[-1:] != self._end:  # a stop or a cut does not wait for the next tick
            self._end = points[-1:]
            self._ticker.wake()

    def _steer(self) -> bool:
        velocity, now, complaint = STOP, self._clock.now(), ""
        try:
            if self._follower.may_move(now):
                velocity = self._follower.velocity(self._poses.fix(self._frame).position, now)
            elif self._end:
                contested = now <= self._follower.contested_until
                complaint = "two supervisors are flying this drone" if contested else _SILENCE
        except PlanningError as error:
            complaint = str(error)
        finally:
            self._publish(velocity)
        if complaint and not self._complaint:
            _log.warning("Holding: %s", complaint)
        self._complaint = complaint
        return True

    def _publish(self, velocity: Point) -> None:
        setpoint = TwistStamped(header=messages.header(self._frame, self._clock.ros_time()))
        linear = setpoint.twist.linear
        linear.x, linear.y, linear.z = velocity
        self._setpoints.publish(setpoint)
