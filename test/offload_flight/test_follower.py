import math

import numpy as np
import pytest

from grid_planner.route import densified
from offload_flight.follower import LEASE_SECONDS, STOP, Follower, Vouch
from offload_flight.polyline import Polyline
from offload_flight.settings import FlightSettings
from simulated import Sim

AHEAD = Vouch("map", [(0, 0, 1), (5, 0, 1)], 0.3)


def vouched(vouch=AHEAD, age=0.0):
    follower = Follower(FlightSettings())
    follower.accept(vouch, 1, 10.0, age)
    return follower


@pytest.mark.parametrize(
    "points",
    [
        [(1, 1, 1), (6, 1, 1), (6, 5, 3), (6, 5, 3), (1, 1.1, 1)],
        [(1, 1, 1), (5, 1, 1), (1, 1, 1)],
        [(1, 1, 1), (1, 1, 1)],
    ],
)
def test_a_lagging_drone_passes_every_corner_and_keeps_close(points):
    sim = Sim(start=points[0])
    sim.lag = 0.33
    sim.go(*points[1:])
    assert sim.finish().error is None
    apart = np.linalg.norm(np.array(sim.track)[:, None] - densified(np.array(points), 0.02), axis=2)
    assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) < 0.15
    assert np.linalg.norm(np.diff(sim.track, axis=0), axis=1).max() <= 1.5 * 0.05 + 1e-9
    assert sim.position == pytest.approx(points[-1], abs=0.05)
    assert [waypoint.position for waypoint in sim.heard.arrivals] == points[1:]


def test_a_vouch_lapses_and_one_that_was_held_up_has_lapsed_already():
    assert vouched().velocity((0, 0, 1), 10.3) == (1.5, 0, 0)
    assert vouched().velocity((0, 0, 1), 10.0 + LEASE_SECONDS) == STOP
    assert vouched(age=1.0).velocity((0, 0, 1), 10.0) == STOP
    assert vouched(age=-1e6).velocity((0, 0, 1), 10.0 + LEASE_SECONDS) == STOP


@pytest.mark.parametrize(
    "points", [[], [(0, 0, 1), (math.nan, 0, 1)], [(0, 0, 1), (math.inf, 0, 1)]]
)
def test_an_empty_or_broken_vouch_takes_the_last_one_back(points):
    follower = vouched()
    follower.accept(AHEAD._replace(points=points), 1, 10.0)
    assert follower.velocity((0, 0, 1), 10.0) == STOP


def test_it_obeys_neither_of_two_supervisors_but_does_obey_a_successor():
    follower = vouched()
    for step in range(1, 10):
        follower.accept(AHEAD, 1 + step % 2, 10 + step / 20)
        assert follower.velocity((0, 0, 1), 10 + step / 20) == STOP
    follower.accept(AHEAD, 3, 12.0)
    assert follower.velocity((0, 0, 1), 12.0) != STOP


def test_outside_its_room_it_only_goes_back_and_far_off_it_holds():
    assert vouched().velocity((1, 0.4, 1), 10.0) == pytest.approx((0, -0.8, 0))
    assert vouched().velocity((1, 3, 1), 10.0) == STOP


def test_progress_does_not_skip_to_a_later_pass_of_the_same_place():
    path = Polyline([(0, 0, 0), (9, 0, 0), (9, 0.1, 0), (0, 0.1, 0)])
    assert path.progress((0.5, 0.09, 0), 0.0, math.inf) == pytest.approx(0.5)
