"""How fast one backend is working just now."""

from __future__ import annotations

import math
from typing import Annotated

import msgspec

_DRIFT = 0.015**2  # variance gained with each request
_MAX_VARIANCE = 1.5
_STEADY_NOISE = 0.08  # even long searches differ in pace by this much


class Pace(msgspec.Struct):
    """How fast one backend searches.

    A Kalman filter on log(seconds an expansion), which jumps when it is surprised.
    """

    level: Annotated[float, msgspec.Meta(ge=-30, le=0)] = math.log(1e-7)
    variance: Annotated[float, msgspec.Meta(gt=0, le=10)] = _MAX_VARIANCE
    unseen: int = 0  # requests since a search that was long enough to tell
    link_excess: float = 0.0  # seconds by which answers have lately come later than the link allows

    @property
    def stddev(self) -> float:
        """The uncertainty of the next search's log(seconds an expansion)."""
        return math.sqrt(self.variance + _STEADY_NOISE**2)

    def age(self) -> None:
        """Grow less sure, as one more request goes by."""
        self.variance = min(self.variance + _DRIFT, _MAX_VARIANCE)
        self.unseen += 1
        self.link_excess *= 0.9

    def learn(self, seconds: float, work: float, overhead: float) -> None:
        """Take in one timed search.

        A short search is mostly overhead, and slips between a busy CPU's other jobs.
        """
        noise = _STEADY_NOISE**2 + (0.6 * overhead / work) ** 2
        surprise = min(max(math.log(seconds / work), -30), 0) - self.level
        jumped = surprise**2 > 9 * (self.variance + noise)
        if jumped:
            self.variance += surprise**2
        gain = self.variance / (self.variance + noise) * (0.8 if jumped else 1.0)
        self.level += gain * surprise
        self.variance = min(self.variance * (1 - gain), _MAX_VARIANCE)
        if work > 2 * overhead:
            self.unseen = 0

    def learn_slower_than(self, seconds: float, work: float) -> None:
        """Take in a search that was cancelled unseen. Only a surprising bound says anything."""
        if seconds > 0 and (surprise := math.log(seconds / work) - self.level) > 0:
            self.level = min(self.level + surprise / 2, 0)
            self.variance = min(self.variance + surprise**2 / 4, _MAX_VARIANCE)
