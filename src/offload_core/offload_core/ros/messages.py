"""Translates ROS messages to and from plain values."""

from __future__ import annotations

import array
import math
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion, Vector3
from nav_msgs.msg import OccupancyGrid, Path
from offload_interfaces import msg
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from grid_planner import Grid, InvalidMap
from grid_planner.compiled import Array
from grid_planner.maps.grid import check_size
from offload_core.backend import ServerStatus
from offload_core.transforms import yaw_of

MAX_CLOUD_POINTS = 20_000_000
_LEVEL_TOLERANCE = 1e-6
_FLOATS = {PointField.FLOAT32: "f4", PointField.FLOAT64: "f8"}


def grid_of(message: OccupancyGrid) -> Grid:
    """The map in an `OccupancyGrid`. Raises `InvalidMap` if it is malformed."""
    info = message.info
    check_size(info.width, info.height)
    if len(message.data) != info.width * info.height:
        raise InvalidMap(f"a map of {info.width} x {info.height} has {len(message.data)} cells")
    turn = info.origin.orientation
    if not (math.hypot(turn.x, turn.y) <= _LEVEL_TOLERANCE and math.isfinite(turn.z + turn.w)):
        raise InvalidMap("the map's origin is tilted or not a number; it may only have a yaw")
    cells = np.frombuffer(message.data, np.int8).reshape(info.height, info.width)
    # The shortest decimal of the single-precision number is what the map's author wrote.
    resolution = float(str(np.float32(info.resolution)))
    return Grid(
        cells, resolution, point_of(info.origin), round(yaw_of(quaternion_of(turn)), 12) + 0.0
    )


def occupancy_grid(grid: Grid, frame: str) -> OccupancyGrid:
    """A flat map as a message."""
    message = OccupancyGrid(header=Header(frame_id=frame))
    info = message.info
    info.width, info.height, info.resolution = grid.width, grid.height, grid.resolution
    info.origin = Pose(position=point(grid.origin), orientation=facing(grid.yaw))
    message.data = array.array("b", grid.cells.tobytes())
    return message


def point_of(pose: Pose) -> tuple[float, float, float]:
    """A pose's x, y and z."""
    return pose.position.x, pose.position.y, pose.position.z


def quaternion_of(turn: Quaternion) -> tuple[float, float, float, float]:
    """A quaternion's x, y, z and w."""
    return turn.x, turn.y, turn.z, turn.w


def quaternion(xyzw: Any) -> Quaternion:
    """The message for x, y, z and w."""
    x, y, z, w = map(float, xyzw)
    return Quaternion(x=x, y=y, z=z, w=w)


def header(frame: str, seconds: float) -> Header:
    """A header in that frame, stamped with those seconds."""
    return Header(frame_id=frame, stamp=Time(**_time_fields(seconds)))


def point(xyz: Any) -> Point:
    """The message for x, y and perhaps z."""
    return Point(x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]) if len(xyz) > 2 else 0.0)


def vector(xyz: Any) -> Vector3:
    """The message for x, y and z."""
    return Vector3(x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]))


def pose_stamped(xyz: Any, frame: str) -> PoseStamped:
    """An unturned, unstamped pose at a point."""
    return PoseStamped(header=Header(frame_id=frame), pose=Pose(position=point(xyz)))


def facing(yaw: float) -> Quaternion:
    """A level orientation with that yaw."""
    return quaternion(Rotation.from_rotvec((0, 0, yaw)).as_quat())


def path(points: Array, frame: str, stamp: Time, last_orientation: Quaternion | None) -> Path:
    """A path whose poses each face the next. It is only to be sent, not changed."""
    header = Header(frame_id=frame, stamp=stamp)
    steps = np.diff(points[:, :2], axis=0, append=points[-1:, :2])
    turns = np.zeros((len(points), 3))
    turns[:, 2] = np.arctan2(steps[:, 1], steps[:, 0])
    poses, new = [], object.__new__
    # The generated constructors build and drop a default for each field, which is slow.
    for row, xyzw in zip(
        points.tolist(), Rotation.from_rotvec(turns).as_quat().tolist(), strict=True
    ):
        position, turn, pose, stamped = new(Point), new(Quaternion), new(Pose), new(PoseStamped)
        position._x, position._y, position._z = (*row, 0.0)[:3]
        turn._x, turn._y, turn._z, turn._w = xyzw
        pose._position, pose._orientation = position, turn
        stamped._header, stamped._pose = header, pose
        poses.append(stamped)
    pose._orientation = last_orientation or poses[max(len(poses) - 2, 0)]._pose._orientation
    return Path(header=header, poses=poses)


def points_of(message: Path) -> Array:
    """A path's positions, as rows of x, y and z."""
    return np.array([point_of(pose.pose) for pose in message.poses]).reshape(-1, 3)


def cloud_points(message: PointCloud2) -> Array:
    """A cloud's points.

    Rows of x, y, z. One that is not finite means no return. Raises `InvalidMap` if malformed.
    """
    height, width, step, data = message.height, message.width, message.point_step, message.data
    if not (height and width) and not len(data):
        return np.empty((0, 3))
    fields = {field.name.lower(): field for field in message.fields}
    if not all(name in fields and fields[name].datatype in _FLOATS for name in "xyz"):
        raise InvalidMap(f"a point cloud needs x, y and z as floats, but has {list(fields)}")
    if step and not (height and width):  # drivers leave the shape of an unordered cloud unset
        height, width = 1, len(data) // step
    # Likewise row_step, which some also fill with the size of the whole cloud.
    row_step = message.row_step
    if not width * step <= row_step <= len(data) // max(height, 1):
        row_step = width * step
    if height * width > MAX_CLOUD_POINTS:
        raise InvalidMap(
            f"a point cloud has {height * width:,} points; the limit is {MAX_CLOUD_POINTS:,}"
        )
    if not 0 < height * row_step <= len(data):
        raise InvalidMap(
            f"a point cloud of {width} x {height} points of {step} bytes has {len(data)} bytes"
        )
    points = np.empty((height, width, 3))
    for axis, field in enumerate(fields[name] for name in "xyz"):
        kind = np.dtype((">" if message.is_bigendian else "<") + _FLOATS[field.datatype])
        if field.offset + kind.itemsize > step:
            raise InvalidMap(f"a point cloud's {field.name} lies outside its point_step of {step}")
        with np.errstate(invalid="ignore"):
            points[..., axis] = np.ndarray(
                (height, width), kind, data, field.offset, (row_step, step)
            )
    return points.reshape(-1, 3)


def cloud(points: Array, header: Header) -> PointCloud2:
    """Rows of x, y and z as a message."""
    fields = [
        PointField(name=n, offset=4 * i, datatype=PointField.FLOAT32, count=1)
        for i, n in enumerate("xyz")
    ]
    data = array.array("B", points.astype("<f4").tobytes())
    size = len(points)
    return PointCloud2(
        header=header,
        height=1,
        width=size,
        fields=fields,
        point_step=12,
        row_step=12 * size,
        data=data,
    )


def duration(seconds: float) -> Duration:
    """Seconds as a message."""
    return Duration(**_time_fields(seconds))


def _time_fields(seconds: float) -> dict[str, int]:
    whole, nanoseconds = divmod(round(seconds * 1e9), 10**9)
    return {"sec": whole, "nanosec": nanoseconds}


def seconds_of(stamp: Time | Duration) -> float:
    """A stamp or a duration in seconds."""
    return stamp.sec + stamp.nanosec / 1e9


def server_status(status: ServerStatus, stamp: Time) -> msg.ServerStatus:
    """A server's status as a message."""
    return msg.ServerStatus(stamp=stamp, **status._asdict())


def status_of(message: msg.ServerStatus) -> ServerStatus:
    """The status in a `ServerStatus` message."""
    return ServerStatus(*(getattr(message, field) for field in ServerStatus._fields))
