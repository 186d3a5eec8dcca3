"""What an autopilot has lately said, and whether it can be flown by that."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from offload_flight.mavlink.firmware import PX4
from offload_flight.mavlink.link import HEARTBEAT_TIMEOUT, Link
from offload_flight.polyline import Point

# It is under the second after which PX4 leaves OFFBOARD, so no setpoint of ours can undo that.
_SILENCE = 0.7
_STALE, _ASK_EVERY, _POLL_EVERY = 2.5, 1.0, 0.1  # seconds
_RATES = {  # a second
    "HEARTBEAT": 10,
    "LOCAL_POSITION_NED": 25,
    "ATTITUDE": 25,
    "EXTENDED_SYS_STATE": 5,
    "SYS_STATUS": 1,
}
_ESTIMATOR_RATE = 5
_JUMP, _LONGEST_STEP = 0.5, 0.5  # metres that its velocity does not explain, within seconds
_SOLVED = {
    "attitude": mavlink.EKF_ATTITUDE,
    "velocity": mavlink.EKF_VELOCITY_HORIZ,
    "position": mavlink.EKF_POS_HORIZ_REL | mavlink.EKF_POS_HORIZ_ABS,
    "height": mavlink.EKF_POS_VERT_ABS | mavlink.EKF_POS_VERT_AGL,
}


class Telemetry:
    """The newest message of each kind. Times are seconds by `now`."""

    def __init__(self, link: Link, now: Callable[[], float]) -> None:
        self._link, self._now = link, now
        self._newest: dict[str, tuple[Any, float]] = {}
        self._heard = self._asked = self._polled = self._answered = -math.inf
        self._is_back = False  # a heartbeat has come since the last silence
        self._is_set_up = False
        self.resets, self.reset = 0, ""
        self.parameters: dict[str, float] = {}

    def __getitem__(self, kind: str) -> Any:
        return self._newest.get(kind, (None,))[0]

    def age(self, kind: str) -> float:
        """The seconds since a message of that kind came."""
        return self._now() - self._newest.get(kind, (None, -math.inf))[1]

    def add(self, message: Any) -> None:
        """Take a message that has just come."""
        kind, now = message.get_type(), self._now()
        self._is_back = kind == "HEARTBEAT" or (self._is_back and self._is_talking())
        self._heard, last = now, self[kind]
        if kind == "COMMAND_ACK" and message.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
            self._answered = now
        if kind == "PARAM_VALUE":
            self.parameters[message.param_id] = self._value_of(message)
        if last is not None and kind == "LOCAL_POSITION_NED":
            self._check_step(last, message)
        elif last is not None and kind == "GPS_GLOBAL_ORIGIN" and _origin(last) != _origin(message):
            self.note_reset("the autopilot's origin has moved")
        if kind != "STATUSTEXT" or message.severity <= mavlink.MAV_SEVERITY_WARNING:
            self._newest[kind] = message, now

    def ask(self) -> None:
        """Now and then, ask for what does not come by itself, or has stopped coming."""
        firmware, now = self._link.firmware, self._now()
        if firmware and firmware.is_polled and now - self._polled >= _POLL_EVERY:
            self._polled = now
            self._link.request("HEARTBEAT")
        if firmware is None or now - self._asked < _ASK_EVERY:
            return
        self._asked, rates = now, _RATES | {firmware.estimator: _ESTIMATOR_RATE}
        for kind, rate in rates.items():
            if not self._is_set_up or self.age(kind) > 3 / rate:
                self._link.request(kind, rate)
        self._is_set_up = self._is_set_up or self["COMMAND_ACK"] is not None
        for kind in ("GPS_GLOBAL_ORIGIN", "HOME_POSITION"):
            self._link.request(kind)

    @property
    def is_heard(self) -> bool:
        """Whether its mode is known to be the one in its last heartbeat."""
        return self._is_back and self._is_talking() and self.age("HEARTBEAT") <= HEARTBEAT_TIMEOUT

    @property
    def is_armed(self) -> bool:
        """By its last heartbeat."""
        heartbeat = self["HEARTBEAT"]
        return bool(heartbeat and heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)

    @property
    def is_on_ground(self) -> bool:
        """Whether it is disarmed, or has found that it has landed."""
        state = self["EXTENDED_SYS_STATE"]
        is_landed = state is not None and state.landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND
        return is_landed or not self.is_armed

    @property
    def position(self) -> Point:
        """North, east and down. It is known unless there is a `fault`."""
        return _position(self["LOCAL_POSITION_NED"])

    def fault(self) -> str:
        """Why it cannot be flown; empty if it can."""
        firmware = self._link.firmware
        if firmware is None or not self.is_heard:
            return self._link.silence()
        if self.age(firmware.estimator) <= _STALE:
            report = self[firmware.estimator]
            if missing := [name for name, flags in _SOLVED.items() if not report.flags & flags]:
                return f"the autopilot's estimator has no {' or '.join(missing)}"
            if report.flags & firmware.bad_flags or any(
                getattr(report, name) >= 1 for name in firmware.ratios
            ):
                return (
                    "the autopilot's estimator is unhealthy: its sensors disagree, or have failed"
                )
        for kind in (firmware.estimator, "LOCAL_POSITION_NED", "ATTITUDE", "EXTENDED_SYS_STATE"):
            if self.age(kind) > _STALE:
                return f"the autopilot does not send {kind}"
        return ""

    def note_reset(self, cause: str) -> None:
        """Count a break in its positions."""
        self.resets, self.reset = self.resets + 1, cause

    def _is_talking(self) -> bool:
        """One that answers polls shows by that whether it still hears us, too."""
        is_polled = self._polled > -math.inf and self._answered > -math.inf
        return self._now() - (self._answered if is_polled else self._heard) <= _SILENCE

    def _check_step(self, last: Any, message: Any) -> None:
        seconds = (message.time_boot_ms - last.time_boot_ms) / 1e3
        if seconds < -_STALE:
            self._is_set_up = False
            self.note_reset("the autopilot has restarted")
        elif abs(seconds) <= _LONGEST_STEP:
            speeds = last.vx + message.vx, last.vy + message.vy, last.vz + message.vz
            due = [at + v * seconds / 2 for at, v in zip(_position(last), speeds, strict=True)]
            if (jump := math.dist(due, _position(message))) > _JUMP:
                self.note_reset(f"the autopilot's position has jumped by {jump:.1f} m")

    def _value_of(self, parameter: Any) -> float:
        if self._link.firmware is PX4 and parameter.param_type != mavlink.MAV_PARAM_TYPE_REAL32:
            # PX4 puts a whole number's own bytes in the float.
            return int(struct.unpack("<i", struct.pack("<f", parameter.param_value))[0])
        return float(parameter.param_value)


def _position(message: Any) -> Point:
    return message.x, message.y, message.z


def _origin(message: Any) -> tuple[int, int, int]:
    return message.latitude, message.longitude, message.altitude
