"""One request on its way through the backends that were chosen for it."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from grid_planner import Cancelled, PlanningError, TimedOut
from offload_core.backend import LOCAL, Answer
from offload_core.codes import BadAnswer, Refused
from offload_planner.attempt import Attempt
from offload_planner.policies.policy import Choice, Situation, Start

_log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """A request's answer, and the backend that gave it."""

    answer: Answer
    planned_by: str


class HedgedRequest:
    """Starts each backend when it is due or another fails, and takes the first good answer.

    It does nothing until the executor calls `advance`, and never waits.
    """

    def __init__(self, situation: Situation, choice: Choice, now: float) -> None:
        self.situation, self.choice, self.began = situation, choice, now
        self.attempts: list[Attempt] = []
        self.outcome: Outcome | PlanningError | None = None
        self._due = sorted(choice.starts, key=lambda start: start.after)
        self._open: dict[Attempt, Start] = {}  # those not yet judged, nor given up

    def hedge(self, backend: str) -> None:
        """Start one more backend at once."""
        self._due.insert(0, Start(backend))

    def is_on(self, backend: str) -> bool:
        """Whether that backend is working on it."""
        return any(attempt.backend == backend for attempt in self._open)

    def advance(self, now: float, launch: Callable[[str, Situation], Attempt]) -> float:
        """Judge the attempts that have ended, and start those that are due.

        Returns the time at which it must be called again, if no attempt ends before.
        """
        for attempt in sorted(self._open, key=attrgetter("ended")):
            if self.outcome is None and attempt.ended < math.inf:
                self._judge(attempt)
        deadline = self.situation.request.deadline
        if self.outcome is None and now >= deadline:
            self.end(TimedOut("no path was found within the request's timeout"))
        if self.outcome is not None:
            return now
        while self._due and self.began + self._due[0].after <= now:
            start = self._due.pop(0)
            if start.give_up_after == math.inf:  # it needs no later start
                self._due = [later for later in self._due if later.backend != start.backend]
            running = next((each for each in self._open if each.backend == start.backend), None)
            if running is None:
                self.attempts.append(running := launch(start.backend, self.situation))
            self._open[running] = start
        times = [deadline, *(self.began + start.after for start in self._due[:1])]
        for attempt, start in list(self._open.items()):
            if (limit := attempt.started + start.give_up_after) > now:
                times.append(limit)
            else:
                del self._open[attempt]
                attempt.cancel.set()
        return min(times)

    def end(self, outcome: Outcome | PlanningError) -> None:
        """Settle the request, and cancel the attempts that are no longer wanted."""
        self.outcome = outcome
        for attempt, start in self._open.items():
            if not start.may_finish or isinstance(outcome, Cancelled):
                attempt.cancel.set()

    def _judge(self, attempt: Attempt) -> None:
        del self._open[attempt]
        if answer := attempt.answer:
            try:
                self.situation.request.job.check(answer.result, self.situation.map.validator)
            except BadAnswer as error:
                attempt.answer, attempt.error = None, error.with_traceback(None)
                if attempt.backend != LOCAL:
                    _log.warning("%s: %s", attempt.backend, error)
            else:
                self.end(Outcome(answer, attempt.backend))
                return
        assert attempt.error is not None
        # What the drone itself finds wrong with a request, no server will put right.
        is_final = attempt.backend == LOCAL and not isinstance(attempt.error, Refused)
        if is_final or not (self._due or self._open):
            self.end(attempt.error)
        elif self._due:
            self._due[0] = self._due[0]._replace(after=0.0)
