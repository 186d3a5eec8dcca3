"""How much work a search is: the map monitor's estimate, corrected by experience."""

from __future__ import annotations

import math
from typing import Annotated

import msgspec
import numpy as np

from map_monitor.effort import Effort

# Work is counted in expansions. Setting a search up, and shortening its path, cost this many.
_FIXED_WORK, _WORK_A_CELL = 5000.0, 6.0
_DRIFT = 0.0005  # variance that each weight gains with each search, so that it can follow a new map
_LEAST_NOISE = 0.1
Triple = tuple[float, float, float]


def overhead(effort: Effort) -> float:
    return _FIXED_WORK + _WORK_A_CELL * effort.distance * min(effort.detour, 2.0)


def _inputs(effort: Effort) -> tuple[float, float, Triple]:
    """The uncorrected work, the share of it that is in doubt, and what corrects that share."""
    work = effort.cells + overhead(effort)
    share = effort.cells / work + 0.1
    size, detour = math.log(work / 1e5), math.log(effort.detour - 0.98) + 1.5
    return work, share, (share, share * size, share * detour)


class WorkModel(msgspec.Struct):
    """Bayesian linear regression of log(work ÷ uncorrected work)."""

    weights: Triple = (0.0, 0.0, 0.0)
    covariance: Annotated[tuple[Triple, ...], msgspec.Meta(min_length=3, max_length=3)] = (
        (0.3, 0, 0),
        (0, 0.02, 0),
        (0, 0, 0.03),
    )
    noise: Annotated[float, msgspec.Meta(gt=0, le=10)] = 0.4

    def predict(self, effort: Effort) -> tuple[float, float]:
        """The work, and the standard deviation of its logarithm."""
        work, share, (a, b, c) = _inputs(effort)
        weights = self.weights
        correction = min(max(weights[0] * a + weights[1] * b + weights[2] * c, -9.0), 9.0)
        doubt = share * math.sqrt(self.noise**2 + abs(self.covariance[0][0]))
        return max(work * math.exp(correction), overhead(effort)), doubt

    def learn(self, effort: Effort, expanded: int) -> None:
        work, share, inputs = _inputs(effort)
        x, covariance = (
            np.array(inputs),
            np.array(self.covariance) + _DRIFT * np.diag([1, 0.1, 0.1]),
        )
        surprise = math.log((expanded + overhead(effort)) / work) - x @ self.weights
        spread = covariance @ x
        # The floor keeps tiny searches, which the estimate cannot resolve, from steering it.
        variance = x @ spread + (self.noise * max(share, 0.5)) ** 2
        surprise = float(np.clip(surprise, -3 * variance**0.5, 3 * variance**0.5))
        self.weights = tuple((self.weights + spread * surprise / variance).tolist())
        self.covariance = tuple(
            map(tuple, (covariance - np.outer(spread, spread) / variance).tolist())
        )
        squared = self.noise**2 + 0.08 * share**2 * ((surprise / share) ** 2 - self.noise**2)
        self.noise = min(max(math.sqrt(squared), _LEAST_NOISE), 3.0)
