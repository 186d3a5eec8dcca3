import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloud_bridge.settings import LinkSettings
from grid_planner import GoalBlocked, NoPath, Planner, PlannerSettings
from offload_core.codes import InvalidRequest, LegFailed, NoWaypoints
from offload_planner.assembly import Assembly
from offload_planner.missions import assignment, phypo
from offload_planner.missions.assignment import Problem
from offload_planner.missions.boosted import Boosted, adaboost
from offload_planner.missions.partitions import partitions
from offload_planner.settings import DecisionSettings
from offload_tools.emulation.server_process import ServerProcess
from offload_tools.emulation.slowed import SlowedCpu
from support import eventually, noisy, walled

WAYPOINTS = np.random.default_rng(0).uniform(1, 39, (31, 2)).tolist()


def random_problem(seed, legs):
    rng = np.random.default_rng(seed)
    seconds = (
        rng.lognormal(0, 1, (legs, 1)) * rng.uniform(0.1, 1, 3) * rng.uniform(0.8, 1.2, (legs, 3))
    )
    weight = rng.choice([0, rng.random()])
    cores, most = rng.integers(1, 3, 3).astype(float), np.full(3, np.inf)
    return Problem(
        seconds, seconds * rng.random(3), rng.random(3), cores, most, 1 - weight, weight, True
    )


def cheapest_by_brute_force(problem):
    places = np.array(list(itertools.product(range(3), repeat=len(problem.seconds))))
    given_to = places[:, :, None] == np.arange(3)
    seconds = given_to * problem.seconds
    finish = np.maximum(
        seconds.sum(1) / problem.cores, seconds.max(1)
    ) + problem.delay * given_to.any(1)
    return (
        problem.a_second * finish.max(1) + problem.a_joule * (given_to * problem.joules).sum((1, 2))
    ).min()


@given(st.integers(0, 2**32), st.integers(1, 10))
def test_the_solver_matches_exhaustive_search_up_to_ten_legs(seed, legs):
    problem = random_problem(seed, legs)
    assert assignment.cost_of(problem, assignment.solve(problem)) == pytest.approx(
        cheapest_by_brute_force(problem)
    )


@pytest.mark.parametrize("seed", range(5))
def test_200_legs_are_balanced_to_within_two_percent(seed):
    work = np.random.default_rng(seed).lognormal(0, 1, (200, 1))
    speeds = np.array([1.0, 2.0, 5.0])
    problem = Problem(
        work / speeds,
        work * np.zeros(3),
        np.zeros(3),
        np.ones(3),
        np.full(3, np.inf),
        1.0,
        0.0,
        True,
    )
    assert assignment.cost_of(problem, assignment.solve(problem)) < 1.02 * work.sum() / speeds.sum()


def test_azb_partitions():
    assert partitions(400, 100, 3).tolist() == [
        [400, 0, 0],
        [300, 100, 0],
        [200, 200, 0],
        [200, 100, 100],
    ]
    assert partitions(500, 200, 2).tolist() == [[500, 0], [300, 200]]
    assert partitions(100, 400, 2).tolist() == [[100, 0]]


def test_exported_adaboost_predicts_as_scikit_learn_does():
    features, _, tiers = phypo.dataset(500, seed=1)
    model = adaboost(4, 20).fit(features[:300], tiers[:300])
    exported = Boosted.of(model)
    assert [exported.predict(row) for row in features[300:]] == model.predict(
        features[300:]
    ).tolist()


@pytest.fixture
def tiers(own, tmp_path):
    def built(policy="solver"):
        edge, cloud = (own(ServerProcess("--workers", "1", slowdown=10)) for _ in range(2))
        link = LinkSettings(
            edge=(edge.wait_until_ready().address,), cloud=(cloud.wait_until_ready().address,)
        )
        deciding = DecisionSettings(mission_policy=policy, local_workers=1, state_dir=str(tmp_path))
        system = own(
            Assembly(PlannerSettings(), link, deciding, SlowedCpu(10)).with_map(noisy(400))
        )
        assert system.pool.wait_until_synced(30)
        system.cloud = cloud
        return system

    return built


def assert_is_the_sum_of_its_legs(mission, planner):
    route = mission.route
    assert route.cost == pytest.approx(
        sum(planner.plan(*leg).cost for leg in itertools.pairwise(WAYPOINTS)), rel=1e-9
    )
    assert [point for point in route.points.tolist() if point in WAYPOINTS] == WAYPOINTS
    assert planner.is_safe(route.points)


@pytest.mark.parametrize("policy", ["solver", "phypo"])
def test_a_mission_is_shared_among_the_tiers_and_an_urgent_one_avoids_the_cloud(tiers, policy):
    system = tiers(policy)
    for urgent, places in ((False, {"local", "edge", "cloud"}), (True, {"local", "edge"})):
        mission = system.missions.plan(WAYPOINTS, math.inf, urgent)
        assert set(mission.planned_by) == places
        assert_is_the_sum_of_its_legs(mission, system.maps.current().planner)


@pytest.mark.parametrize("local", [{"policy": "local"}, {"mission_policy": "local"}])
def test_no_leg_leaves_a_drone_that_is_told_to_plan_locally(build, local):
    def backends(policy="adaptive", **deciding):
        system = build(policy, noisy(400), SlowedCpu(10), **deciding)
        system.missions.plan(WAYPOINTS, math.inf)
        system.executor.close()
        return {attempt.backend for each in system.decisions for attempt in each.attempts}

    assert "cloud" in backends()
    assert backends(**local) == {"local"}


def test_a_server_killed_halfway_loses_only_its_unfinished_legs(tiers):
    system, counts = tiers(), []

    def on_progress(count, _first):
        counts.append(count)
        if count == 12:
            system.cloud.kill()

    mission = system.missions.plan(WAYPOINTS, math.inf, on_progress=on_progress)
    assert counts == list(range(1, 31))
    assert 0 < mission.planned_by.count("cloud") < 12
    assert_is_the_sum_of_its_legs(mission, system.maps.current().planner)


def test_a_flat_battery_sends_the_work_away(tiers):
    from offload_planner.objective import Objective

    system = tiers()
    system.dispatcher.objective = Objective(0.95, 2.0, 0.1)
    legs = system.missions.plan(WAYPOINTS, math.inf).legs
    work = [leg.answer.result.expanded for leg in legs if leg.planned_by == "local"]
    assert sum(work) < 0.1 * sum(leg.answer.result.expanded for leg in legs)


def test_legs_that_a_map_change_blocks_are_planned_again(build):
    system, narrowed = build("local"), walled().updated(np.full((10, 1), 100), at=(50, 80))
    waypoints = [(1, 1), (9, 1), (9, 3)]
    mission = system.missions.plan(
        waypoints, math.inf, on_progress=lambda *_: system.maps.set(narrowed)
    )
    assert Planner(narrowed).is_safe(mission.route.points)
    eventually(lambda: len(system.decisions) == 3)
    assert [decision.policy for decision in system.decisions] == ["mission"] * 3


@pytest.mark.parametrize(("bad", "cause"), [((5.05, 1), GoalBlocked), ((7, 7), NoPath)])
def test_an_impossible_leg_is_reported_by_index_before_any_is_planned(build, bad, cause):
    grid = walled().updated(np.pad(np.zeros((18, 18)), 1, constant_values=100), at=(60, 60))
    told = []
    with pytest.raises(LegFailed) as failed:
        waypoints = [(1, 1), (2, 2), (3, 3), bad]
        build("local", grid).missions.plan(
            waypoints, math.inf, on_progress=lambda *a: told.append(a)
        )
    assert (failed.value.leg, type(failed.value.cause), told) == (2, cause, [])


def test_legs_too_small_to_be_worth_sending_stay_on_the_drone(build):
    system = build("adaptive", search=SlowedCpu(4))
    assert set(system.missions.plan([(1, 1), (2, 2)] * 200, math.inf).planned_by) == {"local"}


def test_ten_thousand_waypoints_are_planned_and_more_than_the_limit_are_refused(build):
    system, waypoints = build("local"), np.random.default_rng(0).uniform(1, 4, (10_000, 2)).tolist()
    assert len(system.missions.plan(waypoints, math.inf).legs) == 9999
    for refused, error in ((waypoints * 3, InvalidRequest), (waypoints[:1], NoWaypoints)):
        with pytest.raises(error):
            system.missions.plan(refused, math.inf)


def test_a_run_of_tiny_legs_is_one_job_and_each_keeps_its_own_path(build):
    system, tiny = build("local"), np.random.default_rng(0).uniform(1, 1.5, (40, 2)).tolist()
    waypoints = [*tiny, (9, 1), *np.add(tiny[:5], (8, 0)).tolist()]
    planner = system.maps.current().planner
    system.predictor.efforts.follow(planner)
    system.predictor.efforts.wait()
    legs = system.missions.plan(waypoints, math.inf).legs
    for leg, ends in zip(legs, itertools.pairwise(waypoints), strict=True):
        assert np.array_equal(leg.answer.result.points, planner.plan(*ends, shorten=True).points)
    eventually(lambda: len(system.decisions) == 8)  # the first leg, the run, and six more
