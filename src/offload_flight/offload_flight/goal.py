"""What a flight is asked to do, and what it tells of itself."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from grid_planner import PlanningError
from offload_core.transforms import Quaternion
from offload_flight.polyline import Point


class Waypoint(NamedTuple):
    """A place to fly to, in metres in the map's frame, and what to do there."""

    position: Point
    orientation: Quaternion = (0.0, 0.0, 0.0, 1.0)
    use_yaw: bool = False
    dwell: float = 0.0  # seconds
    name: str = ""


class Leg(NamedTuple):
    """A planned path to one waypoint."""

    points: Sequence[Point]
    planned_by: str
    seconds: float  # that planning took
    in_ground: float = 0.0  # metres at its start that the map or the sensors put in the ground
    meets_edge: bool = False  # it only goes as far toward its waypoint as the map did
    halts: bool = False  # the drone stops at its end


class Goal(NamedTuple):
    """A whole flight, as a user asked for it."""

    # Gives the waypoints in a frame. It is called once, when the map and the pose are known.
    waypoints: Callable[[str], Sequence[Waypoint]]
    skip_blocked: bool = False
    return_home: bool = False
    urgent: bool = False
    tolerance: float = 0.0  # metres by which a waypoint that cannot be reached may be moved
    take_off: bool = False  # an autopilot on the ground may be armed
    land: bool = False
    keeps_height: bool = False  # fly at the present height, whatever the waypoints' z
    first_is_start: bool = False  # so if the first waypoint is on the ground, fly to above it
    # Legs to the first waypoints that are being planned already. If that fails, so does the flight.
    planned: Future[list[Leg]] | None = None
    reorder: bool = False
    ordered: Future[Sequence[int]] | None = None  # the order of the waypoints, if not their own
    on_board: bool = False  # plan with no use of the link
    emergency: PlanningError | None = None  # why the drone has set itself this goal


class State(str, enum.Enum):
    """What the drone is doing, as `flight_state` reports it."""

    IDLE = "idle"
    PLANNING = "planning"
    FLYING = "flying"
    PAUSED = "paused"
    WAITING = "waiting"
    ARRIVED = "arrived"
    FAILED = "failed"


class Status(NamedTuple):
    """The state, its reason, and how far the flight has still to go."""

    state: State
    reason: str
    waypoint: int = 0
    distance_left: float = 0.0  # metres
    time_left: float = 0.0  # seconds


class Ending(NamedTuple):
    """How a flight ended: with no `error`, it arrived."""

    error: PlanningError | None  # None if the drone arrived
    remark: str  # the error, or how the flight fell short of what was asked; else empty
    skipped: Sequence[int]


class Plan(NamedTuple):
    """What is left of the path, as far as it is clear."""

    frame: str
    points: Sequence[Point]
    orientation: Quaternion | None  # at its end, if that is a waypoint
    leg: Leg | None  # the one that is being flown, unless this is only a way to stop
