"""Watches one course: where the drone is on it, and how much of it is clear."""

from __future__ import annotations

import collections
import itertools
import logging
import math

from grid_planner.validator import Validator
from offload_flight.course import Course, Stop
from offload_flight.heights import Heights
from offload_flight.polyline import Point, Polyline
from offload_flight.pose_track import Fix
from offload_flight.settings import FlightSettings

LEGS_AHEAD = 32  # that are kept planned and checked
STANDOFF = 0.25  # metres short of a block at which the drone stops
CLOSE_ENOUGH = 0.05  # metres from the end of a stretch
LEAST_ROOM = 0.1  # metres that the drone may stray
_AT_REST = 0.2  # m/s
_NEAREST = 1.2  # hulls
_TRAIL_POINTS = 400
_log = logging.getLogger(__name__)


class CourseTracker:
    """Follows the drone along a course, and checks the way ahead.

    Distances are metres along the course, which is None while the drone has no path to be on.
    """

    def __init__(
        self,
        settings: FlightSettings,
        heights: Heights,
        hull: float,
        validator: Validator,
        fix: Fix,
    ) -> None:
        self.settings, self._heights, self.hull = settings, heights, hull
        self.validator, self.fix = validator, fix
        self.course: Course | None = None
        self.abandoned: Course | None = None  # the one that it left, whose later legs still serve
        self.blocked_at = math.inf
        self.flown = 0.0  # along all its courses
        self.in_ground = 0.0  # where the course leaves the voxel that the drone stood on
        self._checked: tuple[object, ...] = ()
        self._trail: collections.deque[Point] = collections.deque(maxlen=_TRAIL_POINTS)

    @property
    def at_rest(self) -> bool:
        """Whether the drone is as good as still."""
        return self.fix.speed < _AT_REST

    @property
    def is_in_ground(self) -> bool:
        """Whether the drone is still in the voxel that it stood on."""
        return self.course is not None and self.course.done < self.in_ground

    def is_beside_its_climb(self) -> bool:
        """Whether it is off the line out of the ground, on which alone nothing need be checked."""
        if self.course is None or not self.is_in_ground:
            return False
        return math.dist(self.course.place[:2], self.fix.position[:2]) > LEAST_ROOM

    def take(self, course: Course | None, in_ground: float | None = None) -> None:
        """Watch that course. It goes on from the present one, unless `in_ground` is given."""
        flown = self.course.done if self.course else 0.0
        self.in_ground = self.in_ground - flown if in_ground is None else in_ground
        self.course, self.abandoned = course, None
        self.check()

    def update(self, validator: Validator, fix: Fix, along: float | None) -> None:
        """Move along the course with the drone, or abandon it if the drone is no longer on it.

        `along` is the drone's place, if it is on a trajectory, which may cut the course's corners.
        """
        last, self.fix, self.validator = self.fix, fix, validator
        if (course := self.course) is None:
            return
        moved, done = math.dist(last.position, fix.position), along
        if done is None:
            done = course.path.progress(
                fix.position, course.done, course.done + 2 * moved + LEAST_ROOM
            )
        if (done := min(done, self.next_halt())) > course.done:
            self._trail.extend(course.path.between(course.done, done)[1:])
            self.flown, course.done = self.flown + done - course.done, done
        self.check()
        # While the flight was held, someone else may have flown the drone past a waypoint.
        most = self.settings.max_deviation
        was_moved = fix.jumps != last.jumps or moved > most + 2 * last.speed
        if was_moved or (along is None and math.dist(course.place, fix.position) > most):
            self.abandon()

    def abandon(self) -> None:
        """Leave the course, so that the drone stops and a new one is planned from where it is."""
        assert self.course is not None
        astray = math.dist(self.course.place, self.fix.position)
        _log.info("The drone is %.1f m off its path; planning from where it is", astray)
        self.course, self.abandoned = None, self.course
        self._trail.clear()

    def check(self) -> None:
        """Find the first block on what is left of the course, unless nothing has changed."""
        course, validator = self.course, self.validator
        if course is None or self._checked == (course, validator, len(course.stops)):
            return
        self._checked = course, validator, len(course.stops)
        first = max(course.done, self.in_ground)
        points = course.path.between(first, max(_horizon(course), first))
        self.blocked_at = first + validator.safe_length(points, self._heights[:2])
        # Nothing real is within the hull, and a ghost there is no leave to come as near the rest.
        least = _NEAREST * self.hull
        if validator.sensed.gaps(points[:1], least)[0] < least:
            rest = validator.with_sensed(validator.sensed.beyond(points[0], least), validator.band)
            self.blocked_at = min(self.blocked_at, first + rest.safe_length(points))

    def clear_legs(self) -> int:
        """How many of the next legs have been found clear from end to end."""
        return sum(stop.along < self.blocked_at - 1e-6 for stop in self._stops())

    def clear_until(self) -> float:
        """How far the drone may fly."""
        assert self.course is not None
        if self.blocked_at == math.inf:
            return self.course.path.length
        last_clear_stop = self.course.start_of(self.clear_legs())
        return max(self.blocked_at - STANDOFF, last_clear_stop, self.course.done)

    def next_halt(self) -> float:
        """Where the drone must next stand still, or the part that is checked ends."""
        assert self.course is not None
        halts = (stop.along for stop in self._stops() if stop.leg.halts or stop.leg.meets_edge)
        return next(halts, _horizon(self.course))

    def way_end(self) -> float:
        """Where what may be flown now ends: at a block, or at a halt."""
        return min(self.clear_until(), self.next_halt())

    def has_way_ahead(self) -> bool:
        """Whether there is anything to fly, short of that."""
        if (course := self.course) is None:
            return False
        end, first = self.way_end(), course.stops[0] if course.stops else None
        is_arriving = first is not None and end >= first.along and not first.leg.meets_edge
        return end - course.done >= CLOSE_ENOUGH or is_arriving

    def commitment(self, planning_seconds: float) -> float:
        """The place from which a new leg can take over: past planning it, and then braking."""
        assert self.course is not None
        settings, speed = self.settings, 0.0 if self.at_rest else self.fix.speed
        seconds = 1.5 * planning_seconds + 0.1
        top = min(speed + 2 * settings.acceleration * seconds, settings.speed)
        lead = settings.stopping_distance(speed) + top * seconds
        return min(self.course.done + lead, self.clear_until())

    def lead_in(self, planning_seconds: float) -> Course | None:
        """The stretch in which a moving drone could stop, for another course to begin with."""
        if self.course is None or self.at_rest or not self.has_way_ahead():
            return None
        end = min(self.commitment(planning_seconds), self.next_halt())
        return Course(self.course.path.between(self.course.done, end))

    def way_back(self, metres: float) -> Course | None:
        """A course back along the last metres that were flown, but not down toward the ground."""
        assert self.course is not None
        trail = [self.course.place, *reversed(self._trail)]
        is_aloft = self._heights.is_aloft
        back = Polyline([trail[0], *itertools.takewhile(is_aloft, trail[1:])])
        return Course(back.between(0, metres)) if back.length > STANDOFF else None

    def _stops(self) -> list[Stop]:
        return list(itertools.islice(self.course.stops, LEGS_AHEAD)) if self.course else []


def _horizon(course: Course) -> float:
    stops = course.stops
    return stops[LEGS_AHEAD - 1].along if len(stops) > LEGS_AHEAD else course.path.length
