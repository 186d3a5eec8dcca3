"""The two jobs that order a mission's stops: the costs to neighbours, and the order by those."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from grid_planner import Planner
from grid_planner.compiled import Array
from grid_planner.tours import neighbours, ordering
from grid_planner.tours.neighbours import Links
from grid_planner.tours.ordering import Order
from grid_planner.validator import Validator
from grid_planner.watching import CancelToken, watch
from offload_core.codes import BadAnswer, InvalidRequest
from offload_core.jobs.job import Effort, Estimate, Job

_EXPANSIONS_A_SECOND = 4e7  # by which the solver's time is counted as work
_EXPANSIONS_A_PAIR, _USUAL_ROUNDS = 2.0, 10


class SweepJob(Job, frozen=True):
    """The costs from each of the first `sources` points to its neighbours among them all."""

    kind: ClassVar[str] = "sweep"
    result_type: ClassVar[type] = Links

    points: Array
    sources: int

    @property
    def ends(self) -> tuple[Sequence[float], Sequence[float]]:
        """Its first source, and its last."""
        return self.points[0].tolist(), self.points[self.sources - 1].tolist()

    def run(self, planner: Planner, timeout: float, cancel: CancelToken) -> Links:
        """Sweep from each source."""
        _check_points(self.points)
        if not 0 < self.sources <= len(self.points):
            raise InvalidRequest(f"a sweep cannot have {self.sources} sources")
        return neighbours.links_from(planner, self.points, self.sources, watch(timeout, cancel))

    def check(self, result: Links, validator: Validator) -> None:
        """Raise `BadAnswer` unless those could be costs between its points."""
        if not _are_links(result, len(self.points)):
            raise BadAnswer("the costs that came back are not between the request's points")
        one, other = self.points[result.pairs.T, : len(validator.grid.shape)]
        straight = np.linalg.norm(one - other, axis=1)
        if (result.costs < straight - 4 * validator.grid.resolution).any():
            raise BadAnswer("a cost that came back is less than a straight line's")

    def effort(self, estimate: Estimate) -> Effort:
        """A sweep fills a disc, out to its farthest neighbour."""
        sources = np.arange(self.sources)
        farthest = neighbours.nearest(self.points, sources, neighbours.NEIGHBOURS)[:, -1]
        radii = np.linalg.norm(self.points[farthest] - self.points[sources], axis=1)
        widest = int(radii.argmax())
        cells = estimate(*self.points[[widest, farthest[widest]]].tolist()).distance
        return Effort(math.pi * (radii**2).sum() * (cells / (radii.max() or 1)) ** 2, 0, 1, False)


class OrderJob(Job, frozen=True):
    """The best order for some points, given a few links between them. The first stays first."""

    kind: ClassVar[str] = "order"
    result_type: ClassVar[type] = Order

    points: Array
    links: Links
    last: int | None  # the point that it must end at, if any; 0 is a round trip

    @property
    def ends(self) -> tuple[Sequence[float], Sequence[float]]:
        """Its first point, and its last."""
        return self.points[0].tolist(), self.points[-1].tolist()

    def run(self, planner: Planner, timeout: float, cancel: CancelToken) -> Order:
        """Have the solver find it."""
        _check_points(self.points)
        if not (
            0 <= (self.last or 0) < len(self.points) and _are_links(self.links, len(self.points))
        ):
            raise InvalidRequest("an order's links and its last stop must be among its points")
        terms = Links.joined([self.links]), self.last, watch(timeout, cancel)
        found = ordering.cheapest_order(planner, self.points, *terms)
        return found._replace(expanded=found.expanded + round(self._work))

    def check(self, result: Order, validator: Validator) -> None:
        """Raise `BadAnswer` unless it visits each point once, from the first."""
        stops, each = result.stops, np.arange(len(self.points))
        if stops.dtype.kind != "i" or not np.array_equal(np.sort(stops, None), each):
            raise BadAnswer("the order that came back does not visit each stop once")
        if stops.ndim != 1 or stops[0] or (self.last and stops[-1] != self.last):
            raise BadAnswer("the order that came back has the wrong ends")

    def effort(self, estimate: Estimate) -> Effort:
        """The solver's time, and the estimates that it is given."""
        return Effort(self._work, 0, 1, False)

    @property
    def _work(self) -> float:
        count = len(self.points)
        return (
            _USUAL_ROUNDS
            * count
            * (ordering.SECONDS_A_STOP * _EXPANSIONS_A_SECOND + count * _EXPANSIONS_A_PAIR)
        )


def _check_points(points: Array) -> None:
    is_sound = points.ndim == 2 and points.shape[1] in (2, 3) and (abs(points) < 1e12).all()
    if not (is_sound and 2 <= len(points) <= ordering.MAX_STOPS):
        raise InvalidRequest(f"a tour has 2 to {ordering.MAX_STOPS:,} finite points")


def _are_links(links: Links, points: int) -> bool:
    pairs, costs, _ = links
    return (
        pairs.dtype.kind == "i"
        and costs.ndim == 1
        and pairs.shape == (len(costs), 2)
        and bool(((pairs >= 0) & (pairs < points)).all() and ((costs >= 0) & (costs < 1e15)).all())
    )
