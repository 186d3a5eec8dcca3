"""Every point of every path keeps robot_radius, as judged by the tests' own geometry."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grid_planner as gp
from grid_planner import Grid, Planner, load_map
from grid_planner.maps.clearance import BLOCKED
from grid_planner.maps.sensed import Sensed, Slab
from support import DATA, box_gaps, needs_data, true_clearance, walled

seeds = st.integers(0, 2**32)
SLACK = 1e-5


def world(rng, flat):
    shape = rng.integers(6, 40, 2) if flat else rng.integers(4, 14, 3)
    cells = np.zeros(shape, np.int8)
    for _ in range(rng.integers(1, 9)):
        corner = rng.integers(0, shape)
        cells[tuple(slice(at, at + rng.integers(1, 5)) for at in corner)] = 100
    resolution = rng.choice([0.05, 0.1, 1.0])
    grid = Grid(cells, resolution, rng.uniform(-9, 9, 3), rng.choice([0, rng.uniform(-3, 3)]))
    radius = resolution * rng.choice([0.25, 0.5, 1.5, rng.uniform(0.05, 3.5 if flat else 1.8)])
    return Planner(grid, robot_radius=radius, inflation_radius=rng.choice([0, 3 * radius]))


def anywhere(rng, grid):
    return grid.to_metres(*rng.uniform(0, grid.shape[::-1]))


@given(seeds, st.booleans(), st.booleans())
def test_every_path_keeps_the_radius_or_what_its_start_had(seed, flat, shorten):
    rng = np.random.default_rng(seed)
    planner = world(rng, flat)
    grid, radius = planner.grid, planner.settings.robot_radius
    for _ in range(6):
        start, goal = anywhere(rng, grid), anywhere(rng, grid)
        try:
            points = planner.plan(start, goal, shorten=shorten).points
        except gp.PlanningError as error:
            with pytest.raises(type(error)):
                planner.check(start, goal)
            continue
        assert np.array_equal(points[[0, -1]], [start, goal])
        began = true_clearance(grid, [start], radius)
        assert true_clearance(grid, points, radius) >= began - SLACK * radius
        out = next(
            n
            for n, at in enumerate(points)
            if true_clearance(grid, [at], radius) >= radius * (1 - SLACK)
        )
        assert true_clearance(grid, points[out:], radius) >= radius * (1 - SLACK)
        assert planner.is_safe(points)


@given(seeds, st.booleans())
def test_the_validator_agrees_with_true_geometry(seed, flat):
    rng = np.random.default_rng(seed)
    planner = world(rng, flat)
    grid, radius = planner.grid, planner.settings.robot_radius
    for _ in range(8):
        a, b = np.array(anywhere(rng, grid)), np.array(anywhere(rng, grid))
        gap = true_clearance(grid, [a, b], 2 * radius)
        assert planner.validator.clearance([a, b], 2 * radius) == pytest.approx(gap, abs=1e-6)
        if true_clearance(grid, [a], radius) < radius:
            continue
        assert planner.is_safe([a, b]) == (gap >= radius)
        if gap < radius:
            end = a + (b - a) * planner.validator.safe_length([a, b]) / math.dist(a, b)
            assert true_clearance(grid, [a, end], 2 * radius) == pytest.approx(radius, abs=2e-4)


def test_a_door_one_cell_wide_is_passed_clear_of_its_jambs():
    cells = np.zeros((9, 21), np.int8)
    cells[:, 10], cells[4, 10] = 100, 0
    grid, rng = Grid(cells, 1.0), np.random.default_rng(0)
    planner = Planner(grid)
    for _ in range(60):
        ends = rng.uniform((0, 0), (9.7, 9)), rng.uniform((11.3, 0), (21, 9))
        assert true_clearance(grid, planner.plan(*ends, shorten=True).points) >= 0.25 - SLACK


@needs_data
def test_shortened_paths_through_real_rooms_keep_the_radius():
    file = DATA / "movingai/room/32room_000.map"
    planner = Planner(load_map(file))
    for row in np.loadtxt(f"{file}.scen", skiprows=1, usecols=range(4, 8))[::150] + 0.5:
        points = planner.plan(row[:2], row[2:], shorten=True).points
        assert true_clearance(planner.grid, points, 0.3) >= 0.25 - SLACK


def test_a_goal_inside_the_radius_is_blocked_though_its_cell_is_free():
    with pytest.raises(gp.GoalBlocked, match="robot_radius"):
        Planner(walled(20, 1.0)).plan((2, 2), (9.9, 2))


def test_a_start_in_a_corridor_that_is_too_narrow_slides_out_along_it():
    cells = np.zeros((20, 40), np.int8)
    cells[[7, 12], :15] = 100
    points = Planner(Grid(cells, 0.1)).plan((0.5, 1.0), (3.5, 1.0)).points
    assert true_clearance(Grid(cells, 0.1), points) == pytest.approx(0.2)


@given(seeds, st.booleans())
def test_a_tolerance_ends_at_the_nearest_point_that_can_be_reached(seed, flat):
    rng = np.random.default_rng(seed)
    planner = world(rng, flat)
    grid = planner.grid
    free = [grid.to_metres(*at[::-1] + 0.5) for at in np.argwhere(planner.cost_map() != BLOCKED)]
    if not free:
        return
    start, tolerance = free[rng.integers(len(free))], rng.uniform(0, 8) * grid.resolution
    goal = grid.to_metres(*rng.uniform(-2, np.add(grid.shape[::-1], 2)))
    by_distance = sorted(free, key=lambda centre: math.dist(centre, goal))
    best = math.dist(next(at for at in by_distance if planner.connects(start, at)), goal)
    try:
        points = planner.plan(start, goal, tolerance=tolerance, shorten=True).points
    except (gp.GoalBlocked, gp.GoalOutsideMap, gp.NoPath) as error:
        assert best > tolerance and "nowhere within" in str(error)
        return
    assert math.dist(points[-1], goal) <= min(best + 1e-9, tolerance)
    assert (tuple(points[-1]) == goal) == planner.connects(start, goal)
    radius = planner.settings.robot_radius
    assert true_clearance(grid, points, radius) >= radius * (1 - SLACK)


@given(seeds, st.booleans())
def test_paths_keep_the_radius_from_sensed_things(seed, flat):
    rng = np.random.default_rng(seed)
    grid = Grid(np.zeros((40, 40) if flat else (16, 24, 24), np.int8), 0.1, yaw=rng.uniform(-1, 1))
    lows = np.array([(*anywhere(rng, grid), rng.uniform(0, 2))[:3] for _ in range(12)])
    highs = lows + rng.uniform(0, 0.1, lows.shape) * (rng.random((12, 1)) < 0.5)
    start, goal = ((*anywhere(rng, grid), rng.uniform(0, 2))[:3] for _ in range(2))
    sensed = Sensed.of(np.hstack([lows, highs]))
    planner = Planner(grid).with_sensed(sensed, Slab(start, goal, 0.25, False))
    if planner.connects(start, goal):
        points = planner.plan(start, goal, shorten=True).points
        gaps = [box_gaps(a, b, lows, highs).min() for a, b in pairwise([points[0], *points])]
        assert min(gaps) >= min(0.25, gaps[0]) - SLACK
        assert planner.validator.clearance(points, 1.0) == pytest.approx(min(*gaps, 1), abs=1e-6)
        assert planner.is_safe(points)


def test_heights_are_judged_too():
    validator = Planner(walled()).validator
    assert validator.is_safe([(1, 1, 2), (2, 1, 5), (3, 1, 2)], (0, 120))
    assert not validator.is_safe([(1, 1, 2), (2, 1, -50), (3, 1, 2)], (0, 120))
    assert validator.is_safe([(1, 1, 0), (1, 1, 2)], (1, 120))
    assert not validator.is_safe([(1, 1, 0.5), (1, 1, 0.4), (1, 1, 2)], (1, 120))
    assert not validator.is_safe([(1, 1, 2), (2, 1, math.nan), (3, 1, 2)])
