"""Assigns a mission's legs to backends, as forecasts stand. The executor runs them."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from grid_planner import Cancelled
from grid_planner.compiled import Array
from map_monitor.keeper import MapState
from offload_core.backend import LOCAL, Request, ServerStatus
from offload_core.codes import ServerUnreachable
from offload_planner.attempt import Attempt
from offload_planner.dispatcher import Dispatcher
from offload_planner.hedged_request import HedgedRequest
from offload_planner.missions.assignment import Problem
from offload_planner.policies.policy import Choice, Situation, Start
from offload_planner.prediction.predictor import Forecast, Predictor

# Legs are assigned this many at a time, so that a mission's cost grows only with its length.
HORIZON = 200
_MAX_IN_FLIGHT, _QUEUED_ROUND_TRIPS = 32, 1.5  # for each of a server's cores
_UNKNOWN_PACE = 0.5
_OVERDUE = 3.0  # times its forecast, and `patience` more, after which the drone starts on a leg too
# A leg of fewer cells costs the drone more to send than to plan. Such legs are queued in bulk.
TRIVIAL_CELLS, _MAX_TRIVIAL_QUEUED = 2000, 16

# Given the problem and each backend's tier, the backend of each leg.
Solver = Callable[[Problem, Sequence[str]], Array]


class _Expected(NamedTuple):
    search: float  # seconds
    due: float  # when its answer should come


@dataclass
class _Queue:
    """One backend's share."""

    server: ServerStatus | None  # None for the drone
    cores: int
    waiting: collections.deque[int] = field(default_factory=collections.deque)
    sent: dict[HedgedRequest, _Expected] = field(default_factory=dict)

    def answer_after(self, forecast: Forecast, now: float) -> float:
        """Seconds until a leg of no work, sent now, would be answered."""
        dues = sorted(each.due for each in self.sent.values())[: -self.cores + 1 or None]
        return max([forecast.link + forecast.queue, *(due - now for due in dues[-1:])])


class LegScheduler:
    """Gives each backend only enough to keep it busy, so that the rest can follow new forecasts.

    With no `solver`, every leg stays on the drone.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        predictor: Predictor,
        solver: Solver | None,
        local_cores: int,
        state: MapState,
        requests: Mapping[int, Request],
    ) -> None:
        self._dispatcher, self._predictor, self._solver = dispatcher, predictor, solver
        self._state, self._requests, self._objective = state, requests, dispatcher.objective
        self._efforts = {n: predictor.effort(state.planner, r.job) for n, r in requests.items()}
        self._unassigned = collections.deque(requests)
        self._queues = {LOCAL: _Queue(None, local_cores)}
        self._servers: list[ServerStatus] = []
        self._barred: set[str] = set()
        self._now, self._done, self._solve_at = 0.0, 0, 0
        self.legs: dict[HedgedRequest, int] = {}  # the caller takes each out as it ends

    def assign(self, running: Sequence[HedgedRequest]) -> Iterator[HedgedRequest]:
        """The legs to start now. A backend with none left may also take on another's straggler."""
        self._now = self._dispatcher.executor.clock.now()
        self._follow_servers()
        for queue in self._queues.values():
            self._follow_answers(queue, running)
        self._done = len(self._requests) - len(self._unassigned) - len(running)
        self._done -= sum(len(queue.waiting) for queue in self._queues.values())
        if self._done >= self._solve_at:
            self._solve()
        for queue in self._queues.values():
            while queue.waiting and self._has_room(queue):
                yield self._start(queue, queue.waiting.popleft())
            if not queue.waiting and self._has_room(queue) and (late := self._straggler(queue)):
                late.hedge(_name(queue))
                queue.sent[late] = self._expect(self.legs[late], queue)

    def learn(
        self, leg: int, situation: Situation, _choice: Choice, attempts: Sequence[Attempt]
    ) -> None:
        """Correct the forecasts by one leg's attempts, unless they were all overhead."""
        if not self._is_trivial(leg) or any(a.progress[0] >= TRIVIAL_CELLS for a in attempts):
            self._predictor.learn(self._efforts[leg], attempts, situation.servers)

    def _follow_servers(self) -> None:
        """Keep a queue for each server that may take part, and for no other."""
        statuses = self._dispatcher.executor.servers.statuses() if self._solver else []
        # An edge that has been given legs keeps them when it fills up.
        statuses = [
            s._replace(free_cores=s.free_cores or int(s.name in self._queues)) for s in statuses
        ]
        usable = self._dispatcher.usable(statuses, next(iter(self._requests.values())))
        self._servers = [server for server in usable if server.name not in self._barred]
        for name in self._queues.keys() ^ {LOCAL, *(server.name for server in self._servers)}:
            self._solve_at = 0
            if name in self._queues:
                self._unassigned.extendleft(self._queues.pop(name).waiting)
        for server in self._servers:
            queue = self._queues.setdefault(server.name, _Queue(server, 1))
            queue.server, queue.cores = server, server.free_cores or 1

    def _follow_answers(self, queue: _Queue, running: Sequence[HedgedRequest]) -> None:
        """Forecast a queue anew, once its backend has answered or taken over a leg."""
        name = _name(queue)
        sent = [request for request in running if request.is_on(name)]
        if set(sent) == queue.sent.keys():
            return
        errors = (a.error for r in queue.sent for a in r.attempts if a.backend == name and a.error)
        if queue.server and not all(isinstance(e, ServerUnreachable | Cancelled) for e in errors):
            self._barred.add(name)
        behind, before, queue.sent = self._now, queue.sent, {}
        self._solve_at *= bool(queue.waiting)
        for request in sent:
            if request in before and self._is_trivial(self.legs[request]):
                queue.sent[request] = before[request]  # it takes about as long as a forecast
                continue
            forecast = self._forecast(self.legs[request], queue)
            behind = max(behind + forecast.search / queue.cores, request.began + forecast.seconds)
            queue.sent[request] = _Expected(forecast.search, behind)

    def _solve(self) -> None:
        for queue in self._queues.values():
            self._unassigned.extendleft(queue.waiting)
            queue.waiting.clear()
        legs = sorted(
            self._unassigned.popleft() for _ in range(min(HORIZON, len(self._unassigned)))
        )
        # The first answers correct the paces most, so look again soon, and then less often.
        self._solve_at = self._done + min(self._done + 1, len(legs) // 3 + 1)
        if shared := [leg for leg in legs if not self._stays(leg)]:
            self._share_out(shared)
        own = self._queues[LOCAL].waiting
        for leg in filter(self._stays, legs):
            own.insert(len(own) if leg else 0, leg)

    def _share_out(self, legs: list[int]) -> None:
        assert self._solver is not None
        queues, objective = list(self._queues.values()), self._objective
        forecasts = [[self._forecast(leg, queue) for queue in queues] for leg in legs]
        seconds = np.array([[each.search for each in row] for row in forecasts])
        links = np.array([each.link for each in forecasts[0]])
        joules = np.tile(objective.radio_power * links / len(self._requests), (len(legs), 1))
        joules[:, 0] = objective.cpu_power * seconds[:, 0]
        first = list(zip(queues, forecasts[0], strict=True))
        delays = np.array([queue.answer_after(forecast, self._now) for queue, forecast in first])
        cores, unlimited = np.array([float(q.cores) for q in queues]), np.full(len(queues), np.inf)
        problem = Problem(seconds, joules, delays, cores, unlimited, *objective.weights, True)
        chosen = self._solver(problem, [q.server.tier if q.server else LOCAL for q in queues])
        # The first leg lets the drone set off. After it, the longest, so that the last are short.
        for index in sorted(range(len(legs)), key=lambda i: (legs[i] != 0, -seconds[i, 0])):
            queues[chosen[index]].waiting.append(legs[index])
        # But a backend of unknown pace is tried on middling legs, lest it sit on a long one.
        for queue, forecast in first:
            if forecast.pace_stddev > _UNKNOWN_PACE and 0 not in queue.waiting:
                queue.waiting.rotate(len(queue.waiting) // 2)

    def _has_room(self, queue: _Queue) -> bool:
        """A server needs enough queued to work on while answers and new legs cross the link."""
        if len(queue.sent) < queue.cores:
            return True
        if queue.server is None:
            is_trivial = bool(queue.waiting) and self._is_trivial(queue.waiting[0])
            return is_trivial and len(queue.sent) < _MAX_TRIVIAL_QUEUED
        queued = sum(each.search for each in list(queue.sent.values())[queue.cores :]) / queue.cores
        is_short = queued < _QUEUED_ROUND_TRIPS * queue.server.recent_rtt_ms / 1e3
        return is_short and len(queue.sent) < _MAX_IN_FLIGHT * queue.cores

    def _start(self, queue: _Queue, leg: int) -> HedgedRequest:
        name, expected = _name(queue), self._expect(leg, queue)
        overdue = _OVERDUE * (expected.due - self._now) + self._dispatcher.patience
        starts = [Start(name), Start(LOCAL, overdue)] if queue.server else [Start(LOCAL)]
        servers = self._servers
        situation = Situation(self._state, self._requests[leg], servers, self._objective, servers)
        request = HedgedRequest(situation, Choice(name, starts), self._now)
        self.legs[request], queue.sent[request] = leg, expected
        return request

    def _straggler(self, idle: _Queue) -> HedgedRequest | None:
        """The leg under way elsewhere that this backend would gain the most by finishing."""
        best, most = None, 0.0
        for queue in self._queues.values():
            for request, expected in list(queue.sent.items())[-4:]:
                has_tried = any(attempt.backend == _name(idle) for attempt in request.attempts)
                if not (has_tried or request in idle.sent or self._stays(self.legs[request])):
                    here = self._forecast(self.legs[request], idle)
                    # What has run over is expected to run over by as much again.
                    left = abs(expected.due - self._now)
                    seconds = idle.answer_after(here, self._now) + 1.2 * here.search - left
                    joules = self._objective.cpu_power * here.search * (idle.server is None)
                    if (gain := -self._objective.cost(seconds, joules)) > most:
                        best, most = request, gain
        return best

    def _forecast(self, leg: int, queue: _Queue) -> Forecast:
        return self._predictor.forecast(self._efforts[leg], queue.server)

    def _expect(self, leg: int, queue: _Queue) -> _Expected:
        forecast = self._forecast(leg, queue)
        wait = queue.answer_after(forecast, self._now)
        return _Expected(forecast.search, self._now + wait + forecast.search)

    def _is_trivial(self, leg: int) -> bool:
        return self._efforts[leg].cells < TRIVIAL_CELLS

    def _stays(self, leg: int) -> bool:
        return not self._servers or self._is_trivial(leg)


def _name(queue: _Queue) -> str:
    return queue.server.name if queue.server else LOCAL
