"""The best order, judged by trying every one; and sorties."""

import itertools
import json
import math
import time

import fast_tsp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grid_planner import Grid, Planner
from grid_planner.tours.neighbours import NEIGHBOURS, Links, links_from
from grid_planner.watching import carry_on
from offload_core.cancellation import Cancellation
from offload_core.codes import BadAnswer
from offload_core.jobs.tours import Order, OrderJob, SweepJob
from offload_planner.missions.tours import cheapest_order
from offload_tools.emulation import generated
from offload_tools.emulation.slowed import SlowedCpu
from support import offload, random_cells, save_map, walled


def stops_on(planner, count, seed):
    start = generated.random_requests(planner, 1, seed)[0][0]
    goals = (goal for _, goal in generated.random_requests(planner, 3 * count, seed))
    return np.array(
        [start, *itertools.islice((g for g in goals if planner.connects(start, g)), count - 1)]
    )


def on_board(planner):
    return lambda jobs: [job.run(planner, 30, Cancellation()) for job in jobs]


def any_map(rng):
    kind = rng.choice(["flat", "voxels", "site"])
    if kind == "site":
        return Planner(generated.valley(40, rng.integers(99), 20.0), climb_cost=1.0)
    cells = rng.integers(0, 60, (50, 60) if kind == "flat" else (8, 14, 16)).astype(np.int8)
    cells[rng.random(cells.shape) < 0.15] = 100
    return Planner(Grid(cells, 1.0), robot_radius=0, inflation_radius=0, climb_cost=1.0)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([None, 0, -1]))
def test_the_order_is_within_a_percent_of_the_best_on_every_kind_of_map(seed, last):
    planner = any_map(np.random.default_rng(seed))
    points = stops_on(planner, 9, seed)
    count, last = len(points), len(points) - 1 if last == -1 else last
    costs = np.array([[planner.plan(a, b).cost for b in points] for a in points])
    orders = np.array([(0, *rest) for rest in itertools.permutations(range(1, count))])
    orders = orders[orders[:, -1] == last] if last else orders

    def total(order):
        return costs[order[..., :-1], order[..., 1:]].sum(-1) + costs[order[..., -1], 0] * (
            last == 0
        )

    found = cheapest_order(planner, points, on_board(planner), last)
    assert found in orders.tolist() and total(np.array(found)) <= 1.01 * total(orders).min()


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from(["noisy", "rolling", "uniform"]))
def test_a_sweep_finds_the_true_costs_of_the_truly_nearest(seed, kind):
    cells = random_cells(np.random.default_rng(seed), (60, 70), kind)
    planner = Planner(Grid(cells, 0.5), robot_radius=0)
    points = stops_on(planner, 20, seed)
    links = links_from(planner, points, 1, carry_on)
    true = np.array([planner.plan(points[0], each).cost for each in points])
    assert links.costs == pytest.approx(true[links.pairs[:, 1]], rel=1e-5)
    nearest = np.sort(true[1:])[:NEIGHBOURS]
    assert np.sort(links.costs)[:NEIGHBOURS] == pytest.approx(nearest, rel=1e-5)


def test_answers_that_cannot_be_right_are_refused():
    points, validator = np.array([(1.0, 1), (9, 1), (9, 9)]), Planner(walled()).validator
    for pairs, costs in (([[0, 3]], [9]), ([[0, 1]], [2]), ([[0, 1]], [math.nan]), ([[0, 1]], [])):
        with pytest.raises(BadAnswer):
            SweepJob(points, 1).check(Links(np.array(pairs), np.array(costs, float)), validator)
    job = OrderJob(points, Links(np.array([[0, 1]]), np.ones(1)), 2)
    for stops in ([0, 1], [0, 1, 1], [1, 0, 2], [0, 2, 1], [[0, 1, 2]]):
        with pytest.raises(BadAnswer):
            job.check(Order(np.array(stops), 0), validator)


def test_far_apart_groups_are_joined(build):
    system = build("cloud", generated.city(1000, 3))
    rng, planner = np.random.default_rng(0), system.maps.current().planner
    groups = [(x + 1.0, y + 1.0) for x in (0, 44, 88) for y in (0, 44)]
    points = [tuple(np.add(rng.choice(groups), rng.uniform(0, 2, 2))) for _ in range(90)]
    order = system.missions.order(points, time.monotonic() + 60)
    assert sorted(order) == list(range(90)) and planner.connects(points[0], points[-1])
    hops = np.linalg.norm(np.diff(np.array(points)[order], axis=0), axis=1)
    assert (hops > 10).sum() == 5


def test_groups_of_stops_are_visited_in_their_best_order():
    rng, planner = np.random.default_rng(1), Planner(Grid(np.zeros((600, 600), np.int8), 1.0))
    centres, groups = rng.uniform(5, 595, (16, 2)), rng.permutation(np.arange(16).repeat(25))
    apart = np.linalg.norm(centres[:, None] - centres, axis=2)
    best = fast_tsp.solve_tsp_exact(np.rint(10 * apart).astype(int))
    points = centres[groups] + rng.uniform(-3, 3, (len(groups), 2))
    order = groups[cheapest_order(planner, points, on_board(planner), 0)]
    assert apart[order, np.roll(order, 1)].sum() <= 1.01 * apart[best, np.roll(best, 1)].sum()


def test_a_server_shares_the_sweeps(build):
    system = build("cloud", generated.city(1000, 3), SlowedCpu(10))
    points = stops_on(system.maps.current().planner, 40, 0).tolist()
    assert sorted(system.missions.order(points, time.monotonic() + 60)) == list(range(40))
    system.executor.close()
    sweeps = [each for each in system.decisions if each.situation.request.job.kind == "sweep"]
    assert {each.outcome.planned_by for each in sweeps} == {"local", "cloud"}


def test_an_order_too_large_to_send_is_found_on_board(build):
    system = build("cloud", Grid(np.zeros((300, 300), np.int8), 1.0), SlowedCpu(2))
    points = np.random.default_rng(0).uniform(1, 299, (700, 2)).tolist()
    assert sorted(system.missions.order(points, time.monotonic() + 60)) == list(range(700))


def planned(tmp_path, rows, *flags):
    (file := tmp_path / "stops.csv").write_text("\n".join(rows))
    return offload("plan", save_map(walled(), tmp_path), "--waypoints", file, *flags)


ROWS = ["name,x,y,yaw,dwell,who", "pad,1,1,,", "far,9,1,90,30", "near,2,8,180,20", "mid,8,8,,25"]


def test_the_command_orders_marks_and_times_the_stops(tmp_path):
    flown, picture = tmp_path / "t.csv", tmp_path / "t.png"
    done = planned(tmp_path, ROWS, "--reorder", "--json", "--trajectory", flown, "--png", picture)
    result = json.loads(done.stdout)
    assert result["order"] == [0, 2, 3, 1] and "not used: who" in done.stderr and picture.exists()
    assert [result["points"][stop["point"]] for stop in result["stops"]] == [
        [1, 1],
        [2, 8],
        [8, 8],
        [9, 1],
    ]
    assert 75 + result["length"] / 1.5 < result["duration"] < 95 + result["length"] / 1.5
    rows = np.loadtxt(flown, delimiter=",", skiprows=1)
    assert np.diff(rows[:, 0]) == pytest.approx(0.02) and rows[-1, 0] >= result["duration"]
    there = rows[np.hypot(*(rows[:, 1:3] - (2, 8)).T) < 1e-3]
    assert np.sum(abs(np.cos(there[:, 10]) + 1) < 1e-6) >= 20 * 50
    lines = planned(tmp_path, ROWS, "--reorder").stdout.splitlines()
    assert len(lines) == 3 and lines[2] == "Order: pad, near, mid, far"


def test_sorties_start_and_end_at_home_and_keep_the_reserve(tmp_path):
    result = json.loads(planned(tmp_path, ROWS, "--reorder", "--endurance", 1.7, "--json").stdout)
    orders = [sortie["order"] for sortie in result["sorties"]]
    assert len(orders) == 2 and all(order[0] == order[-1] == 0 for order in orders)
    assert sorted(n for order in orders for n in order if n) == [1, 2, 3]
    for sortie in result["sorties"]:
        dwells = sum((0, 30, 20, 25)[n] for n in sortie["order"])
        assert dwells + sortie["length"] / 1.5 < sortie["endurance"] <= 1.7 * 60 * 0.8
    done = planned(tmp_path, ROWS, "--endurance", 0.9)
    assert (
        done.returncode == 1 and "line 3 (far) takes" in done.stderr and "near" not in done.stderr
    )


def test_every_bad_row_is_named_at_once(tmp_path):
    done = planned(tmp_path, [*ROWS, "a,one,2,,", "b,1,2,,-3", "c,1,2,north,"])
    assert all(
        row in done.stderr for row in ("line 6 (a): x", "line 7 (b): dwell", "line 8 (c): yaw")
    )
    done = planned(tmp_path, [*ROWS, "wall,5.05,1,,", "away,50,1,,"], "--reorder")
    assert "line 6 (wall): " in done.stderr and "line 7 (away): " in done.stderr
