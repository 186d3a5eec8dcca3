"""How the drone is flown, and how far its pose is trusted."""

from __future__ import annotations

import math
from typing import Annotated

import msgspec

from grid_planner import MotionSettings
from grid_planner.settings import Settings, about
from offload_flight.mavlink.address import Address
from offload_flight.mavlink.frames import LocalFrame

LAG_SECONDS = 0.25  # by which a drone's velocity is taken to lag its setpoint
_SENSING_SECONDS = 0.15  # from something coming into sight to the supervisor knowing of it
# ArduPilot follows 5 m/s³ at most, its corrections included. Past that it overshoots by metres.
_AUTOPILOT_JERK = 3.0
_HOVERING_ERROR, _ERROR_SECONDS = 0.25, 0.25  # an autopilot's: metres, and more for each m/s


class FlightSettings(MotionSettings, frozen=True):
    """How fast the drone flies, and how long it waits. They can be set while it runs."""

    max_deviation: Annotated[
        float, about("This far off its path, it stops and plans again", "m", 0.01, 100)
    ] = 1.0
    goal_tolerance: Annotated[
        float, about("A waypoint is reached once the drone is this near", "m", 0, 100)
    ] = 0.3
    wait_timeout: Annotated[
        float, about("A flight fails after waiting this long", "s", 0.1, 86_400)
    ] = 60.0
    takeoff_height: Annotated[
        float, about("A flight from the ground first climbs this far", "m", 0, 100)
    ] = 1.0
    battery_reserve: Annotated[
        float, about("The drone turns for home in time to land with this charge", "%", 0, 90)
    ] = 20.0
    altitude_offset: Annotated[
        float,
        about(
            "On a site, it is added to the autopilot's altitude; by default it is measured",
            *("m", -1e4, 1e4),
        ),
    ] = -1e4

    def stopping_distance(self, speed: float) -> float:
        """The metres in which the drone brakes from that speed, its lag included."""
        return speed * (
            LAG_SECONDS + self.acceleration / self.jerk + speed / (2 * self.acceleration)
        )

    def speed_to_stop_within(self, metres: float) -> float:
        """The fastest from which the drone stops that far on, for what has just come into sight."""
        lag = LAG_SECONDS + self.acceleration / self.jerk + _SENSING_SECONDS
        return self.acceleration * (
            math.sqrt(lag**2 + 2 * max(metres, 0) / self.acceleration) - lag
        )

    def in_effect(self, *, has_autopilot: bool, sight: float) -> FlightSettings:
        """These, with the vehicle's jerk and margin, and a speed that stops within `sight`."""
        jerk = min(self.jerk, _AUTOPILOT_JERK) if has_autopilot else self.jerk
        speed = min(
            self.speed, msgspec.structs.replace(self, jerk=jerk).speed_to_stop_within(sight)
        )
        margin = self.margin
        if has_autopilot and self.tracking_margin < 0:
            margin = _HOVERING_ERROR + _ERROR_SECONDS * speed
        deviation = max(self.max_deviation, margin)
        return msgspec.structs.replace(
            self, speed=speed, jerk=jerk, tracking_margin=margin, max_deviation=deviation
        )


class AutopilotSettings(Settings, frozen=True):
    """Where the autopilot is, on the link and on the map."""

    autopilot: Annotated[
        str, about("Its MAVLink address, such as tcp:127.0.0.1:5760; with none, `cmd_vel` is used")
    ] = ""
    autopilot_system: Annotated[
        int, about("Its system ID; 0 is the first multicopter that is heard", "", 0, 255)
    ] = 0
    autopilot_origin: Annotated[
        tuple[float, ...], about("Where its local origin is on the map: x, y, z, and perhaps yaw")
    ] = ()
    autopilot_frame: Annotated[
        str, about("The tf frame of that position, if it is not map_frame")
    ] = ""

    def check(self) -> None:
        """Raise `InvalidSetting` if no link could be made with these."""
        Address.parse(self.autopilot)
        LocalFrame.of(self.autopilot_origin)


class PoseSettings(Settings, frozen=True):
    """Which frame is the drone's, and when its pose is not to be trusted."""

    base_frame: Annotated[str, about("The drone's own frame")] = "base_link"
    pose_timeout: Annotated[float, about("A pose older than this is stale", "s", 0.01, 3600)] = 1.0
    pose_jump: Annotated[
        float, about("A lasting jump this large is an estimator reset", "m", 0.1, 1e6)
    ] = 2.0
