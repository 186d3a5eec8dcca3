"""Publishes what an autopilot tells: `odom`, `battery_state`, `home` and `vehicle_state`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from offload_interfaces import msg
from rclpy.node import Node
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import BatteryState

from offload_core.ros import messages
from offload_core.ros.clock import RosClock, Ticker
from offload_core.ros.subscriptions import LATCHED
from offload_flight.mavlink.address import Address
from offload_flight.mavlink.autopilot import Autopilot
from offload_flight.mavlink.frames import LocalFrame
from offload_flight.mavlink.link import Link
from offload_flight.nodes.vehicle_state import DATUM_TOPIC, STATE_TOPIC, datum_of, state_message
from offload_flight.settings import AutopilotSettings

_PERIOD, _REPEAT = 0.04, 0.2  # seconds between looks at the state, and between equal reports
_JITTER, _DRIFT = 0.1, 1e-4  # seconds by which a message may be late, and the clocks part meanwhile
_NO_VOLTAGE = 65_535


class AutopilotNode:
    """Owns the link to an autopilot, whose positions it gives in `frame`."""

    def __init__(
        self, node: Node, clock: RosClock, settings: AutopilotSettings, frame: str, base_frame: str
    ) -> None:
        self._clock, self._frame, self._base_frame = clock, frame, base_frame
        self.link = Link(Address.parse(settings.autopilot), settings.autopilot_system)
        self.vehicle = Autopilot(self.link, LocalFrame.of(settings.autopilot_origin), clock.now)
        self._odometry = node.create_publisher(Odometry, "odom", 1)
        self._battery = node.create_publisher(BatteryState, "battery_state", 1)
        self._homes = node.create_publisher(PoseStamped, "home", LATCHED)
        self._states = node.create_publisher(msg.VehicleState, STATE_TOPIC, 1)
        self._home: object = None
        self._offset = math.inf  # of ROS time from the autopilot's
        self._told: tuple[object, float] = None, -math.inf
        self._ticker = Ticker(clock, _PERIOD, self._publish_state)
        self.link.listeners.append(self._on_message)
        node.create_subscription(
            msg.Datum, DATUM_TOPIC, lambda datum: self.vehicle.set_datum(datum_of(datum)), 1
        )

    def start(self) -> None:
        """Connect, and begin to report."""
        self.link.start()
        self._ticker.start()

    def close(self) -> None:
        """Disconnect, and report no more."""
        self._ticker.close()
        self.link.close()

    def _publish_state(self) -> bool:
        state, now = self.vehicle.state(), self._clock.now()
        if state != self._told[0] or now - self._told[1] >= _REPEAT:
            self._told, message = (state, now), state_message(state)
            message.header = self._header()
            self._states.publish(message)
        return True

    def _on_message(self, message: Any) -> None:
        kind, told, place = message.get_type(), self.vehicle.telemetry, self.vehicle.georeference
        if kind == "LOCAL_POSITION_NED" and place.is_placed and told.age("ATTITUDE") < _REPEAT * 5:
            self._publish_odometry(message, told["ATTITUDE"])
        elif kind == "SYS_STATUS":
            self._publish_battery(message)
        elif kind == "HOME_POSITION" and (home := place.home()) and home != self._home:
            self._home, pose = home, messages.pose_stamped(home, self._frame)
            pose.header = self._header()
            self._homes.publish(pose)

    def _publish_odometry(self, place: Any, attitude: Any) -> None:
        local = self.vehicle.georeference.frame
        rates = attitude.rollspeed, -attitude.pitchspeed, -attitude.yawspeed
        # The two are sent at different moments, and a far point moves a long way in between.
        late = min(max((place.time_boot_ms - attitude.time_boot_ms) / 1e3, -_JITTER), _JITTER)
        turn = local.attitude(attitude.roll, attitude.pitch, attitude.yaw)
        turn *= Rotation.from_rotvec(np.multiply(rates, late))
        header = messages.header(self._frame, self._stamp(place.time_boot_ms / 1e3))
        odometry = Odometry(header=header, child_frame_id=self._base_frame)
        pose, twist = odometry.pose.pose, odometry.twist.twist
        pose.position = messages.point(local.to_map((place.x, place.y, place.z)))
        pose.orientation = messages.quaternion(turn.as_quat())
        velocity = turn.apply(local.swap((place.vx, place.vy, place.vz)), inverse=True)
        twist.linear, twist.angular = messages.vector(velocity), messages.vector(rates)
        self._odometry.publish(odometry)

    def _stamp(self, since_boot: float) -> float:
        """The ROS time of one of the autopilot's, going by the message that came soonest."""
        if self._clock.simulated and abs(self._clock.ros_time() - since_boot) < _JITTER:
            return since_boot  # the simulator's clock is the autopilot's own
        offset = self._clock.ros_time() - since_boot
        self._offset = min(max(self._offset + _DRIFT, offset - _JITTER), offset)
        return max(since_boot + self._offset, 0.0)

    def _publish_battery(self, status: Any) -> None:
        """MAVLink marks what it does not know with −1 or the largest value, and ROS with NaN."""
        unknown = ("temperature", "charge", "capacity", "design_capacity")
        battery = BatteryState(header=self._header(), **dict.fromkeys(unknown, math.nan))
        battery.present = status.voltage_battery not in (0, _NO_VOLTAGE)
        battery.voltage = status.voltage_battery / 1e3 if battery.present else math.nan
        battery.current = (
            math.nan if status.current_battery == -1 else -status.current_battery / 100
        )
        is_known = status.battery_remaining >= 0
        battery.percentage = status.battery_remaining / 100 if is_known else math.nan
        self._battery.publish(battery)

    def _header(self) -> Any:
        return messages.header(self._frame, self._clock.ros_time())
