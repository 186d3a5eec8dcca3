"""Answers each request from wherever its policy expects to be quickest."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from grid_planner import NoPath, PlanningError
from map_monitor.keeper import MapKeeper
from offload_core.cancellation import Cancellation
from offload_core.codes import Refused, ServerUnreachable, as_planning_error
from offload_core.futures import settle
from offload_core.place import LOCAL, Answer, Place, Request, Servers, ServerStatus
from offload_planner.contest import Contest, Outdated
from offload_planner.objective import Objective
from offload_planner.policies.fixed import only
from offload_planner.policies.policy import Choice, Policy, Situation, best_link
from offload_planner.trial import Trial

MOST_REQUESTS = 256
MOST_ATTEMPTS = 4  # on a map that keeps changing across the path
_log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    answer: Answer
    planned_by: str


class Decision(NamedTuple):
    """The record of one request."""

    time: float  # by time.time()
    began: float  # by time.monotonic()
    policy: str
    situation: Situation
    statuses: Sequence[ServerStatus]
    choice: Choice
    trials: Sequence[Trial]
    outcome: Outcome | PlanningError
    decision_seconds: float
    total_seconds: float


class Target(NamedTuple):
    """Skips the policy: LOCAL or a tier, and optionally which server of that tier."""

    tier: str
    server: str = ""


def may_take(server: ServerStatus, *, urgent: bool) -> bool:
    """PHyPO's rules: urgent work stays off the cloud, and a full edge server is passed over."""
    if not server.reachable or server.problem:
        return False
    return server.free_cores > 0 if server.tier == "edge" else not urgent


class Dispatcher:
    def __init__(
        self, maps: MapKeeper, local: Place, servers: Servers, policy: Policy, patience: float
    ) -> None:
        self.maps, self.local, self.servers, self.policy = maps, local, servers, policy
        self.patience, self.objective = patience, Objective()
        self.observers: list[Callable[[Decision], object]] = []  # they must not block
        self._threads = ThreadPoolExecutor(2 * MOST_REQUESTS, "request")
        self._lock = threading.Lock()
        self._under_way: set[Cancellation] = set()
        self._closed = False

    def submit(
        self, request: Request, cancel: Cancellation | None = None, target: Target | None = None
    ) -> Future[Outcome]:
        """Neither blocks nor raises. The future ends by the request's deadline."""
        future: Future[Outcome] = Future()
        own = Cancellation()
        with self._lock:
            if self._closed or len(self._under_way) >= MOST_REQUESTS:
                busy = f"{MOST_REQUESTS} requests are already under way"
                future.set_exception(
                    Refused("the planner is shutting down" if self._closed else busy)
                )
                return future
            self._under_way.add(own)
            self._threads.submit(self._serve, future, request, own, target)
        if cancel is not None:
            cancel.on_set(own.set)
        return future

    def close(self) -> None:
        with self._lock:
            self._closed, under_way = True, list(self._under_way)
        for cancel in under_way:
            cancel.set()
        self._threads.shutdown()

    def _serve(
        self, future: Future[Outcome], request: Request, cancel: Cancellation, target: Target | None
    ) -> None:
        began, contest = time.monotonic(), None
        outcome: Outcome | PlanningError = NoPath("the map kept changing across every path found")
        try:
            for _ in range(MOST_ATTEMPTS):
                state, deciding = self.maps.current(), time.perf_counter()
                statuses = self.servers.statuses()
                usable = [each for each in statuses if may_take(each, urgent=request.urgent)]
                depth = state.predicted_depth(request)
                situation = Situation(state, request, depth, usable, self.objective)
                choice = (
                    only(_resolve(target, statuses)) if target else self.policy.choose(situation)
                )
                decision_seconds = time.perf_counter() - deciding

                contest = Contest(self.maps, state.planner, request, self._places(statuses))
                starts = choice.starts if target else self._with_fallback(choice, request)
                try:
                    winner = contest.run(starts, cancel, choice.sample_seconds, choice.watched)
                except Outdated:
                    continue
                assert winner.answer
                outcome = Outcome(winner.answer, winner.place)
                break
        except Exception as error:
            outcome = as_planning_error(error)
        with self._lock:
            self._under_way.discard(cancel)
        timings = (decision_seconds, time.monotonic() - began) if contest else None
        settle(future, outcome)
        if contest and timings:
            try:
                trials = contest.wait_for_losers()
                if target is None:
                    self.policy.learn(situation, choice, trials)
                name = target.tier if target else self.policy.name
                record = situation, statuses, choice, trials, outcome, *timings
                for observer in self.observers:
                    observer(Decision(time.time(), began, name, *record))
            except Exception:
                _log.exception("A decision could not be recorded")

    def _places(self, statuses: Sequence[ServerStatus]) -> Callable[[str], Place]:
        def place(name: str) -> Place:
            if name == LOCAL:
                return self.local
            return self.servers.place(next(each for each in statuses if each.name == name))

        return place

    def _with_fallback(self, choice: Choice, request: Request) -> dict[str, float]:
        """The drone never depends on the link: it starts while there is still time to finish."""
        latest = choice.starts.get(LOCAL, self.patience)
        return {**choice.starts, LOCAL: min(latest, self.patience, request.seconds_left / 2)}


def _resolve(target: Target, statuses: Sequence[ServerStatus]) -> str:
    if target.tier == LOCAL:
        return LOCAL
    matching = [s for s in statuses if s.tier == target.tier and target.server in ("", s.name)]
    if reachable := [status for status in matching if status.reachable]:
        return best_link(reachable).name
    missing = f"no {target.tier} server {target.server}".strip() + " is configured"
    raise ServerUnreachable("; ".join(status.problem for status in matching) or missing)
