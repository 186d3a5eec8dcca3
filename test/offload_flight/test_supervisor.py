"""The supervisor and the follower with a simulated drone, on a clock that the tests drive."""

import logging
import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import grid_planner as gp
from grid_planner import Grid
from offload_core import codes
from offload_flight.goal import Waypoint
from offload_flight.polyline import Polyline
from simulated import STOP, Box, Sim, beams, wall
from troubled_flights import TroubledFlight

GOAL = (11, 4, 1.5)
RING, SIXTEEN = beams(np.arange(360.0), [0]), beams(np.arange(360.0), np.arange(-15, 16, 2))


def room():
    sides = (-1, -1, 13, 0), (-1, 8, 13, 9), (-1, -1, 0, 9), (12, -1, 13, 9)
    return [wall(*side) for side in sides]


def one_door():
    return [*room(), wall(6, 0, 6.2, 3.4), wall(6, 4.6, 6.2, 8)]


def under_way(boxes=(), goal=GOAL, **options):
    sim = Sim(boxes, **options)
    sim.run(1.2)
    sim.go(goal)
    sim.until(lambda: sim.position[0] > 2.5)
    assert sim.state == "flying" and sim.speed > 1
    return sim


def states(sim):
    return [status.state.value for status in sim.heard.statuses]


@settings(max_examples=80)
@given(st.integers(0, 2**32))
@example(1_000_648)  # blown toward a corner, while its setpoint was in the clear
@example(2_001_328)  # a walker left a ghost within the hull
@example(2_001_435)  # climbing toward a part of a wall that no beam had touched
@example(3_003_347)  # late commands, and a stop just before a wall
@example(4_005_238)  # moved along the ground while its climb was being planned
@example(4_003_025)  # a walker stood within body_radius, 1 cm from the hull
@example(7_002_300)  # a walker stopped inside the hull
@example(1_000_338)  # pushed just into an obstacle's cell
@example(1_000_499)  # slowed for a trajectory that cannot be made again
@pytest.mark.long
def test_no_trouble_makes_it_touch_anything_or_fall_still_without_a_reason(seed):
    assert TroubledFlight(seed).fly().faults == []


def test_the_judge_of_those_flights_catches_a_drone_that_ignores_its_lidar():
    def faults(seed):
        flight = TroubledFlight(seed)
        flight.sim.sensors.change_frame("nowhere", None)
        return flight.fly().faults

    assert any("touched" in fault for seed in range(40) for fault in faults(seed))


def test_a_flight_plans_flies_and_arrives():
    sim = Sim([wall(5, 0, 5.2, 6)])
    sim.go(GOAL)
    assert sim.finish() == (None, "", [])
    assert states(sim) == ["planning", "flying", "arrived"]
    flying = sim.heard.statuses[1]
    assert flying.distance_left == pytest.approx(Polyline(sim.heard.plans[0].points).length)
    assert flying.time_left == pytest.approx(sim.heard.trajectories[0].duration)
    assert sim.heard.plans[-1] is None and sim.least_gap() > 0.25


def test_it_stops_within_half_a_second_of_the_supervisor_freezing_and_goes_on_after():
    sim = under_way()
    sim.frozen = True
    assert sim.until(lambda: sim.command == STOP) <= 0.4
    sim.run(2)
    sim.frozen = False
    assert sim.finish().error is None


def test_a_restarted_supervisor_holds():
    sim = under_way()
    sim.restart()
    sim.run(0.4)
    sim.run(0.05)
    assert (sim.state, sim.command) == ("idle", STOP)


def test_pause_resume_stop_cancel_and_a_newer_goal():
    sim = under_way(wait_timeout=1)
    assert sim.supervisor.pause()
    sim.run(30)
    assert (sim.state, sim.command, sim.heard.plans[-1]) == ("paused", STOP, None)
    assert sim.supervisor.resume()
    sim.until(lambda: sim.speed > 1)
    for end in (sim.supervisor.stop, lambda: sim.cancel.set()):
        first = sim.ending
        sim.go(GOAL)
        sim.until(lambda: sim.speed > 1)
        assert isinstance(first.result(0).error, gp.Cancelled)
        end()
        sim.step()
        assert (sim.state, sim.command) == ("idle", STOP)
    assert not (sim.supervisor.pause() or sim.supervisor.resume() or sim.supervisor.stop())


def test_a_new_goal_ahead_is_taken_up_without_stopping():
    sim = under_way()
    sim.planning_seconds, speeds = 0.3, []
    sim.go((11, 4.5, 1.5))
    sim.until(lambda: speeds.append(sim.speed) or sim.position[0] > 8)
    assert min(speeds) > 1


@pytest.mark.parametrize("error", [(6, 0, 0), (0, 1.2, 0), (math.nan, 0, 0)])
def test_one_wild_pose_skips_nothing_and_costs_a_short_wait(error):
    sim = under_way([wall(5, 0, 5.2, 6)])
    sim.pose_error = error
    sim.step()
    assert (sim.state, sim.command) == ("waiting", STOP)
    sim.pose_error, plans = STOP, len(sim.requests)
    assert sim.until(lambda: sim.state == "flying") <= 0.1
    assert sim.finish().error is None
    assert sim.least_gap() > 0.25 and len(sim.requests) == plans


def test_after_a_push_it_plans_from_where_it_is():
    sim = under_way([wall(3, 4.7, 9, 4.9)])
    sim.until(lambda: sim.position[0] > 4.5)
    sim.position = (sim.position[0], sim.position[1] + 1.5, 1.5)  # behind the wall
    sim.track.clear()
    assert sim.finish().error is None
    assert sim.least_gap() > 0.25


def test_after_an_estimator_reset_only_resume_goes_on():
    sim = under_way()
    sim.pose_error = (0, 3, 0)
    sim.run(5)
    assert (sim.state, sim.command) == ("waiting", STOP) and "resume" in sim.reason
    sim.supervisor.resume()
    assert sim.finish().error is None


@pytest.mark.parametrize("step", [-1e6, -0.5, 1e6])
def test_a_step_of_the_clock_neither_stops_it_nor_keeps_a_pose_fresh(step):
    sim = under_way(lidar=RING, boxes=room())
    sim.clock.offset += step
    sim.run(0.5)
    assert sim.state == "flying"
    sim.poses_come = False
    assert sim.until(lambda: sim.command == STOP) <= 0.4
    assert sim.state == "waiting"


@pytest.mark.parametrize(
    ("spoil", "kind", "cause"),
    [
        (lambda sim: setattr(sim, "poses_come", False), codes.NoPose, "pose_timeout"),
        (lambda sim: setattr(sim, "lidar", None), codes.SensorFault, "sensor_timeout"),
        (lambda sim: sim.add(wall(7, 0, 7.2, 8)), gp.NoPath, "no path"),
        (lambda sim: sim.maps.receive(lambda: (Grid([[120]]), "map")), gp.InvalidMap, "120"),
        (
            lambda sim: setattr(sim.sensors, "check", lambda: 1 / 0),
            gp.PlanningError,
            "ZeroDivision",
        ),
    ],
)
def test_every_kind_of_wait_holds_says_why_and_ends_as_failed(spoil, kind, cause):
    sim = under_way(room(), lidar=RING)
    spoil(sim)
    sim.until(lambda: sim.state == "waiting", 6)
    assert sim.command == STOP
    assert sim.until(sim.ending.done) == pytest.approx(60, abs=0.2)
    error = sim.ending.result().error
    assert (sim.state, type(error), cause in str(error)) == ("failed", kind, True)


def test_an_exception_is_logged_once_with_its_traceback_and_the_flight_goes_on(caplog):
    sim = under_way()
    sim.sensors.check, usual = lambda: 1 / 0, sim.sensors.check
    sim.run(1)
    (record,) = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert record.exc_info[0] is ZeroDivisionError
    sim.sensors.check = usual
    assert sim.finish().error is None


def test_a_drone_that_does_not_obey_is_reported_and_given_up_on():
    sim = Sim(wait_timeout=5)
    sim.lag = math.inf
    sim.go(GOAL)
    sim.run(3)
    assert "not moving" in sim.reason and sim.supervisor.is_stalled
    assert isinstance(sim.finish(20).error, gp.TimedOut)


def test_a_required_sensor_is_waited_for():
    sim = Sim(room(), require_sensor=True)
    sim.go(GOAL)
    sim.run(1)
    assert (sim.state, sim.command) == ("waiting", STOP) and "require_sensor" in sim.reason
    sim.lidar = RING
    assert sim.finish().error is None


def test_a_change_of_frame_fails_the_flight_once():
    sim = under_way()
    plans, sim.frame = len(sim.heard.plans), "world"
    sim.publish_map()
    sim.run(1)
    assert isinstance(sim.ending.result(0).error, codes.WrongFrame)
    assert (states(sim)[-2:], sim.heard.plans[plans:]) == (["flying", "failed"], [None])


def test_a_far_block_cuts_the_plan_at_once_but_does_not_stop_the_drone():
    sim = under_way()
    sim.planning_seconds, speeds = 0.6, []
    block = sim.add(wall(8, 3, 8.4, 4.6))
    sim.step()
    assert sim.heard.plans[-1].points[-1][0] == pytest.approx(7.5, abs=0.01)
    sim.until(lambda: speeds.append(sim.speed) or sim.position[0] > 10)
    assert min(speeds) > 0.2 and set(states(sim)) == {"planning", "flying"}
    assert sim.least_gap(block) > 0.25


def test_a_way_that_is_shut_for_a_while_is_waited_for():
    sim = under_way(one_door())
    door = sim.add(wall(6, 3, 6.2, 5))
    sim.until(lambda: sim.state == "waiting")
    assert sim.position[0] == pytest.approx(5.5, abs=0.1)
    sim.run(0.5)
    sim.remove(door)
    assert sim.until(lambda: sim.state == "flying") <= 0.1
    assert sim.finish().error is None


@pytest.mark.parametrize("skip", [False, True])
def test_it_flies_up_to_a_blocked_waypoint_and_then_waits_or_skips(skip):
    sim = Sim([crate := wall(6.5, 5.5, 7.5, 6.5)])
    points = [(4, 2, 1.5), (7, 6, 1.5), GOAL]
    sim.go(*points, skip_blocked=skip)
    if not skip:
        sim.until(lambda: sim.state == "waiting")
        sim.run(10)
        assert sim.position == pytest.approx(points[0], abs=0.1) and "waypoint 1" in sim.reason
        sim.remove(crate)
    ending = sim.finish()
    assert (ending.error, ending.skipped) == (None, [1] * skip)
    assert [each.position for each in sim.heard.arrivals] == points[:: 1 + skip]


def test_skipping_every_waypoint_is_a_failure():
    sim = Sim([wall(6, 3, 8, 5)])
    sim.go((7, 4, 1.5), skip_blocked=True)
    assert isinstance(sim.finish().error, gp.GoalBlocked)


def test_it_dwells_returns_home_and_takes_more_waypoints_than_it_plans_ahead():
    sim = Sim(wait_timeout=1)
    ring = [(6 + 3 * math.cos(a), 4 + 3 * math.sin(a), 1.5) for a in np.linspace(3, 9, 80)]
    sim.go(Waypoint(ring[0], dwell=4.0, name="gauge"), *ring[1:], return_home=True)
    sim.until(lambda: sim.heard.arrivals)
    assert "gauge" in sim.reason
    assert sim.until(lambda: sim.speed > 0) == pytest.approx(4, abs=0.11)
    assert sim.finish().error is None
    assert [each.position for each in sim.heard.arrivals] == [*ring, (1, 4, 1.5)]


def test_a_tolerance_ends_near_a_blocked_goal_and_says_so():
    sim = Sim([wall(9, 3, 10, 5)])
    sim.go((9.2, 4, 1.5), tolerance=0.6)
    ending = sim.finish()
    assert ending.error is None and "ended 0.4" in ending.remark and sim.least_gap() > 0.2


def test_it_takes_a_shorter_way_that_opens_but_never_swaps_between_equals():
    sim = under_way([wall(5, 1, 5.4, 7)], (11, 4, 1.5), size=(12, 8))
    for _ in range(15):  # the map keeps changing, and both ways round are as long
        sim.remove(sim.add(wall(0, 0, 0.1, 0.1)))
        sim.run(0.1)
    assert len(sim.heard.plans) == 1
    sim = Sim([block := wall(4, 0, 4.2, 30)], size=(12, 32))
    sim.go((7, 4, 1.5))
    sim.run(2)
    sim.remove(block)
    assert sim.until(sim.ending.done) < 12 and max(y for _, y, _ in sim.track) < 15


@pytest.mark.parametrize("points", [[(6, 4, -50.0)], [(math.nan, 4, 1.5)], []])
def test_a_wrong_path_from_the_planner_is_never_flown(points):
    sim = Sim([wall(5, 0, 5.2, 6)])
    sim.sabotage = lambda leg: leg._replace(points=[leg.points[0], *points, leg.points[-1]])
    sim.go(GOAL)
    sim.run(3)
    assert (sim.state, sim.position) == ("waiting", (1, 4, 1.5))
    sim.sabotage = lambda leg: leg
    assert sim.finish().error is None


def test_with_allow_unknown_it_heads_for_a_goal_beyond_a_growing_map():
    sim = Sim(size=(4, 8), allow_unknown=True)
    sim.go((20, 4, 1.5))
    sim.until(lambda: sim.state == "waiting")
    assert sim.position[0] > 3.5 and "beyond the edge" in sim.reason
    while not sim.ending.done():
        sim.size = (math.ceil(sim.position[0]) + 4, 8)
        sim.publish_map()
        sim.run(1)
    assert sim.ending.result().error is None and sim.position[0] == pytest.approx(20, abs=0.06)
    strict = Sim(size=(4, 8))
    strict.go((20, 4, 1.5))
    assert isinstance(strict.finish(0.1).error, gp.GoalOutsideMap)


@pytest.mark.parametrize(
    ("start", "goal", "options", "height"),
    [
        (0.0, 2.0, {}, 1.0),
        (-0.4, 2.0, {}, 0.6),
        (0.0, 0.0, {}, 1.0),
        (0.5, 2.5, {"floor": 2.0}, 2.0),
        (0.05, 2.0, {"size": (12, 8, 4), "resolution": 0.25}, 1.05),
        (0.6, 3.0, {"size": (12, 8, 4), "resolution": 0.25, "floor": 2.0}, 2.0),
    ],
)
def test_from_the_ground_or_under_the_floor_it_first_climbs_straight_up(
    start, goal, options, height
):
    ground = Box((0, 0, -1), (12, 8, 0.01 if "size" in options else min(start, 0) - 0.05))
    ground.mapped = "size" in options
    sim = Sim([ground], start=(1, 4, start), lidar=None if ground.mapped else SIXTEEN, **options)
    sim.run(1.2)
    sim.go((8, 4, goal))
    sim.until(lambda: math.dist(sim.position[:2], (1, 4)) > 0.02)
    assert sim.position[2] == pytest.approx(height, abs=0.1)
    sim.lidar, sim.sensors.check = None, lambda: None
    sim.until(lambda: sim.position[0] > 7.9)
    assert min(z for x, _, z in sim.track if x > 1.05) > height - 0.1


@pytest.mark.parametrize(
    ("start", "goal", "options", "flown"),
    [
        (1.5, -5, {}, False),
        (1.5, 500, {}, False),
        (1.5, 121, {}, True),
        (-6, -5, {}, True),
        (1.5, -5, {"floor": -9}, True),
        (1.5, 4, {"ceiling": 3}, False),
    ],
)
def test_floor_and_ceiling_bind_flights_on_flat_maps(start, goal, options, flown):
    sim = Sim(start=(1, 4, start), **options)
    sim.go((8, 4, goal))
    sim.run(0.5)
    assert sim.state == ("flying" if flown else "failed")
    assert flown or (sim.position == (1, 4, start) and "floor and ceiling" in sim.reason)


def test_a_new_base_erases_nothing_that_was_sensed():
    sim = Sim([*room(), pillar := wall(5, 3, 5.5, 5, mapped=False)], lidar=RING)
    sim.run(0.1)
    sim.lidar = None  # one cloud is a report, not a stream
    sim.size = (14, 9)
    sim.publish_map()
    sim.run(20)
    sim.go(GOAL)
    assert sim.finish().error is None and sim.least_gap(pillar) > 0.2


@pytest.mark.parametrize("lidar", [RING, SIXTEEN], ids=["one beam", "sixteen"])
def test_the_only_door_opens_once_someone_has_left_it(lidar):
    sim = under_way(one_door(), lidar=lidar)
    person = sim.add(wall(5.9, 3.7, 6.3, 4.3, mapped=False))
    sim.until(lambda: sim.state == "waiting")
    sim.run(8)
    assert sim.state == "waiting" and sim.least_gap(person) > 0.25
    sim.remove(person)
    assert sim.finish(20).error is None


def test_it_goes_to_look_at_a_door_that_it_remembers_as_shut():
    person, screen = wall(5.9, 3.5, 6.3, 4.5, mapped=False), wall(3, 1.5, 3.2, 8)
    sim = Sim([*one_door(), person, screen], start=(4, 4, 1.5), lidar=RING)
    sim.go((1, 6, 1.5))
    sim.finish()
    sim.remove(person)
    sim.run(10)
    sim.go(GOAL)
    assert sim.finish(40).error is None


def test_on_a_flat_map_a_climb_keeps_the_radius_from_a_beam():
    beam = Box((0, 3.9, 2.5), (12, 4.1, 2.7), mapped=False)
    lidar = beams(np.arange(0, 360, 3.0), np.arange(-87, 90, 3))
    for goal in ((1, 4, 3.5), (6, 4.1, 3.5)):
        sim = Sim([beam], lidar=lidar, robot_radius=0.4)
        sim.go(goal)
        sim.run(15)
        assert sim.least_gap() >= 0.4


def test_a_sensed_point_blocks_only_paths_near_its_height():
    beam = Box((5, 0, 2.5), (5.2, 8, 2.7), mapped=False)
    sim = Sim([beam], lidar=SIXTEEN)
    sim.run(1.2)
    assert len(sim.maps.current().validator.sensed.boxes) > 50
    sim.go(GOAL)
    assert sim.finish().error is None
    assert max(abs(y - 4) for _, y, _ in sim.track) < 0.01
    sim.go((8, 4, 2.6), (2, 4, 2.6))
    sim.run(20)
    assert sim.state == "waiting" and sim.least_gap() > 0.25


def test_ground_that_is_sensed_a_little_above_the_drone_does_not_keep_it_down():
    ring = [(0.6, 3.6, 1.4, 3.7), (0.6, 4.3, 1.4, 4.4)]
    tufts = [Box((x, y, 0), (p, q, 0.06), mapped=False) for x, y, p, q in ring]
    sim = Sim(tufts, start=(1, 4, 0.01), lidar=SIXTEEN, robot_radius=0.5)
    sim.go(GOAL)
    assert sim.finish(20).error is None
