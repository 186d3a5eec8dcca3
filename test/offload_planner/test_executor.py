"""The executor and the leg scheduler, on a driven clock, with backends that answer on a script."""

import collections
import heapq
import itertools
import math
from concurrent.futures import Future

import numpy as np
import pytest

from grid_planner import Cancelled, Grid, NoPath, PlannerSettings, Route, TimedOut
from map_monitor.keeper import MapKeeper
from offload_core.backend import LOCAL, Answer, Request, ServerStatus
from offload_core.cancellation import Cancellation
from offload_core.codes import LegFailed, Refused, ServerUnreachable
from offload_core.futures import settle
from offload_core.jobs import PathJob
from offload_core.jobs.job import Effort
from offload_planner.dispatcher import Dispatcher
from offload_planner.executor import Executor
from offload_planner.hedged_request import HedgedRequest
from offload_planner.missions.planner import MissionPlanner
from offload_planner.objective import Objective
from offload_planner.policies.fixed import Fixed
from offload_planner.policies.policy import Choice, Situation, Start
from offload_planner.prediction.predictor import Predictor
from offload_planner.settings import DecisionSettings

CELLS = 100_000
WAYPOINTS = [(1.0 + n % 2, 1.0 + n / 10) for n in range(61)]


class Clock:
    """Waiting moves it straight on, to the next thing that is due."""

    def __init__(self):
        self.time, self._due, self._order = 0.0, [], itertools.count()

    def now(self):
        return self.time

    def at(self, time, action):
        heapq.heappush(self._due, (time, next(self._order), action))

    def wait(self, woken, until):
        while woken.empty() and self._due and self._due[0][0] <= until:
            self.time = max(self.time, self._due[0][0])
            while self._due and self._due[0][0] <= self.time:
                heapq.heappop(self._due)[2]()
        if woken.empty():
            assert until < math.inf, "it would wait for ever"
            self.time = max(self.time, until) + 1e-9


class Scripted:
    """One core, which takes `seconds` over each job and then gives its line, or `error`."""

    def __init__(self, clock, seconds, error=None, bend=0.0):
        self._clock, self.seconds, self.error, self._bend = clock, seconds, error, bend
        self.started, self.cancelled, self.open, self._free_at = [], [], [], 0.0

    def submit(self, _planner, request, cancel):
        future, (start, goal), now = Future(), request.job.ends, self._clock.time
        route = Route(np.array([start, np.add(start, self._bend), goal]), 1.0, CELLS)
        self.started.append(now)
        self.open.append(future)
        self._free_at = max(self._free_at, now) + self.seconds
        self._clock.at(
            self._free_at, lambda: settle(future, self.error or Answer(route, self.seconds))
        )

        def on_cancel():
            if not future.done():
                self.cancelled.append(self._clock.time)
                self._free_at = max(self._free_at - self.seconds, self._clock.time)
                settle(future, Cancelled())

        cancel.on_set(on_cancel)
        return future


class World:
    """The `Servers`. Each backend is given as its seconds a job, or `Scripted`'s arguments."""

    def __init__(self, **scripts):
        self.clock, self.cancel, self.down = Clock(), Cancellation(), set()
        self.backends = {
            name: Scripted(self.clock, *(script if isinstance(script, tuple) else [script]))
            for name, script in scripts.items()
        }
        self.backend = self.backends.__getitem__
        self.maps = MapKeeper(PlannerSettings())
        self.maps.set(Grid(np.zeros((100, 100), np.int8), 0.1))
        self.executor = Executor(self.backends[LOCAL], self, self.clock)

    def statuses(self):
        names = [name for name in self.backends if name != LOCAL]
        return [ServerStatus(n, n, n not in self.down, 1.0, 1.0, 0.0, 100.0) for n in names]

    def kill(self, name):
        self.down.add(name)
        for future in self.backends[name].open:
            settle(future, ServerUnreachable())

    def run(self, *starts, deadline=100.0):
        """The outcome's backend or type of error, and when it came."""
        request = Request(PathJob((1, 1), (2, 2)), deadline)
        situation = Situation(self.maps.current(), request, self.statuses(), Objective())
        hedged = HedgedRequest(situation, Choice(starts[0].backend, starts), 0.0)
        assert not any(backend.started for backend in self.backends.values())
        self.executor.run_one(hedged, self.cancel)
        return getattr(hedged.outcome, "planned_by", type(hedged.outcome)), round(
            self.clock.time, 6
        )

    def mission(self, folder, urgent=False, deadline=1e4):
        """How many legs each backend planned."""
        predictor = Predictor(folder)
        predictor.efforts.estimate = lambda *_: Effort(CELLS, 10.0, 1.0)
        dispatcher = Dispatcher(self.maps, self.executor, Fixed("race"), patience=2.0)
        planner = MissionPlanner(dispatcher, predictor, DecisionSettings(local_workers=1))
        mission = planner.plan(WAYPOINTS, deadline, urgent, self.cancel)
        assert [tuple(leg.answer.result.points[-1]) for leg in mission.legs] == WAYPOINTS[1:]
        return collections.Counter(mission.planned_by)


CLOUD_FIRST = Start("cloud"), Start(LOCAL, 2.0)


def test_an_answer_in_time_starts_nothing_else():
    world = World(local=1, cloud=1.5)
    assert world.run(*CLOUD_FIRST) == ("cloud", 1.5)
    assert world.backends[LOCAL].started == []


def test_an_overdue_backend_is_hedged_and_the_loser_cancelled():
    world = World(local=1, cloud=9)
    assert world.run(*CLOUD_FIRST) == (LOCAL, 3.0)
    assert world.backends["cloud"].cancelled == [pytest.approx(3.0)]


@pytest.mark.parametrize("cloud", [(0.5, ServerUnreachable()), (0.5, NoPath()), (0.5, None, 99.0)])
def test_a_server_that_fails_or_lies_starts_the_drone_at_once(cloud):
    assert World(local=1, cloud=cloud).run(*CLOUD_FIRST) == (LOCAL, 1.5)


def test_the_drones_own_error_is_final_unless_it_is_only_a_full_queue():
    race = Start("cloud"), Start(LOCAL)
    assert World(local=(1, NoPath()), cloud=5).run(*race) == (NoPath, 1.0)
    assert World(local=(1, Refused()), cloud=5).run(*race) == ("cloud", 5.0)
    assert (
        World(local=(1, Refused()), cloud=(5, ServerUnreachable())).run(*race)[0]
        is ServerUnreachable
    )


@pytest.mark.parametrize("order", [("edge", "cloud"), ("cloud", "edge")])
def test_an_answer_that_comes_with_a_failure_is_never_lost(order):
    world = World(local=9, edge=(1, ServerUnreachable()), cloud=1)
    assert world.run(*map(Start, order)) == ("cloud", 1.0)


def test_a_sample_is_given_up_unless_its_backend_is_due_by_then():
    sample = Start(LOCAL, give_up_after=0.5)
    world = World(local=1, cloud=9)
    assert world.run(*CLOUD_FIRST, sample) == (LOCAL, 3.0)
    assert world.backends[LOCAL].started == pytest.approx([0.0, 2.0])
    world = World(local=1, cloud=(0.2, ServerUnreachable()))
    assert world.run(*CLOUD_FIRST, sample) == (LOCAL, 1.0)
    assert world.backends[LOCAL].started == [0.0]


def test_a_probe_may_finish_after_it_has_lost():
    world = World(local=1, cloud=9, edge=9)
    assert world.run(Start("cloud", may_finish=True), Start("edge"), Start(LOCAL)) == (LOCAL, 1.0)
    assert [len(world.backends[name].cancelled) for name in ("cloud", "edge")] == [0, 1]


def test_a_deadline_or_a_cancel_ends_every_attempt():
    world = World(local=9, cloud=9)
    assert world.run(*CLOUD_FIRST, deadline=4.0) == (TimedOut, 4.0)
    assert all(backend.cancelled for backend in world.backends.values())
    world = World(local=9, cloud=9)
    world.clock.at(1.0, world.cancel.set)
    assert world.run(Start("cloud", may_finish=True)) == (Cancelled, 1.0)
    assert world.backends["cloud"].cancelled == [1.0]


def test_legs_are_shared_by_speed_though_no_pace_was_known(tmp_path):
    world = World(local=0.4, edge=0.2, cloud=0.1)
    shares = world.mission(tmp_path)
    assert [shares[name] for name in world.backends] == pytest.approx([8.6, 17.1, 34.3], abs=2)
    assert world.clock.time < 1.1 * 60 / (2.5 + 5 + 10)


def test_urgent_legs_are_never_sent_to_the_cloud(tmp_path):
    world = World(local=0.4, edge=0.2, cloud=0.01)
    assert set(world.mission(tmp_path, urgent=True)) == {LOCAL, "edge"}
    assert world.backends["cloud"].started == []


def test_a_lost_server_costs_only_its_unfinished_legs_and_may_come_back(tmp_path):
    world = World(local=0.4, cloud=0.1)
    world.clock.at(1.05, lambda: world.kill("cloud"))
    world.clock.at(3.0, world.down.clear)
    world.mission(tmp_path)
    started = world.backends["cloud"].started
    assert not [at for at in started if 1.06 < at < 3.0] and max(started) > 3.0
    assert world.clock.time < 7.0  # the two together could do it in 6.4


@pytest.mark.parametrize("cloud", [(0.01, None, 99.0), (0.01, Refused())])
def test_a_server_that_lies_or_refuses_is_given_no_more(tmp_path, cloud):
    world = World(local=0.1, cloud=cloud)
    assert world.mission(tmp_path) == {LOCAL: 60}
    assert 0 < len(world.backends["cloud"].started) <= 4


def test_a_server_that_sits_on_its_legs_delays_the_mission_little(tmp_path):
    world = World(local=0.1, cloud=1e3)
    assert world.mission(tmp_path) == {LOCAL: 60}
    assert world.backends["cloud"].cancelled and world.clock.time < 6.5


def test_a_mission_ends_at_its_deadline_its_cancel_or_a_leg_that_fails(tmp_path):
    with pytest.raises(TimedOut, match="only 10 of 60"):
        World(local=0.1).mission(tmp_path, deadline=1.05)
    with pytest.raises(LegFailed, match="leg 0"):
        World(local=(0.1, NoPath())).mission(tmp_path)
    world = World(local=0.1, cloud=0.1)
    world.clock.at(1.05, world.cancel.set)
    with pytest.raises(Cancelled):
        world.mission(tmp_path)
    assert all(future.done() for each in world.backends.values() for future in each.open)
