"""Runs one choice: starts each place on time, and takes the first answer that is safe."""

from __future__ import annotations

import contextlib
import logging
import math
import queue
import time
from collections.abc import Callable, Mapping

from grid_planner import Cancelled, Planner, PlanningError, TimedOut
from map_monitor.keeper import MapKeeper
from offload_core.cancellation import Cancellation
from offload_core.codes import Refused
from offload_core.place import LOCAL, Answer, Place, Request
from offload_planner.trial import Trial

_LOSERS_SECONDS = 1.0
_log = logging.getLogger(__name__)


class Outdated(PlanningError):
    """The map changed during the search, and now blocks the path."""


def check(answer: Answer, request: Request, planned_on: Planner, newest: Planner) -> None:
    """Raise unless the answer is a path for this request that may be flown on the newest map."""
    points, start, goal = answer.route.points, request.start, request.goal
    if len(points) >= 2:
        ends = (*points[0].tolist()[: len(start)], *points[-1].tolist()[: len(goal)])
        if ends == (*start, *goal) and newest.is_safe(points):
            return
    if newest is not planned_on:
        raise Outdated("the map changed during the search")
    raise PlanningError("the path that came back is not safe on this map")


class Contest:
    def __init__(
        self, maps: MapKeeper, planner: Planner, request: Request, place: Callable[[str], Place]
    ) -> None:
        self._maps, self._planner, self._request, self._place = maps, planner, request, place
        self._ended: queue.SimpleQueue[Trial | None] = queue.SimpleQueue()
        self.trials: list[Trial] = []

    def run(
        self,
        starts: Mapping[str, float],
        cancel: Cancellation,
        sample_seconds: float = 0.0,
        watched: str | None = None,
    ) -> Trial:
        """The winner. When a place fails, the next that is waiting starts at once."""
        began = time.monotonic()
        due = {place: began + delay for place, delay in starts.items()}
        sample, sample_ends = None, math.inf
        cancel.on_set(lambda: self._ended.put(None))
        try:
            while True:
                now = time.monotonic()
                if cancel.is_set():
                    raise Cancelled("the request was cancelled")
                if now >= self._request.deadline:
                    raise TimedOut("no path was found within the request's timeout")
                for place in [place for place, at in due.items() if at <= now]:
                    del due[place]
                    if place == LOCAL and sample and not sample.cancel.is_set():
                        sample, sample_ends = None, math.inf  # it simply carries on
                    else:
                        self._start(place)
                if sample_seconds:
                    sample, sample_ends, sample_seconds = (
                        self._start(LOCAL),
                        now + sample_seconds,
                        0,
                    )
                if sample and now >= sample_ends:
                    sample.cancel.set()
                    sample_ends = math.inf
                trial = self._next_to_end(min(self._request.deadline, sample_ends, *due.values()))
                if trial is None or (trial.error and trial.cancel.is_set()):
                    continue
                if self._is_good(trial):
                    return trial
                if (
                    not due
                    and trial.error
                    and all(t.ended < math.inf for t in self.trials)
                    and self._ended.empty()
                ):
                    raise trial.error
                if due:
                    due[min(due, key=due.__getitem__)] = now
        finally:
            for trial in self.trials:
                if trial.ended == math.inf and (trial.place != watched or cancel.is_set()):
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
            newest = self._maps.current().planner
            try:
                check(trial.answer, self._request, self._planner, newest)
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
