"""Between an autopilot's north, east and down, and the map's x, y and z."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.spatial.transform import Rotation

from grid_planner import InvalidSetting
from grid_planner.trajectory.yaw import wrapped
from offload_flight.polyline import Point


class LocalFrame(NamedTuple):
    """Where an autopilot's origin lies on the map, and how far east is turned from x."""

    origin: Point = (0.0, 0.0, 0.0)
    yaw: float = 0.0

    @staticmethod
    def of(setting: Sequence[float]) -> LocalFrame:
        """The frame for `autopilot_origin`."""
        if len(setting) not in (0, 3, 4) or not all(map(math.isfinite, setting)):
            raise InvalidSetting(
                "autopilot_origin must be x, y, z in metres, and perhaps yaw in radians, "
                f"not {list(setting)}"
            )
        x, y, z, yaw, *_ = *setting, 0.0, 0.0, 0.0, 0.0
        return LocalFrame((x, y, z), yaw)

    def swap(self, vector: Sequence[float]) -> Point:
        """A velocity or an acceleration, from either frame in the other."""
        cos, sin, (one, other, third) = math.cos(self.yaw), math.sin(self.yaw), vector
        return other * cos - one * sin, one * cos + other * sin, -third

    def swap_heading(self, angle: float) -> float:
        """A yaw, from either frame in the other."""
        return wrapped(math.pi / 2 + self.yaw - angle)

    def attitude(self, roll: float, pitch: float, yaw: float) -> Rotation:
        """The orientation on the map of a body whose x is forward and z up."""
        return Rotation.from_euler("xyz", (roll, -pitch, self.swap_heading(yaw)))

    def to_map(self, local: Sequence[float]) -> Point:
        """A position."""
        x, y, z = self.swap(local)
        return x + self.origin[0], y + self.origin[1], z + self.origin[2]

    def to_local(self, point: Point) -> Point:
        """The inverse of `to_map`."""
        return self.swap([at - origin for at, origin in zip(point, self.origin, strict=True)])
