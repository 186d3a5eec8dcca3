"""Trajectories, judged from their sampled positions alone."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

import grid_planner as gp
from grid_planner import Grid, Motion, MotionSettings, Planner, plan_trajectory
from grid_planner.maps.sensed import Sensed
from grid_planner.route import densified
from grid_planner.trajectory import smoother
from offload_tools.emulation import generated
from support import DATA, needs_data, point_clearances, walled

STEP = 0.01
OPEN = Planner(Grid(np.zeros((300, 300), np.int8), 0.1)).validator


def norms(rows):
    return np.linalg.norm(rows, axis=1)


def rows_within(limits, trajectory, first_speed=0.0):
    """Its samples, once their differences have been held to the limits."""
    rows = trajectory.every(STEP)
    velocity, acceleration, jerk = (np.diff(rows[:, 1:4], n, axis=0) / STEP**n for n in (1, 2, 3))
    assert norms(velocity).max() <= max(limits.speed, first_speed) + 1e-6
    assert velocity[:, 2].max() <= max(limits.climb_rate, rows[0, 6]) + 1e-6
    assert velocity[:, 2].min() >= min(-limits.descent_rate, rows[0, 6]) - 1e-6
    assert norms(acceleration).max() <= limits.acceleration * 1.0001
    assert norms(jerk).max() <= limits.jerk * 1.001
    assert np.abs(np.diff(rows[:, 10])).max() <= limits.yaw_rate * STEP + 1e-9
    assert np.allclose((rows[1:, 4:7] + rows[:-1, 4:7]) / 2, velocity, atol=limits.jerk * STEP**2)
    assert np.allclose(rows[1:-1, 7:10], acceleration, atol=limits.jerk * STEP)
    assert not rows[-1, 4:10].round(9).any()
    return rows


def random_case(seed):
    rng = np.random.default_rng(seed)
    shape = (14, 30, 30) if rng.random() < 0.3 else (90, 120)
    resolution = rng.choice([0.25, 0.5] if len(shape) == 3 else [0.05, 0.1, 0.1, 1.0])
    cells = np.zeros(shape, np.int8)
    for _ in range(rng.integers(2, 16)):
        corner, size = rng.integers(0, shape), rng.integers(1, np.array(shape) // 3)
        size[rng.integers(len(shape))] = rng.integers(1, 3)
        cells[tuple(slice(at, at + side) for at, side in zip(corner, size, strict=True))] = 100
    grid = Grid(cells, resolution, tuple(rng.uniform(-50, 50, 3)), rng.choice([0, 0.7]))
    radii = {"robot_radius": rng.choice([0, 0.15, 0.25]), "inflation_radius": rng.choice([0, 0.75])}
    planner = Planner(grid, **radii)
    start, goal = generated.random_requests(planner, 1, seed)[0]
    if grid.flat and rng.random() < 0.5:
        start, goal = (*start, rng.uniform(0, 5)), (*goal, rng.uniform(0, 5))
    limits = MotionSettings(
        *(
            rng.uniform(*span)
            for span in ((0.5, 8), (0.5, 5), (2, 30), (0.3, 3), (0.3, 3), (0.3, 3))
        ),
        tracking_margin=rng.choice([0, 0.1, 0.3, 1.0]),
    )
    return rng, planner, planner.plan(start, goal, shorten=rng.random() < 0.7).points, limits


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_every_trajectory_keeps_its_limits_and_its_clearance_from_any_velocity(seed):
    rng, planner, points, limits = random_case(seed)
    grid, radius, axes = planner.grid, planner.settings.robot_radius, points.shape[1]
    velocity = rng.normal(size=3) * (1, 1, 0.2 * (axes == 3))
    velocity *= rng.choice([0, 0.3, 1]) * rng.uniform(0, limits.speed) / np.linalg.norm(velocity)
    start = Motion(points[0], velocity[:axes], yaw=rng.uniform(-9, 9))
    speed = float(np.linalg.norm(velocity))
    try:
        trajectory = plan_trajectory(planner.validator, points, limits, start)
    except gp.CannotTurn:
        seconds = speed / (2 * limits.acceleration) + limits.acceleration / limits.jerk + 0.1
        stop = points[0] + velocity[:axes] * (seconds + 0.02 / speed)
        assert not planner.is_safe([points[0], stop])  # it could not even have braked
        return
    rows = rows_within(limits, trajectory, speed)
    assert np.allclose(rows[[0, -1], 1 : 1 + axes], points[[0, -1]], atol=1e-9)
    assert np.allclose(rows[0, 4:7], velocity, atol=1e-9) and rows[0, 10] == start.yaw
    gaps = point_clearances(grid, rows[:, 1:4])
    assert gaps.min() >= radius - 1e-5 and gaps.min() > 0
    assert all(grid.cell_under(point) is not None for point in rows[::5, 1:4])
    if not speed:  # it has its margin, wherever all of the path near there had
        path, roomy = densified(points, 0.02), radius + limits.margin
        narrow = path[point_clearances(grid, path) < roomy + 0.001]
        short = rows[gaps < roomy - 1e-5, 1 : 1 + axes]
        assert not len(short) or KDTree(narrow).query(short)[0].max() < 1.5 + 2 * grid.resolution


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_a_replan_goes_on_from_the_motion_of_that_moment(seed):
    rng, planner, points, limits = random_case(seed)
    first = plan_trajectory(planner.validator, points, limits)
    knot = rng.integers(len(first.along))
    motion, path = first.at(knot * first.step), densified(points, 0.05)
    along = np.append(0, np.cumsum(norms(np.diff(path, axis=0))))
    rest = path[min(np.searchsorted(along, first.along[knot]), len(path) - 1) :]
    try:
        second = plan_trajectory(planner.validator, rest, limits, motion)
    except gp.CannotTurn:
        return  # the first still serves
    rows = rows_within(limits, second)
    assert np.allclose(rows[0, 1:7], [*motion.position, *motion.velocity], atol=1e-9)
    assert math.dist(rows[0, 7:10], motion.acceleration) <= limits.acceleration + 1e-6
    assert (
        point_clearances(planner.grid, rows[:, 1:4]).min() >= planner.settings.robot_radius - 1e-5
    )


def test_a_straight_line_stays_straight_and_takes_the_least_time():
    rows = plan_trajectory(OPEN, [(1, 5), (29, 5)]).every(STEP)
    assert np.abs(rows[:, 2] - 5).max() < 1e-9 and np.abs(rows[:, 10]).max() < 1e-9
    assert 0 < rows[-1, 0] - (28 / 1.5 + 1.5) < 0.35


def test_it_does_not_slow_for_a_change_of_goal_that_it_can_turn_to():
    start = Motion((5, 5, 1), (1.5, 0, 0))
    rows = plan_trajectory(OPEN, [(5, 5, 1), (8, 5, 1), (20, 15, 1)], start=start).every(STEP)
    assert norms(rows[:800, 4:7]).min() > 1.49


def test_too_fast_to_turn_it_overruns_only_if_it_may_and_never_into_a_wall():
    back, start = [(5, 5), (1, 5)], Motion((5, 5), (1.5, 0))
    assert 6.1 < plan_trajectory(OPEN, back, start=start).points[:, 0].max() < 6.6
    with pytest.raises(gp.CannotTurn):
        plan_trajectory(OPEN, back, start=start, may_overrun=False)
    with pytest.raises(gp.CannotTurn):
        plan_trajectory(
            Planner(walled()).validator, [(4, 5), (1, 5)], start=start._replace(position=(4, 5))
        )


def test_a_drone_that_is_faster_than_the_limit_brakes_to_it():
    limits = MotionSettings(speed=1.0)
    trajectory = plan_trajectory(OPEN, [(1, 5), (29, 5)], limits, Motion((1, 5), (4, 0)))
    assert norms(rows_within(limits, trajectory, 4.0)[400:, 4:7]).max() <= 1 + 1e-9


@pytest.mark.parametrize(("width", "slowest"), [(20, 3.0), (9, 1.7), (5, 0.4)])
def test_it_slows_as_a_passage_leaves_less_of_the_margin(width, slowest):
    cells = np.zeros((60, 300), np.int8)
    cells[:20, 120:180] = cells[20 + width :, 120:180] = 100
    limits, y = MotionSettings(speed=3, acceleration=2, tracking_margin=0.4), 2 + width / 20
    trajectory = plan_trajectory(Planner(Grid(cells, 0.1)).validator, [(1, y), (29, y)], limits)
    rows = trajectory.every(STEP)
    assert rows[np.abs(rows[:, 1] - 15) < 2, 4] == pytest.approx(slowest, abs=0.02)
    assert rows[:, 4].max() == pytest.approx(3)


def test_if_smoothing_fails_it_flies_the_path_and_stops_at_the_corners(monkeypatch):
    monkeypatch.setattr(smoother, "_ROUNDS", 1)  # the last is the fallback
    points = np.array([(1, 1), (4.7, 8.3), (5.4, 8.3), (9, 1)])
    rows = rows_within(MotionSettings(), plan_trajectory(Planner(walled()).validator, points))
    assert KDTree(densified(points, 0.001)).query(rows[:, 1:3])[0].max() < 0.001
    for corner in points:
        assert norms(rows[norms(rows[:, 1:3] - corner) < 1e-9, 4:7]).min() < 1e-9


def test_it_passes_its_waypoints_and_climbs_and_comes_down_straight():
    points = [(5, 5, 0), (5, 5, 2), (15, 5, 2), (6, 6, 2), (15, 15, 2), (15, 15, 0)]
    limits = MotionSettings(speed=6, acceleration=4, jerk=6)
    rows = rows_within(limits, plan_trajectory(OPEN, points, limits, through=[2, 3]))
    assert KDTree(rows[:, 1:4]).query(points)[0].max() < 0.13
    low = rows[rows[:, 3] < 2 - 1e-9, 1:3]
    assert set(map(tuple, low.round(9))) == {(5, 5), (15, 15)}


def test_it_turns_before_it_sets_off_faces_its_way_and_ends_as_asked():
    points, start = [(20, 5), (5, 5), (5, 20)], Motion((20, 5), yaw=0.2)
    rows = plan_trajectory(OPEN, points, start=start, final_yaw=-1.0).every(STEP)
    moving = rows[norms(rows[:, 4:7]) > 0.01]
    off = np.abs(np.angle(np.exp(1j * moving[:, 10]) / (moving[:, 4] + 1j * moving[:, 5])))
    assert off.max() < math.radians(31) and off[100:].max() < math.radians(3)
    assert math.remainder(rows[-1, 10] + 1, math.tau) == pytest.approx(0, abs=1e-9)
    at_once = plan_trajectory(OPEN, points, start=start, turn_first=False)
    assert math.hypot(*at_once.at(0.5).velocity) > 0.3
    on_the_spot = plan_trajectory(OPEN, [(5, 5)], start=Motion((5, 5), yaw=0.0), final_yaw=2.0)
    assert on_the_spot.at(math.inf)[::3] == ((5, 5, 0), pytest.approx(2))


def test_it_keeps_clear_of_sensed_things_and_leaves_one_that_it_begins_too_near():
    post = np.array([(10.0, 5.3, z, 10.1, 5.4, z) for z in (0.8, 1.0, 1.2)])
    validator = OPEN.with_sensed(Sensed.of(post), 0.5)
    rows = plan_trajectory(validator, [(1, 5, 1), (20, 5, 1)]).every(STEP)
    assert norms(rows[:, 1:3] - (10.05, 5.3)).min() >= 0.35
    rows = plan_trajectory(validator, [(10, 5.2, 1), (10.1, 4.8, 1), (20, 4.8, 1)]).every(STEP)
    assert norms(rows[:, 1:3] - (10, 5.3)).min() >= 0.1 - 1e-9


@pytest.mark.parametrize(
    ("points", "limits", "kind", "cause"),
    [
        ([(1, 1), (9, 1)], {}, gp.NoPath, "not safe"),
        ([(1, 1), (-5, 1)], {}, gp.NoPath, "not safe"),
        ([(1, 1), (math.nan, 1)], {}, gp.InvalidSetting, "finite"),
        ([], {}, gp.InvalidSetting, "rows of"),
        ([(1, 1), (4, 1)] * 500, {"speed": 0.01}, gp.InvalidSetting, "hours"),
        ([(1, 1), (1e11, 1)], {}, gp.InvalidSetting, "hours"),
    ],
)
def test_what_has_no_trajectory_is_refused_with_the_cause(points, limits, kind, cause):
    with pytest.raises(kind, match=cause):
        plan_trajectory(Planner(walled()).validator, points, MotionSettings(**limits))


@needs_data
@pytest.mark.parametrize(("speed", "acceleration", "most"), [(1.5, 1.0, 1.05), (5.0, 2.5, 1.5)])
def test_flight_time_in_an_office_is_near_the_bound(speed, acceleration, most):
    planner = Planner(gp.load_map(DATA / "rosmaps/willow_garage/willow-2010-02-18-0.10.yaml"))
    routes = [
        planner.plan(*ends, shorten=True) for ends in generated.random_requests(planner, 30, 7)
    ]
    limits = MotionSettings(speed, acceleration)
    seconds = sum(plan_trajectory(planner.validator, r.points, limits).duration for r in routes)
    assert seconds < most * sum(r.length / speed + speed / acceleration for r in routes)


@given(st.floats(0.05, 3.95), st.floats(0.05, 3.95), st.sampled_from([2, 3]))
def test_a_path_that_starts_in_an_obstacle_or_crosses_one_has_no_trajectory(first, last, axes):
    cells = np.zeros((40, 40, 40)[:axes], np.int8)
    cells[..., 18:22] = 100
    validator = Planner(Grid(cells, 0.1)).validator
    for xs in ((2.0, last), (first, 2.0), (first, 2.0, last)):
        with pytest.raises(gp.NoPath):
            plan_trajectory(validator, [(x, 1.0 + n, 2.0) for n, x in enumerate(xs)])
