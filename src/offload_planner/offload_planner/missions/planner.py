"""Plans a mission: checks its waypoints, has its legs planned, and joins them into one path."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from grid_planner import NoPath, PlanningError, Route, TimedOut
from grid_planner.compiled import Array
from grid_planner.maps.sensed import Slab
from grid_planner.route import joined
from map_monitor.keeper import MapState
from offload_core.backend import LOCAL, MAX_WAYPOINTS, Answer, Request
from offload_core.cancellation import Cancellation
from offload_core.codes import BadAnswer, InvalidRequest, LegFailed, NoWaypoints
from offload_core.jobs import Job, PathJob
from offload_core.jobs.short_paths import MOST_PATHS, Routes, ShortPathsJob
from offload_planner.decision import MISSION, Decision
from offload_planner.dispatcher import MAX_ROUNDS, Dispatcher
from offload_planner.hedged_request import Outcome
from offload_planner.missions import assignment
from offload_planner.missions.phypo import Phypo
from offload_planner.missions.scheduler import TRIVIAL_CELLS, LegScheduler, Solver
from offload_planner.missions.tours import cheapest_order
from offload_planner.prediction.predictor import Predictor
from offload_planner.settings import DecisionSettings

_LOOK_SECONDS = 0.01  # between looks at the servers and at stragglers
_FEWEST_IN_A_RUN = 16

# Called with the number of legs planned so far, and once with the first leg's points.
OnProgress = Callable[[int, Array | None], None]


class Mission(NamedTuple):
    """A planned mission."""

    legs: Sequence[Outcome]

    @property
    def route(self) -> Route:
        """All its legs as one route."""
        return joined([leg.answer.result for leg in self.legs])

    @property
    def stops(self) -> list[int]:
        """For each waypoint, its index among the route's points."""
        return [0, *accumulate(len(leg.answer.result.points) - 1 for leg in self.legs)]

    @property
    def planned_by(self) -> list[str]:
        """The backend of each leg."""
        return [leg.planned_by for leg in self.legs]


def check_count(waypoints: int) -> None:
    """Raise if a mission cannot have that many waypoints, its start included."""
    if waypoints < 2:
        raise NoWaypoints(
            f"a mission needs a start and at least one more waypoint, not {waypoints} in all"
        )
    if waypoints > MAX_WAYPOINTS:
        raise InvalidRequest(
            f"a mission has at most {MAX_WAYPOINTS:,} waypoints, not {waypoints:,}"
        )


class MissionPlanner:
    """Shares each mission's legs among the backends. Any thread may call it."""

    def __init__(
        self, dispatcher: Dispatcher, predictor: Predictor, settings: DecisionSettings
    ) -> None:
        self._dispatcher, self._predictor, self._settings = dispatcher, predictor, settings
        self._solver: Solver | None = None
        if settings.mission_policy == "phypo":
            self._solver = Phypo().assign
        elif settings.mission_policy != LOCAL:
            self._solver = lambda problem, _tiers: assignment.solve(problem)

    def plan(
        self,
        waypoints: Sequence[Sequence[float]],
        deadline: float,
        urgent: bool = False,
        cancel: Cancellation | None = None,
        on_progress: OnProgress = lambda _count, _first: None,
    ) -> Mission:
        """The legs between the waypoints, all safe on the newest map.

        It blocks until the deadline at most, and raises a `PlanningError` if it fails.
        """
        check_count(len(waypoints))
        cancel, maps, legs = cancel or Cancellation(), self._dispatcher.maps, dict[int, Outcome]()
        jobs = (PathJob(*ends, self._settings.shorten) for ends in pairwise(waypoints))
        requests = [Request(job, deadline, urgent) for job in jobs]
        for round_number in range(MAX_ROUNDS):
            state = maps.current(deadline, cancel)
            # Legs at different heights meet different sensed points, and so need their own maps.
            by_slab: dict[Slab | None, dict[int, Request]] = {}
            for leg in (leg for leg in range(len(requests)) if leg not in legs):
                slab = state.slab(*requests[leg].job.ends, cautious=round_number > 0)
                by_slab.setdefault(slab, {})[leg] = requests[leg]
            for slab, wanted in by_slab.items():
                _check_reachable(maps.for_route(state, slab), wanted)
            for slab, wanted in by_slab.items():
                for leg, outcome in self._run_legs(maps.for_route(state, slab), wanted, cancel):
                    legs[leg], points = outcome, outcome.answer.result.points
                    is_first = leg == 0 and maps.current(deadline, cancel).validator.is_safe(points)
                    on_progress(len(legs), points if is_first else None)
            if (newest := maps.current(deadline, cancel).validator) is not state.validator:
                legs = {
                    n: leg for n, leg in legs.items() if newest.is_safe(leg.answer.result.points)
                }
            if len(legs) == len(requests):
                return Mission([legs[leg] for leg in range(len(requests))])
        raise NoPath("the map kept changing across the mission's path")

    def order(
        self,
        waypoints: Sequence[Sequence[float]],
        deadline: float,
        urgent: bool = False,
        cancel: Cancellation | None = None,
        *,
        keeps_last: bool = False,
    ) -> list[int]:
        """The waypoints' indices in their cheapest order, on the map without its sensed points.

        The first stays first. The last stays last with `keeps_last`, or if it is the same point.
        """
        check_count(len(waypoints))
        stop = cancel or Cancellation()
        state = self._dispatcher.maps.current(deadline, stop)
        is_closed = len(waypoints) > 2 and tuple(waypoints[0]) == tuple(waypoints[-1])
        points = waypoints[: len(waypoints) - is_closed]
        for index, point in enumerate(points[1:], 1):
            try:
                state.planner.check(points[0], point)
            except PlanningError as error:
                raise type(error)(f"from waypoint 0 to {index}: {error}") from None

        def run(jobs: Sequence[Job]) -> list[Any]:
            requests = {n: Request(job, deadline, urgent) for n, job in enumerate(jobs)}
            try:
                outcomes = dict(self._run(state, requests, stop))
            except LegFailed as error:
                raise error.cause from None
            except TimedOut:
                raise TimedOut("the waypoints could not be ordered in time") from None
            if len(outcomes) < len(jobs):
                raise NoPath("a search for the best order gave a wrong answer")
            return [outcomes[n].answer.result for n in requests]

        last = 0 if is_closed else len(points) - 1 if keeps_last else None
        order = cheapest_order(state.planner, np.array(points), run, last)
        return order + [len(points)] * is_closed

    def _run_legs(
        self, state: MapState, requests: dict[int, Request], cancel: Cancellation
    ) -> Iterator[tuple[int, Outcome]]:
        """As `_run`, with each long run of trivial legs as one job. The first leg goes alone."""

        def run_of(place: tuple[int, int]) -> int | None:
            index, leg = place
            effort = self._predictor.effort(state.planner, requests[leg].job)
            return leg - index if leg and effort.cells < TRIVIAL_CELLS else None

        jobs = dict(requests)
        for key, group in groupby(enumerate(requests), run_of):
            legs = [leg for _, leg in group]
            for first in range(0, len(legs), MOST_PATHS) if key is not None else ():
                if len(run := legs[first : first + MOST_PATHS]) >= _FEWEST_IN_A_RUN:
                    paths = tuple(cast(PathJob, jobs.pop(leg).job) for leg in run)
                    jobs[run[0]] = requests[run[0]]._replace(job=ShortPathsJob(paths))
        done = 0
        try:
            for first, outcome in self._run(state, dict(sorted(jobs.items())), cancel):
                for leg, each in enumerate(_apart(outcome), first):
                    done += 1
                    yield leg, each
        except TimedOut:
            raise TimedOut(f"only {done} of {len(requests)} legs were planned in time") from None

    def _run(
        self, state: MapState, requests: dict[int, Request], cancel: Cancellation
    ) -> Iterator[tuple[int, Outcome]]:
        """Each leg as it is planned. One whose path meets a sensed point is left out."""
        executor, cores = self._dispatcher.executor, self._settings.local_workers
        scheduler = LegScheduler(
            self._dispatcher, self._predictor, self._solver, cores, state, requests
        )
        for ended in executor.run(scheduler.assign, cancel, _LOOK_SECONDS):
            leg, outcome = scheduler.legs.pop(ended), ended.outcome
            if isinstance(outcome, Outcome):
                decision = Decision.of(ended, MISSION, ended.began, executor.clock.now(), 0.0)
                executor.learn(decision, partial(scheduler.learn, leg), at_once=True)
                yield leg, outcome
            elif isinstance(outcome, TimedOut):
                raise outcome
            elif outcome and not isinstance(outcome, BadAnswer):
                raise LegFailed(leg, outcome)


def _apart(outcome: Outcome) -> list[Outcome]:
    """One for each leg that a job stood for."""
    (result, seconds, queued, prepared), backend = outcome
    if not isinstance(result, Routes):
        return [outcome]
    share = seconds / len(result.routes)
    return [Outcome(Answer(route, share, queued, prepared), backend) for route in result.routes]


def _check_reachable(state: MapState, requests: dict[int, Request]) -> None:
    for leg, request in requests.items():
        try:
            state.planner.check(*request.job.ends)
        except PlanningError as error:
            raise LegFailed(leg, error) from None
