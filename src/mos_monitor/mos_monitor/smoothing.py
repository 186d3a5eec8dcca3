"""Exponential smoothing of samples that come at uneven times."""

from __future__ import annotations

import math


class Smoothed:
    """A running mean that forgets.

    s += α (x − s), with α = 1 − exp(−ΔT / τ). NaN until the first sample.
    """

    def __init__(self, time_constant: float) -> None:
        self._time_constant = time_constant
        self._last, self._count = -math.inf, 0
        self.value = math.nan

    def add(self, sample: float, at: float) -> None:
        """Take a sample that was made at that time, in seconds."""
        alpha = 1 - math.exp(-max(at - self._last, 0) / self._time_constant)
        self._last, self._count = at, self._count + 1
        # A plain mean at first, or the first sample would weigh as much as all of τ.
        alpha = max(alpha, 1 / self._count)
        self.value = sample if self._count == 1 else self.value + alpha * (sample - self.value)
