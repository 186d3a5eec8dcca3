"""Runs every job, alone or as a mission's leg: it starts, hedges, fails over and learns."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import queue
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from grid_planner import Cancelled
from offload_core.backend import LOCAL, Backend, Servers
from offload_core.cancellation import Cancellation
from offload_core.futures import attempted
from offload_planner.attempt import Attempt
from offload_planner.decision import Decision
from offload_planner.hedged_request import HedgedRequest
from offload_planner.policies.policy import Choice, Situation

_LOSERS_SECONDS = 1.0  # for which attempts that lost may still end, and be learned from
_MAX_LEARNERS = 256
_log = logging.getLogger(__name__)

# Given the requests that are running, the ones to add. It may also `hedge` those.
Assign = Callable[[Sequence[HedgedRequest]], Iterable[HedgedRequest]]
Learn = Callable[[Situation, Choice, Sequence[Attempt]], None]


class SystemClock:
    """The executor's clock. Tests drive one of their own."""

    now = staticmethod(time.monotonic)

    def wait(self, woken: queue.SimpleQueue[None], until: float) -> None:
        """Block until something is put on that queue, or until that time."""
        with contextlib.suppress(queue.Empty):
            woken.get(timeout=min(max(until - self.now(), 0.0), 60.0))


class Executor:
    """Drives requests through the backends. Any number of threads may use it at once."""

    def __init__(self, local: Backend, servers: Servers, clock: SystemClock | None = None) -> None:
        self.local, self.servers, self.clock = local, servers, clock or SystemClock()
        self.observers: list[Callable[[Decision], object]] = []  # they must not block
        self._learners = ThreadPoolExecutor(_MAX_LEARNERS, "learner")

    def backend(self, name: str) -> Backend:
        """The drone's own backend, or a server's. Raises `ServerUnreachable` if that has gone."""
        return self.local if name == LOCAL else self.servers.backend(name)

    def run(
        self, assign: Assign, cancel: Cancellation, period: float = math.inf
    ) -> Iterator[HedgedRequest]:
        """Yield requests as they end, until none is running and `assign` gives no more.

        It runs on the caller's thread, and asks `assign` after every event and `period`. It raises
        `Cancelled` after a cancel, and cancels whatever is still running when it is left.
        """
        woken: queue.SimpleQueue[None] = queue.SimpleQueue()
        cancel.on_set(lambda: woken.put(None))
        launch, running = functools.partial(self._launch, woken), list[HedgedRequest]()
        try:
            while running := [*running, *assign(running)]:
                while not woken.empty():
                    woken.get()
                if cancel.is_set():
                    raise Cancelled("the request was cancelled")
                now = self.clock.now()
                due = min(now + period, *(each.advance(now, launch) for each in running))
                ended = [each for each in running if each.outcome is not None]
                running = [each for each in running if each.outcome is None]
                yield from ended
                if not ended:
                    self.clock.wait(woken, due)
        finally:
            for each in running:
                each.end(Cancelled("the request was cancelled"))

    def run_one(self, request: HedgedRequest, cancel: Cancellation) -> None:
        """Block until one request has its `outcome`, which may be an error or a cancel."""
        waiting = [request]
        with contextlib.suppress(Cancelled):
            list(self.run(lambda _: [waiting.pop()] if waiting else [], cancel))

    def learn(self, decision: Decision, learn: Learn | None, *, at_once: bool = False) -> None:
        """Pass a finished request's attempts to `learn`, and its decision to the observers.

        Another thread does that when the losers have ended; with `at_once` and no loser, this one.
        """

        def tell() -> None:
            deadline = time.monotonic() + _LOSERS_SECONDS
            for attempt in decision.attempts:
                if not attempt.has_ended.wait(deadline - time.monotonic()):
                    attempt.cancel.set()
            attempts = [attempt for attempt in decision.attempts if attempt.ended < math.inf]
            try:
                if learn is not None:
                    learn(decision.situation, decision.choice, attempts)
                for observer in self.observers:
                    observer(decision._replace(attempts=attempts))
            except Exception:
                _log.exception("A decision could not be learned from, or recorded")

        if at_once and all(attempt.ended < math.inf for attempt in decision.attempts):
            tell()
        else:
            self._learners.submit(tell)

    def close(self) -> None:
        """Wait until everything that has ended is learned from."""
        self._learners.shutdown()

    def _launch(self, woken: queue.SimpleQueue[None], name: str, situation: Situation) -> Attempt:
        attempt = Attempt(name, self.clock.now())
        planner, request = situation.map.planner, situation.request
        future = attempted(lambda: self.backend(name).submit(planner, request, attempt.cancel))
        future.add_done_callback(lambda _: attempt.end(future, self.clock.now()))
        future.add_done_callback(lambda _: woken.put(None))
        return attempt
