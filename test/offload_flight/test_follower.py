import math

import numpy as np
import pytest

from offload_flight.follower import LEASE_SECONDS, Follower, Vouch
from offload_flight.polyline import Polyline
from offload_flight.pose_track import Fix
from offload_flight.vehicles.vehicle import Rates
from offload_flight.vehicles.velocity import VelocityVehicle
from simulated import STOP

ROWS = [[t, t, 0, 1, 1.0, 0, 0, 0, 0, 0, 0, 0] for t in np.arange(8) * 0.05]
AHEAD = Vouch("map", ROWS, Rates(1.5, 1.0, 0.5, 1.0), 2.0)


class Bench:
    def __init__(self, vouch=AHEAD, age=0.0):
        self.sent, self.fix = [], Fix((0.0, 0.0, 1.0), (1.0, 0.0, 0.0))
        vehicle = VelocityVehicle(lambda *command: self.sent.append(command))
        self.follower = Follower(vehicle, lambda _: self.fix)
        self.follower.accept(vouch, 1, 10.0, age)

    def velocity(self, now, position=(0, 0, 1)):
        self.fix = self.fix._replace(position=position)
        self.complaint = self.follower.steer(now)
        return self.sent[-1][0]


def test_it_tracks_the_setpoint_of_the_moment_within_the_limits():
    assert Bench().velocity(10.12, (0.12, 0, 1)) == pytest.approx((1, 0, 0))
    assert Bench(age=0.1).velocity(10.02, (0.12, 0.1, 1)) == pytest.approx((1, -0.11, 0))
    assert Bench().velocity(10.0, (-1, 0, 1)) == pytest.approx((1.5, 0, 0))
    assert Bench().velocity(10.0, (0, 0, 2)) == pytest.approx((1, 0, -0.5))


@pytest.mark.parametrize(("yaw", "rate"), [(0.1, -0.11), (3.0, -1.0), (-3.0, 1.0), (6.2, 0.091)])
def test_it_turns_the_short_way(yaw, rate):
    bench = Bench()
    bench.fix = bench.fix._replace(yaw=yaw)
    bench.velocity(10.0)
    assert bench.sent[-1][1] == pytest.approx(rate, abs=0.001)


def test_a_vouch_lapses_and_one_that_was_held_up_has_lapsed_already():
    assert Bench().velocity(10.3) != STOP
    assert Bench().velocity(10.0 + LEASE_SECONDS) == STOP
    assert Bench(age=1.0).velocity(10.0) == STOP
    assert Bench(age=-1e6).velocity(10.0 + LEASE_SECONDS) == STOP


@pytest.mark.parametrize(
    "vouch",
    [
        None,
        AHEAD._replace(setpoints=[]),
        AHEAD._replace(setpoints=[*ROWS, [math.nan] * 12]),
        AHEAD._replace(leash=math.inf),
        AHEAD._replace(epoch=7),  # it is for an autopilot
    ],
)
def test_an_empty_or_broken_vouch_takes_the_last_one_back(vouch):
    bench = Bench()
    bench.follower.accept(vouch, 1, 10.0)
    assert bench.velocity(10.0) == STOP


def test_it_obeys_neither_of_two_supervisors_but_does_obey_a_successor():
    bench = Bench()
    for step in range(1, 10):
        bench.follower.accept(AHEAD, 1 + step % 2, 10 + step / 20)
        assert bench.velocity(10 + step / 20) == STOP and "two supervisors" in bench.complaint
    bench.follower.accept(AHEAD, 3, 12.0)
    assert bench.velocity(12.0) != STOP


def test_far_from_its_setpoint_it_holds():
    assert Bench().velocity(10.0, (1, 3, 1)) == STOP


def test_progress_does_not_skip_to_a_later_pass_of_the_same_place():
    path = Polyline([(0, 0, 0), (9, 0, 0), (9, 0.1, 0), (0, 0.1, 0)])
    assert path.progress((0.5, 0.09, 0), 0.0, math.inf) == pytest.approx(0.5)


def test_it_knows_that_a_supervisor_may_still_be_waiting_to_hear_of_a_landing():
    follower = Bench().follower
    assert follower.is_supervised(10.0 + 2 * LEASE_SECONDS) and not follower.is_supervised(13.0)
