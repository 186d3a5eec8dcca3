"""Runs under Gazebo's own Python, which need not be ours: starts it, and relays JSON lines.

Out go the drone's pose and lidar. In come velocities in the map's frame, and a yaw rate. It
ends with its input.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any

from gz.msgs11.boolean_pb2 import Boolean
from gz.msgs11.cameratrack_pb2 import CameraTrack
from gz.msgs11.laserscan_pb2 import LaserScan
from gz.msgs11.odometry_pb2 import Odometry
from gz.msgs11.twist_pb2 import Twist
from gz.msgs11.world_control_pb2 import WorldControl
from gz.transport14 import Node

_CAMERA_BEHIND, _CAMERA_ABOVE = -2.5, 2.0  # metres; it sees over the walls
_printing = threading.Lock()


def _send(kind: str, header: Any, *fields: object) -> None:
    line = json.dumps([kind, header.stamp.sec + header.stamp.nsec / 1e9, *fields])
    with _printing:
        print(line, flush=True)


def _cross(one: list[float], other: list[float]) -> list[float]:
    return [one[n - 2] * other[n - 1] - one[n - 1] * other[n - 2] for n in range(3)]


class _Model:
    """Holds a velocity in the map's frame while it turns. Gazebo takes only the model's own."""

    def __init__(self, node: Any, name: str) -> None:
        self._name, self._attitude = name, (0.0, 0.0, 0.0, 1.0)
        self._command = 0.0, 0.0, 0.0, 0.0
        self.twists = node.advertise(f"/{name}/twist", Twist)
        node.subscribe(Odometry, f"/{name}/odometry", self._on_odometry)

    def command(self, x: float, y: float, z: float, yaw_rate: float) -> None:
        self._command = x, y, z, yaw_rate
        self._publish()

    def _publish(self) -> None:
        (*velocity, yaw_rate), (*axis, w) = self._command, self._attitude
        once = _cross(velocity, axis)  # this Python has no library for quaternions
        terms = zip("xyz", velocity, once, _cross(once, axis), strict=True)
        linear = {name: each + 2 * (w * first + second) for name, each, first, second in terms}
        self.twists.publish(Twist(linear=linear, angular={"z": yaw_rate}))

    def _on_odometry(self, odometry: Any) -> None:
        at, turn = odometry.pose.position, odometry.pose.orientation
        self._attitude = turn.x, turn.y, turn.z, turn.w
        self._publish()
        _send(self._name, odometry.header, [at.x, at.y, at.z], self._attitude)


def _on_scan(scan: Any) -> None:
    bearings = scan.angle_min, scan.angle_max, scan.count
    elevations = scan.vertical_angle_min, scan.vertical_angle_max, max(scan.vertical_count, 1)
    _send("scan", scan.header, bearings, elevations, list(scan.ranges))


def _end_with(gazebo: subprocess.Popen[bytes] | None) -> None:
    if gazebo is not None:
        gazebo.wait()
    os.killpg(0, signal.SIGKILL)  # this process leads a group of its own, with only Gazebo in it


def _start_time(node: Any, twists: Any) -> None:
    """The drone starts in the air, so time must stand still until its rotors have an order."""
    while not twists.has_connections():
        time.sleep(0.1)
    for _ in range(20):
        twists.publish(Twist())
        time.sleep(0.02)
    unpause = WorldControl(pause=False)
    while not node.request("/world/offload/control", unpause, WorldControl, Boolean, 1000)[0]:
        twists.publish(Twist())


def _follow_with_camera(node: Any) -> None:
    """Until the window says that it does: it forgets an order that comes before the drone."""
    following = threading.Event()

    def on_report(report: Any) -> None:
        if report.follow_target.name:
            following.set()

    node.subscribe(CameraTrack, "/gui/currently_tracked", on_report)
    orders, order = node.advertise("/gui/track", CameraTrack), CameraTrack()
    order.track_mode, order.follow_target.name = CameraTrack.FOLLOW, "drone"
    order.follow_offset.x, order.follow_offset.z = _CAMERA_BEHIND, _CAMERA_ABOVE
    order.follow_pgain = order.track_pgain = 1.0  # or it trails far behind where frames are few
    while not following.wait(1.0):
        orders.publish(order)


def main() -> None:
    """Start Gazebo on a world, and relay its topics until standard input closes."""
    world, headless = sys.argv[1], "--headless" in sys.argv
    # Asked for both at once, `gz sim` puts its server in another group, where it would outlive us.
    for part in [["-s", world, "--headless-rendering"]] if headless else [["-s", world], ["-g"]]:
        gazebo = subprocess.Popen(["gz", "sim", *part], stdin=subprocess.DEVNULL, stdout=sys.stderr)
        threading.Thread(target=_end_with, args=(gazebo,), daemon=True).start()
    node = Node()
    models = {name: _Model(node, name) for name in ("drone", "walker")}
    node.subscribe(LaserScan, "/drone/lidar", _on_scan)

    threading.Thread(target=_start_time, args=(node, models["drone"].twists), daemon=True).start()
    if not headless:
        threading.Thread(target=_follow_with_camera, args=(node,), daemon=True).start()
    for line in sys.stdin:
        name, *command = json.loads(line)
        models[name].command(*command)
    _end_with(None)


if __name__ == "__main__":
    main()
