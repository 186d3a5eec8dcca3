"""Gets a flight its paths from the dispatcher, like any other request's."""

from __future__ import annotations

import functools
import time
from concurrent.futures import Future, ThreadPoolExecutor

from offload_core.place import Request
from offload_core.settings import DecisionSettings
from offload_flight.goal import Leg
from offload_flight.legs import LegRequest, plan_leg
from offload_flight.polyline import Point, point_of
from offload_planner.dispatcher import Dispatcher, Outcome


class FlightPaths:
    """The supervisor's `LegPlanner`."""

    def __init__(self, dispatcher: Dispatcher, settings: DecisionSettings) -> None:
        self._dispatcher, self._settings = dispatcher, settings
        self._threads = ThreadPoolExecutor(4, "leg")  # cancelled ones may take a moment to end
        self.close = functools.partial(self._threads.shutdown, cancel_futures=True)

    def __call__(self, request: LegRequest) -> Future[Leg]:
        return self._threads.submit(plan_leg, self._find, request)

    def _find(self, start: Point, goal: Point, terms: LegRequest) -> Leg:
        began, settings = time.monotonic(), self._settings
        flags = terms.urgent, settings.shorten, terms.tolerance
        request = Request(start, goal, began + settings.timeout, *flags)
        outcome = self._dispatcher.submit(request, terms.cancel, on=terms.map).result()
        return leg_of(outcome, time.monotonic() - began)


def leg_of(outcome: Outcome, seconds: float) -> Leg:
    """A request's path as a leg to fly."""
    points = list(map(point_of, outcome.answer.route.points.tolist()))
    return Leg(points, outcome.planned_by, seconds)
