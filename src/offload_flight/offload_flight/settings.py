"""How the drone is flown, and how far its pose is trusted."""

from __future__ import annotations

from typing import Annotated

from grid_planner.settings import Settings, about

LAG_SECONDS = 0.25  # by which a drone's velocity is taken to lag its setpoint


class FlightSettings(Settings, frozen=True):
    """How fast the drone flies, and how long it waits."""

    speed: Annotated[float, about("The follower's top speed", "m/s", 0.01, 30)] = 1.5
    acceleration: Annotated[float, about("How hard it brakes", "m/s²", 0.01, 30)] = 1.0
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

    def stopping_distance(self, speed: float) -> float:
        """The metres in which the follower brakes from that speed, its lag included."""
        return speed * (LAG_SECONDS + speed / (2 * self.acceleration))


class PoseSettings(Settings, frozen=True):
    """Which frame is the drone's, and when its pose is not to be trusted."""

    base_frame: Annotated[str, about("The drone's own frame")] = "base_link"
    pose_timeout: Annotated[float, about("A pose older than this is stale", "s", 0.01, 3600)] = 1.0
    pose_jump: Annotated[
        float, about("A lasting jump this large is an estimator reset", "m", 0.1, 1e6)
    ] = 2.0
