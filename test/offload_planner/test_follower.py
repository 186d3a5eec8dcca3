import numpy as np
import pytest

from offload_core.polyline import Progress, densified
from offload_core.settings import FollowerSettings
from offload_planner.follower import Follower


@pytest.mark.parametrize(
    "points",
    [
        [(0, 0, 1), (5, 0, 1), (5, 4, 3), (5, 4, 3), (0, 0.1, 1)],
        [(0, 0, 1), (4, 0, 1), (0, 0, 1)],
        [(0, 0, 1), (0, 0, 1)],
    ],
)
def test_a_lagging_drone_passes_every_corner_and_keeps_close(points):
    points = np.array(points, float)
    follower, velocity, track = Follower(points, FollowerSettings()), np.zeros(3), [points[0]]
    for _ in range(900):
        setpoint = follower.velocity(track[-1])
        assert np.linalg.norm(setpoint) <= 1.5 + 1e-9
        velocity += (setpoint - velocity) * 0.04 / 0.33
        track.append(track[-1] + velocity * 0.04)
    apart = np.linalg.norm(np.array(track)[:, None] - densified(points, 0.02), axis=2)
    assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) < 0.15
    assert track[-1] == pytest.approx(points[-1], abs=0.02)


def test_far_from_its_path_it_holds():
    assert (
        not Follower(np.array([(0, 0, 1.0), (5, 0, 1)]), FollowerSettings())
        .velocity((0, 3, 1))
        .any()
    )


def test_progress_does_not_skip_to_a_later_pass_of_the_same_place():
    progress = Progress(np.array([(0, 0), (9, 0), (9, 0.1), (0, 0.1)]))
    progress.advance((0.5, 0.09))
    assert progress.remaining().tolist() == [[0.5, 0], [9, 0], [9, 0.1], [0, 0.1]]
