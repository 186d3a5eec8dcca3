"""The legs of one mission, flowing through every place at once."""

from __future__ import annotations

import collections
import contextlib
import queue
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from grid_planner import Cancelled, PlanningError, TimedOut
from grid_planner.compiled import Array
from grid_planner.sensed import NOTHING_SENSED
from map_monitor.keeper import MapState
from offload_core.cancellation import Cancellation
from offload_core.codes import LegFailed, ServerUnreachable
from offload_core.place import LOCAL, Place, Request, ServerStatus
from offload_planner.contest import check
from offload_planner.dispatcher import Decision, Dispatcher, Outcome, may_take
from offload_planner.missions.assignment import Problem
from offload_planner.policies.fixed import only
from offload_planner.policies.policy import Situation
from offload_planner.prediction.predictor import Forecast, Predictor
from offload_planner.trial import Trial

# Legs are assigned this many at a time, so that a mission's cost grows only with its length.
HORIZON = 200
_MOST_IN_FLIGHT = 32
_QUEUED_ROUND_TRIPS = 1.5
_UNKNOWN_PACE = 0.5
_LOOK_SECONDS = 0.01
# A leg of fewer cells costs the drone more to send than to plan. Such legs are queued in bulk.
_TRIVIAL_CELLS, _MOST_TRIVIAL_QUEUED = 2000, 16

# Given the problem and each place's tier, the place of each leg.
Assign = Callable[[Problem, Sequence[str]], Array]


class _Sent(NamedTuple):
    leg: int
    search: float  # predicted seconds
    due: float  # when its answer is expected


@dataclass
class _Lane:
    server: ServerStatus | None  # None for the drone
    cores: int
    waiting: collections.deque[int] = field(default_factory=collections.deque)
    sent: dict[Trial, _Sent] = field(default_factory=dict)

    @property
    def servers(self) -> list[ServerStatus]:
        return [self.server] if self.server else []

    def answer_after(self, forecast: Forecast) -> float:
        """Seconds until a leg of no work, sent now, would be answered."""
        dues = sorted(each.due for each in self.sent.values())[: -self.cores + 1 or None]
        return max([forecast.link + forecast.queue, *(due - time.monotonic() for due in dues[-1:])])


class Lanes:
    """Each place is sent only enough to keep it busy, so what is left can follow new forecasts."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        predictor: Predictor,
        assign: Assign,
        local_cores: int,
        state: MapState,
        requests: Mapping[int, Request],
    ) -> None:
        self._dispatcher, self._predictor, self._assign = dispatcher, predictor, assign
        self._state, self._requests, self._objective = state, requests, dispatcher.objective
        self._planner = planner = state.planner
        # Sensed points are left to the mission's own check, which can plan a leg more cautiously.
        self._validator = state.validator.with_sensed(NOTHING_SENSED, 0.0)
        self._efforts = {
            leg: predictor.efforts.estimate(planner, r.start, r.goal) for leg, r in requests.items()
        }
        self._any = next(iter(requests.values()))
        self._unassigned = collections.deque(requests)
        self._lanes = {LOCAL: _Lane(None, local_cores)}
        self._dropped = {LOCAL}
        self._ended: queue.SimpleQueue[Trial] = queue.SimpleQueue()
        self._done: set[int] = set()
        self._reassign_at = 0  # legs done

    def run(self, cancel: Cancellation, on_leg: Callable[[int, Outcome], None]) -> None:
        try:
            while len(self._done) < len(self._requests):
                if cancel.is_set():
                    raise Cancelled("the mission was cancelled")
                if self._any.seconds_left <= 0:
                    raise TimedOut(
                        f"only {len(self._done)} of {len(self._requests)} legs were planned in time"
                    )
                self._muster()
                if len(self._done) >= self._reassign_at:
                    self._reassign()
                for name, lane in self._lanes.items():
                    self._feed(name, lane)
                self._take_answers(on_leg)
        finally:
            for trial in [trial for lane in self._lanes.values() for trial in lane.sent]:
                trial.cancel.set()

    def _muster(self) -> None:
        """Open a lane to each server that may take part, and close those that are lost."""
        statuses = {status.name: status for status in self._dispatcher.servers.statuses()}
        for name, lane in list(self._lanes.items())[1:]:
            if name in statuses and statuses[name].reachable:
                lane.server = statuses[name]
            else:
                self._close(name)
        for name in statuses.keys() - self._lanes.keys() - self._dropped:
            if may_take(statuses[name], urgent=self._any.urgent):
                self._lanes[name] = _Lane(statuses[name], 1)
                self._reassign_at = 0

    def _close(self, name: str) -> None:
        lane, self._reassign_at = self._lanes.pop(name), 0
        self._unassigned.extendleft([*lane.waiting, *(each.leg for each in lane.sent.values())])
        for trial in lane.sent:
            trial.cancel.set()

    def _forecast(self, leg: int, lane: _Lane) -> Forecast:
        forecasts = self._predictor.forecasts(self._efforts[leg], lane.servers)
        return forecasts[lane.server.name if lane.server else LOCAL]

    def _reassign(self) -> None:
        lanes = list(self._lanes.values())
        for lane in lanes:
            self._unassigned.extendleft(lane.waiting)
            lane.waiting.clear()
            lane.cores = max(lane.server.free_cores, 1) if lane.server else lane.cores
        taken = {self._unassigned.popleft() for _ in range(min(HORIZON, len(self._unassigned)))}
        legs = sorted(taken - self._done)
        # The first answers correct the paces most, so look again soon, and then less often.
        step = min(len(self._done) + 1, len(legs) // 3 + 1) if legs or not self._unassigned else 0
        self._reassign_at = len(self._done) + step
        self._share_out([leg for leg in legs if not self._is_trivial(leg)])
        own = self._lanes[LOCAL].waiting
        for leg in filter(self._is_trivial, legs):
            own.insert(len(own) if leg else 0, leg)

    def _is_trivial(self, leg: int) -> bool:
        return self._efforts[leg].cells < _TRIVIAL_CELLS

    def _share_out(self, legs: list[int]) -> None:
        if not legs:
            return
        lanes = list(self._lanes.values())
        servers = [lane.server for lane in lanes if lane.server]
        forecasts = [
            list(self._predictor.forecasts(self._efforts[leg], servers).values()) for leg in legs
        ]
        seconds = np.array([[f.search for f in row] for row in forecasts])
        objective = self._objective
        links = np.array([f.link for f in forecasts[0]])
        joules = np.tile(objective.radio_power * links / len(self._requests), (len(legs), 1))
        joules[:, 0] = objective.cpu_power * seconds[:, 0]
        delays = np.array([*map(_Lane.answer_after, lanes, forecasts[0])])
        cores = np.array([float(lane.cores) for lane in lanes])
        unlimited = np.full(len(lanes), np.inf)
        problem = Problem(seconds, joules, delays, cores, unlimited, *objective.weights, True)
        places = self._assign(
            problem, [lane.server.tier if lane.server else LOCAL for lane in lanes]
        )
        # The first leg lets the drone set off. After it, the longest, so that the last are short.
        for index in sorted(range(len(legs)), key=lambda i: (legs[i] != 0, -seconds[i, 0])):
            lanes[places[index]].waiting.append(legs[index])
        # But a place of unknown pace is tried on middling legs, lest it sit on a long one.
        for lane, forecast in zip(lanes, forecasts[0], strict=True):
            if forecast.pace_doubt > _UNKNOWN_PACE and 0 not in lane.waiting:
                lane.waiting.rotate(len(lane.waiting) // 2)

    def _feed(self, name: str, lane: _Lane) -> None:
        while lane.waiting and self._has_room(lane):
            self._send(name, lane, lane.waiting.popleft())
        if not lane.waiting and self._has_room(lane) and (leg := self._straggler(lane)) is not None:
            self._send(name, lane, leg)

    def _has_room(self, lane: _Lane) -> bool:
        """A server needs enough queued to work on while answers and new legs cross the link."""
        if len(lane.sent) < lane.cores:
            return True
        if lane.server is None:
            trivial = bool(lane.waiting) and self._is_trivial(lane.waiting[0])
            return trivial and len(lane.sent) < _MOST_TRIVIAL_QUEUED
        queued = sum(each.search for each in list(lane.sent.values())[lane.cores :]) / lane.cores
        return (
            queued < _QUEUED_ROUND_TRIPS * lane.server.recent_rtt_ms / 1e3
            and len(lane.sent) < _MOST_IN_FLIGHT * lane.cores
        )

    def _straggler(self, idle: _Lane) -> int | None:
        """A leg under way elsewhere that this place would finish sooner, or one overdue."""
        now = time.monotonic()
        own = {each.leg for each in idle.sent.values()}
        best, most = None, 0.0
        for lane in (lane for lane in self._lanes.values() if lane is not idle):
            for trial, (leg, _, due) in list(lane.sent.items())[-4:]:
                if leg not in own and leg not in self._done and not self._is_trivial(leg):
                    # What has run over is expected to run over by as much again.
                    here = self._forecast(leg, idle)
                    left = abs(due - now)
                    joules = self._objective.cpu_power * here.search * (idle.server is None)
                    gain = -self._objective.cost(
                        idle.answer_after(here) + 1.2 * here.search - left, joules
                    )
                    if (
                        idle.server is None
                        and now - max(due, trial.started) > self._dispatcher.patience
                    ):
                        return leg
                    best, most = (leg, gain) if gain > most else (best, most)
        return best

    def _send(self, name: str, lane: _Lane, leg: int) -> None:
        server = lane.server
        forecast = self._forecast(leg, lane)
        seconds = lane.answer_after(forecast) + forecast.search

        def place() -> Place:
            return self._dispatcher.servers.place(server) if server else self._dispatcher.local

        trial = Trial(name, place, self._planner, self._requests[leg], self._ended.put)
        lane.sent[trial] = _Sent(leg, forecast.search, trial.started + seconds)

    def _revise(self, lane: _Lane) -> None:
        """After an answer, forecast again those that are queued behind it."""
        behind = time.monotonic()
        for trial, sent in lane.sent.items():
            forecast = self._forecast(sent.leg, lane)
            behind = max(behind + forecast.search / lane.cores, trial.started + forecast.seconds)
            lane.sent[trial] = _Sent(sent.leg, forecast.search, behind)

    def _take_answers(self, on_leg: Callable[[int, Outcome], None]) -> None:
        answered: set[str] = set()
        with contextlib.suppress(queue.Empty):
            while trial := self._ended.get(timeout=0 if answered else _LOOK_SECONDS):
                self._take(trial, on_leg)
                answered.add(trial.place)
        for name in answered & self._lanes.keys():
            self._revise(self._lanes[name])

    def _take(self, trial: Trial, on_leg: Callable[[int, Outcome], None]) -> None:
        lane = self._lanes.get(trial.place)
        if lane is None or trial not in lane.sent:
            return
        leg = lane.sent.pop(trial).leg
        if leg in self._done:
            return
        try:
            if trial.answer is None:
                raise trial.error or PlanningError()
            check(trial.answer, self._requests[leg], self._validator, self._validator)
        except PlanningError as error:
            if lane.server is None:
                raise error if isinstance(error, TimedOut) else LegFailed(leg, error) from None
            self._unassigned.appendleft(leg)
            self._close(trial.place)
            if not isinstance(error, ServerUnreachable):  # that one may come back
                self._dropped.add(trial.place)
            return
        self._done.add(leg)
        for other in self._lanes.values():
            for twin in [twin for twin, each in other.sent.items() if each.leg == leg]:
                twin.cancel.set()
        self._predictor.learn(self._efforts[leg], [trial], lane.servers)
        if not lane.waiting:
            self._reassign_at = 0
        on_leg(leg, outcome := Outcome(trial.answer, trial.place))
        self._record(leg, trial, outcome)

    def _record(self, leg: int, trial: Trial, outcome: Outcome) -> None:
        """Each leg is a decision, in the log and on `decision`."""
        servers = [lane.server for lane in self._lanes.values() if lane.server]
        situation = Situation(self._state, self._requests[leg], servers, self._objective)
        record = situation, servers, only(trial.place), [trial], outcome, 0.0, trial.seconds
        for observer in self._dispatcher.observers:
            observer(Decision(time.time(), trial.started, "mission", *record))
