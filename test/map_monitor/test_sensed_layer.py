import numpy as np
import pytest

from grid_planner import Grid, InvalidSetting, PlannerSettings
from map_monitor import sensed_layer
from map_monitor.keeper import MapKeeper
from map_monitor.sensed_layer import Scan, SensedLayer
from map_monitor.sensors import Sensors
from map_monitor.settings import SensorSettings
from offload_core.codes import SensorFault
from simulated import DrivenClock, beams, ranges

FORWARD = beams(np.arange(-40, 41, 1.0), np.arange(-20, 21, 2.0))
POST, BACK, SCREEN = (3, -0.2, -0.3, 3.2, 0.2, 0.3), (6, -9, -9, 7, 9, 9), (1, -9, -9, 1.1, 9, 9)


def pose(x=0.0, yaw=0.0):
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0, x], [sin, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def watch(layer, *boxes, seconds=0.1, at=None):
    at = pose() if at is None else at
    metres = ranges(at[:3, 3].copy(), FORWARD @ at[:3, :3].T, np.array(boxes, float).reshape(-1, 6))
    points = FORWARD * np.where(metres < 8, metres, np.nan)[:, None]
    for _ in range(round(seconds / 0.1)):
        layer.add(Scan(points, at, at, tuple(at[:3, 3])), 0.1)


def on_post(layer):
    boxes = layer.sensed.boxes
    return int((abs(boxes[:, 0] - 3.1) < 0.2).sum())


@pytest.fixture
def layer():
    made = SensedLayer(0.1, 5.0, 0.2)
    watch(made, POST, BACK)
    assert on_post(made) >= 20
    return made


def test_a_point_goes_at_once_when_a_ray_passes_through_it(layer):
    watch(layer, BACK)
    assert on_post(layer) == 0


def test_a_point_goes_after_obstacle_memory_in_plain_view(layer):
    before = on_post(layer)
    watch(layer, seconds=4.8)
    assert on_post(layer) == before
    watch(layer, seconds=0.4)
    assert on_post(layer) == 0


@pytest.mark.parametrize(
    ("boxes", "at"),
    [([SCREEN], pose()), ([], pose(yaw=3)), ([], pose(x=-7)), ([POST], pose(x=0.5))],
    ids=["hidden", "behind", "out of range", "still there"],
)
def test_what_the_sensor_cannot_see_is_not_forgotten(layer, boxes, at):
    before = on_post(layer)
    watch(layer, *boxes, seconds=20, at=at)
    assert on_post(layer) >= before


def test_a_cloud_from_an_unknown_place_adds_points_but_clears_none(layer):
    before = len(layer.sensed.boxes)
    layer.add(Scan(np.array([[9.0, 0, 0]]), np.eye(4), None, None), 9.0)
    assert len(layer.sensed.boxes) == before + 1


def test_the_drones_own_arms_and_missing_returns_are_no_obstacles():
    layer, mast = SensedLayer(0.1, 5.0, SensorSettings().body(0.25)), pose(x=0.3)
    points = [
        [-0.15, 0, 0],
        [-0.3, 0.15, 0],
        [0, 0, 0],
        [np.nan, 0, 0],
        [np.inf, 0, 0],
        [1e30, 0, 0],
    ]
    layer.add(Scan(np.array([*points, [2, 0, 1]], float), mast, mast, (0, 0, 0)), 0.1)
    assert layer.sensed.boxes == pytest.approx(np.array([[2.3, 0, 1] * 2]), abs=1e-3)
    with pytest.raises(InvalidSetting, match="less than robot_radius"):
        SensorSettings(body_radius=0.3).body(0.25)


def test_every_point_lies_in_a_box_and_past_the_limit_the_farthest_go(monkeypatch):
    monkeypatch.setattr(sensed_layer, "MAX_BOXES", 5000)
    layer, rng = SensedLayer(0.1, 5.0, 0.0), np.random.default_rng(0)
    clouds = rng.uniform(-20, 20, (6, 2000, 3))
    for cloud in clouds:
        layer.add(Scan(cloud, np.eye(4), None, (0, 0, 0)), 0.1)
        assert len(layer.sensed.boxes) <= 5000 + len(cloud)
    points, boxes = clouds.reshape(-1, 1, 3), layer.sensed.boxes
    near = points[np.linalg.norm(points[:, 0], axis=1) < 10]
    assert ((boxes[:, :3] <= near) & (near <= boxes[:, 3:])).all(axis=2).any(axis=1).all()


class Feed:
    def __init__(self):
        self.clock, self.maps = DrivenClock(), MapKeeper(PlannerSettings())
        self.sensors = Sensors(self.maps, SensorSettings(), self.clock)
        self.sensors.change_frame("map", None)

    def stream(self, *names, seconds, bad=""):
        for _ in range(round(seconds * 10)):
            self.clock.time += 0.1
            for name in names:
                self.sensors.add(Scan(np.array([[2.0, 2, 1]]), np.eye(4), None, None, name))
            if bad:
                self.sensors.reject(bad, "no transform")

    def fault(self):
        try:
            return self.sensors.check()
        except SensorFault as error:
            return str(error)


def test_one_of_two_sensors_falling_silent_is_noticed_but_a_renamed_one_is_not():
    feed = Feed()
    feed.stream("old", seconds=2)
    feed.stream("front", seconds=2)
    assert feed.fault() is None
    feed.stream("front", "rear", seconds=2)
    feed.stream("front", seconds=2)
    assert "'rear'" in feed.fault()


def test_a_good_sensor_does_not_hide_a_bad_one_but_outlives_a_single_bad_cloud():
    feed = Feed()
    feed.stream("good", seconds=3, bad="other")
    feed.stream("good", seconds=0.1)
    assert "no transform" in feed.fault()
    feed.stream("good", seconds=1.1)
    assert feed.fault() is None


def test_sensed_points_outlive_the_base_and_follow_it_into_another_frame():
    feed, line = Feed(), [(1, 2, 1), (3, 2, 1)]
    feed.stream("lidar", seconds=0.1)
    for side in (50, 80):
        feed.maps.set(Grid(np.zeros((side, side), np.int8), 0.1))
        assert not feed.maps.current().validator.is_safe(line)
    feed.maps.set(Grid(np.zeros((80, 80), np.int8), 0.1), "world")
    feed.sensors.change_frame("world", pose(x=3))
    validator = feed.maps.current().validator
    assert validator.is_safe(line) and not validator.is_safe([(4, 2, 1), (6, 2, 1)])


@pytest.mark.parametrize(("arm", "nearest"), [(None, 0.16), (0.12, 0.16), (0.18, 0.2)])
def test_what_reaches_into_the_body_is_kept_as_far_in_as_the_drones_own_returns(arm, nearest):
    layer, own = SensedLayer(0.1, 5.0, 0.2), [(0, -arm, 0)] if arm else []
    face = [(0.16, y, 0) for y in np.arange(0, 0.4, 0.005)]
    for points in ([(5, 0, 0), *own], [*face, *own]):
        layer.add(Scan(np.array(points, float), pose(), pose(), (0, 0, 0)), 0.1)
    assert layer.sensed.gaps([(0, 0, 0)], 1.0)[0] == pytest.approx(nearest, abs=0.005)
