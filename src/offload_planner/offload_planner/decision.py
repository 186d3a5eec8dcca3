"""The record of one request, for the log and the `decision` topic."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from grid_planner import PlanningError, Route
from offload_planner.attempt import Attempt
from offload_planner.hedged_request import HedgedRequest, Outcome
from offload_planner.policies.policy import Choice, Situation

MISSION = "mission"  # in place of a policy, for each of a mission's jobs


class AttemptSummary(NamedTuple):
    """What one backend was expected to do, and did. Times are seconds, or NaN if there is none."""

    place: str  # the backend, under the name that the log's column and the message's field have
    predicted_time: float
    predicted_deviation: float
    started_after: float = math.nan
    actual_time: float = math.nan
    finished: bool = False
    search_time: float = math.nan
    expanded: int = 0


class Decision(NamedTuple):
    """What was known, chosen and tried for one request, and how it ended."""

    time: float  # by time.time()
    began: float  # by the executor's clock
    policy: str
    situation: Situation
    choice: Choice
    outcome: Outcome | PlanningError
    decision_seconds: float
    total_seconds: float
    attempts: Sequence[Attempt]

    @staticmethod
    def of(
        request: HedgedRequest, policy: str, began: float, now: float, choosing: float
    ) -> Decision:
        """The record of a request that has just ended, and took `choosing` seconds to decide."""
        assert request.outcome is not None
        parts = request.situation, request.choice, request.outcome
        return Decision(time.time(), began, policy, *parts, choosing, now - began, request.attempts)

    def route(self, outcome: Outcome) -> Route:
        """What there is to show of its answer."""
        return self.situation.request.job.route_of(outcome.answer.result)

    def summaries(self) -> list[AttemptSummary]:
        """One for each backend that was predicted or tried."""
        expected = self.choice.predictions
        found = {name: AttemptSummary(name, *figures) for name, figures in expected.items()}
        for attempt in self.attempts:
            name, (expanded, searched) = attempt.backend, attempt.progress
            ran = attempt.started - self.began, attempt.seconds, attempt.answer is not None
            seconds, stddev = expected.get(name, (math.nan, math.nan))
            found[name] = AttemptSummary(name, seconds, stddev, *ran, searched, expanded)
        return list(found.values())
