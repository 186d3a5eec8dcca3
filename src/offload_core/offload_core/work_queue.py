"""Runs jobs on a few threads: urgent ones first, and fairly among those who ask."""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from grid_planner import Cancelled, Planner, TimedOut
from offload_core.backend import LOCAL, Answer, Request
from offload_core.cancellation import Cancellation
from offload_core.codes import Refused, as_planning_error
from offload_core.futures import settle

MAX_QUEUED = 4096
MAX_QUEUED_EACH = 256

Runner = Callable[[Planner, Request, Cancellation], Any]


def run_job(planner: Planner, request: Request, cancel: Cancellation) -> Any:
    """Run a request's job on this thread, and return its result."""
    return request.job.run(planner, request.seconds_left, cancel)


@dataclass(eq=False)
class _Entry:
    owner: str
    planner: Callable[[], Planner]
    request: Request
    cancel: Cancellation
    future: Future[Answer] = field(default_factory=Future)
    arrived: float = field(default_factory=time.perf_counter)


class WorkQueue:
    """Runs jobs on this machine's cores.

    A `Backend`. The next job is that of the waiting owner who has had least time.
    """

    def __init__(self, workers: int, run: Runner = run_job) -> None:
        self.workers, self._run = workers, run
        self._changed = threading.Condition()
        self._waiting: dict[tuple[bool, str], collections.deque[_Entry]] = {}
        self._running: set[_Entry] = set()
        self._served: dict[str, float] = {}  # seconds, for owners who are ahead of `_floor`
        self._floor = 0.0
        self._queued = 0
        self._usual_seconds = 0.0
        self._closed = False
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(workers)]
        for thread in self._threads:
            thread.start()

    def submit(self, planner: Planner, request: Request, cancel: Cancellation) -> Future[Answer]:
        """Queue a job on that planner. Neither blocks nor raises."""
        return self.submit_for(LOCAL, lambda: planner, request, cancel)

    def submit_for(
        self, owner: str, planner: Callable[[], Planner], request: Request, cancel: Cancellation
    ) -> Future[Answer]:
        """Queue a job in that owner's turn.

        `planner` is called on the worker, so it may be slow.
        """
        job = _Entry(owner, planner, request, cancel)
        line = (not request.urgent, owner)
        with self._changed:
            limit = None
            if self._closed:
                limit = "the planner is shutting down"
            elif len(self._waiting.get(line, ())) >= MAX_QUEUED_EACH:
                limit = f"{MAX_QUEUED_EACH} requests of this drone are already queued"
            elif self._queued >= MAX_QUEUED:
                limit = f"{MAX_QUEUED} requests are already queued"
            else:
                self._waiting.setdefault(line, collections.deque()).append(job)
                self._queued += 1
                self._changed.notify()
        if limit:
            job.future.set_exception(Refused(limit))
        cancel.on_set(lambda: self._withdraw(line, job))
        return job.future

    @property
    def free_workers(self) -> int:
        """How many more jobs would start at once."""
        return max(self.workers - len(self._running) - self._queued, 0)

    @property
    def load(self) -> tuple[int, int]:
        """How many jobs are running, and how many are waiting."""
        return len(self._running), self._queued

    def load_for(self, owner: str) -> tuple[float, int]:
        """Seconds that its next job would wait for others', and the workers they leave free."""
        with self._changed:
            lines = [len(jobs) for line, jobs in self._waiting.items() if line[1] != owner]
            free = self.workers - sum(job.owner != owner for job in self._running) - sum(lines)
        # Each other owner gets one turn first.
        return (
            (0.0, free)
            if free > 0
            else ((len(lines) + 0.5) * self._usual_seconds / self.workers, 0)
        )

    def close(self) -> None:
        """Cancel every job, and wait for the workers to end."""
        with self._changed:
            self._closed = True
            jobs = [*self._running, *(job for line in self._waiting.values() for job in line)]
            self._changed.notify_all()
        for job in jobs:
            job.cancel.set()
        for thread in self._threads:
            thread.join()

    def _withdraw(self, line: tuple[bool, str], job: _Entry) -> None:
        with self._changed:
            if job not in self._waiting.get(line, ()):
                return
            self._remove(line, job)
        settle(job.future, Cancelled("the request was cancelled while it was queued"))

    def _remove(self, line: tuple[bool, str], job: _Entry) -> None:
        self._waiting[line].remove(job)
        self._queued -= 1
        if not self._waiting[line]:
            del self._waiting[line]

    def _next(self) -> _Entry | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed:
                return None
            served = self._served
            line = min(self._waiting, key=lambda line: (line[0], served.get(line[1], 0.0)))
            job = self._waiting[line][0]
            self._remove(line, job)
            self._running.add(job)
            # Time spent idle earns no credit, or a newcomer could shut the others out.
            if line[0]:
                self._floor = max(self._floor, served.get(job.owner, 0.0))
            if len(served) > MAX_QUEUED:
                served.clear()
            return job

    def _work(self) -> None:
        while job := self._next():
            began = time.perf_counter()
            outcome = self._attempt(job)
            spent = time.perf_counter() - began
            with self._changed:
                self._running.remove(job)
                self._served[job.owner] = max(self._served.get(job.owner, 0), self._floor) + spent
                self._usual_seconds += 0.1 * (spent - self._usual_seconds)
            settle(job.future, outcome)
            del job, outcome  # or an idle worker would keep an old map alive

    def _attempt(self, job: _Entry) -> Answer | Exception:
        if job.request.seconds_left <= 0:
            return TimedOut("the request's time ran out while it was queued")
        try:
            planner = job.planner()
            prepared = planner.prepared
            ready = time.perf_counter()
            result = self._run(planner, job.request, job.cancel)
        except Cancelled as cancelled:
            cancelled.seconds = time.perf_counter() - ready
            return cancelled
        except Exception as error:
            return as_planning_error(error)
        return Answer(result, time.perf_counter() - ready, ready - job.arrived, prepared)
