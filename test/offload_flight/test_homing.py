"""The way home, and the battery's rule, with the simulated drone."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offload_core.codes import LowBattery, NoPose
from offload_flight.battery import Battery
from offload_flight.goal import Waypoint
from simulated import HULL, Sim, wall

HOME = (1.0, 1.0, 0.0)


def maze(endurance, **options):
    sim = Sim([wall(4, 0, 4.3, 6), wall(8, 2, 8.3, 8)], HOME, (30, 8), **options)
    sim.endurance = endurance
    return sim


def is_down(sim):
    return sim.state == "arrived" and "landed" in sim.reason


def has_landed_at_home(sim):
    sim.until(lambda: is_down(sim), 400)
    sim.run(1)
    return math.dist(sim.position, HOME) < 0.2 and sim.least_gap() > HULL


@settings(max_examples=12)
@given(st.floats(40, 200), st.sampled_from(["flying", "dwelling", "paused", "failed", "arrived"]))
def test_from_every_state_it_lands_at_home_with_its_reserve_and_little_more(endurance, state):
    sim = maze(endurance, wait_timeout=2)
    far, back = (28, 4, 1.5), (10, 7, 1.5)
    if state == "flying":
        sim.go(*[far, back] * 20)
    else:
        sim.go(Waypoint(back, dwell=999.0 * (state == "dwelling")), *[far] * (state != "arrived"))
    if state in ("paused", "failed"):
        sim.until(lambda: sim.position[0] > 6 or sim.ending.done())
        sim.supervisor.pause() if state == "paused" else sim.add(wall(20, 0, 20.3, 8))
    assert has_landed_at_home(sim)
    assert 0.2 <= sim.charge + 1 / endurance <= 0.2 + 25 / endurance
    assert all(request.on_board for request in sim.requests[-1:])


def test_the_goal_fails_with_the_cause_and_no_other_goal_is_flown_but_stop_is_obeyed():
    sim = maze(80)
    sim.go(Waypoint((12, 4, 1.5), dwell=999.0))
    assert isinstance(sim.finish().error, LowBattery) and "battery" in sim.reason
    sim.run(2)
    sim.supervisor.stop()
    sim.run(3)
    assert sim.speed == 0 and sim.state == "idle"
    sim.go((28, 4, 1.5))
    assert isinstance(sim.finish(1).error, LowBattery)
    assert has_landed_at_home(sim) and max(x for x, _, _ in sim.track) < 12.2


def test_with_no_way_home_it_says_so_and_goes_when_one_opens():
    sim = maze(150)
    sim.go(Waypoint((12, 4, 1.5), dwell=999.0))
    sim.until(lambda: "dwelling" in sim.reason)
    door = sim.add(wall(4, 6, 4.3, 8))
    sim.until(lambda: sim.state == "failed", 200)
    assert "no safe way home" in sim.reason and sim.speed == 0
    sim.remove(door)
    assert has_landed_at_home(sim)


def test_it_does_not_go_home_by_a_position_that_has_been_reset():
    sim = maze(60, wait_timeout=3)
    sim.go((6, 4, 1.5))
    sim.finish()
    sim.pose_error = (0.0, 3.0, 0.0)
    sim.until(lambda: sim.state == "failed")
    assert "jumped" in sim.reason and math.dist(sim.position, (6, 4, 1.5)) < 0.2


def test_it_does_not_take_off_under_the_reserve():
    sim = maze(10)
    sim.run(8.5)
    sim.go((2, 2, 1.5))
    assert "under battery_reserve" in str(sim.finish().error) and sim.position == HOME


def test_return_home_hovers_over_where_the_first_flight_began():
    sim = maze(0)
    with pytest.raises(NoPose, match="home is not known"):
        sim.homing.return_home()
    for goal in ((6, 4, 1.5), (12, 4, 1.5)):
        sim.go(goal)
        sim.finish()
    assert sim.homing.return_home() == "home"
    sim.run(1)
    sim.until(lambda: sim.state == "arrived")
    assert sim.position == pytest.approx((1, 1, 1), abs=0.1) and sim.least_gap() > HULL


def test_the_drain_is_measured_from_whole_percents_and_a_rise_in_it_is_soon_believed():
    battery = Battery()
    battery.add(0.0, 0.0)  # from a driver that gives only a voltage
    assert math.isnan(battery.charge(0.0))
    for now in np.arange(0, 200, 0.1):
        battery.add(round(0.95 - now / 1200, 2), now)
        battery.add(-1.0, now)  # MAVROS's unknown
    assert 1 / 1250 < battery.drain < 1.5 / 1200
    for now in np.arange(200, 215, 0.1):
        battery.add(round(0.783 - (now - 200) / 300, 2), now)
    assert battery.drain == pytest.approx(1 / 300, rel=0.15)
    assert battery.charge(245.0) == pytest.approx(0.63, abs=0.02)
