"""The one protocol of everything that can plan: this machine, a server, or a ROS action."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Literal, NamedTuple, Protocol

from grid_planner import Planner, Route
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest

MOST_TOLERANCE = 1e5
LOCAL = "local"
Tier = Literal["edge", "cloud"]
TIERS: tuple[Tier, ...] = ("edge", "cloud")


class Request(NamedTuple):
    start: Sequence[float]
    goal: Sequence[float]
    deadline: float  # by time.monotonic()
    urgent: bool = False
    shorten: bool = True
    tolerance: float = 0.0  # metres; the drone moves the goal within it before any place is asked

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()


def check_tolerance(metres: float) -> None:
    """Raise `InvalidRequest` unless a user's request may have that tolerance."""
    if not 0 <= metres <= MOST_TOLERANCE:
        raise InvalidRequest(f"tolerance must be from 0 to {MOST_TOLERANCE:g} m, not {metres}")


class Answer(NamedTuple):
    route: Route
    search_seconds: float
    queue_seconds: float = 0.0
    prepared: bool = False


class Place(Protocol):
    def submit(self, planner: Planner, request: Request, cancel: Cancellation) -> Future[Answer]:
        """Start planning on that planner's map and settings. Neither blocks nor raises.

        The future ends with an `Answer` or a `PlanningError`, and promptly after a cancel.
        """


class ServerStatus(NamedTuple):
    """All that a decision needs to know of a server. A figure that is not known is NaN."""

    name: str
    tier: Tier
    reachable: bool = False
    rtt_ms: float = math.nan
    recent_rtt_ms: float = math.nan  # of the last few probes, unsmoothed
    loss_percent: float = math.nan  # of round trips
    speed_mbps: float = math.nan
    mos: float = 1.0
    queue_wait: float = 0.0  # seconds
    cores: int = 1
    free_cores: int = 1
    unsynced_bytes: int = 0
    prepared: bool = False
    problem: str = ""  # why it is not reachable, or cannot take the map


class Servers(Protocol):
    """The servers that a drone knows of, which come and go."""

    def statuses(self) -> list[ServerStatus]: ...

    def place(self, status: ServerStatus) -> Place: ...
