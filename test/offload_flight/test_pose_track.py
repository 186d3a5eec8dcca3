import math

import numpy as np
import pytest

from offload_core.codes import NoPose
from offload_flight.pose_track import PoseTrack
from offload_flight.settings import PoseSettings
from simulated import LEVEL, DrivenClock


@pytest.fixture
def clock():
    return DrivenClock()


@pytest.fixture
def track(clock):
    return PoseTrack("the pose", PoseSettings(), clock)


@pytest.mark.parametrize("ahead", [0, 5, 1e6])
@pytest.mark.parametrize("repeated", [False, True])
def test_a_pose_goes_stale_however_it_is_stamped_or_repeated(clock, track, ahead, repeated):
    pose = "map", clock.ros_time() + ahead, (1, 2, 3), LEVEL
    track.add(*pose)
    clock.time += 0.9
    assert track.newest()[0] == (1, 2, 3)
    if repeated:
        track.add(*pose)
    clock.time += 0.2
    with pytest.raises(NoPose, match="pose_timeout"):
        track.newest()


def test_a_stamp_in_seconds_since_boot_names_both_clocks(track):
    track.add("map", 321.5, (1, 2, 3), LEVEL)
    with pytest.raises(NoPose, match=r"321\.5 s by its sender's clock.*driven time.*since boot"):
        track.fix()


def test_the_pose_at_a_stamp_lies_between_its_neighbours_or_just_beyond(clock, track):
    began = clock.ros_time()
    for step in range(5):
        turn = (0, 0, math.sin(step * 0.1), math.cos(step * 0.1))
        track.add("map", clock.ros_time(), (0.2 * step, 0, 1), turn)
        clock.time += 0.1
    for seconds in (0.25, 0.45):
        pose = track.at(began + seconds)
        assert pose[:3, 3] == pytest.approx((2 * seconds, 0, 1), abs=1e-5)
        assert np.arctan2(pose[1, 0], pose[0, 0]) == pytest.approx(2 * seconds, abs=1e-5)
    with pytest.raises(NoPose, match="not known for"):
        track.at(began + 0.9)


@pytest.mark.parametrize("rate", [2, 10, 100])
def test_fast_flight_with_noise_is_no_jump_at_any_rate(clock, track, rate):
    rng = np.random.default_rng(0)
    for step in range(10 * rate):
        clock.time = step / rate
        place = np.array([clock.time**2, 0, 5]) + rng.normal(0, 0.03, 3)
        track.add("map", clock.ros_time(), tuple(place), LEVEL)
        assert track.fix().jumps == 0
    assert track.fix().speed == pytest.approx(19.5, abs=1.2)
