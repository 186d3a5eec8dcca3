"""Turns what the supervisor vouches for into velocity setpoints."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from offload_flight.polyline import Point, Polyline
from offload_flight.settings import LAG_SECONDS, FlightSettings

LEASE_SECONDS = 0.35  # for which a vouch holds
STOP: Point = (0.0, 0.0, 0.0)

_PULL = 2.0  # m/s toward the path, for each metre off it
_CORNER_SLIP = 0.25  # m/s of velocity that a corner may change at once
_ARRIVAL_GAIN = 1.5  # m/s for each metre that is left
_AT_CORNER = 0.01  # metres


class Vouch(NamedTuple):
    """A stretch that has just been checked against the newest map, pose and sensor data."""

    frame: str
    points: Sequence[Point]  # from the drone's place on its path; none means stop
    room: float = 0.0  # metres that the drone may stray from the first part of it


class Follower:
    """Flies only the stretch that was last vouched for, and only for `LEASE_SECONDS`.

    It keeps no path of its own, so nothing is flown that a living supervisor is not watching.
    """

    def __init__(self, settings: FlightSettings) -> None:
        self._settings = settings
        self._lease: tuple[Polyline, float, float] | None = None  # path, room and end
        self._supervisor, self._heard = 0, -math.inf
        self.contested_until = -math.inf

    def accept(self, vouch: Vouch, supervisor: int, now: float, age: float = 0.0) -> None:
        """Take a vouch that was made `age` seconds ago. While two supervisors speak, it holds."""
        if supervisor != self._supervisor and now - self._heard < LEASE_SECONDS:
            self.contested_until = now + LEASE_SECONDS
        self._supervisor, self._heard, self._lease = supervisor, now, None
        path = Polyline(vouch.points)
        if vouch.points and math.isfinite(path.length + vouch.room) and vouch.room > 0:
            self._lease = path, vouch.room, now + LEASE_SECONDS - max(age, 0.0)

    def may_move(self, now: float) -> bool:
        """Whether a stretch is vouched for."""
        lease = self._lease
        return lease is not None and self.contested_until < now < lease[2]

    def velocity(self, position: Point, now: float) -> Point:
        """The setpoint in m/s. It can always stop by the end of the stretch."""
        if (lease := self._lease) is None or not self.may_move(now):
            return STOP
        path, room, _ = lease
        done = path.progress(position, 0.0, path.length)
        place = path.at(done)
        astray = math.dist(place, position)
        if astray > self._settings.max_deviation:
            return STOP
        index = min(path.next_index(done + _AT_CORNER), len(path.points) - 1)
        # Outside its room it goes only straight back, along a line that the supervisor checks.
        speed = self._speed(path, done, index) * min(max(2 * (1 - astray / room), 0.0), 1.0)
        x, y, z = (
            speed * ahead + _PULL * (wanted - at)
            for ahead, wanted, at in zip(_heading(path, index), place, position, strict=True)
        )
        scale = min(1.0, self._settings.speed / (math.hypot(x, y, z) or 1.0))
        return x * scale, y * scale, z * scale

    def _speed(self, path: Polyline, done: float, index: int) -> float:
        """The most from which it can still slow for every corner ahead, and for the end."""
        settings = self._settings
        lag, speed = settings.acceleration * LAG_SECONDS, settings.speed
        for corner in range(index, len(path.points)):
            if (metres := max(path.along[corner] - done, 0)) > settings.stopping_distance(speed):
                break
            through = 0.0
            if (after := path.next_index(path.along[corner])) < len(path.points):
                turn = math.dist(_heading(path, corner), _heading(path, after))
                through = _CORNER_SLIP / max(turn, 1e-3)
            braking = math.sqrt(through**2 + 2 * settings.acceleration * metres + lag**2) - lag
            speed = min(speed, max(braking, through))
        return min(speed, _ARRIVAL_GAIN * (path.length - done))


def _heading(path: Polyline, index: int) -> Point:
    """The direction in which the path reaches that point."""
    before = max(path.next_index(path.along[index] - 1e-6) - 1, 0)
    (x, y, z), (p, q, r) = path.points[before], path.points[index]
    length = (path.along[index] - path.along[before]) or 1.0
    return (p - x) / length, (q - y) / length, (r - z) / length
