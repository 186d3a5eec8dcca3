"""When each backend would finish a search, and how sure that is."""

from __future__ import annotations

import functools
import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from cloud_bridge.client.map_sync import LARGEST_CARRIED_BYTES
from grid_planner import Planner
from map_monitor.effort_maps import EffortMaps
from offload_core.backend import LOCAL, ServerStatus
from offload_core.jobs import Job
from offload_core.jobs.job import Effort
from offload_planner import stored
from offload_planner.attempt import Attempt
from offload_planner.prediction.pace import Pace
from offload_planner.prediction.work import Work, WorkModel, overhead

FILE_NAME = "adaptive.json"
_SAVE_SECONDS = 30.0
_MAX_BACKENDS = 256
_LOCAL_DELAY, _REMOTE_DELAY = 0.0002, 0.0012  # seconds of hand-overs between threads
_RETRANSMIT_SECONDS = 0.03  # that QUIC waits beyond a round trip before it sends again
_UNKNOWN_MBPS = 2.0
_BUILD_SECONDS_A_BYTE = 2e-7
_USUAL_SERVER = math.log(4e-8)  # seconds an expansion
_PREPARED_WORK = -1.5  # log of the share of work that is assumed to remain on a prepared map


class Forecast(msgspec.Struct, frozen=True):
    """Seconds, and the standard deviations that go with them."""

    seconds: float  # in all
    deviation: float
    search: float
    work_stddev: float  # relative; shared by all backends that do the same search
    pace_stddev: float  # relative
    link: float  # all that is not searching or queueing
    link_stddev: float
    queue: float


def _forecast(work: Work, pace: Pace, link: float, link_stddev: float, queue: float) -> Forecast:
    search = work.amount * math.exp(pace.level)
    pace_stddev = pace.stddev
    link += pace.link_excess
    deviation = math.hypot(search * work.stddev, search * pace_stddev, link_stddev, queue)
    seconds = search + link + queue
    return Forecast(seconds, deviation, search, work.stddev, pace_stddev, link, link_stddev, queue)


class Learned(msgspec.Struct):
    """What `adaptive.json` holds."""

    version: Literal[1]
    plain: WorkModel
    prepared: WorkModel
    paces: dict[str, Pace]


class Predictor:
    """Forecasts how long each backend would take.

    Work depends on the request and pace on the backend, so a search teaches about all backends.
    """

    def __init__(self, folder: Path) -> None:
        self.efforts = EffortMaps()
        self._file = folder / FILE_NAME
        fresh = Learned(1, WorkModel(), WorkModel(weights=(_PREPARED_WORK, 0, 0)), {})
        self._learned = stored.load(self._file, Learned) or fresh
        for pace in self._learned.paces.values():
            pace.variance, pace.link_excess = max(pace.variance, 0.1), 0.0  # loads have changed
        self._learned.paces.setdefault(LOCAL, Pace())
        self._lock = threading.Lock()
        self._saved, self._unsaved = time.monotonic(), False

    def pace(self, backend: str) -> Pace:
        """A backend's pace. A new server is taken as usual, and no slower than the drone."""
        paces = self._learned.paces
        return paces.get(backend) or Pace(min(paces[LOCAL].level, _USUAL_SERVER))

    def effort(self, planner: Planner, job: Job) -> Effort:
        """How much work a job is on that map."""
        return job.effort(functools.partial(self.efforts.estimate, planner))

    def forecast(self, effort: Effort, server: ServerStatus | None) -> Forecast:
        """When a server would finish that much work; or with None, the drone."""
        learned = self._learned
        if server is None:
            return _forecast(
                learned.plain.predict(effort), self.pace(LOCAL), _LOCAL_DELAY, 0.0, 0.0
            )
        is_prepared = server.prepared and server.unsynced_bytes <= LARGEST_CARRIED_BYTES
        model = learned.prepared if is_prepared else learned.plain
        pace, (link, stddev) = self.pace(server.name), _link_seconds(server)
        stddev += abs(pace.link_excess)
        return _forecast(model.predict(effort), pace, link, stddev, server.queue_wait)

    def learn(
        self, effort: Effort, attempts: Sequence[Attempt], servers: Sequence[ServerStatus]
    ) -> None:
        """Learn from one request's answers, and from how far its cancelled searches got."""
        answers = {
            attempt.answer.prepared: attempt.answer for attempt in attempts if attempt.answer
        }
        fixed = overhead(effort)
        statuses = {server.name: server for server in servers}
        with self._lock:
            for pace in self._learned.paces.values():
                pace.age()
            for prepared, answer in answers.items() if effort.is_search else ():
                model = self._learned.prepared if prepared else self._learned.plain
                model.learn(effort, effort.weight * answer.result.expanded)
            for attempt in attempts:
                expanded, seconds = effort.weight * attempt.progress[0], attempt.progress[1]
                pace = self.pace(attempt.backend)
                server = statuses.get(attempt.backend)
                link = _link_seconds(server)[0] if server else _LOCAL_DELAY
                if attempt.answer and seconds > 0:
                    pace.learn(seconds, expanded + fixed, fixed)
                    excess = attempt.seconds - seconds - attempt.answer.queue_seconds - link
                    # One retransmission says little of the next request.
                    limit = 0.002 + 0.1 * link + abs(pace.link_excess)
                    pace.link_excess += 0.3 * (min(max(excess, -limit), limit) - pace.link_excess)
                elif expanded and seconds > 0:
                    pace.learn(seconds, expanded + fixed / 3, fixed / 3)  # it shortened no path
                elif (
                    server and not server.prepared and False in answers and attempt.cancel.is_set()
                ):
                    searched = attempt.seconds - link - server.queue_wait
                    work = effort.weight * answers[False].result.expanded + fixed
                    pace.learn_slower_than(searched, work)
                else:
                    continue
                self._keep(attempt.backend, pace)
            self._unsaved = True
        if time.monotonic() - self._saved > _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        """Write what has been learned to disk, if any of it is new."""
        with self._lock:
            snapshot = msgspec.convert(msgspec.to_builtins(self._learned), Learned)
            unsaved = self._unsaved
            self._unsaved = False
            self._saved = time.monotonic()
        if unsaved:
            stored.save(self._file, snapshot)

    def close(self) -> None:
        """Save, and stop saving."""
        self.save()
        self.efforts.wait()

    def _keep(self, backend: str, pace: Pace) -> None:
        paces = self._learned.paces
        paces[backend] = pace
        if len(paces) > _MAX_BACKENDS:  # servers behind a router come and go under new names
            del paces[max(paces.keys() - {LOCAL}, key=lambda name: paces[name].unseen)]


def _link_seconds(server: ServerStatus) -> tuple[float, float]:
    rtt = server.recent_rtt_ms / 1e3
    seconds = rtt + _REMOTE_DELAY
    stddev = 0.0005 + 0.03 * rtt + 0.3 * abs(server.rtt_ms / 1e3 - rtt)
    if server.loss_percent > 0:  # not if it is unknown
        lost = min(server.loss_percent / 100, 0.9)
        again = 1.5 * rtt + _RETRANSMIT_SECONDS
        seconds, stddev = seconds + again * lost / (1 - lost), stddev + again * lost / (1 - lost)
    if server.unsynced_bytes:
        mbps = server.speed_mbps if server.speed_mbps > 0 else _UNKNOWN_MBPS
        sync = server.unsynced_bytes * (8e-6 / mbps + _BUILD_SECONDS_A_BYTE)
        sync += 3 * rtt if server.unsynced_bytes > LARGEST_CARRIED_BYTES else 0
        seconds, stddev = seconds + sync, stddev + sync / 2
    return seconds, stddev
