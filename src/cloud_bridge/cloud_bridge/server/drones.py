"""The drones that a server has heard from: their rate limits, their jobs and their figures."""

from __future__ import annotations

import logging
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

import zenoh

from cloud_bridge.server.map_store import MAX_DRONES
from cloud_bridge.status import DroneStatus
from grid_planner import Cancelled
from offload_core.backend import Answer
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest, Refused

MESSAGES_A_SECOND = 5000  # from one drone, and its largest burst
ABSENT_SECONDS = 300.0
_AWAY_SECONDS, _COMPLAINT_SECONDS = 3.0, 10.0
_log = logging.getLogger(__name__)


@dataclass
class Drone:
    """One drone's share of a server."""

    name: str
    allowance: float = MESSAGES_A_SECOND
    last_heard: float = field(default_factory=time.perf_counter)
    requests: dict[int, Cancellation] = field(default_factory=dict)
    echoes: zenoh.Publisher | None = None
    answered: int = 0
    failed: int = 0
    refused: int = 0
    search_seconds: float = 0.0
    _complained: float = -_COMPLAINT_SECONDS

    def count(self, kind: str, job: Future[Answer]) -> None:
        """Note how a job has ended."""
        if error := job.exception():
            self.count_error(error)
        else:
            self.answered += 1
            self.search_seconds += (seconds := job.result().search_seconds)
            _log.debug("%s: a %s job took %.1f ms", self.name, kind, 1e3 * seconds)

    def count_error(self, error: BaseException) -> None:
        """Note an error that the drone is told of. Refusals are logged, but not in a flood."""
        if not isinstance(error, Refused | InvalidRequest):
            self.failed += not isinstance(error, Cancelled)
            _log.debug("%s: %r", self.name, error)
            return
        self.refused += 1
        if (now := time.monotonic()) - self._complained >= _COMPLAINT_SECONDS:
            self._complained = now
            _log.warning("%s is refused (%d so far): %r", self.name, self.refused, str(error))

    def status(self) -> DroneStatus:
        """Its figures."""
        silent = time.perf_counter() - self.last_heard
        counts = len(self.requests), self.answered, self.failed, self.refused
        return DroneStatus(self.name, silent, *counts, self.search_seconds)


class Drones:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[str, Drone] = {}

    def all(self) -> list[Drone]:
        """From the one that has been quiet longest."""
        with self._lock:
            return list(self._known.values())

    def absent(self) -> list[str]:
        """Those that have been silent for minutes, the longest first."""
        since = time.perf_counter() - ABSENT_SECONDS
        return [drone.name for drone in self.all() if drone.last_heard < since]

    def heard(self, name: str) -> Drone:
        """The drone that has sent a message. Raises `Refused` if it is past its rate limit."""
        now = time.perf_counter()
        with self._lock:
            known = self._known.pop(name, None)
            drone = self._known[name] = known or Drone(name)
            if len(self._known) > MAX_DRONES:
                del self._known[next(iter(self._known))]
            silent, drone.last_heard = max(now - drone.last_heard, 0), now
            drone.allowance = min(drone.allowance + silent * MESSAGES_A_SECOND, MESSAGES_A_SECOND)
            is_allowed = drone.allowance >= 1
            drone.allowance -= is_allowed
        if known is None:
            _log.info("%s is here", name)
        elif silent > _AWAY_SECONDS:
            _log.info("%s is back, after %.0f s of silence", name, silent)
        if not is_allowed:
            error = Refused(f"a drone may send at most {MESSAGES_A_SECOND} messages a second")
            drone.count_error(error)
            raise error
        return drone
