"""What every kind of job provides."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import msgspec
import numpy as np

from grid_planner import Planner, Route
from grid_planner.validator import Validator
from grid_planner.watching import CancelToken


class Effort(msgspec.Struct, frozen=True):
    """How much work a search is expected to be."""

    cells: float  # that it will expand
    distance: float  # in cells, over open ground
    detour: float  # the path's cost over the search's first bound on it; 1 or more
    is_search: bool = True  # between two points; if not, `cells` is taken as it is
    weight: float = 1.0  # the cells that each of its expansions counts as


# The effort of a search between two points.
Estimate = Callable[[Sequence[float], Sequence[float]], Effort]


class Job(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """One unit of work on one map. Its fields cross the link, and their types are checked there.

    So do its result's, which may hold NumPy arrays, and must have `expanded`: the cells searched.
    """

    kind: ClassVar[str]  # its tag on the wire
    result_type: ClassVar[type]

    @property
    def ends(self) -> tuple[Sequence[float], Sequence[float]]:
        """Two points that stand for it in the log, and whose heights span all that it needs."""
        raise NotImplementedError

    def run(self, planner: Planner, timeout: float, cancel: CancelToken) -> Any:
        """Do the work and return its result. Blocks, and raises a `PlanningError` if it fails."""
        raise NotImplementedError

    def check(self, result: Any, validator: Validator) -> None:
        """Raise `BadAnswer` unless a result, wherever it came from, is right for that map."""
        raise NotImplementedError

    def effort(self, estimate: Estimate) -> Effort:
        """How much work it is."""
        return estimate(*self.ends)

    def fitted(self, planner: Planner) -> Job:
        """The job to send, once whatever only the drone should decide is settled on that map."""
        return self

    def route_of(self, result: Any) -> Route:
        """What the log and `decision` show of a result."""
        return Route(np.empty((0, 3)), math.nan, result.expanded)
