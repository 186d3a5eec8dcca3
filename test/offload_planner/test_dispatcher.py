import math
import threading
from concurrent.futures import Future
from itertools import pairwise

import numpy as np
import pytest

from grid_planner import Cancelled, GoalBlocked, Grid, NoPath, Route, TimedOut
from grid_planner.maps.sensed import Sensed
from offload_core import work_queue
from offload_core.backend import Answer, ServerStatus
from offload_core.cancellation import Cancellation
from offload_core.codes import InvalidRequest, ServerUnreachable
from offload_planner.dispatcher import Target
from offload_planner.policies import classifiers
from offload_planner.settings import DecisionSettings
from offload_tools.emulation.emulated_link import DEAD, Conditions
from offload_tools.emulation.slowed import SlowedCpu
from support import box_gaps, eventually, noisy, request, walled

POLICIES = next(
    s for s in DecisionSettings.declarations() if s.name == "policy"
).annotation.__args__


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_gives_the_optimum_whatever_the_link_does(build, policy):
    system = build(policy)
    best = system.maps.current().planner.plan((1, 1), (9, 1)).cost
    for conditions in (Conditions(2), Conditions(50, 0.3, 1), DEAD):
        system.link.set(conditions)
        assert system.dispatcher.run(request()).answer.result.cost == best
        with pytest.raises(GoalBlocked):
            system.dispatcher.run(request(goal=(5.05, 1)))
    eventually(lambda: len(system.decisions) == 6)


def test_a_late_server_is_overtaken_by_the_drone(build):
    system = build("cloud", rtt_ms=600, patience=0.05)
    assert system.dispatcher.run(request()).planned_by == "local"
    assert system.dispatcher.run(request(), target=Target("cloud")).planned_by == "cloud"
    with pytest.raises(ServerUnreachable):
        system.dispatcher.run(request(), target=Target("edge"))


def test_a_path_that_the_map_has_since_blocked_is_planned_again(build):
    def overtaken(planner, asked, cancel):
        system.maps.set(walled().updated(np.full((10, 1), 100), at=(50, 80)))
        return work_queue.run_job(planner, asked, cancel)

    system = build("local", search=overtaken)
    first = system.maps.current().planner
    points = system.dispatcher.run(request()).answer.result.points
    newest = system.maps.current().planner
    assert newest.is_safe(points)
    assert not newest.is_safe(first.plan((1, 1), (9, 1)).points)


@pytest.mark.parametrize(
    "points",
    [
        [(1, 1, 2), (9, 1, 2)],
        [(1, 1, 2), (2, 2, 2)],
        [(1, 1, 2), (np.nan, 1, 2), (9, 1, 2)],
        [(1, 1, 2), (4, 9, -50), (6, 9, -50), (9, 1, 2)],
        [(1, 1, 2), (4.9, 8.05, 2), (5.2, 8.05, 2), (9, 1, 2)],
        [(1, 1), (4, 9), (6, 9), (9, 1)],
    ],
)
def test_a_wrong_path_from_a_server_is_never_returned(build, monkeypatch, points):
    system, lie = build("cloud"), Future()
    lie.set_result(Answer(Route(np.array(points, float), 8.0, 1), 0.0))
    monkeypatch.setattr(
        system.pool.backend(system.pool.statuses()[0].name), "submit", lambda *_: lie
    )
    outcome = system.dispatcher.run(request((1, 1, 2), (9, 1, 2)))
    assert outcome.planned_by == "local"
    assert outcome.answer.result.cost > 15


@pytest.mark.parametrize("policy", ["local", "cloud"])
def test_requests_and_missions_avoid_only_the_sensed_points_near_their_height(build, policy):
    system = build(policy, Grid(np.zeros((100, 100), np.int8), 0.1))
    beam = np.array([(7.0, y, 3.0) * 2 for y in np.arange(0, 9, 0.05)])
    system.maps.set_sensed(Sensed.of(beam), "map", 0.5)
    # Level under it, level at it, a climb that meets it, and one that has passed its height.
    legs = [(1, 1), (3, 3), (0, 4), (2, 9)]
    for (low, high), detours in zip(legs, (False, True, True, False), strict=True):
        ends = (1, 1, low), (9, 1, high)
        outcome = system.dispatcher.run(request(*ends))
        mission = system.missions.plan(ends, math.inf)
        assert outcome.planned_by == policy
        for points in (outcome.answer.result.points, mission.route.points):
            assert (len(points) > 2) == detours
            assert (
                min(box_gaps(*line, beam[:, :3], beam[:, 3:]).min() for line in pairwise(points))
                >= 0.25
            )


def test_a_map_that_always_changes_across_the_path_ends_in_an_error(build):
    def sabotaged(planner, asked, cancel):
        route = work_queue.run_job(planner, asked, cancel)
        x, y = route.points[len(route.points) // 2] * 10
        system.maps.set(planner.grid.updated([[100]], at=(int(x), int(y))))
        return route

    system = build("local", walled(300), sabotaged)
    with pytest.raises(NoPath, match="kept changing"):
        system.dispatcher.run(request(goal=(25, 1)))


def test_cancels_and_timeouts_end_a_request(build):
    system, cancel = build("local", noisy(1000), SlowedCpu(1000)), Cancellation()
    threading.Timer(0.05, cancel.set).start()
    with pytest.raises(Cancelled):
        system.dispatcher.run(request(goal=(99, 99)), cancel)
    with pytest.raises(TimedOut):
        system.dispatcher.run(request(goal=(99, 99), seconds=0.05))


def test_urgent_work_avoids_the_cloud_and_a_full_edge_is_passed_over(build):
    cloud, edge = (ServerStatus(tier, tier, reachable=True) for tier in ("cloud", "edge"))
    dispatcher = build("cloud").dispatcher
    assert dispatcher.usable([cloud, edge], request()) == [cloud, edge]
    assert dispatcher.usable([cloud, edge], request(urgent=True)) == [edge]
    assert dispatcher.usable([edge._replace(free_cores=0)], request()) == []
    with pytest.raises(InvalidRequest, match="urgent"):
        dispatcher.run(request(urgent=True), target=Target("cloud"))


@pytest.mark.parametrize("policy", ["knn", "logistic"])
def test_the_papers_policies_race_until_trained_and_remember(build, policy):
    system, ends = build(policy, noisy(400), SlowedCpu(40), rtt_ms=60), [(1.2, 1.2), (39, 39)]
    for count in range(1, classifiers.ROWS_TO_TRAIN + 1):
        system.dispatcher.run(request(goal=ends[count % 2]))
        eventually(lambda: len(system.decisions) == count)  # noqa: B023
    assert {decision.choice.preferred for decision in system.decisions} == {"race"}
    again = build(policy, noisy(400), SlowedCpu(40), rtt_ms=60)
    assert [again.dispatcher.run(request(goal=end)).planned_by for end in ends] == [
        "local",
        "cloud",
    ]
    eventually(lambda: [len(decision.attempts) for decision in again.decisions] == [1, 1])


@pytest.mark.parametrize("name", ["knn", "logistic"])
def test_exported_models_predict_as_scikit_learn_does(tmp_path, name):
    from offload_planner import stored

    rng = np.random.default_rng(0)
    inputs = rng.uniform((0, 1), (2000, 5), (300, 2))
    labels = inputs.prod(axis=1) + rng.normal(0, 500, 300) > 2500
    rows = [
        (*row, label) for row, label in zip(inputs[:200].tolist(), labels.tolist(), strict=False)
    ]
    stored.save(tmp_path / classifiers.FILE_NAME, classifiers.train(rows))
    ours = classifiers.Classifier(name, tmp_path)
    theirs = classifiers.pipeline(name).fit(inputs[:200], labels[:200])
    assert [ours.offloads(*row) for row in inputs[200:]] == theirs.predict(inputs[200:]).tolist()
