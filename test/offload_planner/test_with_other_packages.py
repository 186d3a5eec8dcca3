"""These need packages that only a full ROS installation has, and are skipped without them."""

import itertools
import math
import time

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from offload_interfaces.action import PlanPath
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from grid_planner import Grid, Planner
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from offload_core.transforms import yaw_of
from ros_support import Pilot, User
from support import eventually, walled


@pytest.fixture
def user(own):
    made = own(User())
    made.publish_map(walled())
    return made


def pose(point, frame="map"):
    return messages.pose_stamped(point, frame)


def test_nav2_clients_get_dense_paths_and_nav2s_codes(user):
    actions = pytest.importorskip("nav2_msgs.action")
    user.start().until(0)
    one, many = actions.ComputePathToPose, actions.ComputePathThroughPoses

    def to_pose(start, goal, frame="map"):
        asked = one.Goal(
            start=pose(start or (0, 0)),
            goal=pose(goal, frame),
            use_start=bool(start),
            planner_id="GridBased",
        )
        return user.action("compute_path_to_pose", one).send(asked).result(30)

    def through(start, *goals, frame="map"):
        asked = many.Goal(start=pose(start or (0, 0)), use_start=bool(start))
        getattr(asked.goals, "goals", asked.goals).extend(pose(goal, frame) for goal in goals)
        return user.action("compute_path_through_poses", many).send(asked).result(30)

    for result in (to_pose((1, 1), (9, 1)), through((1, 1), (2, 7), (9, 1))):
        points = messages.points_of(result.path)
        assert Planner(walled()).is_safe(points) and points[-1].tolist() == [9, 1, 0]
        assert max(map(math.dist, points, points[1:])) <= 0.1 + 1e-9
        yaws = [
            yaw_of(messages.quaternion_of(each.pose.orientation)) for each in result.path.poses[:-1]
        ]
        assert yaws == pytest.approx(np.arctan2(*np.diff(points, axis=0).T[1::-1]))
    faults = {
        2: (None, (9, 1)),
        3: ((-1, 1), (9, 1)),
        4: ((1, 1), (99, 1)),
        5: ((5.05, 1), (9, 1)),
        6: ((1, 1), (5.05, 1)),
    }
    for (ask, base), (code, ends) in itertools.product(
        ((to_pose, 200), (through, 300)), faults.items()
    ):
        assert ask(*ends).error_code == base + code
    assert (to_pose((1, 1), (9, 1), "camera").error_code, through((1, 1)).error_code) == (202, 309)
    user.publish_map(walled().updated(np.full((20, 1), 100), at=(50, 80)))
    eventually(lambda: to_pose((1, 1), (9, 1)).error_code == 208)
    assert through((1, 1), (9, 1)).error_code == 308


def test_map_updates_patch_the_map(user):
    kind = pytest.importorskip("map_msgs.msg").OccupancyGridUpdate
    user.start().until(0)
    updates = user.node.create_publisher(kind, "map_updates", 1)
    eventually(updates.get_subscription_count)
    updates.publish(kind(x=50, y=80, width=1, height=20, data=[100] * 20))
    assert user.until(PlanPath.Result.NO_VALID_PATH).error_msg
    updates.publish(kind(x=5, y=8, width=2, height=2, data=[100]))
    cause = user.until(PlanPath.Result.INVALID_MAP).error_msg
    assert "`map_updates`" in cause and "2 x 2" in cause and "whole map" in cause


def test_poses_come_through_tf(user):
    tf2_ros = pytest.importorskip("tf2_ros")
    moving, broadcaster = [True], tf2_ros.TransformBroadcaster(user.node)

    def transform(parent, child, x, yaw):
        made = TransformStamped(child_frame_id=child)
        made.header.frame_id, made.header.stamp = parent, user.node.get_clock().now().to_msg()
        made.transform.translation.x, made.transform.rotation = x, messages.facing(yaw)
        return made

    tf2_ros.StaticTransformBroadcaster(user.node).sendTransform(
        transform("map", "odom", 3.0, math.pi / 2)
    )
    user.node.create_timer(
        0.05, lambda: moving and broadcaster.sendTransform(transform("odom", "base_link", 1.0, 0))
    )
    result = user.start().until(0, None, (2, -6), frame="odom")
    assert messages.points_of(result.path)[[0, -1]] == pytest.approx(
        np.array([[3, 1, 0], [9, 2, 0]])
    )
    assert yaw_of(messages.quaternion_of(result.path.poses[-1].pose.orientation)) == pytest.approx(
        math.pi / 2
    )
    assert user.plan(frame="camera").error_code == PlanPath.Result.TF_ERROR
    moving.clear()
    assert "pose_timeout" in user.until(PlanPath.Result.NO_POSE, None).error_msg


def test_a_flight_and_its_sensor_go_through_tf(own):
    tf2_ros = pytest.importorskip("tf2_ros")
    pilot = own(Pilot())
    pilot.publish_map(Grid(np.zeros((80, 120), np.int8), 0.1))
    broadcaster = tf2_ros.TransformBroadcaster(pilot.node)
    clouds = pilot.node.create_publisher(PointCloud2, "obstacles", 5)
    post = np.array([(6.0, y, 1.5) for y in np.arange(3, 5, 0.05)])

    def transform(parent, child, xyz, yaw=0.0):
        made = TransformStamped(header=messages.header(parent, time.time()), child_frame_id=child)
        shift, made.transform.rotation = made.transform.translation, messages.facing(yaw)
        shift.x, shift.y, shift.z = map(float, xyz)
        return made

    def tick():
        moving = transform("odom", "base_link", np.subtract(pilot.position, (3, 0, 0)))
        seen = (post - pilot.position - (0, 0, 0.1)) * (-1, -1, 1)
        clouds.publish(messages.cloud(seen, Header(frame_id="laser", stamp=moving.header.stamp)))
        broadcaster.sendTransform(moving)  # after its cloud, as an estimator lags its sensor

    fixed = [
        transform("map", "odom", (3, 0, 0)),
        transform("base_link", "laser", (0, 0, 0.1), math.pi),
    ]
    tf2_ros.StaticTransformBroadcaster(pilot.node).sendTransform(fixed)
    pilot.position, pilot.odom_frame, pilot.obeys = (1.0, 4.0, 1.5), "elsewhere", True
    pilot.node.create_timer(0.05, tick)
    assert pilot.start(roles=("all", "follower")).navigate((9, 4, 1.5)).result(60).error_code == 0
    assert np.linalg.norm(np.array(pilot.track)[:, None] - post, axis=2).min() > 0.25


def test_an_octomap_topic_is_a_map(own):
    kind, octomap = pytest.importorskip("octomap_msgs.msg").Octomap, pytest.importorskip("octomap")
    user, tree = own(User()).start(), octomap.OcTree(0.5)
    tree.updateNodes((np.indices((8, 8, 8)).reshape(3, -1).T + 0.5) / 2, False)
    data = np.frombuffer(tree.writeBinary().partition(b"\ndata\n")[2], np.int8).tolist()
    user.node.create_publisher(kind, "octomap_binary", LATCHED).publish(
        kind(binary=True, id="OcTree", resolution=0.5, data=data)
    )
    assert user.until(0, (1.25, 1.25, 0.25), (1.25, 1.25, 3.25)).cost == pytest.approx(3)
