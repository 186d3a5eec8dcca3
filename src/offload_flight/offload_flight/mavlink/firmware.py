"""Where ArduPilot and PX4 differ."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from pymavlink.dialects.v20 import ardupilotmega as mavlink


class Firmware(NamedTuple):
    """A mode is the `custom_mode` of a heartbeat."""

    name: str
    modes: Mapping[int, str]
    guided: int  # the mode that obeys setpoints
    land: int
    hold: int  # the mode to leave it in, once nobody sends setpoints
    estimator: str  # the message with its estimator's health
    bad_flags: int  # in that message
    ratios: tuple[str, ...]  # its fields that reach 1 when measurements are being rejected
    has_take_off: bool  # if not, it follows setpoints off the ground
    is_polled: bool  # for its heartbeat, since it will not send that faster
    fence_parameters: tuple[str, ...]  # the last two are its radius and height, from home

    def mode_name(self, mode: int) -> str:
        """What a pilot calls that mode."""
        return self.modes.get(mode, f"mode {mode}")

    def fence_cylinder(self, parameters: Mapping[str, float]) -> tuple[float, float]:
        """The metres from home, across and up, beyond which its fence acts."""
        is_on, *kinds, radius, height = (parameters.get(n, 0) for n in self.fence_parameters)
        bits = int(kinds[0] if kinds else 0b11) * bool(is_on)
        return radius * bool(bits & 2) or math.inf, height * (bits & 1) or math.inf

    def mode_parameters(self, mode: int) -> tuple[int, ...]:
        """Those of `MAV_CMD_DO_SET_MODE`."""
        parts = (mode >> 16 & 255, mode >> 24) if self is PX4 else (mode,)
        return mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED, *parts


def _px4_mode(main: int, sub: int = 0) -> int:
    return main << 16 | sub << 24


_PX4_MAIN = {1: "MANUAL", 2: "ALTITUDE", 3: "POSITION", 5: "ACRO", 6: "OFFBOARD", 7: "STABILIZED"}
_PX4_AUTO = {2: "TAKEOFF", 3: "HOLD", 4: "MISSION", 5: "RETURN", 6: "LAND", 20: "DESCEND"}
_GPS_GLITCHING = 1 << 15

ARDUPILOT = Firmware(
    name="ArduPilot",
    modes={
        number: entry.name.removeprefix("COPTER_MODE_")
        for number, entry in mavlink.enums["COPTER_MODE"].items()
    },
    guided=mavlink.COPTER_MODE_GUIDED,
    land=mavlink.COPTER_MODE_LAND,
    hold=mavlink.COPTER_MODE_GUIDED,  # LOITER would obey a throttle stick that is left low
    estimator="EKF_STATUS_REPORT",
    bad_flags=mavlink.EKF_CONST_POS_MODE | mavlink.EKF_UNINITIALIZED | _GPS_GLITCHING,
    ratios=("velocity_variance", "pos_horiz_variance", "pos_vert_variance"),
    has_take_off=True,
    is_polled=False,
    fence_parameters=("FENCE_ENABLE", "FENCE_TYPE", "FENCE_RADIUS", "FENCE_ALT_MAX"),
)
PX4 = Firmware(
    name="PX4",
    modes={_px4_mode(main): name for main, name in _PX4_MAIN.items()}
    | {_px4_mode(4, sub): name for sub, name in _PX4_AUTO.items()},
    guided=_px4_mode(6),
    land=_px4_mode(4, 6),
    hold=_px4_mode(4, 3),
    estimator="ESTIMATOR_STATUS",
    bad_flags=mavlink.ESTIMATOR_GPS_GLITCH,  # it claims a constant position whenever it is at rest
    ratios=("vel_ratio", "pos_horiz_ratio", "pos_vert_ratio"),
    has_take_off=False,
    is_polled=True,
    fence_parameters=("GF_ACTION", "GF_MAX_HOR_DIST", "GF_MAX_VER_DIST"),
)
FIRMWARES = {mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: ARDUPILOT, mavlink.MAV_AUTOPILOT_PX4: PX4}
