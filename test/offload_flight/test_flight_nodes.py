"""Flights through real nodes, with the planner and the follower in processes of their own."""

import array
import contextlib
import math
import signal
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import OccupancyGrid, Path
from offload_interfaces.action import PlanMission, PlanPath
from offload_interfaces.msg import Waypoint
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2, PointField
from trajectory_msgs.msg import MultiDOFJointTrajectory

from grid_planner import Grid, InvalidMap
from offload_core.cancellation import Cancellation
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from ros_support import Pilot
from support import eventually

R = PlanPath.Result
OPEN = Grid(np.zeros((80, 120), np.int8), 0.1)
START, GOAL = (1.0, 4.0, 1.5), (9.0, 4.0, 1.5)
POST = np.array([(5.0, y, z) for y in np.arange(3, 5, 0.05) for z in (1.3, 1.5, 1.7)])


def started(pilot, *flags):
    pilot.publish_map(OPEN)
    pilot.position = START
    return pilot.start(*flags, roles=("all", "follower"))


@pytest.fixture(scope="module")
def shared_pilot():
    with contextlib.closing(Pilot()) as pilot:
        yield started(pilot)


@pytest.fixture
def pilot(shared_pilot):
    assert shared_pilot.call("stop").success
    shared_pilot.obeys, shared_pilot.clock_offset, shared_pilot.yaw = False, 0.0, 0.0
    shared_pilot.position, shared_pilot.velocity = START, np.zeros(3)
    eventually(lambda: shared_pilot.speed == 0)
    eventually(lambda: messages.points_of(shared_pilot.plan(None).path)[:1].tolist() == [[*START]])
    return shared_pilot


def under_way(pilot, **options):
    ended = pilot.navigate(GOAL, **options)
    eventually(lambda: pilot.is_in("flying") and pilot.speed > 1)
    return ended


def publisher(pilot, qos=10):
    made = pilot.node.create_publisher(PointCloud2, "obstacles", qos)
    eventually(made.get_subscription_count)
    return made


def test_navigate_lasts_the_whole_flight_and_reports_each_waypoint(pilot):
    arrivals, told = pilot.listen(Waypoint, "waypoint_reached"), []
    gauge = Waypoint(pose=messages.pose_stamped((2, 5, 2), "map"), dwell=0.5, name="gauge")
    pilot.obeys = True
    result = pilot.navigate(gauge, (3, 4, 1.5), feedback=told.append).result(60)
    assert (result.error_code, result.error_msg, list(result.skipped)) == (0, "", [])
    assert math.dist(pilot.position, (3, 4, 1.5)) < 0.3
    eventually(lambda: len(arrivals) == 2 and pilot.is_in("arrived"))
    assert (arrivals[0].name, arrivals[0].pose.pose) == ("gauge", gauge.pose.pose)
    flying = [each.state for each in told if each.state.state == "flying"]
    assert (flying[0].waypoint, flying[-1].waypoint) == (0, 1)
    assert flying[0].distance_left > 2.5 > flying[-1].distance_left


def test_the_trajectory_is_published_and_limits_and_the_policy_are_set_while_running(pilot):
    trajectories = pilot.listen(MultiDOFJointTrajectory, "trajectory", LATCHED)

    def top_speed():
        points = trajectories[-1].points if trajectories else []
        return round(max((point.velocities[0].linear.x for point in points), default=0), 6)

    pilot.yaw = 0.5
    under_way(pilot)
    eventually(lambda: top_speed() == 1.5 and pilot.turning < -0.5)
    end = trajectories[-1].points[-1].transforms[0].translation
    assert (end.x, end.y, end.z, trajectories[-1].header.frame_id) == (*GOAL, "map")
    assert pilot.set(speed=2, policy="race").successful
    eventually(lambda: top_speed() == 2 and pilot.diagnosis("policy").message == "race")
    assert "from 0.01 to 30" in pilot.set(speed=-1.0).reason
    assert "one of adaptive" in pilot.set(policy="best", speed=1.0).reason
    assert not pilot.set(robot_radius=0.1).successful and top_speed() == 2
    assert pilot.set(speed=1.5, policy="adaptive").successful and pilot.call("stop").success
    eventually(lambda: not trajectories[-1].points and pilot.turning == 0)


def test_pause_resume_stop_and_cancel(pilot):
    ended = under_way(pilot)
    assert pilot.call("pause").success
    eventually(lambda: pilot.is_in("paused") and pilot.speed == 0 and not pilot.plans[-1].poses)
    eventually(lambda: pilot.diagnosis("flight").message.startswith("paused"))
    assert pilot.call("resume").success
    eventually(lambda: pilot.speed > 1)
    assert pilot.call("stop").success
    assert ended.result(10).error_code == R.CANCELLED
    eventually(lambda: pilot.is_in("idle") and pilot.speed == 0)
    assert not pilot.call("resume").success
    ended = under_way(pilot, cancel=(cancel := Cancellation()))
    cancel.set()
    assert ended.result(10).error_code == R.CANCELLED
    eventually(lambda: pilot.is_in("idle", "cancelled") and pilot.speed == 0)


@pytest.mark.parametrize(
    ("points", "fields", "code"),
    [
        ([], {}, R.NO_WAYPOINTS),
        ([(9, 4, -5)], {}, R.GOAL_OUTSIDE_MAP),
        ([GOAL, (9, 4, 500)], {}, R.GOAL_OUTSIDE_MAP),
        ([(math.nan, 4, 1)], {"skip_blocked": True}, R.GOAL_OUTSIDE_MAP),
        ([Waypoint(pose=messages.pose_stamped(GOAL, "camera"))], {}, R.TF_ERROR),
        ([Waypoint(pose=messages.pose_stamped(GOAL, ""), dwell=-1.0)], {}, R.INVALID_REQUEST),
        ([GOAL], {"tolerance": -1.0}, R.INVALID_REQUEST),
        ([GOAL], {"land": True}, R.INVALID_REQUEST),
    ],
)
def test_a_goal_that_can_never_be_flown_fails_at_once(pilot, points, fields, code):
    result = pilot.navigate(*points, **fields).result(10)
    assert result.error_code == code
    eventually(lambda: pilot.is_in("failed", result.error_msg))


def test_follow_keeps_to_the_heights_climbs_first_and_starts_from_the_drone(pilot):
    assert pilot.plan(None, (9, 4, -5), follow=True).error_code == R.GOAL_OUTSIDE_MAP
    assert pilot.plan(None, (9, 4, -5)).error_code == R.NONE
    far = [messages.pose_stamped(point, "map") for point in ((6, 4, 1.5), (6, 7, 1.5))]
    pilot.action("plan_mission", PlanMission).send(PlanMission.Goal(waypoints=far, follow=True))
    eventually(lambda: pilot.is_in("flying") and pilot.command[0] > 1)
    eventually(lambda: pilot.plans[-1].poses)
    assert messages.points_of(pilot.plans[-1]).tolist() == [[*START], [6, 4, 1.5], [6, 7, 1.5]]
    pilot.call("stop")
    pilot.position = (1.0, 4.0, 0.0)
    result = eventually(
        lambda: (r := pilot.plan(None, GOAL, follow=True)).path.poses[0].pose.position.z == 0 and r
    )
    assert messages.points_of(result.path).tolist() == [[1, 4, 0], [1, 4, 1], [*GOAL]]
    eventually(lambda: pilot.command[2] > 0.5 and not pilot.command[:2].any())


def test_another_publishers_path_on_plan_moves_nothing(pilot):
    under_way(pilot)
    paths = pilot.node.create_publisher(Path, "plan", LATCHED)
    paths.publish(messages.path(np.array([START, (2, 4, 0)]), "map", Path().header.stamp, None))
    eventually(lambda: pilot.plans[-1].poses[-1].pose.position.z == 0)
    pilot.setpoints.clear()
    eventually(lambda: len(pilot.setpoints) > 10)
    assert all(velocity[0] > 1 and velocity[2] == 0 for _, velocity in pilot.setpoints[:])
    pilot.node.destroy_publisher(paths)


def test_odometry_on_another_clock_is_waited_for_and_the_reason_names_the_clocks(pilot):
    under_way(pilot)
    pilot.clock_offset = 100 - time.time()
    eventually(lambda: pilot.is_in("waiting", "system time") and pilot.speed == 0)
    pilot.clock_offset = 0.0
    eventually(lambda: pilot.speed > 1)


def test_a_frozen_killed_or_restarted_planner_moves_nothing(own):
    pilot = started(own(Pilot()))
    planner = pilot.drones[0].process
    under_way(pilot)
    planner.send_signal(signal.SIGSTOP)
    eventually(lambda: pilot.speed == 0)
    planner.send_signal(signal.SIGCONT)
    eventually(lambda: pilot.speed > 1)
    planner.kill()
    eventually(lambda: pilot.speed == 0)
    plans = pilot.listen(Path, "plan", LATCHED)
    pilot.start()
    eventually(lambda: pilot.is_in("idle") and plans and not plans[-1].poses)
    assert pilot.speed == 0


def test_clouds_in_the_sensors_frame_are_flown_round_and_unusable_ones_stop_the_drone(own):
    mount = "0.1,0,0.2,0,0,1.5707963"
    pilot = started(own(Pilot()), "--sensor-frame", "lidar", "--sensor-pose", mount)
    clouds, frame = publisher(pilot), ["camera"]
    pilot.yaw = math.pi / 2

    def scan():  # the drone faces north, and so its sensor west
        seen = (POST - pilot.position - (0, 0.1, 0.2)) * (-1, -1, 1)
        cloud = messages.cloud(seen, messages.header(frame[0], time.time()))
        cloud.row_step = 0
        clouds.publish(cloud)

    ended = under_way(pilot)
    timer = pilot.node.create_timer(0.1, scan)
    eventually(lambda: pilot.is_in("waiting", "'camera'") and pilot.speed == 0)
    eventually(lambda: pilot.diagnosis("sensors").level == DiagnosticStatus.ERROR)
    frame[0], pilot.obeys = "lidar", True
    assert ended.result(60).error_code == 0
    assert np.linalg.norm(np.array(pilot.track)[:, None] - POST, axis=2).min() > 0.25
    assert max(abs(y - 4) for _, y, _ in pilot.track) < 2.5
    timer.cancel()
    pilot.navigate(START)
    eventually(lambda: pilot.is_in("waiting", "sensor_timeout") and pilot.speed == 0)


def test_the_floor_keeps_its_height_while_odometry_pauses(own):
    pilot = started(own(Pilot()))
    clouds, floor = publisher(pilot), np.mgrid[0:12:0.1, 0:8:0.1, 0:1].reshape(3, -1).T
    pilot.position = None
    eventually(lambda: pilot.plan(None).error_code == R.NO_POSE)
    clouds.publish(messages.cloud(floor + 0.01, messages.header("map", 0)))
    eventually(
        lambda: any(
            v.key == "sensed" and int(v.value) > 9000 for v in pilot.diagnosis("map").values
        )
    )
    assert len(pilot.plan(START, GOAL).path.poses) == 2
    assert "sensor" in pilot.plan((1, 4, 0.1), (9, 4, 0.1)).error_msg


@pytest.mark.parametrize(
    ("qos", "points"),
    [(10, 300_000), (qos_profile_sensor_data, 1000)],
    ids=["reliable", "best effort"],
)
def test_every_cloud_arrives(own, qos, points):
    pilot = own(Pilot()).start()
    clouds = publisher(pilot, qos)
    eventually(lambda: "no cloud has come" in pilot.diagnosis("sensors").message)
    cloud = messages.cloud(np.full((points, 3), 3.0), messages.header("map", 0))
    for _ in range(10):
        clouds.publish(cloud)
        time.sleep(0.1)
    eventually(
        lambda: (
            {v.key: v.value for v in pilot.diagnosis("sensors").values}
            == {"clouds": "10", "lost": "0"}
        )
    )


def test_a_best_effort_map_publisher_is_named_as_the_cause(own):
    pilot = own(Pilot()).start()
    pilot.node.create_publisher(OccupancyGrid, "map", qos_profile_sensor_data)
    eventually(lambda: "best effort" in pilot.plan().error_msg)


def driver_cloud(kind="<f4", names="xyz", pad=0, rows=2, **fields):
    """Six points, with an intensity before them and a ring after."""
    layout = np.dtype([("intensity", "u1"), *((name, kind) for name in names), ("ring", "<u2")])
    points = np.zeros((rows, 6 // rows), layout)
    for axis, name in enumerate(names):
        points[name] = np.arange(18).reshape(6, 3)[:, axis].reshape(rows, -1)
    data = b"".join(row.tobytes() + bytes(pad) for row in points)
    datatype = {4: PointField.FLOAT32, 8: PointField.FLOAT64}.get(
        layout[1].itemsize, PointField.INT16
    )
    shape = {"height": rows, "width": 6 // rows, "row_step": len(data) // rows}
    return PointCloud2(
        fields=[PointField(name=n, offset=layout.fields[n][1], datatype=datatype) for n in names],
        is_bigendian=kind[0] == ">",
        **shape | {"point_step": layout.itemsize, "data": array.array("B", data)} | fields,
    )


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"row_step": 0},
        {"row_step": 3},
        {"row_step": 90},
        {"pad": 5},
        {"kind": ">f8"},
        {"names": "XYZ"},
        {"rows": 1, "height": 0},
        {"rows": 1, "width": 0, "row_step": 0},
    ],
)
def test_clouds_as_drivers_send_them(form):
    assert np.array_equal(messages.cloud_points(driver_cloud(**form)), np.arange(18).reshape(6, 3))


@pytest.mark.parametrize(
    "form", [{"names": "xy"}, {"kind": "<i2"}, {"width": 4}, {"point_step": 0}, {"point_step": 5}]
)
def test_a_cloud_that_cannot_be_read_is_refused(form):
    with pytest.raises(InvalidMap, match="point cloud"):
        messages.cloud_points(driver_cloud(**form))
