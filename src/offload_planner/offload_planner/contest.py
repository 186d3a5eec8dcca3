"""Runs one choice: starts each place on time, and takes the first answer that is safe."""

from __future__ import annotations

import contextlib
import logging
import math
import queue
import time
from collections.abc import Callable

from grid_planner import Cancelled, PlanningError, TimedOut
from grid_planner.validator import ANY_HEIGHT, Validator
from map_monitor.keeper import MapState
from offload_core.cancellation import Cancellation
from offload_core.codes import Refused
from offload_core.place import LOCAL, Answer, Place, Request
from offload_planner.policies.policy import Choice, Situation
from offload_planner.trial import Trial

_LOSERS_SECONDS = 1.0
_log = logging.getLogger(__name__)


class Outdated(PlanningError):
    """The map changed during the search, and now blocks the path."""


def check(answer: Answer, request: Request, planned_on: Validator, newest: Validator) -> None:
    """Raise unless the answer is a path for this request that may be flown on the newest map."""
    points, start, goal = answer.route.points, request.start, request.goal
    if len(points) >= 2 and points.shape[1] == max(len(start), len(goal)):
        ends = (*points[0].tolist()[: len(start)], *points[-1].tolist()[: len(goal)])
        # Over a flat map, a path has no business outside the heights of its ends.
        given = (*start[2:], *goal[2:])
        heights = (min(given), max(given)) if given and newest.grid.flat else ANY_HEIGHT
        if ends == (*start, *goal) and newest.is_safe(points, heights):
            return
    if newest is not planned_on:
        raise Outdated("the map changed during the search")
    raise PlanningError("the path that came back is not safe on this map")


class Contest:
    """The places that are due at once start as it is made."""

    def __init__(
        self,
        newest: Callable[[], MapState],
        situation: Situation,
        choice: Choice,
        place: Callable[[str], Place],
    ) -> None:
        self._planner, self._request = situation.map.planner, situation.request
        self._newest, self._validator = newest, situation.map.validator
        self._place, self._watched = place, choice.watched
        self._ended: queue.SimpleQueue[Trial | None] = queue.SimpleQueue()
        self.trials: list[Trial] = []
        now = time.monotonic()
        self._due = {name: now + delay for name, delay in choice.starts.items()}
        self._sample: Trial | None = None
        self._sample_ends = math.inf
        self._start_due(now)
        if choice.sample_seconds and LOCAL in self._due:
            self._sample = self._start(LOCAL)
            self._sample_ends = now + choice.sample_seconds

    def winner(self, cancel: Cancellation) -> Trial:
        """Blocks. When a place fails, the next that is waiting starts at once."""
        cancel.on_set(lambda: self._ended.put(None))
        try:
            while True:
                until = min(self._request.deadline, self._sample_ends, *self._due.values())
                trial = self._next_to_end(until)
                now = time.monotonic()
                if cancel.is_set():
                    raise Cancelled("the request was cancelled")
                if trial and not (trial.error and trial.cancel.is_set()):
                    if self._is_good(trial):
                        return trial
                    self._replace(trial, now)
                if now >= self._request.deadline:
                    raise TimedOut("no path was found within the request's timeout")
                self._start_due(now)
        finally:
            for trial in self.trials:
                if trial.ended == math.inf and (trial.place != self._watched or cancel.is_set()):
                    trial.cancel.set()

    def wait_for_losers(self) -> list[Trial]:
        """Every trial that has ended, after a short wait for the losers."""
        deadline = time.monotonic() + _LOSERS_SECONDS
        while time.monotonic() < deadline and any(t.ended == math.inf for t in self.trials):
            self._next_to_end(deadline)
        for trial in self.trials:
            if trial.ended == math.inf:
                trial.cancel.set()
        return [trial for trial in self.trials if trial.ended < math.inf]

    def _start_due(self, now: float) -> None:
        for name in [name for name, at in self._due.items() if at <= now]:
            del self._due[name]
            if name == LOCAL and self._sample:
                self._sample, self._sample_ends = None, math.inf  # it simply carries on
            else:
                self._start(name)
        if self._sample and now >= self._sample_ends:
            self._sample.cancel.set()
            self._sample, self._sample_ends = None, math.inf

    def _replace(self, failed: Trial, now: float) -> None:
        if self._due:
            self._due[min(self._due, key=self._due.__getitem__)] = now
        elif all(trial.ended < math.inf for trial in self.trials) and self._ended.empty():
            raise failed.error or PlanningError()

    def _start(self, name: str) -> Trial:
        trial = Trial(
            name, lambda: self._place(name), self._planner, self._request, self._ended.put
        )
        self.trials.append(trial)
        return trial

    def _next_to_end(self, until: float) -> Trial | None:
        with contextlib.suppress(queue.Empty):
            return self._ended.get(timeout=max(until - time.monotonic(), 0))
        return None

    def _is_good(self, trial: Trial) -> bool:
        if trial.answer:
            planned_on, newest = self._validator, self._newest().validator
            try:
                check(trial.answer, self._request, planned_on, newest)
            except Outdated:
                raise
            except PlanningError as error:
                if trial.place == LOCAL:  # in a process of its own, it may lag a map behind
                    raise Outdated(str(error)) from None
                _log.error("%s: %s", trial.place, error)
                trial.answer, trial.error = None, error
        # What the drone itself finds wrong with a request, no server will put right.
        if trial.error and trial.place == LOCAL and not isinstance(trial.error, Refused):
            raise trial.error
        return trial.error is None
