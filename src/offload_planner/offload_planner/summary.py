"""What each place was expected to do for a request, beside what it did."""

from __future__ import annotations

import math
from typing import NamedTuple

from offload_planner.dispatcher import Decision


class Attempt(NamedTuple):
    """Times are seconds, or NaN if there is none."""

    place: str
    predicted_time: float
    predicted_deviation: float
    started_after: float = math.nan
    actual_time: float = math.nan
    finished: bool = False
    search_time: float = math.nan
    expanded: int = 0


def attempts_of(decision: Decision) -> list[Attempt]:
    expected = {name: (f.seconds, f.deviation) for name, f in decision.choice.predictions.items()}
    attempts = {name: Attempt(name, *figures) for name, figures in expected.items()}
    for trial in decision.trials:
        expanded, searched = trial.progress
        seconds, deviation = expected.get(trial.place, (math.nan, math.nan))
        ran = trial.started - decision.began, trial.seconds, trial.answer is not None
        attempts[trial.place] = Attempt(trial.place, seconds, deviation, *ran, searched, expanded)
    return list(attempts.values())
