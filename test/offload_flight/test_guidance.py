"""How the simulated drone flies its trajectories."""

import math

import numpy as np
import pytest
from scipy.spatial import KDTree

from offload_flight.course import Course
from offload_flight.goal import Leg, Waypoint
from simulated import STEP, STOP, Sim, beams, wall

CAMERA = beams(np.arange(-40, 41, 2.0))


def velocities(sim):
    return np.diff(sim.track, axis=0) / STEP


def strays(sim):
    flown = np.vstack([each.every(0.005)[:, 1:4] for each in sim.heard.trajectories])
    return KDTree(flown).query(sim.track)[0].max()


@pytest.mark.parametrize("lag", [0.15, 0.33])
@pytest.mark.parametrize(
    "points",
    [
        [(1, 1, 1), (6, 1, 1), (6, 5, 3), (6, 5, 3), (1, 1.1, 1)],
        [(1, 1, 1), (5, 1, 1), (1, 1, 1)],
        [(1, 1, 1), (1, 1, 1)],
    ],
)
def test_a_lagging_drone_keeps_to_its_trajectory_and_passes_every_waypoint(points, lag):
    sim = Sim(start=points[0])
    sim.lag = lag
    sim.go(*points[1:])
    assert sim.finish().error is None
    assert KDTree(sim.track).query(points)[0].max() < 0.15
    assert not sim.heard.trajectories or strays(sim) < 0.1
    assert np.linalg.norm(velocities(sim), axis=1).max() <= 1.5 + 1e-9
    assert sim.position == pytest.approx(points[-1], abs=0.05)
    assert [waypoint.position for waypoint in sim.heard.arrivals] == points[1:]


def test_round_corners_it_takes_as_long_as_it_said_and_near_the_bound():
    sim = Sim([wall(3, 0, 3.2, 6), wall(7, 2, 7.2, 8)])
    sim.go((11, 4, 1.5))
    sim.until(lambda: sim.state == "flying")
    said, seconds = sim.supervisor.status, sim.until(sim.ending.done)
    assert seconds == pytest.approx(said.time_left, abs=0.3)
    assert seconds < 1.1 * (said.distance_left / 1.5 + 1.5) and sim.least_gap() > 0.33


def test_replans_and_new_goals_neither_stop_nor_jolt_it():
    sim = Sim(size=(40, 12))
    sim.planning_seconds = 0.1
    sim.go((39, 4, 1.5))
    sim.run(3)
    sim.track.clear()
    sim.add(wall(12, 2, 13, 4.8))
    sim.run(8)
    sim.go((39, 10, 1.5))
    sim.run(8)
    assert len(sim.heard.trajectories) >= 3
    assert np.linalg.norm(velocities(sim), axis=1).min() > 1.2
    assert np.linalg.norm(np.diff(velocities(sim), axis=0), axis=1).max() / STEP < 1.2


def test_the_speed_can_be_changed_in_flight():
    sim = Sim(size=(60, 8))
    sim.go((59, 4, 1.5))
    for speed in (1.5, 4.0, 0.5):
        sim.supervisor.settings = sim.settings.changed({"speed": speed})
        sim.run(5)
        assert math.hypot(*sim.velocity) == pytest.approx(speed, abs=0.03)
    assert np.abs(np.diff(velocities(sim), axis=0)).max() / STEP < 1.2


@pytest.mark.parametrize(("astray", "speed"), [(0.05, 1.5), (0.225, 0.75), (0.33, 0.0)])
def test_it_slows_and_then_stops_as_its_deviation_uses_up_the_room(astray, speed):
    sim = Sim([wall(0, 0, 40, 3.5), wall(0, 4.5, 40, 8)], size=(40, 8))  # 0.3 m beside the hull
    sim.go((39, 4, 1.5))
    sim.run(3)
    for step in range(120):  # a wind that it cannot beat
        sim.position = (sim.position[0], 4 + astray * min(step / 20, 1), 1.5)
        sim.velocity = (sim.velocity[0], 0.0, 0.0)
        sim.step()
    assert sim.velocity[0] == pytest.approx(speed, abs=0.1)
    assert sim.finish().error is None


def test_it_is_never_too_fast_to_stop_within_its_sensors_range():
    wide = wall(45, -50, 46, 50, mapped=False)
    sim = Sim([wide], size=(60, 8), lidar=beams(), speed=10, sensor_range=8)
    sim.run(1.2)
    sim.go((59, 4, 1.5))
    sim.run(20)
    assert 3 < velocities(sim)[:, 0].max() < 3.5
    assert np.abs(np.diff(velocities(sim)[:, 0])).max() / STEP < 1.5 and sim.least_gap() > 0.25


def test_with_a_camera_it_turns_before_it_flies_and_so_sees_what_was_behind():
    post = wall(5, 3.5, 5.3, 4.5, mapped=False)
    sim = Sim([post, wall(11, 0, 11.2, 8)], start=(6.3, 4, 1.5), lidar=CAMERA)
    sim.run(1.2)
    sim.go((1, 4, 1.5))
    sim.until(lambda: math.dist(sim.position, (6.3, 4, 1.5)) > 0.02)
    assert abs(sim.yaw) > 1.5
    assert sim.finish().error is None and sim.least_gap(post) > 0.25


def test_it_faces_its_way_and_at_a_waypoint_as_that_says():
    sim, south = Sim(), (0.0, 0.0, -math.sqrt(0.5), math.sqrt(0.5))
    sim.go(Waypoint((1, 7, 1.5), south, use_yaw=True, dwell=1.0))
    sim.until(lambda: sim.position[1] > 6.5)
    assert sim.yaw == pytest.approx(math.pi / 2, abs=0.05)
    sim.until(lambda: sim.heard.arrivals)
    assert math.remainder(sim.yaw + math.pi / 2, math.tau) == pytest.approx(0, abs=0.06)
    assert sim.finish().error is None and (sim.command, sim.turning) == (STOP, 0)
    sim.go(Waypoint(sim.position, use_yaw=True))
    assert sim.finish().error is None
    assert math.remainder(sim.yaw, math.tau) == pytest.approx(0, abs=0.06)


def test_a_yaw_rate_of_zero_keeps_the_heading():
    sim = Sim(yaw_rate=0, lidar=CAMERA)
    sim.go((1, 7, 1.5))
    assert sim.finish().error is None and sim.yaw == 0


def test_a_flight_longer_than_one_trajectory_does_not_slow_between_them():
    sim = Sim(size=(400, 8), resolution=0.5, speed=3)
    sim.go((399, 4, 1.5))
    assert sim.finish(140).error is None
    assert len(sim.heard.trajectories) > 2 and velocities(sim)[100:-100, 0].min() > 2.95


@pytest.mark.parametrize("speed", [1.5, 2.5])
def test_a_drone_whose_commands_act_half_a_second_late_does_not_swing_into_a_wall(speed):
    walls = [wall(x, y, x + 0.3, y + 5.5) for x, y in ((2.5, 0), (5, 2.5), (7.5, 0), (10, 2.5))]
    sim = Sim(walls, speed=speed)
    sim.lag, sim.dead_time, sim.runs_every = 0.33, 0.45, 4
    sim.go((11.5, 4, 1.5))
    assert sim.finish().error is None
    assert sim.least_gap() > 0.25


@pytest.mark.parametrize("late", np.arange(-0.6, 0.7, 0.2))
def test_it_slows_for_someone_who_is_about_to_step_into_its_way_and_stay_there(late):
    sim = Sim([wall(-1, -1, 21, 0), wall(-1, 8, 21, 9)], size=(20, 8), lidar=beams())
    sim.lag, sim.dead_time = 0.33, 0.1
    sim.go((19, 4, 1.5))
    sim.until(lambda: sim.position[0] > 5)
    x = sim.position[0] + 1.5 * (3 + late) + 0.9
    walker = sim.add(wall(x, 6.4, x + 0.4, 6.8, mapped=False, velocity=(0, -0.8, 0)))
    sim.until(lambda: walker.low[1] < 3.9)
    walker.velocity, sim.track = STOP, []
    assert sim.finish().error is None and sim.least_gap(walker) > 0.2


@pytest.mark.parametrize("seed", range(6))
def test_it_faces_as_each_stop_asks_before_it_says_that_it_is_there(seed):
    rng, sim = np.random.default_rng(seed), Sim([wall(5, 0, 5.3, 6)])
    yaws = rng.uniform(-3, 3, 6).tolist()
    places = [(rng.choice([0, 6]) + rng.uniform(1, 4), rng.uniform(1, 7), 1.5) for _ in yaws]
    turns = [(0, 0, math.sin(yaw / 2), math.cos(yaw / 2)) for yaw in yaws]
    sim.go(*(Waypoint(*each, use_yaw=True) for each in zip(places, turns, strict=True)))
    for count, yaw in enumerate(yaws, 1):
        sim.until(lambda count=count: len(sim.heard.arrivals) == count)
        assert abs(math.remainder(sim.yaw - yaw, math.tau)) < math.radians(5)


def test_no_rounding_puts_a_stop_past_the_end_of_a_course_where_its_yaw_would_be_lost():
    for points in np.random.default_rng(0).uniform(0, 50, (50, 8, 3)).tolist():
        legs = [Leg(list(map(tuple, points[n : n + 2])), "local", 0.0) for n in range(1, 7)]
        first = legs[0]._replace(points=[tuple(points[0]), legs[0].points[-1]])
        course = Course.of(legs).with_leg(0, None, first)
        assert course.stops[-1].along <= course.path.length
