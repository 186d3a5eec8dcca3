"""How much work a search is: the map monitor's estimate, corrected by experience."""

from __future__ import annotations

import math
from typing import Annotated

import msgspec

from map_monitor.effort import Triple
from offload_core.jobs.job import Effort

# Work is counted in expansions. Setting a search up, and shortening its path, cost this many.
_FIXED_WORK, _WORK_A_CELL = 5000.0, 6.0
# Variance that each weight gains with each search, so that it can follow a new map.
_DRIFT = ((5e-4, 0.0, 0.0), (0.0, 5e-5, 0.0), (0.0, 0.0, 5e-5))
_LEAST_NOISE = 0.1


class Work(msgspec.Struct, frozen=True):
    """A search's size in expansions, and the standard deviation of its logarithm."""

    amount: float
    stddev: float  # the standard deviation of its logarithm


def overhead(effort: Effort) -> float:
    """What a search costs besides its expansions, counted as so many more of them."""
    return _FIXED_WORK + _WORK_A_CELL * effort.distance * min(effort.detour, 2.0)


def _inputs(effort: Effort, fixed: float) -> tuple[float, float, Triple]:
    """The uncorrected work, the share of it that is in doubt, and what corrects that share."""
    work = effort.cells + fixed
    share = effort.cells / work + 0.1
    size = math.log(work / 1e5)
    detour = math.log(effort.detour - 0.98) + 1.5
    return work, share, (share, share * size, share * detour)


def _dot(a: Triple, b: Triple) -> float:
    """The dot product, without the cost of making arrays."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _plus(a: Triple, b: Triple, times: float) -> Triple:
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


class WorkModel(msgspec.Struct):
    """Corrects estimates of work by experience.

    Bayesian linear regression of log(work ÷ uncorrected work).
    """

    weights: Triple = (0.0, 0.0, 0.0)
    covariance: Annotated[tuple[Triple, ...], msgspec.Meta(min_length=3, max_length=3)] = (
        (0.3, 0, 0),
        (0, 0.02, 0),
        (0, 0, 0.03),
    )
    noise: Annotated[float, msgspec.Meta(gt=0, le=10)] = 0.4

    def predict(self, effort: Effort) -> Work:
        """The work that a search of that estimate will take."""
        if not effort.is_search:
            return Work(effort.cells + overhead(effort), self.noise)
        work, share, inputs = _inputs(effort, fixed := overhead(effort))
        amount = work * math.exp(min(max(_dot(self.weights, inputs), -9.0), 9.0))
        stddev = share * math.sqrt(self.noise**2 + abs(self.covariance[0][0]))
        return Work(max(amount, fixed), stddev)

    def learn(self, effort: Effort, expanded: float) -> None:
        """Take in how many cells a search of that estimate really expanded."""
        work, share, inputs = _inputs(effort, fixed := overhead(effort))
        covariance = [
            _plus(row, drift, 1.0) for row, drift in zip(self.covariance, _DRIFT, strict=True)
        ]
        surprise = math.log((expanded + fixed) / work) - _dot(self.weights, inputs)
        spread = (
            _dot(covariance[0], inputs),
            _dot(covariance[1], inputs),
            _dot(covariance[2], inputs),
        )
        # The floor keeps tiny searches, which the estimate cannot resolve, from steering it.
        variance = abs(_dot(inputs, spread)) + (self.noise * max(share, 0.5)) ** 2
        surprise = min(max(surprise, -3 * variance**0.5), 3 * variance**0.5)
        self.weights = _plus(self.weights, spread, surprise / variance)
        self.covariance = tuple(
            _plus(row, spread, -own / variance) for row, own in zip(covariance, spread, strict=True)
        )
        squared = self.noise**2 + 0.08 * share**2 * ((surprise / share) ** 2 - self.noise**2)
        self.noise = min(max(math.sqrt(squared), _LEAST_NOISE), 3.0)
