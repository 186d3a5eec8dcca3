"""What every kind of vehicle is told, and what it tells of itself."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple, Protocol

from grid_planner import Motion
from offload_flight.pose_track import Fix

LANDING_SPEED = 0.5  # m/s; no autopilot is slower by default


class Manoeuvre(enum.IntEnum):
    """What an order asks for."""

    FLY = 0
    TAKE_CONTROL = 1  # from the pilot or another mode, and hover
    TAKE_OFF = 2  # arm, and climb to the setpoint
    LAND = 3
    RELEASE = 4  # leave it hovering, to its own failsafes


class Phase(enum.IntEnum):
    """Where a vehicle is between take-off and landing."""

    AIRBORNE = 0
    ON_GROUND = 1
    TAKING_OFF = 2
    LANDING = 3


class Rates(NamedTuple):
    """The most that a vehicle may be told to do, in m/s and rad/s."""

    speed: float
    climb: float
    descent: float
    yaw: float


class Order(NamedTuple):
    """What to do at this moment. It is given 25 times a second for as long as it holds."""

    manoeuvre: Manoeuvre
    setpoint: Motion
    fix: Fix
    rates: Rates
    epoch: int  # the vehicle's own, as the supervisor last accepted it


class Datum(NamedTuple):
    """What turns an autopilot's latitude, longitude and altitude into a site's metres."""

    latitude: float  # of the site's anchor
    longitude: float
    offset: float = 0.0  # metres, that are added to its altitude
    is_known: bool = False  # that was measured, or given


class Geography(NamedTuple):
    """What an autopilot tells of itself on a site."""

    datum: Datum | None = None  # that its positions are given by
    standing: tuple[float, ...] = ()  # its latitude, longitude and altitude, while it is disarmed
    # Its fence and rally points, as MAV_CMD, param1, latitude and longitude.
    stored: tuple[tuple[float, ...], ...] = ()
    ceiling: float = math.inf  # the z of its fence


class VehicleState(NamedTuple):
    """What a vehicle tells the supervisor. The defaults are those of one that tells nothing."""

    has_autopilot: bool = False
    phase: Phase = Phase.AIRBORNE
    is_obeying: bool = True
    fault: str = ""  # why it cannot be flown now
    refusal: str = ""  # why it has not yet done as it was told
    takeovers: int = 0  # changes of mode that we did not command
    takeover: str = ""  # the last
    resets: int = 0  # jumps of its position, and moves of its origin
    reset: str = ""  # the last
    geography: Geography = Geography()

    @property
    def epoch(self) -> int:
        """It changes with whatever needs the user's consent to go on from."""
        return self.takeovers + self.resets


class Vehicle(Protocol):
    """A drone that the follower steers. One thread calls `obey` or `stop` on every tick."""

    def state(self) -> VehicleState:
        """What it is doing."""

    def obey(self, order: Order) -> None:
        """Carry out an order, or else stop."""

    def stop(self) -> None:
        """Command zero velocity, with no position to go to, unless someone else is flying it."""

    def close(self) -> None:
        """Stop, and leave it in a state that is safe with nobody commanding it."""
