"""Keeps a checked trajectory along the clear part of a course, and paces the drone along it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner import CannotTurn, Motion, NoPath, plan_trajectory
from grid_planner.compiled import Array
from grid_planner.trajectory.limits import STILL
from grid_planner.validator import Validator
from offload_flight.course import Course
from offload_flight.course_tracker import STANDOFF, CourseTracker
from offload_flight.crossings import Crossings
from offload_flight.follower import LEASE_SECONDS, VOUCH_STEP
from offload_flight.pacing import may_chase, safe_pace
from offload_flight.polyline import Point, Polyline
from offload_flight.pose_track import Fix
from offload_flight.setpoint import PAST, Setpoint
from offload_flight.settings import FlightSettings

LEASH = 2.0  # times max_deviation, that the drone may be from its setpoint in any direction
_HORIZON_SECONDS, _HORIZON_STOPS = 60.0, 6.0  # of flight, and of stopping distances, at least
_SAME = 0.01  # metres between two ends of a stretch
# A trajectory is made again once it has lost this much clearance: metres, or of the margin.
_LOSS, _LOSS_SHARE = 0.03, 0.1
_VOUCHED = np.arange(0.0, LEASE_SECONDS + VOUCH_STEP / 2, VOUCH_STEP)


class _Terms(NamedTuple):
    """What a trajectory was made for, besides its path."""

    settings: FlightSettings
    final_yaw: float | None


class Guidance:
    """Owns the setpoint. It outlives a goal, so that the next can take over in mid-flight.

    Whenever it is in doubt it drops the setpoint, which stops the drone, and begins again from the
    drone's own motion.
    """

    def __init__(self) -> None:
        self.setpoint: Setpoint | None = None
        self.turned = 0.0  # radians, in all
        self._crossings = Crossings()
        self._course: Course | None = None
        self._path = Polyline([STILL])  # that the trajectory smooths
        self._offset = 0.0  # where that begins, along the course
        self._shared = 0.0  # and how much of it still lies on the course
        self._terms = _Terms(FlightSettings(), None)
        self._checked: Validator | None = None
        self._safe_until = self._roomy_until = math.inf  # seconds, and metres, along it
        self._time, self._jumps = -math.inf, 0

    def follow(self, tracker: CourseTracker, fix: Fix, now: float) -> float | None:
        """Move the setpoint on. Returns the drone's place along the course, if it is following."""
        seconds, jumps = now - self._time, self._jumps
        self._time, self._jumps = now, fix.jumps
        if seconds >= LEASE_SECONDS or fix.jumps != jumps:  # the follower has stopped it
            self.setpoint = None
        self._change_course(tracker.course)
        if (setpoint := self.setpoint) is None:
            return None
        self.turned += abs(setpoint.motion().yaw_rate) * seconds
        setpoint.advance(seconds)
        behind, aside = setpoint.errors(fix.position)
        most = tracker.settings.max_deviation
        if aside > most or math.dist(setpoint.position, fix.position) > LEASH * most:
            self.setpoint = None
            return None
        return self._offset + min(setpoint.along, self._shared) - behind

    def steer(self, tracker: CourseTracker, final_yaw: float | None, *, turn_first: bool) -> None:
        """Make the trajectory again if it is out of date, and set the pace along it.

        It abandons the course if a drone at rest has no safe way onto it.
        """
        if tracker.is_beside_its_climb():
            tracker.abandon()
        self._change_course(tracker.course)
        if not (tracker.has_way_ahead() and self.setpoint and may_chase(self.setpoint, tracker)):
            self.setpoint = None
        if not tracker.has_way_ahead():
            return
        terms, end = _Terms(tracker.settings, final_yaw), tracker.way_end()
        self._check(tracker)
        if self._is_stale(terms, end) and not self._remake(tracker, terms, end, turn_first):
            if self.setpoint is None and tracker.at_rest:
                tracker.abandon()
            elif self.setpoint is not None and self.setpoint.has_stopped:
                self.setpoint = None
        if (setpoint := self.setpoint) is not None:
            until, last = self._safe_until, min(self._shared, end - self._offset)
            if last < self._path.length - _SAME:
                until = min(until, np.interp(last, setpoint.trajectory.along, setpoint.times))
            # One that could not be made again is too fast for the change, and so must slow first.
            stopping = terms.settings.stopping_distance(tracker.fix.speed)
            is_cramped = self._roomy_until < setpoint.metres[setpoint.knot] + 2 * stopping + 1
            pace = min(
                safe_pace(setpoint, tracker), self._crossings.pace(setpoint, tracker, self._time)
            )
            if is_cramped or terms.settings != self._terms.settings:
                pace = min(pace, -PAST)
            if not setpoint.govern(pace, until, terms.settings):
                self.setpoint = None

    def rows(self) -> Array | None:
        """The setpoints for as long as a vouch holds; None if the drone is to stop."""
        return None if self.setpoint is None else self.setpoint.ahead(_VOUCHED)

    def delay(self, speed: float) -> float:
        """The seconds that the rest of the trajectory takes beyond flight at that speed."""
        if (setpoint := self.setpoint) is None:
            return 0.0
        left = self._path.length - setpoint.along
        return setpoint.trajectory.duration - setpoint.time - left / speed

    def _change_course(self, course: Course | None) -> None:
        """A course that goes on from another begins at the drone's place on that one."""
        last, self._course = self._course, course
        if course is None or last is None:
            self.setpoint = None
        elif course is not last and self.setpoint is not None:
            self._offset -= last.done
            self._shared = self._path.shared_with(course.path, self._offset)

    def _check(self, tracker: CourseTracker) -> None:
        """Hold the rest of the trajectory to the newest map, unless that has been done."""
        setpoint, validator = self.setpoint, tracker.validator
        if setpoint is None or validator is self._checked:
            return
        self._checked, trajectory = validator, setpoint.trajectory
        in_ground = int(np.searchsorted(trajectory.along, tracker.in_ground - self._offset))
        first = min(max(setpoint.knot, in_ground), len(trajectory.points) - 1)
        points, needs = trajectory.points[first:], trajectory.needs[first:]
        loss = max(_LOSS_SHARE * tracker.settings.margin, _LOSS)
        lost = np.flatnonzero(validator.gaps(points, needs) < needs - loss)
        self._roomy_until = setpoint.metres[first + lost[0]] if len(lost) else math.inf
        safe, self._safe_until = setpoint.metres[first] + validator.safe_length(points), math.inf
        if safe < setpoint.metres[-1] - 1e-6:
            self._safe_until = float(np.interp(safe - STANDOFF, setpoint.metres, setpoint.times))

    def _is_stale(self, terms: _Terms, end: float) -> bool:
        setpoint, length = self.setpoint, self._path.length
        if setpoint is None or terms != self._terms or self._roomy_until < math.inf:
            return True
        further = end - self._offset - length
        is_nearing_end = length - setpoint.along < _horizon(terms.settings) / 2
        is_astray = self._safe_until < math.inf or self._shared < length - _SAME
        return is_astray or further < -_SAME or (further > _SAME and is_nearing_end)

    def _remake(self, tracker: CourseTracker, terms: _Terms, end: float, turn_first: bool) -> bool:
        """Go on from the setpoint's motion or, if there is none, from the drone's."""
        course, fix, last = tracker.course, tracker.fix, self.setpoint
        assert course is not None
        first = course.done
        start = Motion(fix.position, STILL if tracker.at_rest else fix.velocity, yaw=fix.yaw)
        if last is not None:
            first = min(max(self._offset + min(last.along, self._shared), first), end)
            start = last.motion()
        points, through = _stretch(course, first, min(end, first + _horizon(terms.settings)))
        try:
            trajectory = plan_trajectory(
                *(tracker.validator, points, terms.settings, start),
                through=through,
                final_yaw=terms.final_yaw if end <= first + _horizon(terms.settings) else None,
                turn_first=turn_first,
                may_overrun=False,
                in_ground=max(tracker.in_ground - first, 0.0),
            )
        except (CannotTurn, NoPath):
            return False
        self.setpoint = Setpoint(trajectory, float(last is None or last.pace > 0))
        self._path, self._offset, self._terms = Polyline(points), first, terms
        self._shared, self._checked = self._path.length, tracker.validator
        self._safe_until = self._roomy_until = math.inf
        return True


def _horizon(settings: FlightSettings) -> float:
    stopping = settings.stopping_distance(settings.speed)
    return max(_HORIZON_SECONDS * settings.speed, _HORIZON_STOPS * stopping)


def _stretch(course: Course, first: float, last: float) -> tuple[list[Point], list[int]]:
    """The points of a course between two places, and which of them are waypoints."""
    points, through = [course.path.at(first)], []
    for stop in course.stops:
        if stop.along >= last:
            break
        if stop.along > first:
            points += course.path.between(first, stop.along)[1:]
            through.append(len(points) - 1)
            first = stop.along
    return points + course.path.between(first, last)[1:], through
