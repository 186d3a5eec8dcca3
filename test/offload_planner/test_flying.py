"""What the nodes show of a flight: voxels, rviz and diagnostics."""

import contextlib

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from offload_interfaces.action import PlanPath
from sensor_msgs.msg import BatteryState, PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from offload_planner.colours import colour_of
from ros_support import User
from support import ROOT, eventually, save_map, walled

RVIZ_TYPES = {
    "Map": "nav_msgs/msg/OccupancyGrid",
    "Path": "nav_msgs/msg/Path",
    "Marker": "visualization_msgs/msg/Marker",
    "MarkerArray": "visualization_msgs/msg/MarkerArray",
    "PointCloud2": "sensor_msgs/msg/PointCloud2",
    "SetGoal": "geometry_msgs/msg/PoseStamped",
}


@pytest.fixture(scope="module")
def user(server, tmp_path_factory):
    with contextlib.closing(User()) as user:
        file = save_map(walled(), tmp_path_factory.mktemp("map"))
        yield user.start("--map", file, "--cloud", server.address, "--policy", "cloud")


def fly(user):
    user.position = (1.0, 1.0, 2.0)
    return eventually(
        lambda: (r := user.plan(None, (9, 1, 2), follow=True)).planned_by == "cloud" and r
    )


def test_every_topic_in_the_rviz_layout_is_served_with_its_type_and_qos(user):
    layout = yaml.safe_load((ROOT / "config/offload.rviz").read_text())["Visualization Manager"]
    entries = [entry for entry in layout["Displays"] + layout["Tools"] if "Topic" in entry]
    assert len(entries) == len(RVIZ_TYPES)
    for entry in entries:
        kind, topic = entry["Class"].split("/")[1], entry["Topic"]
        is_input = kind in ("SetGoal", "PointCloud2")
        ask = (
            user.node.get_subscriptions_info_by_topic
            if is_input
            else user.node.get_publishers_info_by_topic
        )
        end = eventually(lambda: ask(f"{user.namespace}/{topic['Value']}"))[0]  # noqa: B023
        assert end.topic_type == RVIZ_TYPES[kind]
        # Clouds come from the user's sensor, which rviz reads whatever its reliability.
        for policy in ("durability", "reliability")[: 1 if kind == "PointCloud2" else 2]:
            wanted = topic[f"{policy.title()} Policy"].upper().replace(" ", "_")
            assert getattr(end.qos_profile, policy).name == wanted


def test_rviz_gets_the_drone_a_coloured_path_and_a_label(user):
    scenes = user.listen(MarkerArray, "markers")
    result = fly(user)
    eventually(lambda: scenes and scenes[-1].markers[1].points)
    drone, path, label = scenes[-1].markers
    assert (drone.action, drone.pose.position.z, len(path.points)) == (
        Marker.ADD,
        2,
        len(result.path.poses),
    )
    assert (path.color.r, path.color.g, path.color.b) == pytest.approx(colour_of("cloud"))
    assert "flying: to the goal" in label.text and "ms" in label.text and "MOS" in label.text


def test_diagnostics_report_each_part_and_the_battery_shifts_the_weights(user):
    reports = user.listen(DiagnosticArray, "/diagnostics")
    batteries = user.node.create_publisher(BatteryState, "battery_state", 1)

    def parts():
        batteries.publish(BatteryState(percentage=0.25))
        ours = (
            s for report in list(reports) for s in report.status if s.hardware_id == user.namespace
        )
        return {
            s.name.split(": ")[1]: {v.key: v.value for v in s.values} | {"": s.message}
            for s in ours
        }

    eventually(lambda: parts().get("policy", {}).get("energy_weight") == "0.7")
    messages_by_part = {
        part: values[""] for part, values in parts().items() if part not in ("map", "flight")
    }
    assert messages_by_part == {
        "sensors": "none",
        "policy": "cloud",
        "cloud link": "up",
        "cloud map sync": "current",
        "cloud server": "serving",
    }


def test_a_cloud_of_voxels_is_planned_over_on_both_sides_and_drawn(own, server):
    bounds = ("-p", "voxel_bounds:=[0, 0, 0, 10, 10, 4]")
    user = own(User()).start("--cloud", server.address, ros=bounds)
    y, z = np.mgrid[0.1:10:0.25, 0.1:2:0.25].reshape(2, -1)
    wall = messages.cloud(np.column_stack([np.full_like(y, 5.1), y, z]), Header(frame_id="map"))
    user.node.create_publisher(PointCloud2, "voxels", LATCHED).publish(wall)
    results = [
        user.until(PlanPath.Result.NONE, (1, 5, 1), (9, 5, 1), f"{side}/plan_path")
        for side in ("local", "cloud")
    ]
    assert results[0].cost == results[1].cost
    assert messages.points_of(results[1].path)[:, 2].max() > 2.25
    drawn = user.listen(Marker, "voxel_markers", LATCHED)
    assert len(eventually(lambda: drawn)[0].points) == len(y)
