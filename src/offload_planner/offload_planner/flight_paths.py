"""Gets a flight its paths from the dispatcher, like any other request's."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from map_monitor.keeper import MapState
from offload_core.backend import LOCAL, Request
from offload_core.cancellation import Cancellation
from offload_core.jobs import PathJob
from offload_core.transforms import point_of
from offload_flight.goal import Leg
from offload_flight.legs import LegRequest, plan_leg
from offload_flight.polyline import Point
from offload_planner.dispatcher import Dispatcher, Target
from offload_planner.hedged_request import Outcome
from offload_planner.missions.planner import MissionPlanner
from offload_planner.settings import DecisionSettings


class FlightPaths:
    """Plans a flight's legs through the dispatcher. It is the supervisor's `LegPlanner`."""

    def __init__(
        self, dispatcher: Dispatcher, missions: MissionPlanner, settings: DecisionSettings
    ) -> None:
        self._dispatcher, self._missions, self._settings = dispatcher, missions, settings
        self._threads = ThreadPoolExecutor(4, "leg")  # cancelled ones may take a moment to end
        self.close = functools.partial(self._threads.shutdown, cancel_futures=True)

    def __call__(self, request: LegRequest) -> Future[Leg]:
        """Start to plan a leg. It does not block."""
        return self._threads.submit(plan_leg, self._find, request)

    def order(
        self, state: MapState, points: Sequence[Point], keeps_last: bool, cancel: Cancellation
    ) -> Future[list[int]]:
        """Start to order points. Those that cannot be reached now go after the others."""

        def find() -> list[int]:
            first, *others = range(len(points))
            kept = [others.pop()] if keeps_last else []
            joined = {n for n in others + kept if state.planner.connects(points[first], points[n])}
            ordered = [first, *(n for n in others + kept if n in joined)]
            if len(ordered) > 1:
                deadline = time.monotonic() + self._settings.mission_timeout
                terms = [points[n] for n in ordered], deadline, False, cancel
                order = self._missions.order(*terms, keeps_last=ordered[-1:] == kept)
                ordered = [ordered[n] for n in order if [ordered[n]] != kept]
            return ordered + [n for n in others if n not in joined] + kept

        return self._threads.submit(find)

    def _find(self, start: Point, goal: Point, terms: LegRequest) -> Leg:
        began, settings = time.monotonic(), self._settings
        job = PathJob(start, goal, settings.shorten, terms.tolerance)
        request = Request(job, began + settings.timeout, terms.urgent)
        outcome = self._dispatcher.run(
            request, terms.cancel, Target(LOCAL) if terms.on_board else None, on=terms.map
        )
        return leg_of(outcome, time.monotonic() - began)


def leg_of(outcome: Outcome, seconds: float) -> Leg:
    """A request's path as a leg to fly."""
    points = list(map(point_of, outcome.answer.result.points.tolist()))
    return Leg(points, outcome.planned_by, seconds)
