"""A battery's charge, and how fast it has been falling."""

from __future__ import annotations

import collections
import math
import threading

import numpy as np

from grid_planner.compiled import Array

# Of hovering, that each metre of climb costs besides its time: half of the work against gravity,
# over the power to hover, for rotors that drive the air at 5 m/s.
CLIMBING_SECONDS = 0.1
_WINDOWS = 15.0, 90.0  # seconds; a rise in the drain is soon believed, and a fall is not
_LEAST_SECONDS, _SPACING = 3.0, 0.25
_SWAP = 0.1  # a rise that is another battery


class Battery:
    """Charges are shares of a full one. Any thread may call it."""

    def __init__(self) -> None:
        self._samples: collections.deque[tuple[float, float]] = collections.deque()
        self._lock = threading.Lock()
        self._newest, self.drain = (0.0, math.nan), 0.0  # a second

    def add(self, charge: float, now: float) -> None:
        """Take a reading, unless it is unknown: outside 0 to 1, or a 0 that was never filled in."""
        if not 0 <= charge <= 1 or (charge == 0 and not self._samples):
            return
        with self._lock:
            samples, has_risen = self._samples, charge > self._newest[1] + _SWAP
            self._newest = now, charge
            if has_risen:
                samples.clear()
                self.drain = 0.0
            if samples and now - samples[-1][0] < _SPACING:
                return
            samples.append(self._newest)
            while now - samples[0][0] > _WINDOWS[1]:
                samples.popleft()
            if now - samples[0][0] >= _LEAST_SECONDS:
                times, charges = (np.array(samples) - self._newest).T
                recent = (times >= -window for window in _WINDOWS)
                self.drain = max(0.0, *(_fall(times[some], charges[some]) for some in recent))

    def charge(self, now: float) -> float:
        """NaN before any reading. If readings cease, it goes on falling as it did."""
        heard, charge = self._newest
        return charge - self.drain * (now - heard)


def _fall(times: Array, charges: Array) -> float:
    return -float(np.polyfit(times, charges, 1)[0]) if np.ptp(times) >= _LEAST_SECONDS else 0.0
