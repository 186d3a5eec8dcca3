"""Splits a mission into sorties that one battery is estimated to last for."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from grid_planner import MotionSettings
from grid_planner.compiled import Array
from grid_planner.validator import Validator
from offload_core.codes import InvalidRequest
from offload_flight.battery import CLIMBING_SECONDS
from offload_planner.missions.visits import Visit, stretches


class Sorties:
    """Fills each sortie in turn, which makes the fewest for one order. Home is the first visit.

    `leg` gives the path between two visits, by their indices, and is asked for each many times.
    """

    def __init__(
        self,
        validator: Validator,
        visits: Sequence[Visit],
        leg: Callable[[int, int], Array],
        limits: MotionSettings,
    ) -> None:
        self._validator, self._limits, self._leg = validator, limits, leg
        self.visits = [visits[0]._replace(dwell=0.0), *visits[1:]]

    def seconds(self, order: Sequence[int]) -> float:
        """The endurance that a flight through those visits uses up."""
        legs = list(itertools.starmap(self._leg, itertools.pairwise(order)))
        *_, last = stretches(self._validator, [self.visits[n] for n in order], legs, self._limits)
        climbs = (np.diff(leg[:, 2:], axis=0).clip(0).sum() for leg in legs)
        return last.ended + CLIMBING_SECONDS * float(sum(climbs))

    def split(self, order: Sequence[int], budget: float) -> list[list[int]]:
        """Sorties from home to home, through `order`, each of at most `budget` seconds."""
        sorties, left = [], list(order)
        while left:
            # `seconds` grows with the count, so halve the range that a cheap bound leaves.
            counts = range(1, self._most(left, budget) + 1)
            fits = bisect.bisect(counts, budget, key=lambda n: self.seconds([0, *left[:n], 0]))
            if not fits:
                raise InvalidRequest(self._too_far(left, budget))
            sorties.append([0, *left[:fits], 0])
            left = left[fits:]
        return sorties

    def _most(self, order: Sequence[int], budget: float) -> int:
        """No more of them than this fit, even in straight lines at top speed."""
        seconds, visits = 0.0, self.visits
        for count, (last, index) in enumerate(itertools.pairwise([0, *order])):
            seconds += math.dist(visits[last].point, visits[index].point) / self._limits.speed
            seconds += visits[index].dwell
            if seconds > budget:
                return count
        return len(order)

    def _too_far(self, order: Sequence[int], budget: float) -> str:
        minutes = {index: self.seconds([0, index, 0]) / 60 for index in order}
        far = [
            f"{self.visits[index].label} takes {value:.1f}"
            for index, value in minutes.items()
            if 60 * value > budget
        ]
        lead = f"the endurance, less the reserve, is {budget / 60:.1f} minutes; there and back, "
        return lead + "; ".join(far)
