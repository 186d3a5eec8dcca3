"""The point that the drone chases along a trajectory, whose time can be slowed and stopped."""

from __future__ import annotations

import math

import numpy as np

from grid_planner import Motion, MotionSettings, Trajectory
from grid_planner.compiled import Array
from grid_planner.trajectory.spline import motion_of
from offload_flight.polyline import Point

_EASING_SECONDS = 0.25
PAST = 0.1  # by which the pace aims beyond stopped and full, so that it gets there
_BRAKES_FROM, _HARDEST = 0.9, 2.0  # of the acceleration
_OUT_OF_ROOM = -0.25  # a pace under this is a stop that cannot wait for comfort
_CRAWL = 0.3  # m/s, from which it may stop at once


class Setpoint:
    """A place on one trajectory. At a `pace` of 1 it keeps the trajectory's own time."""

    def __init__(self, trajectory: Trajectory, pace: float = 1.0) -> None:
        self.trajectory, self.pace, self.time = trajectory, pace, 0.0
        self._easing = 0.0  # the pace's change in a second
        self._elapsed = 0.0  # at the last advance
        self._until = trajectory.duration
        lengths = np.linalg.norm(np.diff(trajectory.points, axis=0), axis=1)
        self.metres = np.append(0.0, np.cumsum(lengths))  # to each knot
        self.times = trajectory.step * np.arange(len(self.metres))
        self._unslowed = trajectory.at(0.0)

    @property
    def position(self) -> Point:
        """Where it is."""
        return self._unslowed.position

    @property
    def full_velocity(self) -> Point:
        """Its velocity here at a pace of 1."""
        return self._unslowed.velocity

    @property
    def along(self) -> float:
        """The metres along the trajectory's path that it stands for."""
        return float(np.interp(self.time, self.times, self.trajectory.along))

    @property
    def knot(self) -> int:
        """The last that it has passed."""
        return min(int(self.time / self.trajectory.step), len(self.times) - 1)

    @property
    def has_stopped(self) -> bool:
        """Whether it has come to the end, or is being held."""
        return self.time >= self.trajectory.duration or self.pace == 0

    def motion(self) -> Motion:
        """How it is moving now."""
        return motion_of(self.ahead(np.zeros(1))[0].tolist())

    def ahead(self, seconds: Array) -> Array:
        """Rows of the trajectory's `COLUMNS` for those times from now, at its pace."""
        times, paces = self._after(seconds)
        rows = self.trajectory.sample(times)
        easing = self._easing * ((paces > 0) & (paces < 1) | (seconds == 0) & (paces > 0))
        rows[:, 7:10] = rows[:, 7:10] * paces[:, None] ** 2 + rows[:, 4:7] * easing[:, None]
        rows[:, [4, 5, 6, 11]] *= paces[:, None]
        rows[:, 0] = seconds
        return rows

    def advance(self, seconds: float) -> None:
        """Let that long pass."""
        self.time, self.pace = map(float, self._after(np.array(seconds)))
        self._unslowed, self._elapsed = self.trajectory.at(self.time), seconds

    def pace_for(self, speed: float) -> float:
        """The pace at which it would move at that speed."""
        return speed / max(math.hypot(*self.full_velocity), 1e-3)

    def errors(self, position: Point) -> tuple[float, float]:
        """The metres by which a drone there is behind it, and off to the side of its way."""
        offset = np.subtract(self.position, position)
        speed, apart = math.hypot(*self.full_velocity), math.hypot(*offset)
        behind = float(offset @ self._unslowed.velocity) / speed if speed > 1e-6 else 0.0
        return max(behind, 0.0), math.sqrt(max(apart**2 - behind**2, 0.0))

    def govern(self, pace: float, until: float, limits: MotionSettings) -> bool:
        """Ease toward a pace, and brake to stand by the time `until`. False if it is too late."""
        velocity, speed = self._unslowed.velocity, math.hypot(*self.full_velocity)
        acceleration = limits.acceleration
        most = acceleration / max(speed, _CRAWL)
        easing = (min(max(pace, -PAST), 1 + PAST) - self.pace) / _EASING_SECONDS
        easing = min(max(easing, -most), most / 2 * (self.pace < 1))
        if 0 < self.pace < 1 or pace < 1:
            change = limits.jerk * self._elapsed / max(speed, _CRAWL)
            last = self._easing * (0 < self.pace < 1)
            easing = min(max(easing, last - change), last + change)
        if pace < _OUT_OF_ROOM:
            easing = -_HARDEST * most
        self._until = max(min(until, self.trajectory.duration), self.time)
        if until < self.trajectory.duration and self.pace * speed > 1e-3:
            here, there = np.interp((self.time, self._until), self.times, self.metres)
            braking = (self.pace * speed) ** 2 / (2 * max(there - here, 1e-3))
            if braking > _HARDEST * acceleration and self.pace * speed > _CRAWL:
                return False
            if braking > _BRAKES_FROM * acceleration:
                own = self.pace**2 * np.dot(self._unslowed.acceleration, velocity) / speed
                easing = min(easing, -(min(braking, _HARDEST * acceleration) + own) / speed)
        self._easing = float(easing)
        return True

    def _after(self, seconds: Array) -> tuple[Array, Array]:
        """The trajectory's time, and the pace, after each of those."""
        paces = np.clip(self.pace + self._easing * seconds, 0.0, 1.0)
        easing_for = (paces - self.pace) / self._easing if self._easing else seconds
        times = self.time + (self.pace + paces) / 2 * easing_for + paces * (seconds - easing_for)
        is_held = (times >= self._until) & (self._until < self.trajectory.duration)
        return np.minimum(times, self._until), paces * ~is_held
