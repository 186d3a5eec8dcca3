"""These need packages that only a full ROS installation has, and are skipped without them."""

import math
import time

import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from offload_interfaces.action import PlanPath
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from grid_planner import Grid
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


def broadcaster(user, topic, qos=100):
    """tf2's own broadcasters can only use the shared topics."""
    kind = pytest.importorskip("tf2_msgs.msg").TFMessage
    publisher = user.node.create_publisher(kind, topic, qos)
    return lambda *transforms: publisher.publish(kind(transforms=transforms))


def transform(parent, child, xyz, yaw=0.0):
    made = TransformStamped(header=messages.header(parent, time.time()), child_frame_id=child)
    made.transform.translation, made.transform.rotation = messages.vector(xyz), messages.facing(yaw)
    return made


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
    moving, send = [True], broadcaster(user, "tf")
    broadcaster(user, "tf_static", LATCHED)(transform("map", "odom", (3, 0, 0), math.pi / 2))
    user.node.create_timer(0.05, lambda: moving and send(transform("odom", "base_link", (1, 0, 0))))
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


@pytest.mark.parametrize("prefix", ["", "{}/", "{}_"])
def test_the_shared_tf_only_counts_for_a_frame_that_bears_the_drones_name(user, prefix):
    base, send = prefix.format(user.namespace[1:]) + "base_link", broadcaster(user, "/tf")
    user.position = 1, 1, 0
    user.node.create_timer(0.05, lambda: send(transform("map", base, (2, 3, 0))))
    user.start("--base-frame", base).until(0, None)
    time.sleep(1)
    assert (
        messages.points_of(user.plan(None).path)[0, :2].tolist() == [[1, 1], [2, 3]][bool(prefix)]
    )


def test_a_flight_and_its_sensor_go_through_tf(own):
    pilot = own(Pilot())
    pilot.publish_map(Grid(np.zeros((80, 120), np.int8), 0.1))
    send = broadcaster(pilot, "tf")
    clouds = pilot.node.create_publisher(PointCloud2, "obstacles", 5)
    post = np.array([(6.0, y, 1.5) for y in np.arange(3, 5, 0.05)])

    def tick():
        moving = transform("odom", "base_link", np.subtract(pilot.position, (3, 0, 0)))
        seen = (post - pilot.position - (0, 0, 0.1)) * (-1, -1, 1)
        clouds.publish(messages.cloud(seen, Header(frame_id="laser", stamp=moving.header.stamp)))
        send(moving)  # after its cloud, as an estimator lags its sensor

    fixed = [
        transform("map", "odom", (3, 0, 0)),
        transform("base_link", "laser", (0, 0, 0.1), math.pi),
    ]
    broadcaster(pilot, "tf_static", LATCHED)(*fixed)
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
