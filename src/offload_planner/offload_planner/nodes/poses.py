"""The drone's pose, and other poses, in the map's frame."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped, Quaternion
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from std_msgs.msg import Header

from grid_planner.compiled import Array
from offload_core.codes import NoPose, WrongFrame
from offload_core.ros import messages
from offload_core.settings import NodeSettings

try:
    import tf2_ros
except ImportError:
    tf2_ros = None

_ODOMETRY_PAUSE = 0.01


class Poses:
    """Needs a node of its own, whose thread it pauses."""

    def __init__(self, node: Node, settings: NodeSettings) -> None:
        self._clock = node.get_clock()
        self._settings = settings
        self._odometry: tuple[bytes, float] | None = None
        self._tf = None
        if tf2_ros is not None:
            self._tf = tf2_ros.Buffer()
            self._listener = tf2_ros.TransformListener(self._tf, node)
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(Odometry, "odom", self._on_odometry, newest, raw=True)

    def drone(self, frame: str) -> Pose:
        """From tf2 if it knows the drone, else from `odom`."""
        pose = self._newest(frame)
        if not all(map(math.isfinite, position := messages.point_of(pose))):
            raise NoPose(f"the drone's position is {position}")
        return pose

    def _newest(self, frame: str) -> Pose:
        base = self._settings.base_frame
        if self._tf is not None and self._tf.can_transform(frame, base, Time()):
            return _moved(Pose(), self._lookup(frame, base, NoPose))
        if self._odometry is None:
            raise NoPose("the drone's pose is unknown: publish `odom` or tf, or set use_start")
        data, arrived = self._odometry
        odometry = deserialize_message(data, Odometry)
        oldest = min(arrived, messages.seconds_of(odometry.header.stamp) or arrived)
        self._check_age(oldest, "the drone's pose on `odom`", NoPose)
        return self.in_frame(PoseStamped(header=odometry.header, pose=odometry.pose.pose), frame)

    def in_frame(self, stamped: PoseStamped, frame: str) -> Pose:
        """A pose that names no frame is taken to be in this one."""
        source = stamped.header.frame_id.lstrip("/")
        if source in ("", frame.lstrip("/")):
            return stamped.pose
        return _moved(stamped.pose, self._lookup(frame, source, WrongFrame))

    def points_in_frame(self, points: Array, header: Header, frame: str) -> Array:
        """Points that a sensor saw, moved by the newest transform."""
        source = header.frame_id.lstrip("/")
        if source in ("", frame.lstrip("/")):
            return points
        return _transformed(points, self._lookup(frame, source, WrongFrame))

    def _on_odometry(self, data: bytes) -> None:
        self._odometry = data, self._now()
        # The queue holds only the newest, so a publisher at 500 Hz costs no more than one at 100.
        if self._tf is None:
            time.sleep(_ODOMETRY_PAUSE)

    def _lookup(self, frame: str, source: str, stale: type[Exception]) -> Any:
        problem = f"a pose in frame {source!r} cannot be transformed to the map's frame {frame!r}"
        if self._tf is None:
            raise WrongFrame(f"{problem}: tf2_ros is not installed")
        try:
            found = self._tf.lookup_transform(frame.lstrip("/"), source, Time())
        except tf2_ros.TransformException as error:
            raise WrongFrame(f"{problem}: {error}") from None
        if stamp := messages.seconds_of(found.header.stamp):  # a static transform has none
            self._check_age(stamp, f"the transform from {source!r} to {frame!r}", stale)
        return found.transform

    def _check_age(self, stamp: float, what: str, stale: type[Exception]) -> None:
        age = self._now() - stamp
        limit = self._settings.pose_timeout
        if age > limit:
            raise stale(f"{what} is {age:.1f} s old, and pose_timeout is {limit:g} s")

    def _now(self) -> float:
        return self._clock.now().nanoseconds / 1e9


def _transformed(points: Array, transform: Any) -> Array:
    turn, shift = transform.rotation, transform.translation
    axis = np.array([turn.x, turn.y, turn.z])
    turned = points + 2 * np.cross(axis, np.cross(axis, points) + turn.w * points)
    return turned + np.array([shift.x, shift.y, shift.z])


def _moved(pose: Pose, transform: Any) -> Pose:
    first, then = pose.orientation, transform.rotation
    a, b = np.array([then.x, then.y, then.z]), np.array([first.x, first.y, first.z])
    x, y, z = (then.w * b + first.w * a + np.cross(a, b)).tolist()
    return Pose(
        position=messages.point(_transformed(np.array(messages.point_of(pose)), transform)),
        orientation=Quaternion(x=x, y=y, z=z, w=float(then.w * first.w - a @ b)),
    )
