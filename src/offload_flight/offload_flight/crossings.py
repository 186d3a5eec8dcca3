"""Notices what is moving toward the way ahead, so that the drone slows before it steps in."""

from __future__ import annotations

import collections
import math

import numpy as np

from grid_planner.maps.sensed import Sensed
from offload_flight.course_tracker import STANDOFF, CourseTracker
from offload_flight.setpoint import Setpoint

_INTERVAL = 0.25  # seconds between the looks that are compared
_WATCHED, _SPACING = 1.6, 0.3  # metres to each side of the way, and along it
_MOST_PLACES = 24
_SQUASH = 3.0  # so that the floor is not always the nearest thing
_WALKING = 0.3  # m/s; it must near the way twice running, as a wall that comes into sight does not
_SLOWEST = 0.3  # m/s
_SPARE_SECONDS = 1.0


class Crossings:
    """Keeps the last few versions of what was sensed."""

    def __init__(self) -> None:
        self._looks: collections.deque[tuple[float, Sensed]] = collections.deque(maxlen=3)
        self._speed = math.inf

    def pace(self, setpoint: Setpoint, tracker: CourseTracker, now: float) -> float:
        """The share of its speed from which the drone could stop where something will cross."""
        if not self._looks or now - self._looks[-1][0] >= _INTERVAL:
            self._looks.append((now, tracker.validator.sensed))
            self._speed = self._safe_speed(setpoint, tracker)
        return setpoint.pace_for(self._speed)

    def _safe_speed(self, setpoint: Setpoint, tracker: CourseTracker) -> float:
        times, versions = zip(*self._looks, strict=True)
        if len(times) < 3 or versions[0] is versions[2] or times[2] - times[0] > 6 * _INTERVAL:
            return math.inf
        settings, radius = tracker.settings, tracker.validator.sensed_radius
        reach = settings.stopping_distance(settings.speed) + _WATCHED
        ahead = np.arange(0.0, reach, max(_SPACING, reach / _MOST_PLACES))
        along = setpoint.metres[setpoint.knot] + ahead
        places = np.column_stack(
            [np.interp(along, setpoint.metres, axis) for axis in setpoint.trajectory.points.T]
        )
        gaps = np.array([each.gaps(places, _WATCHED + radius, _SQUASH) for each in versions])
        rates = (-np.diff(gaps, axis=0) / np.diff(times)[:, None]).min(axis=0)
        passed = ahead / max(tracker.fix.speed, _SLOWEST) + _SPARE_SECONDS
        crossed = ahead[(rates > _WALKING) & (gaps[2] - radius < rates * passed)]
        if not len(crossed):
            return math.inf
        return max(settings.speed_to_stop_within(crossed[0] - radius - STANDOFF), _SLOWEST)
