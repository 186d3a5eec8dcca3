"""Answers each request from wherever its policy expects to be quickest."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from grid_planner import NoPath, PlanningError
from map_monitor.keeper import MapKeeper, MapState
from offload_core.cancellation import Cancellation
from offload_core.codes import Refused, ServerUnreachable, as_planning_error
from offload_core.futures import failed, settle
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


class _Round(NamedTuple):
    """One choice, and its contest. A request has more if the map changes across its path."""

    situation: Situation
    statuses: Sequence[ServerStatus]
    choice: Choice
    decision_seconds: float
    contest: Contest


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
        self.patience = patience
        self.objective = Objective()
        self.observers: list[Callable[[Decision], object]] = []  # they must not block
        self._threads = ThreadPoolExecutor(2 * MOST_REQUESTS, "request")
        self._lock = threading.Lock()
        self._under_way: set[Cancellation] = set()
        self._closed = False

    def submit(
        self,
        request: Request,
        cancel: Cancellation | None = None,
        target: Target | None = None,
        *,
        on: MapState | None = None,
    ) -> Future[Outcome]:
        """Never raises, and waits only for a map that is being built. It ends by its deadline.

        The path is safe on the newest map, or on the version `on` if that is given.
        """
        newest = self.maps.current if on is None else lambda: on
        future: Future[Outcome] = Future()
        began, own = time.monotonic(), Cancellation()
        try:
            with self._lock:
                self._check_room()
                self._under_way.add(own)
            # On this thread, so that the search is under way while another is woken to wait.
            first = self._decide(request, newest, target)
            self._threads.submit(self._serve, future, request, newest, first, began, own, target)
        except Exception as error:
            self._under_way.discard(own)
            return failed(error)
        if cancel is not None:
            cancel.on_set(own.set)
        return future

    def close(self) -> None:
        with self._lock:
            self._closed = True
            under_way = list(self._under_way)
        for cancel in under_way:
            cancel.set()
        self._threads.shutdown()

    def _check_room(self) -> None:
        if self._closed:
            raise Refused("the planner is shutting down")
        if len(self._under_way) >= MOST_REQUESTS:
            raise Refused(f"{MOST_REQUESTS} requests are already under way")

    def _decide(
        self,
        request: Request,
        newest: Callable[[], MapState],
        target: Target | None,
        *,
        again: bool = False,
    ) -> _Round:
        state = newest()
        state = self.maps.for_route(state, state.slab(request.start, request.goal, cautious=again))
        if request.tolerance:
            goal = state.planner.nearest_reachable(request.start, request.goal, request.tolerance)
            request = request._replace(goal=goal)
        deciding = time.perf_counter()
        statuses = self.servers.statuses()
        usable = [each for each in statuses if may_take(each, urgent=request.urgent)]
        situation = Situation(state, request, usable, self.objective)
        choice = only(_resolve(target, statuses)) if target else self.policy.choose(situation)
        seconds = time.perf_counter() - deciding
        to_run = choice if target else self._with_fallback(choice, request)
        contest = Contest(newest, situation, to_run, self._places(statuses))
        return _Round(situation, statuses, choice, seconds, contest)

    def _serve(
        self,
        future: Future[Outcome],
        request: Request,
        newest: Callable[[], MapState],
        latest: _Round,
        began: float,
        cancel: Cancellation,
        target: Target | None,
    ) -> None:
        outcome: Outcome | PlanningError = NoPath("the map kept changing across every path found")
        try:
            for attempt in range(MOST_ATTEMPTS):
                if attempt:
                    latest = self._decide(request, newest, target, again=True)
                with contextlib.suppress(Outdated):
                    winner = latest.contest.winner(cancel)
                    assert winner.answer
                    outcome = Outcome(winner.answer, winner.place)
                    break
        except Exception as error:
            outcome = as_planning_error(error)
        with self._lock:
            self._under_way.discard(cancel)
        total_seconds = time.monotonic() - began
        settle(future, outcome)
        try:
            self._record(latest, target, began, outcome, total_seconds)
        except Exception:
            _log.exception("A decision could not be recorded")

    def _record(
        self,
        last: _Round,
        target: Target | None,
        began: float,
        outcome: Outcome | PlanningError,
        total_seconds: float,
    ) -> None:
        situation, statuses, choice, decision_seconds, contest = last
        trials = contest.wait_for_losers()
        if target is None:
            self.policy.learn(situation, choice, trials)
        name = target.tier if target else self.policy.name
        record = situation, statuses, choice, trials, outcome, decision_seconds, total_seconds
        for observer in self.observers:
            observer(Decision(time.time(), began, name, *record))

    def _places(self, statuses: Sequence[ServerStatus]) -> Callable[[str], Place]:
        def place(name: str) -> Place:
            if name == LOCAL:
                return self.local
            return self.servers.place(next(each for each in statuses if each.name == name))

        return place

    def _with_fallback(self, choice: Choice, request: Request) -> Choice:
        """The drone never depends on the link: it starts while there is still time to finish."""
        latest = choice.starts.get(LOCAL, self.patience)
        latest = min(latest, self.patience, request.seconds_left / 2)
        return msgspec.structs.replace(choice, starts={**choice.starts, LOCAL: latest})


def _resolve(target: Target, statuses: Sequence[ServerStatus]) -> str:
    if target.tier == LOCAL:
        return LOCAL
    matching = [s for s in statuses if s.tier == target.tier and target.server in ("", s.name)]
    if reachable := [status for status in matching if status.reachable]:
        return best_link(reachable).name
    missing = f"no {target.tier} server {target.server}".strip() + " is configured"
    raise ServerUnreachable("; ".join(status.problem for status in matching) or missing)
