"""How a drone may move, and how it is moving."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

from grid_planner.maps.lines import Vector
from grid_planner.settings import Settings, about

STILL: Vector = (0.0, 0.0, 0.0)
USUAL_MARGIN = 0.1  # metres
_STEP, _WIDEST_WINDOW = 0.05, 20  # seconds between knots, and how many are averaged


class MotionSettings(Settings, frozen=True):
    """The limits that every trajectory keeps to."""

    speed: Annotated[float, about("The top speed", "m/s", 0.01, 30)] = 1.5
    acceleration: Annotated[
        float, about("In speeding up, braking and turning together", "m/s²", 0.01, 30)
    ] = 1.0
    jerk: Annotated[float, about("How fast acceleration may change", "m/s³", 0.1, 1000)] = 10.0
    climb_rate: Annotated[float, about("The fastest climb", "m/s", 0.01, 30)] = 2.5
    descent_rate: Annotated[float, about("The fastest descent", "m/s", 0.01, 30)] = 1.5
    yaw_rate: Annotated[float, about("The fastest turn; 0 keeps the heading", "rad/s", 0, 30)] = 1.0
    tracking_margin: Annotated[
        float,
        about("Room beyond robot_radius for the drone to stray in; −1 is by vehicle", "m", -1, 100),
    ] = -1.0

    @property
    def margin(self) -> float:
        """The tracking margin in metres, where no vehicle has said what it needs."""
        return self.tracking_margin if self.tracking_margin >= 0 else USUAL_MARGIN


class Window(NamedTuple):
    """The moving average that limits jerk.

    Acceleration can change by at most twice its limit, and the average spreads that over its span.
    It keeps every other limit, since a mean of allowed velocities or accelerations is allowed too.
    """

    step: float  # seconds
    knots: int

    @staticmethod
    def of(limits: MotionSettings) -> Window:
        """The shortest that keeps those limits."""
        span = 2 * limits.acceleration / limits.jerk
        knots = min(max(math.ceil(span / _STEP - 1e-9), 1), _WIDEST_WINDOW)
        return Window(max(span / knots, _STEP / 2), knots)

    @property
    def lag(self) -> float:
        """The seconds by which the average trails what it averages."""
        return (self.knots + 1) * self.step / 2

    @property
    def shift(self) -> float:
        """The metres by which it moves a point, for each m/s² of acceleration there."""
        return self.step**2 * (self.knots**2 + 3) / 24


class Motion(NamedTuple):
    """A drone's state at one moment, in metres, seconds and radians."""

    position: Vector
    velocity: Vector = STILL
    acceleration: Vector = STILL
    yaw: float | None = None  # anticlockwise from x; None is whichever way it sets off
    yaw_rate: float = 0.0
