"""A lidar that is computed from boxes, for a simulator that has none."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from grid_planner.compiled import Array, kernel

RANGE = 15.0  # metres
_BLIND = 0.2
_BEARINGS, _ELEVATIONS = np.radians(np.meshgrid(np.arange(360.0), np.linspace(-20, 20, 9)))
_RAYS = np.column_stack(
    [
        (np.cos(_BEARINGS) * np.cos(_ELEVATIONS)).ravel(),
        (np.sin(_BEARINGS) * np.cos(_ELEVATIONS)).ravel(),
        np.sin(_ELEVATIONS).ravel(),
    ]
)


def scan(boxes: Array, eye: Array, attitude: Rotation) -> Array:
    """The points that it sees, in its own frame. `boxes` are [box, low or high, axis]."""
    gaps = np.maximum(np.maximum(boxes[:, 0] - eye, eye - boxes[:, 1]), 0)
    near = boxes[(gaps**2).sum(axis=1) < RANGE**2] - eye
    ranges = np.full(len(_RAYS), RANGE)
    _cast(np.ascontiguousarray(attitude.apply(_RAYS)), np.ascontiguousarray(near), ranges)
    hit = (ranges > _BLIND) & (ranges < RANGE)
    return _RAYS[hit] * ranges[hit, None]


@kernel
def _cast(rays: Array, boxes: Array, ranges: Array) -> None:
    for ray in range(len(rays)):
        pitch = 1 / rays[ray, 0], 1 / rays[ray, 1], 1 / rays[ray, 2]
        for box in range(len(boxes)):
            enters, leaves = 0.0, ranges[ray]
            for axis in range(3):
                one, other = boxes[box, 0, axis] * pitch[axis], boxes[box, 1, axis] * pitch[axis]
                enters, leaves = max(enters, min(one, other)), min(leaves, max(one, other))
            if enters <= leaves:
                ranges[ray] = enters
