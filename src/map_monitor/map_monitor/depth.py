"""The offloading paper's prediction of a path's length, from the map's occupancy."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import Literal

import msgspec

FILE_NAME = "depth.json"


class DepthModel(msgspec.Struct, frozen=True):
    """Predicts a path's length.

    Depth is the straight line × (intercept + slope × occupancy in %), as in the paper.
    """

    version: Literal[1] = 1
    slope: float = 0.007
    intercept: float = 0.9893

    def predict(self, straight_cells: float, occupancy: float) -> float:
        """The length in cells, for a straight line of that many and an occupancy in %."""
        depth = straight_cells * max(self.intercept + self.slope * occupancy, 0.0)
        return depth if math.isfinite(depth) else 0.0

    def refitted(self, occupancies: Sequence[float], stretches: Sequence[float]) -> DepthModel:
        """The model that fits those samples.

        Least squares on path length ÷ straight line. One occupancy fits only the intercept.
        """
        if max(occupancies) - min(occupancies) < 1e-9:
            intercept = statistics.fmean(stretches) - self.slope * occupancies[0]
            return DepthModel(slope=self.slope, intercept=intercept)
        slope, intercept = statistics.linear_regression(occupancies, stretches)
        return DepthModel(slope=slope, intercept=intercept)
