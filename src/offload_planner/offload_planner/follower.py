"""The velocity that takes a drone along a path, slowing for its corners."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from grid_planner.compiled import Array
from offload_core.polyline import Progress
from offload_core.settings import FollowerSettings

_PULL = 2.0  # m/s toward the path, for each metre off it
_CORNER_SLIP = 0.25  # m/s of velocity that a corner may change at once
_LEAD_SECONDS = 0.25  # by which the drone's velocity lags its setpoint
_ARRIVAL_GAIN = 1.5  # m/s for each metre that is left


class Follower:
    def __init__(self, points: Array, settings: FollowerSettings) -> None:
        moved = np.linalg.norm(np.diff(points, axis=0), axis=1) > 1e-9
        points = points[[0, *(np.flatnonzero(moved) + 1)] if moved.any() else [0, -1]]
        self._progress = Progress(points)
        self._settings = settings
        steps = np.diff(points, axis=0)
        lengths = np.linalg.norm(steps, axis=1)
        self._headings = steps / np.maximum(lengths, 1e-9)[:, None]
        turns = np.linalg.norm(np.diff(self._headings, axis=0), axis=1)
        self._corner_speeds = np.append(_CORNER_SLIP / np.maximum(turns, 1e-3), 0.0)
        self._left_at_corners = lengths.sum() - np.cumsum(lengths)

    def velocity(self, position: Sequence[float]) -> Array:
        """In m/s. Far from the path it is zero, since the way back is unknown."""
        progress, settings = self._progress, self._settings
        progress.advance(position)
        offset, segment = progress.point - position, progress.segment
        astray = float(np.linalg.norm(offset))
        if astray > settings.max_deviation:
            return np.zeros(3)
        to_corners = np.maximum(progress.left - self._left_at_corners[segment:], 0)
        if to_corners[0] < 1e-6 and len(to_corners) > 1:
            segment, to_corners = segment + 1, to_corners[1:]
        lag, braking = settings.acceleration * _LEAD_SECONDS, 2 * settings.acceleration * to_corners
        corners = self._corner_speeds[segment:]
        speed = min(
            np.maximum(np.sqrt(corners**2 + braking + lag**2) - lag, corners).min(), settings.speed
        )
        speed = min(speed, _ARRIVAL_GAIN * progress.left) / (1 + (4 * astray) ** 2)
        velocity = speed * self._headings[segment] + _PULL * offset
        return velocity * min(1.0, settings.speed / max(float(np.linalg.norm(velocity)), 1e-9))
