"""The one protocol of everything that runs jobs: this process, another, or a server."""

from __future__ import annotations

import math
import time
from concurrent.futures import Future
from typing import Any, Literal, NamedTuple, Protocol

from grid_planner import Planner
from offload_core.cancellation import Cancellation
from offload_core.jobs import Job

LONGEST_TIMEOUT = 3600.0
MAX_WAYPOINTS = 20_000
LOCAL = "local"
Tier = Literal["edge", "cloud"]
TIERS: tuple[Tier, ...] = ("edge", "cloud")


class Request(NamedTuple):
    """A job, and the terms on which it is wanted."""

    job: Job
    deadline: float  # by time.monotonic()
    urgent: bool = False

    @property
    def seconds_left(self) -> float:
        """Until the deadline."""
        return self.deadline - time.monotonic()


class Answer(NamedTuple):
    """A job's result, and what it took."""

    result: Any  # of the job's `result_type`
    search_seconds: float
    queue_seconds: float = 0.0
    prepared: bool = False


class Backend(Protocol):
    """Something that runs any kind of job."""

    def submit(self, planner: Planner, request: Request, cancel: Cancellation) -> Future[Answer]:
        """Start the job on that planner's map and settings. Neither blocks nor raises.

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
    bytes_sent: int = 0  # so far, with an allowance for headers
    bytes_received: int = 0


class Servers(Protocol):
    """The servers that a drone knows of, which come and go."""

    def statuses(self) -> list[ServerStatus]:
        """How each is now."""

    def backend(self, name: str) -> Backend:
        """One of them. Raises `ServerUnreachable` if it has gone."""
