"""Nav2's interfaces. Those over ROS need nav2_msgs, of any release from Humble on."""

import itertools
import math

import numpy as np
import pytest
from action_msgs.msg import GoalStatus, GoalStatusArray
from hypothesis import given, settings
from hypothesis import strategies as st

from grid_planner import Grid, Planner, PlannerSettings, StartBlocked
from map_monitor.keeper import MapKeeper
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from offload_core.transforms import yaw_of
from offload_planner.costmaps import PathTest, way_out_of_inscribed_zone
from ros_support import Pilot
from support import BARE, ROOT, eventually, obstacle_distance, true_clearance, walled

NAV2_FILE = "--params-file", str(ROOT / "config/nav2.yaml")


def costmap(obstacles, yaw=0.0):
    zone = obstacle_distance(obstacles, 0.1) < 0.35
    return Grid(np.where(obstacles, 100, 99 * zone), 0.1, (0, 0, 0), yaw)


def state_of(grid, threshold=99):
    keeper = MapKeeper(PlannerSettings(**BARE, occupied_threshold=threshold, allow_unknown=True))
    keeper.set(grid)
    return keeper.current()


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_the_way_out_of_the_inscribed_zone_gets_no_nearer_to_an_obstacle(seed):
    rng, obstacles = np.random.default_rng(seed), np.zeros((80, 80), bool)
    for x, y, width, height in rng.integers((10, 10, 1, 1), (60, 60, 12, 12), (4, 4)):
        obstacles[y : y + height, x : x + width] = True
    grid = costmap(obstacles, yaw := rng.uniform(-3, 3))
    y, x = rng.choice(np.argwhere(grid.cells == 99)) + rng.uniform(0.05, 0.95, 2)
    start, bare = (*grid.to_metres(x, y), 0.0), Grid(100 * obstacles, 0.1, (0, 0, 0), yaw)
    way = way_out_of_inscribed_zone(state_of(grid), start)
    assert tuple(way[0]) == start and grid.value_at(grid.cell_under(way[-1])) == 0
    assert true_clearance(bare, way) >= true_clearance(bare, way[:1]) - 1e-6


def test_a_robot_that_is_walled_in_stays_and_other_maps_have_no_such_zone():
    ring = np.pad(np.pad(np.zeros((4, 4), bool), 1, constant_values=True), 20)
    with pytest.raises(StartBlocked, match="inscribed"):
        way_out_of_inscribed_zone(state_of(costmap(ring)), (2.3, 2.3, 0))
    assert len(way_out_of_inscribed_zone(state_of(costmap(ring), 65), (1.85, 2.3, 0))) == 1


@pytest.mark.parametrize(
    ("test", "robot", "invalid"),
    [
        (PathTest(), None, [10]),
        (PathTest(), (1.3, 0.2, 0), [30]),
        (PathTest(), (3.3, 0.2, 0), []),
        (PathTest(stop_at_first_collision=False), None, [10, 30, 31]),
        (PathTest(max_lookahead_distance=1.0), (1.3, 0.2, 0), []),
        (PathTest(max_cost=100), (1.3, 0.2, 0), [20]),
        (PathTest(max_cost=200), (1.3, 0.2, 0), [30]),
        (PathTest(consider_unknown_as_obstacle=True), (3.3, 0.2, 0), [40]),
    ],
)
def test_a_path_is_checked_from_the_robot_onward(test, robot, invalid):
    cells = np.zeros((5, 50), np.int8)
    cells[:, [10, 20, 30, 31, 40]] = 100, 50, 99, 99, -1
    points = np.array([(0.05 + 0.1 * n, 0.25, 0) for n in range(50)])
    assert test.invalid_poses(state_of(Grid(cells, 0.1)), points, robot) == invalid


class Nav2User(Pilot):
    def __init__(self):
        actions = pytest.importorskip("nav2_msgs.action")
        self.one, self.many = actions.ComputePathToPose, actions.ComputePathThroughPoses
        self.service = pytest.importorskip("nav2_msgs.srv").IsPathValid
        super().__init__()

    def to_pose(self, start, goal, frame="map", **fields):
        asked = self.one.Goal(goal=messages.pose_stamped(goal, frame), **fields)
        return self._ask("compute_path_to_pose", self.one, asked, start)

    def through(self, start, *goals):
        asked = self.many.Goal()
        poses = [messages.pose_stamped(goal, "map") for goal in goals]
        getattr(asked.goals, "goals", asked.goals).extend(poses)
        return self._ask("compute_path_through_poses", self.many, asked, start)

    def _ask(self, name, kind, asked, start):
        asked.planner_id, asked.use_start = "GridBased", bool(start)
        asked.start = messages.pose_stamped(start or (0, 0), "map")
        return self.action(name, kind).send(asked).result(30)


def has_failed(result, code):
    return not result.path.poses and getattr(result, "error_code", code) == code


def test_clients_get_dense_paths_and_nav2s_codes(own):
    user = own(Nav2User())
    user.publish_map(walled())
    user.start("--nav2-tolerance", "0").until(0)
    results = [user.to_pose((1, 1), (9, 1)), user.through((1, 1), (2, 7), (9, 1))]
    if hasattr(user.one.Goal, "viapoints"):
        results += [user.to_pose((1, 1), (9, 1), viapoints=[messages.pose_stamped((2, 7), "map")])]
    for index, result in enumerate(results):
        points = messages.points_of(result.path)
        assert Planner(walled()).is_safe(points) and points[-1].tolist() == [9, 1, 0]
        assert ([2, 7, 0] in points.tolist()) == bool(index)
        assert max(map(math.dist, points, points[1:])) <= 0.1 + 1e-9
        yaws = [yaw_of(messages.quaternion_of(each.pose.orientation)) for each in result.path.poses]
        assert yaws[:-1] == pytest.approx(np.arctan2(*np.diff(points, axis=0).T[1::-1]))
    statuses = user.listen(GoalStatusArray, "compute_path_to_pose/_action/status", LATCHED)
    faults = {
        2: (None, (9, 1)),
        3: ((-1, 1), (9, 1)),
        4: ((1, 1), (99, 1)),
        5: ((5.05, 1), (9, 1)),
        6: ((1, 1), (5.05, 1)),
    }
    for code, (start, goal) in faults.items():
        assert has_failed(user.to_pose(start, goal), 200 + code)
        assert has_failed(user.through(start, (2, 7), goal), 300 + code)
    assert has_failed(user.to_pose((1, 1), (9, 1), "camera"), 202)
    assert has_failed(user.through((1, 1)), 309)
    user.publish_map(walled().updated(np.full((20, 1), 100), at=(50, 80)))
    eventually(lambda: has_failed(user.to_pose((1, 1), (9, 1)), 208))
    assert has_failed(user.through((1, 1), (9, 1)), 308)
    listed = itertools.chain.from_iterable(each.status_list for each in statuses)
    assert GoalStatus.STATUS_ABORTED in {each.status for each in listed}


def test_on_a_costmap_goals_have_a_tolerance_and_a_robot_leaves_the_inscribed_zone(own):
    user, grid = own(Nav2User()), costmap(walled().cells == 100)
    user.publish_map(grid)
    user.start(ros=NAV2_FILE).until(0)
    for result in (user.to_pose((4.8, 1), (5.2, 3)), user.through((4.8, 1), (4.9, 5), (5.2, 3))):
        points = messages.points_of(result.path)
        assert points[0].tolist() == [4.8, 1, 0] and 0.1 < math.dist(points[-1], (5.2, 3, 0)) < 0.5
        assert true_clearance(walled(), points) == pytest.approx(0.2)

    def check():
        return user.call("is_path_valid", user.service, path=result.path)

    assert not check().is_valid and list(check().invalid_pose_indices) == [0]
    user.position = tuple(points[20])
    eventually(lambda: check().is_valid)
    assert getattr(check(), "success", True)
    user.publish_map(grid.with_obstacles(points[40:41]))
    eventually(lambda: not check().is_valid)
