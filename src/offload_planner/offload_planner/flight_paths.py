"""Gets a flight its paths from the dispatcher, like any other request's."""

from __future__ import annotations

import functools
import time
from concurrent.futures import Future, ThreadPoolExecutor

from offload_core.backend import Request
from offload_core.jobs import PathJob
from offload_flight.goal import Leg
from offload_flight.legs import LegRequest, plan_leg
from offload_flight.polyline import Point, point_of
from offload_planner.dispatcher import Dispatcher
from offload_planner.hedged_request import Outcome
from offload_planner.settings import DecisionSettings


class FlightPaths:
    """Plans a flight's legs through the dispatcher. It is the supervisor's `LegPlanner`."""

    def __init__(self, dispatcher: Dispatcher, settings: DecisionSettings) -> None:
        self._dispatcher, self._settings = dispatcher, settings
        self._threads = ThreadPoolExecutor(4, "leg")  # cancelled ones may take a moment to end
        self.close = functools.partial(self._threads.shutdown, cancel_futures=True)

    def __call__(self, request: LegRequest) -> Future[Leg]:
        """Start to plan a leg. It does not block."""
        return self._threads.submit(plan_leg, self._find, request)

    def _find(self, start: Point, goal: Point, terms: LegRequest) -> Leg:
        began, settings = time.monotonic(), self._settings
        job = PathJob(start, goal, settings.shorten, terms.tolerance)
        request = Request(job, began + settings.timeout, terms.urgent)
        outcome = self._dispatcher.run(request, terms.cancel, on=terms.map)
        return leg_of(outcome, time.monotonic() - began)


def leg_of(outcome: Outcome, seconds: float) -> Leg:
    """A request's path as a leg to fly."""
    points = list(map(point_of, outcome.answer.result.points.tolist()))
    return Leg(points, outcome.planned_by, seconds)
