import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grid_planner import Cancelled, GoalBlocked, Grid, NoPath, Planner, TimedOut, load_map
from grid_planner.maps.clearance import BLOCKED
from grid_planner.search import frontier
from support import (
    BARE,
    DATA,
    KINDS,
    cells_along,
    dijkstra,
    needs_data,
    noisy,
    random_cells,
    true_clearance,
)

seeds = st.integers(0, 2**32)
kinds = st.sampled_from(KINDS)
settings = st.fixed_dictionaries(
    {
        "robot_radius": st.sampled_from([0, 0, 0.7, 1.6]),
        "inflation_radius": st.sampled_from([0, 0, 4.0]),
        "cost_scaling_factor": st.just(0.5),
        "cost_weight": st.sampled_from([2.0, 0.0, 0.37, 100.0]),
        "heuristic": st.sampled_from(["octile", "euclidean"]),
        "method": st.sampled_from(["auto", "auto", "astar"]),
        "allow_unknown": st.booleans(),
    }
)


def assert_matches_dijkstra(planner, rng, goals=8):
    costs = Planner(Grid(planner.grid.cells, 1.0), planner.settings).cost_map()
    blocked = costs == BLOCKED
    cells = planner.grid.cells
    obstacles = (cells >= 65) | ((cells < 0) & (not planner.settings.allow_unknown))
    if blocked.all():
        return
    start, *ends = map(tuple, rng.choice(np.argwhere(~blocked), 1 + goals))
    best = dijkstra(costs, blocked, start, planner.settings.cost_weight)
    for goal in ends:
        points = [np.add(cell[::-1], rng.random(2)) for cell in (start, goal)]
        radius = planner.settings.robot_radius
        if not planner.settings.allow_unknown and true_clearance(planner.grid, points[1:]) < radius:
            with pytest.raises(GoalBlocked):
                planner.plan(*points)
        # An end that is too near an obstacle gives way to its cell's centre.
        points = [end if planner.is_safe([end]) else np.floor(end) + 0.5 for end in points]
        if math.isinf(best[goal]):
            # A goal that cannot see its own centre may be joined to a cell that is reachable.
            centre = np.floor(points[1]) + 0.5
            with pytest.raises(NoPath):
                planner.plan(
                    points[0], points[1] if planner.is_safe([points[1], centre]) else centre
                )
            continue
        for shorten in (False, True):
            route = planner.plan(*points, shorten=shorten)
            assert route.cost == pytest.approx(best[goal], rel=1e-6)
            assert np.array_equal(route.points[[0, -1]], points)
            assert not obstacles[cells_along(planner.grid, route.points)].any()
            assert planner.is_safe(route.points)


@given(seeds, kinds, settings, st.booleans())
def test_every_method_finds_dijkstras_cost(seed, kind, options, prepared):
    rng = np.random.default_rng(seed)
    planner = Planner(Grid(random_cells(rng, rng.integers(1, 150, 2), kind), 1.0), **options)
    if prepared:
        planner.prepare()
    assert_matches_dijkstra(planner, rng)


@given(seeds, kinds, settings)
def test_every_version_stays_right_across_changes_and_threads(seed, kind, options):
    rng = np.random.default_rng(seed)
    shape = rng.choice([(70, 70), (30, 600), (330, 70)])
    versions = [Planner(Grid(random_cells(rng, shape, kind), 1.0), **options)]
    expected = [versions[0].grid.cells.copy()]
    for _ in range(3):
        if rng.random() < 0.3:
            versions[-1].prepare()
        size = rng.integers(1, 25, 2)
        patch = random_cells(rng, size, rng.choice([kind, "uniform"]))
        y, x = rng.integers(0, shape - size + 1)
        versions.append(versions[-1].updated(patch, at=(x, y)))
        expected.append(expected[-1].copy())
        expected[-1][y : y + size[0], x : x + size[1]] = patch
    for version, cells in zip(versions, expected, strict=True):
        assert np.array_equal(version.grid.cells, cells)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(assert_matches_dijkstra, versions, rng.spawn(4), [3] * 4))


@given(st.integers(2, 64), st.booleans())
def test_a_sharp_turn_is_taken_wherever_it_pays(value, flat):
    cells = np.full((7, 9), value, np.int8)
    cells[3, ::2] = cells[4, 1::2] = 1  # a zigzag, whose corners are cheaper than a line
    cells = cells if flat else np.array([np.full_like(cells, value), cells, cells * 0 + value])
    start, goal = (1, 3, 2)[-cells.ndim :], (1, 3, 6)[-cells.ndim :]
    planner = Planner(Grid(cells, 1.0), **BARE)
    cost = planner.plan(np.add(start[::-1], 0.5), np.add(goal[::-1], 0.5)).cost
    assert cost == pytest.approx(dijkstra(cells, cells > 99, start)[goal], rel=1e-6)


@needs_data
@pytest.mark.parametrize("file", sorted(DATA.glob("movingai/*/*.map")), ids=lambda file: file.stem)
@pytest.mark.long
def test_every_moving_ai_scenario_has_its_published_length(file):
    rows = np.loadtxt(f"{file}.scen", skiprows=1, usecols=range(4, 9))
    planner = Planner(load_map(file), **BARE)
    for scenarios in (rows, rows[::10]):
        costs = [planner.plan(row[:2] + 0.5, row[2:4] + 0.5).cost for row in scenarios]
        assert costs == pytest.approx(scenarios[:, 4], rel=1e-5)
        planner.prepare()


@pytest.mark.parametrize("method", ["auto", "astar"])
def test_a_serpentine_maze_has_no_iteration_cap(method):
    cells = np.zeros((999, 1000), np.int8)
    cells[1::4, :-1] = cells[3::4, 1:] = 100
    planner = Planner(Grid(cells, 1.0), method=method, **BARE)
    for _ in range(2):
        route = planner.plan((0.5, 0.5), (0.5, 998.5))
        assert route.cost == route.length == 500 * 999 + 998
        planner.prepare()  # its distances pass what a landmark can hold


@given(seeds)
def test_long_jumps_on_a_wide_open_map_stay_exact(seed):
    rng = np.random.default_rng(seed)
    cells = np.zeros((12, 3000), np.int8)
    cells[rng.integers(0, 12, 30), rng.integers(0, 3000, 30)] = 100
    assert_matches_dijkstra(Planner(Grid(cells, 1.0), **BARE), rng, goals=3)


def test_a_short_request_does_the_same_work_on_any_size_of_map():
    small = noisy(200)
    large = Grid(np.pad(small.cells, ((0, 1800), (0, 1800))), 0.1)
    routes = [Planner(grid).plan((8, 8), (11, 10)) for grid in (small, large)]
    assert routes[0].expanded == routes[1].expanded


def test_an_unreachable_goal_is_found_out_without_searching_the_map():
    cells = noisy(1000).cells.copy()
    cells[:, 500] = 100
    planner = Planner(Grid(cells, 0.1))
    with pytest.raises(NoPath):
        planner.plan((1, 1), (90, 90))
    assert planner._idle[0].expansions < 5000


def test_records_wrap_round_safely():
    planner = Planner(noisy(100))
    expected = planner.plan((1, 1), (9, 9)).cost
    planner._idle[0].frontier.registers[frontier.BASE] = 2**61 - 1
    assert planner.plan((1, 1), (9, 9)).cost == expected


def test_a_search_stops_for_a_cancel_or_a_timeout_and_the_next_is_right():
    class AfterThreeSlices:
        looks = 0

        def is_set(self):
            self.looks += 1
            return self.looks > 3

    planner = Planner(noisy(1000))
    with pytest.raises(Cancelled) as stopped:
        planner.plan((1, 1), (99, 99), cancel=AfterThreeSlices())
    with pytest.raises(TimedOut):
        planner.plan((1, 1), (99, 99), timeout=1e-4)
    with pytest.raises(Cancelled):
        planner.prepare(cancel=AfterThreeSlices())
    route = planner.plan((1, 1), (99, 99), cancel=threading.Event())
    assert 0 < stopped.value.expanded < route.expanded / 2
    assert route.cost == Planner(noisy(1000)).plan((1, 1), (99, 99)).cost
    assert not planner.prepared
