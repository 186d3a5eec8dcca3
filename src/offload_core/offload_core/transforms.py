"""Rigid transforms, as 4 × 4 matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from grid_planner import InvalidSetting
from grid_planner.compiled import Array
from offload_core.codes import WrongFrame

Quaternion = tuple[float, float, float, float]  # x, y, z, w


def rotation_of(quaternion: Sequence[float]) -> Rotation:
    """The rotation for a quaternion's x, y, z and w.

    A quaternion of all zeros, as a message that was never filled in has, is no turn.
    """
    if not all(map(math.isfinite, quaternion)):
        raise WrongFrame(f"an orientation is {tuple(quaternion)}")
    return Rotation.from_quat(quaternion if any(quaternion) else (0, 0, 0, 1))


def yaw_of(quaternion: Sequence[float]) -> float:
    """An orientation's yaw, in radians anticlockwise from x."""
    x, y, _ = rotation_of(quaternion).apply((1, 0, 0))
    return math.atan2(y, x)


def matrix_of(position: Sequence[float] | Array, rotation: Rotation) -> Array:
    """The transform that turns by a rotation, and then moves to a position."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation.as_matrix(), position
    return matrix


def parts_of(matrix: Array) -> tuple[tuple[float, float, float], Quaternion]:
    """The inverse of `matrix_of`: a position and a quaternion."""
    x, y, z = matrix[:3, 3].tolist()
    i, j, k, w = Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist()
    return (x, y, z), (i, j, k, w)


def mount_of(sensor_pose: Sequence[float]) -> Array:
    """The transform for the `sensor_pose` setting."""
    if len(sensor_pose) not in (0, 3, 6) or not all(map(math.isfinite, sensor_pose)):
        raise InvalidSetting(
            "sensor_pose must be x, y, z in metres, and perhaps roll, pitch, yaw in radians, "
            f"not {list(sensor_pose)}"
        )
    values = (*sensor_pose, *[0.0] * 6)
    return matrix_of(values[:3], Rotation.from_euler("xyz", values[3:6]))


def point_of(values: Sequence[float] | Array) -> tuple[float, float, float]:
    """Three numbers as plain floats."""
    return float(values[0]), float(values[1]), float(values[2])
