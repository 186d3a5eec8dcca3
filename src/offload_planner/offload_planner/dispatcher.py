"""Answers each request from wherever its policy expects to be quickest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from grid_planner import NoPath, PlanningError
from map_monitor.keeper import MapKeeper, MapState
from offload_core.backend import LOCAL, Request, ServerStatus
from offload_core.cancellation import Cancellation
from offload_core.codes import BadAnswer, InvalidRequest, ServerUnreachable
from offload_planner.decision import Decision
from offload_planner.executor import Executor
from offload_planner.hedged_request import HedgedRequest, Outcome
from offload_planner.objective import Objective
from offload_planner.policies.fixed import only
from offload_planner.policies.policy import Policy, Situation, Start, best_link

MAX_ROUNDS = 4  # on a map that keeps changing across the path


class Target(NamedTuple):
    """Where a request must run, whatever the policy: LOCAL or a tier, and perhaps which server."""

    tier: str
    server: str = ""


class _Outdated(NoPath):
    """The map changed during the search, and now blocks the path."""


class Dispatcher:
    """Takes single requests from the map to a checked answer. Any thread may call it."""

    def __init__(
        self, maps: MapKeeper, executor: Executor, policy: Policy, patience: float
    ) -> None:
        self.maps, self.executor, self.policy, self.patience = maps, executor, policy, patience
        self.objective = Objective()

    def run(
        self,
        request: Request,
        cancel: Cancellation | None = None,
        target: Target | None = None,
        *,
        on: MapState | None = None,
    ) -> Outcome:
        """The answer to a request, which holds on the newest map, or on the version `on`.

        It blocks until the request's deadline at most, and raises a `PlanningError` if it fails.
        """
        cancel, clock, policy = cancel or Cancellation(), self.executor.clock, self.policy
        began = clock.now()
        for round_number in range(MAX_ROUNDS):
            state = self._take_map(request, cancel, on, cautious=round_number > 0)
            asked = request._replace(job=request.job.fitted(state.planner))
            choosing = clock.now()
            hedged = self._choose(state, asked, policy, target)
            self.executor.run_one(hedged, cancel)
            if on is None:
                self._check_on_newest_map(hedged, cancel)
            if not isinstance(hedged.outcome, BadAnswer | _Outdated):
                break
        name, seconds = target.tier if target else policy.name, hedged.began - choosing
        decision = Decision.of(hedged, name, began, clock.now(), seconds)
        self.executor.learn(decision, None if target else policy.learn)
        if isinstance(decision.outcome, PlanningError):
            raise decision.outcome
        return decision.outcome

    def usable(self, statuses: Sequence[ServerStatus], request: Request) -> list[ServerStatus]:
        """The servers that a policy or a mission may send a request to.

        These are PHyPO's rules: urgent work stays off the cloud, and a full edge is passed over.
        """
        return [
            server
            for server in statuses
            if self.policy.name != LOCAL
            and server.reachable
            and not server.problem
            and (server.free_cores > 0 if server.tier == "edge" else not request.urgent)
        ]

    def _take_map(
        self, request: Request, cancel: Cancellation, on: MapState | None, *, cautious: bool
    ) -> MapState:
        state = on or self.maps.current(request.deadline, cancel)
        return self.maps.for_route(state, state.slab(*request.job.ends, cautious=cautious))

    def _choose(
        self, state: MapState, request: Request, policy: Policy, target: Target | None
    ) -> HedgedRequest:
        statuses, now = self.executor.servers.statuses(), self.executor.clock.now
        situation = Situation(
            state, request, self.usable(statuses, request), self.objective, statuses
        )
        if target is not None:
            return HedgedRequest(situation, only(_resolve(target, statuses, request)), now())
        # The drone never depends on the link: it starts while there is still time to finish.
        latest = min(self.patience, (request.deadline - now()) / 2)
        choice = policy.choose(situation)
        fallback = choice._replace(starts=[*choice.starts, Start(LOCAL, latest)])
        return HedgedRequest(situation, fallback, now())

    def _check_on_newest_map(self, hedged: HedgedRequest, cancel: Cancellation) -> None:
        outcome, request = hedged.outcome, hedged.situation.request
        try:
            if isinstance(outcome, Outcome):
                newest = self.maps.current(request.deadline, cancel).validator
                if newest is not hedged.situation.map.validator:
                    request.job.check(outcome.answer.result, newest)
        except BadAnswer:
            hedged.outcome = _Outdated("the map kept changing across every path found")
        except PlanningError as error:
            hedged.outcome = error


def _resolve(target: Target, statuses: Sequence[ServerStatus], request: Request) -> str:
    if target.tier == LOCAL:
        return LOCAL
    if request.urgent and target.tier == "cloud":
        raise InvalidRequest("an urgent request never goes to the cloud; ask plan_path instead")
    matching = [s for s in statuses if s.tier == target.tier and target.server in ("", s.name)]
    if reachable := [status for status in matching if status.reachable]:
        return best_link(reachable).name
    missing = f"no {target.tier} server {target.server}".strip() + " is configured"
    raise ServerUnreachable("; ".join(status.problem for status in matching) or missing)
