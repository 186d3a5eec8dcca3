"""The drone's pose, other poses and clouds, in the map's frame."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.time import Time

from grid_planner import GoalOutsideMap, Grid, PlanningError, Site
from grid_planner.compiled import Array
from map_monitor.sensed_layer import Scan
from map_monitor.settings import SensorSettings
from offload_core.clock import lateness
from offload_core.codes import NoPose, WrongFrame
from offload_core.ros import messages
from offload_core.ros.clock import RosClock
from offload_core.transforms import matrix_of, mount_of, parts_of, point_of, rotation_of
from offload_flight.nodes.tf_buffer import tf2_ros, tf_buffer
from offload_flight.pose_track import Fix, PoseTrack
from offload_flight.settings import PoseSettings

_GEOGRAPHIC = "wgs84"
_ODOMETRY_PAUSE = 0.008
_POSE_WAIT, _POSE_POLL = 0.25, 0.005  # seconds, for the pose at a cloud's stamp to come


class Poses:
    """Knows where the drone is, and was.

    From tf2 if it knows the drone, else from `odom`. An autopilot is sent positions, so with one
    `only_odom`, which is its own estimate, will do. It needs a node of its own.
    """

    def __init__(
        self, node: Node, settings: PoseSettings, sensor: SensorSettings, *, only_odom: bool = False
    ) -> None:
        self.clock = RosClock(node)
        self._settings, self.base_frame = settings, settings.base_frame.lstrip("/")
        self._sensor_frame = sensor.sensor_frame.lstrip("/")
        self._mount = mount_of(sensor.sensor_pose)
        self._odometry = PoseTrack("the drone's pose on `odom`", settings, self.clock)
        self._through_tf = PoseTrack("the drone's pose from tf", settings, self.clock)
        self._odometry_child, self._only_odom = self.base_frame, only_odom
        self._last_polled: object = None
        self.map: Callable[[], Grid | None] = lambda: None  # for poses in latitude and longitude
        self._tf = tf_buffer(node, self.base_frame)
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(Odometry, "odom", self._on_odometry, newest)

    def drone(self, frame: str) -> Pose:
        """The drone's newest pose. Raises `NoPose` or `WrongFrame`, as all that follow do."""
        position, orientation = self._track(frame).newest()
        return Pose(position=messages.point(position), orientation=messages.quaternion(orientation))

    def fix(self, frame: str) -> Fix:
        """Where the drone is, if that is certain enough to fly by."""
        return self._track(frame).fix()

    def in_frame(self, stamped: PoseStamped, frame: str) -> Pose:
        """A pose in that frame. One that names no frame is taken to be in it."""
        source, pose = stamped.header.frame_id.lstrip("/"), stamped.pose
        if source in ("", frame):
            return pose
        if source == _GEOGRAPHIC and isinstance(site := self.map(), Site):
            longitude, latitude, height = messages.point_of(pose)
            if math.isnan((point := site.from_geographic(latitude, longitude, height))[2]):
                raise GoalOutsideMap(
                    f"the site has no ground at latitude {latitude:g}, longitude {longitude:g}"
                )
            return Pose(position=messages.point(point), orientation=pose.orientation)
        position, turn = parts_of(
            self.transform(frame, source) @ _matrix(pose.position, pose.orientation)
        )
        return Pose(position=messages.point(position), orientation=messages.quaternion(turn))

    def transform(self, frame: str, source: str) -> Array:
        """The newest transform that takes points from `source` into `frame`."""
        found = self._lookup(frame, source, 0.0)
        what, stamp = f"the transform from {source!r} to {frame!r}", _stamp_of(found)
        if late := lateness(what, stamp, self.clock, "pose_timeout", self._settings.pose_timeout):
            raise WrongFrame(late)
        return _matrix(found.transform.translation, found.transform.rotation)

    def place(self, points: Array, source: str, stamp: float, frame: str) -> Scan:
        """A cloud in the frame `source`, with the poses in `frame` that held at its stamp."""
        mount = self._mount_of(source)
        if mount is not None:
            body = self._body_at(frame, stamp)
            is_base = source in (self.base_frame, self._odometry_child)
            eye = body @ (self._mount if is_base else mount)
            return Scan(points, body @ mount, eye, point_of(body[:3, 3]), source)
        to_map = np.eye(4) if source in ("", frame) else self._transform_at(frame, source, stamp)
        try:
            body = self._body_at(frame, stamp)
        except PlanningError:  # the points stand, though where they were seen from is not known
            drone = None
            with contextlib.suppress(PlanningError):
                drone = self._track(frame).newest()[0]
            return Scan(points, to_map, None, drone, source)
        eye = to_map if source and source == self._sensor_frame else body @ self._mount
        return Scan(points, to_map, eye, point_of(body[:3, 3]), source)

    def _on_odometry(self, odometry: Odometry) -> None:
        pose, frame = odometry.pose.pose, odometry.header.frame_id.lstrip("/")
        self._odometry_child = odometry.child_frame_id.lstrip("/") or self.base_frame
        turn = messages.quaternion_of(pose.orientation)
        self._odometry.add(frame, _stamp_of(odometry), messages.point_of(pose), turn)
        # The queue holds only the newest, so a publisher at 500 Hz costs no more than one at 100.
        if self._tf is None:
            time.sleep(_ODOMETRY_PAUSE)

    def _tf_knows(self, frame: str, source: str) -> bool:
        return self._tf is not None and bool(self._tf.can_transform(frame, source, Time()))

    def _is_on_tf(self, frame: str) -> bool:
        return not self._only_odom and self._tf_knows(frame, self.base_frame)

    def _track(self, frame: str) -> PoseTrack:
        """The track that is in that frame, brought up to date."""
        if self._is_on_tf(frame):
            found = self._lookup(frame, self.base_frame, 0.0)
            stamp = _stamp_of(found)
            pose = _matrix(found.transform.translation, found.transform.rotation)
        elif self._odometry.frame in ("", frame):
            return self._odometry
        else:
            position, orientation = self._odometry.newest()
            stamp, pose = self._odometry.stamp, matrix_of(position, rotation_of(orientation))
            pose = self.transform(frame, self._odometry.frame) @ pose
        if (frame, stamp) != self._last_polled or not stamp:
            self._last_polled = frame, stamp
            self._through_tf.add(frame, stamp, *parts_of(pose))
        return self._through_tf

    def _mount_of(self, source: str) -> Array | None:
        """Where a frame is on the drone, if it is fixed to it."""
        if source in (self.base_frame, self._odometry_child):
            return np.eye(4)
        if source and self._tf_knows(self.base_frame, source):
            is_static = not _stamp_of(self._lookup(self.base_frame, source, 0.0))
            return self.transform(self.base_frame, source) if is_static else None
        return self._mount if source and source == self._sensor_frame else None

    def _body_at(self, frame: str, stamp: float) -> Array:
        """The drone's pose at a stamp. It waits a moment for a pose that lags its sensor."""
        deadline = time.monotonic() + _POSE_WAIT
        while True:
            track = self._track(frame)
            try:
                if track is self._odometry:
                    return track.at(stamp)
                track.fix()  # a transform that has jumped must not place a cloud
                if self._is_on_tf(frame):
                    return self._transform_at(frame, self.base_frame, stamp)
                return self.transform(frame, self._odometry.frame) @ self._odometry.at(stamp)
            except NoPose:
                if time.monotonic() > deadline or not track.is_behind(stamp):
                    raise
            time.sleep(_POSE_POLL)

    def _transform_at(self, frame: str, source: str, stamp: float) -> Array:
        deadline = time.monotonic() + _POSE_WAIT
        try:
            while (
                0 < _stamp_of(self._lookup(frame, source, 0.0)) < stamp
                and time.monotonic() < deadline
            ):
                time.sleep(_POSE_POLL)
            found = self._lookup(frame, source, stamp)
        except WrongFrame as error:
            hint = "; or name it in sensor_frame, and say where it is mounted in sensor_pose"
            raise WrongFrame(f"{error}{hint}") from None
        return _matrix(found.transform.translation, found.transform.rotation)

    def _lookup(self, frame: str, source: str, stamp: float) -> Any:
        problem = f"the frame {source!r} cannot be transformed to the map's frame {frame!r}"
        if self._tf is None:
            raise WrongFrame(f"{problem}: tf2_ros is not installed")
        try:
            return self._tf.lookup_transform(frame, source, Time(nanoseconds=round(stamp * 1e9)))
        except tf2_ros.TransformException as error:
            raise WrongFrame(f"{problem}: {error}") from None


def _stamp_of(message: Any) -> float:
    return messages.seconds_of(message.header.stamp)


def _matrix(shift: Any, turn: Any) -> Array:
    return matrix_of((shift.x, shift.y, shift.z), rotation_of(messages.quaternion_of(turn)))
