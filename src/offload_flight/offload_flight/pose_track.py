"""The drone's recent poses: whether the newest can be trusted, and where it was at a given time."""

from __future__ import annotations

import bisect
import collections
import math
import threading
from typing import NamedTuple

import numpy as np

from grid_planner import Motion
from grid_planner.compiled import Array
from offload_core.clock import Clock, lateness
from offload_core.codes import NoPose
from offload_core.transforms import Quaternion, matrix_of, rotation_of, yaw_of
from offload_flight.polyline import Point
from offload_flight.settings import PoseSettings

_HISTORY = 400
_JITTER, _SURGE = 0.25, 3.0  # metres, and m/s more than it was flying, that make no jump
_CONFIRM_SECONDS = 0.3  # for which a jump must last to be believed
_LATE_SECONDS, _LATE_INTERVALS = 0.3, 2.5
_SPEED_SECONDS = 0.2
_LONGEST_GAP, _SHORTEST_GUESS = 0.6, 0.05  # seconds, between two poses and past the last


class Fix(NamedTuple):
    """Where the drone is, for certain enough to fly by."""

    position: Point
    velocity: Point = (0.0, 0.0, 0.0)  # over the last fifth of a second
    yaw: float = 0.0
    jumps: int = 0  # how often its position has lastingly jumped
    resets: int = 0  # and of those, by more than pose_jump

    @property
    def speed(self) -> float:
        """Metres a second."""
        return math.hypot(*self.velocity)


def as_measured(motion: Motion) -> Array:
    """The velocity that a `Fix` would give for a drone that moves just so."""
    return motion.velocity - _SPEED_SECONDS / 2 * np.array(motion.acceleration)


class _Sample(NamedTuple):
    stamp: float
    arrived: float
    position: Point
    orientation: Quaternion


class PoseTrack:
    """Poses from one source, in one frame. A pose that jumps is set aside until others agree."""

    def __init__(self, what: str, settings: PoseSettings, clock: Clock) -> None:
        self._what, self._settings, self._clock = what, settings, clock
        self._lock = threading.Lock()
        self._samples: collections.deque[_Sample] = collections.deque(maxlen=_HISTORY)
        self._suspects: list[_Sample] = []
        self._jump = 0.0  # metres from the last trusted pose to the first suspect
        self._jumps = self._resets = 0
        self._interval = math.inf
        self._newest: _Sample | None = None
        self._fresh_since = -math.inf
        self._fault = ""
        self.frame = ""

    def add(self, frame: str, stamp: float, position: Point, orientation: Quaternion) -> None:
        """Take a pose that has just arrived. A `stamp` of 0 means now."""
        now, ros_time = self._clock.now(), self._clock.ros_time()
        limit = self._settings.pose_timeout
        fault = lateness(self._what, stamp, self._clock, "pose_timeout", limit)
        if not all(map(math.isfinite, (*position, *orientation))):
            fault = f"the drone's position is {position}, and its orientation {orientation}"
        sample = _Sample(stamp or ros_time, now, position, orientation)
        with self._lock:
            last, self._newest, self._fault = self._newest, sample, fault
            if frame != self.frame:
                self.frame = frame
                self._samples.clear()
                self._suspects.clear()
            # A stamp that stands still is an estimator that has, however often it is repeated.
            if last is None or not stamp or stamp != last.stamp:
                self._fresh_since = now - max(ros_time - sample.stamp, 0.0)
            if not fault:
                self._sort(sample)

    def newest(self) -> tuple[Point, Quaternion]:
        """The last pose, even if it has jumped. Raises `NoPose` if it is missing or stale."""
        with self._lock:
            sample = self._fresh()
        return sample.position, sample.orientation

    @property
    def stamp(self) -> float:
        """The last pose's ROS time."""
        return self._newest.stamp if self._newest else 0.0

    def is_behind(self, stamp: float) -> bool:
        """Whether poses are coming, but have not yet reached that ROS time."""
        last = self._newest
        return bool(
            last and last.stamp < stamp and self._clock.now() - last.arrived < _LATE_SECONDS
        )

    def fix(self) -> Fix:
        """The pose to fly by. Raises `NoPose` if it is missing, stale, overdue or in doubt."""
        with self._lock:
            sample = self._fresh()
            if self._suspects:
                raise NoPose(f"the drone's position has jumped by {self._jump:.1f} m")
            usual = max(_LATE_SECONDS, _LATE_INTERVALS * self._interval)
            if self._clock.now() - sample.arrived > usual:
                raise NoPose(f"{self._what} has stopped coming")
            yaw = yaw_of(sample.orientation)
            return Fix(sample.position, self._velocity(), yaw, self._jumps, self._resets)

    def at(self, stamp: float) -> Array:
        """The pose at a ROS time, as a matrix; 0 means now. Raises `NoPose` if it is not known."""
        with self._lock:
            self._fresh()
            samples, in_doubt = list(self._samples), bool(self._suspects)
        stamp = stamp or samples[-1].stamp
        index = bisect.bisect_left(samples, stamp, key=lambda sample: sample.stamp)
        index = min(max(index, 1), len(samples) - 1)
        before, after = samples[max(index - 1, 0)], samples[index]
        gap = after.stamp - before.stamp
        beyond = max(before.stamp - stamp, stamp - after.stamp)
        if gap > _LONGEST_GAP or gap <= 0:  # only a pose of about that very time will do
            before = after = min(before, after, key=lambda sample: abs(sample.stamp - stamp))
            gap, beyond = 0.0, abs(before.stamp - stamp)
        if beyond > max(1.5 * gap, _SHORTEST_GUESS) or (in_doubt and index == len(samples) - 1):
            raise NoPose(f"{self._what} is not known for the time {stamp:.2f} s")
        share = (stamp - before.stamp) / gap if gap else 0.0
        turn = rotation_of(before.orientation)
        if after.orientation != before.orientation:
            turned = turn.inv() * rotation_of(after.orientation)
            turn = turn * type(turn).from_rotvec(share * turned.as_rotvec())
        return matrix_of(
            before.position + share * np.subtract(after.position, before.position), turn
        )

    def _fresh(self) -> _Sample:
        limit = self._settings.pose_timeout
        if self._newest is None:
            raise NoPose("the drone's pose is unknown: publish `odom` or tf")
        if self._fault and self._clock.now() - self._newest.arrived <= limit:
            raise NoPose(self._fault)
        if self._clock.now() - self._fresh_since > limit:
            raise NoPose(f"{self._what} is older than pose_timeout ({limit:g} s)")
        return self._newest

    def _sort(self, sample: _Sample) -> None:
        """Put a pose with the trusted ones, or with the suspects."""
        samples, suspects = self._samples, self._suspects
        if not samples or self._could_follow(samples[-1], sample, doubted=bool(suspects)):
            if samples and (interval := sample.arrived - samples[-1].arrived) > 0:
                usual = self._interval if self._interval < math.inf else interval
                self._interval = usual + 0.2 * (min(interval, 2 * usual + 0.05) - usual)
            if samples and sample.stamp < samples[-1].stamp:  # its clock has stepped back
                samples.clear()
            samples.append(sample)
            suspects.clear()
            return
        if not suspects or not self._could_follow(suspects[-1], sample):
            self._jump = math.dist(samples[-1].position, sample.position)
            suspects.clear()
        suspects.append(sample)
        if sample.arrived - suspects[0].arrived >= _CONFIRM_SECONDS:
            self._jumps += 1
            self._resets += self._jump > self._settings.pose_jump
            samples.clear()
            samples.extend(suspects)
            suspects.clear()

    def _could_follow(self, last: _Sample, sample: _Sample, *, doubted: bool = False) -> bool:
        # Poses that were held up arrive together, so their stamps count too.
        seconds = max(sample.arrived - last.arrived, min(sample.stamp - last.stamp, _LATE_SECONDS))
        apart = math.dist(last.position, sample.position)
        if doubted and math.dist(self._suspects[-1].position, sample.position) < apart:
            return False  # time alone must not make a jump look like flight
        if apart <= _JITTER:
            return True
        return apart <= _JITTER + (math.hypot(*self._velocity()) + _SURGE) * seconds

    def _velocity(self) -> Point:
        newest = self._samples[-1]
        for sample in reversed(self._samples):
            if newest.arrived - sample.arrived >= _SPEED_SECONDS:
                break
        seconds = max(newest.arrived - sample.arrived, _SPEED_SECONDS / 4)
        (x, y, z), (p, q, r) = sample.position, newest.position
        return (p - x) / seconds, (q - y) / seconds, (r - z) / seconds
