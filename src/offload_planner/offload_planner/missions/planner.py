"""Plans a mission: checks its waypoints, has its legs planned, and joins them into one path."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from grid_planner import NoPath, Planner, PlanningError, Route
from grid_planner.compiled import Array
from grid_planner.sensed import Slab
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest, LegFailed, NoWaypoints, Refused, as_planning_error
from offload_core.futures import settle
from offload_core.place import Request
from offload_core.settings import MOST_WAYPOINTS, DecisionSettings
from offload_planner.dispatcher import MOST_ATTEMPTS, Dispatcher, Outcome
from offload_planner.missions import assignment
from offload_planner.missions.lanes import Assign, Lanes
from offload_planner.missions.phypo import Phypo
from offload_planner.prediction.predictor import Predictor

MOST_MISSIONS = 16

# Called with the number of legs planned so far, and once with the first leg's points.
OnProgress = Callable[[int, Array | None], None]


class Mission(NamedTuple):
    legs: Sequence[Outcome]

    @property
    def route(self) -> Route:
        routes = [leg.answer.route for leg in self.legs]
        points = np.vstack([routes[0].points[:1], *(route.points[1:] for route in routes)])
        return Route(points, sum(r.cost for r in routes), sum(r.expanded for r in routes))

    @property
    def planned_by(self) -> list[str]:
        return [leg.planned_by for leg in self.legs]


def check_count(waypoints: int) -> None:
    if waypoints < 2:
        raise NoWaypoints(
            f"a mission needs a start and at least one more waypoint, not {waypoints} in all"
        )
    if waypoints > MOST_WAYPOINTS:
        raise InvalidRequest(
            f"a mission has at most {MOST_WAYPOINTS:,} waypoints, not {waypoints:,}"
        )


class MissionPlanner:
    def __init__(
        self, dispatcher: Dispatcher, predictor: Predictor, settings: DecisionSettings
    ) -> None:
        self._dispatcher = dispatcher
        self._predictor = predictor
        self._cores = settings.local_workers
        assignment.warm_up()
        self.assign: Assign = lambda problem, _tiers: assignment.solve(problem)
        if settings.mission_policy == "phypo":
            self.assign = Phypo().assign
        elif settings.mission_policy == "local":
            self.assign = lambda problem, _tiers: np.zeros(len(problem.seconds), np.int64)
        self._under_way: dict[Cancellation, threading.Thread] = {}

    def submit(
        self,
        waypoints: Sequence[Sequence[float]],
        terms: Request,
        cancel: Cancellation | None = None,
        on_progress: OnProgress = lambda _count, _first: None,
    ) -> Future[Mission]:
        """Neither blocks nor raises. Each leg is `terms` with its own start and goal."""
        future: Future[Mission] = Future()
        own = Cancellation()

        def work() -> None:
            try:
                check_count(len(waypoints))
                requests = [terms._replace(start=a, goal=b) for a, b in pairwise(waypoints)]
                outcome: Mission | PlanningError = self._plan(requests, own, on_progress)
            except Exception as error:
                outcome = as_planning_error(error)
            del self._under_way[own]
            settle(future, outcome)

        if len(self._under_way) >= MOST_MISSIONS:
            settle(future, Refused(f"{MOST_MISSIONS} missions are already under way"))
            return future
        if cancel is not None:
            cancel.on_set(own.set)
        self._under_way[own] = thread = threading.Thread(target=work)
        thread.start()
        return future

    def close(self) -> None:
        for cancel, thread in self._under_way.copy().items():
            cancel.set()
            thread.join()

    def _plan(
        self, requests: list[Request], cancel: Cancellation, on_progress: OnProgress
    ) -> Mission:
        maps = self._dispatcher.maps
        legs = dict[int, Outcome]()

        def on_leg(leg: int, outcome: Outcome) -> None:
            legs[leg], points = outcome, outcome.answer.route.points
            is_first = leg == 0 and maps.current().validator.is_safe(points)
            on_progress(len(legs), points if is_first else None)

        for attempt in range(MOST_ATTEMPTS):
            state = maps.current()
            by_slab: dict[Slab | None, dict[int, Request]] = {}
            for leg, request in enumerate(requests):
                if leg not in legs:
                    slab = state.slab(request.start, request.goal, cautious=attempt > 0)
                    by_slab.setdefault(slab, {})[leg] = request
            for slab, wanted in by_slab.items():
                _check_reachable(maps.for_route(state, slab).planner, wanted)
            for slab, wanted in by_slab.items():
                parts = self._dispatcher, self._predictor, self.assign, self._cores
                Lanes(*parts, maps.for_route(state, slab), wanted).run(cancel, on_leg)
            newest = maps.current().validator
            if newest is not state.validator or len(newest.sensed.boxes):
                for leg in [n for n in legs if not newest.is_safe(legs[n].answer.route.points)]:
                    del legs[leg]
            if len(legs) == len(requests):
                return Mission([legs[leg] for leg in range(len(requests))])
        raise NoPath("the map kept changing across the mission's path")


def _check_reachable(planner: Planner, requests: dict[int, Request]) -> None:
    for leg, request in requests.items():
        try:
            planner.check(request.start, request.goal)
        except PlanningError as error:
            raise LegFailed(leg, error) from None
