"""Takes one flight through its waypoints, by keeping a clear course planned ahead of the drone."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator
from typing import NamedTuple

from grid_planner import GoalBlocked, GoalOutsideMap, NoPath, PlanningError, StartBlocked
from grid_planner.sites.validator import SiteValidator
from grid_planner.trajectory.yaw import wrapped
from grid_planner.validator import Validator
from map_monitor.keeper import MapState
from map_monitor.sensors import Sensors
from offload_core.cancellation import Cancellation
from offload_flight.alignment import altitude_offset
from offload_flight.course import Course, Stop
from offload_flight.course_tracker import CLOSE_ENOUGH, LEAST_ROOM, LEGS_AHEAD, CourseTracker
from offload_flight.goal import Goal, Leg, Plan, Waypoint
from offload_flight.guidance import Guidance
from offload_flight.heights import Heights
from offload_flight.itinerary import Itinerary
from offload_flight.legs import LegRequest
from offload_flight.polyline import Point
from offload_flight.replanner import Need, Replanner, may_be_bettered
from offload_flight.senses import Senses
from offload_flight.vehicles.vehicle import Phase

_HULL_SHARE = 0.6  # of robot_radius, that the hull is taken to fill if body_radius is less
_SETTLE_SECONDS = 1.0  # for which it tries to get right up to a waypoint
_FACING = math.radians(3)
_LEAST_CLIMB = 0.4  # metres
_REST_SECONDS = 2.0  # the longest that it waits to come to rest before it plans from where it is
_SKIP_SECONDS = 2.0
_LOOK_SECONDS, _LOOK_METRES = 1.0, 4.0
_UNREACHABLE = GoalBlocked, GoalOutsideMap, NoPath
_log = logging.getLogger(__name__)


class LeadIn(NamedTuple):
    """What one goal hands to the next, so that the drone need not stop between them."""

    frame: str
    course: Course
    guidance: Guidance


class Navigator:
    """Takes one flight through its waypoints: it keeps a course planned, checked and followed.

    Made once the map and the pose are known. Raises if the goal can never be flown.
    """

    def __init__(
        self,
        goal: Goal,
        senses: Senses,
        lead_in: LeadIn | None,
        sensors: Sensors,
        replanner: Replanner,
    ) -> None:
        state, fix, vehicle, settings, _ = senses
        if vehicle.has_autopilot and isinstance(state.validator, SiteValidator):
            altitude_offset(state.validator, vehicle.geography, settings)  # it may refuse
        self._goal, self._sensors = goal, sensors
        self._replanner, self._planning, self.frame = replanner, state.planner.settings, state.frame
        landed = vehicle.phase is Phase.ON_GROUND
        heights = Heights.of_flight(state, fix.position, settings.takeoff_height, landed=landed)
        self.heights = heights
        self.itinerary = Itinerary(goal, senses, heights)
        hull = max(sensors.body_radius, _HULL_SHARE * self._planning.robot_radius)
        self.tracker = tracker = CourseTracker(settings, heights, hull, state.validator, fix)
        self.guidance = lead_in.guidance if lead_in else Guidance()
        first = self.itinerary.waypoints[0].position
        self._lift_off = heights.climb_height(state.validator, fix.position, first)
        if landed:
            self._lift_off = heights.lift_off(state.validator, fix.position)
        self._climb_to: float | None = self._lift_off
        self._adrift_since = self._near_since = math.inf
        self._looked, self._looked_for = -math.inf, -1  # when, and for which waypoint it last moved
        tracker.take(lead_in and lead_in.course)
        if lead_in is None and (legs := self._planned_legs(state.validator)):
            course = Course.of(legs)
            is_on_it = math.dist(course.place, fix.position) <= settings.goal_tolerance
            if is_on_it and self._lift_off <= fix.position[2]:
                tracker.take(course)
            else:
                tracker.abandoned = course

    def update(self, senses: Senses, now: float) -> list[Waypoint]:
        """Follow the drone and the map. Returns the waypoints that have just been reached."""
        state, fix, vehicle, self.tracker.settings, _ = senses
        is_steered = vehicle.is_obeying and vehicle.phase is Phase.AIRBORNE
        if not is_steered:
            self.guidance.setpoint = None
        self.tracker.update(state.validator, fix, self.guidance.follow(self.tracker, fix, now))
        if self._climb_to is not None and fix.position[2] > self._climb_to - 2 * CLOSE_ENOUGH:
            self._climb_to = None
        self._take_leg(now)
        reached = list(self._pass_waypoints(now)) if is_steered else []
        self._back_off_to_look(state, now)
        self._skip_if_blocked(now)
        if not self.itinerary.finished:
            self._replan(state, now)
            if is_steered and now >= self.itinerary.dwell_until:
                turn_first = not self._sensors.sees_all_round()
                self.guidance.steer(self.tracker, self._final_yaw(), turn_first=turn_first)
        return reached

    def take_off_point(self) -> Point | None:
        """The top of the climb, once all of the way to the first waypoint has been found clear."""
        course = self.tracker.course
        if course is None or not self.tracker.clear_legs():
            return None
        # A leg that has been planned again may begin anywhere on the climb, or after it.
        top, *later = course.path.points
        for point in later:
            is_above = point[:2] == top[:2] and point[2] >= top[2]
            if not is_above or top[2] >= self._lift_off - CLOSE_ENOUGH:
                break
            top = point
        if top[2] - self.heights.ground < _LEAST_CLIMB:
            raise StartBlocked("there is no room above the drone to take off")
        return top

    def plan(self) -> Plan | None:
        """What is left of the course, as far as it is clear."""
        if (course := self.tracker.course) is None:
            return None
        points, stops = course.path.between(course.done, self.tracker.clear_until()), course.stops
        last = self.itinerary.waypoints[self.itinerary.index + len(stops) - 1]
        is_whole = stops and self.tracker.blocked_at == math.inf
        orientation = last.orientation if is_whole else None
        return Plan(self.frame, points, orientation, stops[0].leg if stops else None)

    @property
    def revision(self) -> object:
        """It changes whenever `plan` does, other than by progress along one leg."""
        course = self.tracker.course
        return course and (course, len(course.stops), round(self.tracker.clear_until(), 2))

    def lead_in(self) -> LeadIn | None:
        """The stretch in which the drone could stop, for a new goal to begin with."""
        course = self.tracker.lead_in(self._replanner.seconds)
        return LeadIn(self.frame, course, self.guidance) if course else None

    def left(self) -> tuple[float, float]:
        """Metres and seconds to the end of the flight."""
        itinerary, course, speed = self.itinerary, self.tracker.course, self.tracker.settings.speed
        if itinerary.finished:
            return 0.0, 0.0
        if course is not None and course.stops:
            planned = len(course.stops), course.path.length - course.done
            metres, seconds = itinerary.left(*planned, speed)
            return metres, max(seconds + self.guidance.delay(speed), 0.0)
        goal = itinerary.waypoints[itinerary.index].position
        return itinerary.left(1, math.dist(self.tracker.fix.position, goal), speed)

    def hindrance(self) -> PlanningError | None:
        """What keeps the drone from its next waypoint; None if at most it waits for the planner."""
        if failure := self._replanner.failures.get(self.itinerary.index):
            return failure.error
        if (course := self.tracker.course) and course.stops:
            if not self.tracker.clear_legs():
                return NoPath("the way ahead is blocked")
            if course.stops[0].leg.meets_edge:
                return GoalOutsideMap("it lies beyond the edge of the map")
        return None

    def _planned_legs(self, validator: Validator) -> list[Leg]:
        """The legs that came with the goal, if each ends at its waypoint and none on the ground."""
        planned, tolerance = self._goal.planned, self._goal.tolerance
        legs = planned.result() if planned and planned.done() else []
        for leg, (end, *_) in zip(legs, self.itinerary.waypoints, strict=False):
            if (
                math.dist(leg.points[-1], end) > tolerance
                or self.heights.approach(validator, end) != end
            ):
                return []
        return [self._marked(leg, index) for index, leg in enumerate(legs)]

    def _marked(self, leg: Leg, waypoint: int) -> Leg:
        return leg._replace(halts=self.itinerary.halts_at(waypoint))

    def _take_leg(self, now: float) -> None:
        tracker, index = self.tracker, self.itinerary.index
        if (taken := self._replanner.take(tracker.course, now)) is None:
            return
        need, leg = taken
        # A leg from the drone itself is no use if the drone has flown on along its old path.
        has_left = (
            tracker.course and math.dist(leg.points[0], tracker.fix.position) > 2 * LEAST_ROOM
        )
        if need.waypoint >= index and not (need.joint is None and has_left):
            before = tracker.course or tracker.abandoned or Course(leg.points[:1])
            course = before.with_leg(
                need.waypoint - index, need.joint, self._marked(leg, need.waypoint)
            )
            tracker.take(course, leg.in_ground if need.joint is None else None)
            self._adrift_since = math.inf
            self._looked_for = index if need.to_look else self._looked_for

    def _pass_waypoints(self, now: float) -> Iterator[Waypoint]:
        course = self.tracker.course
        while course and course.stops and now >= self.itinerary.dwell_until:
            if not self._has_come_to(course, course.stops[0], now):
                break
            self._near_since = math.inf
            yield self.itinerary.reach(course.stops.popleft().leg.points[-1], now)
        self.tracker.check()

    def _has_come_to(self, course: Course, stop: Stop, now: float) -> bool:
        left = stop.along - course.done
        if stop.leg.meets_edge or not stop.leg.halts:
            return left <= CLOSE_ENOUGH and not stop.leg.meets_edge
        fix, setpoint = self.tracker.fix, self.guidance.setpoint
        apart = math.dist(fix.position, stop.leg.points[-1])
        tolerance = max(self.tracker.settings.goal_tolerance, CLOSE_ENOUGH / 2)
        if apart > tolerance or left > 2 * tolerance or (setpoint and not setpoint.has_stopped):
            self._near_since = math.inf
            return False
        self._near_since, yaw = min(self._near_since, now), self._final_yaw()
        is_facing = yaw is None or abs(wrapped(yaw - fix.yaw)) <= _FACING
        is_there = max(apart, left) <= CLOSE_ENOUGH and is_facing
        return is_there or now - self._near_since >= _SETTLE_SECONDS

    def _final_yaw(self) -> float | None:
        """The way to face at the end of what may be flown now, if a waypoint there says."""
        if (course := self.tracker.course) is None:
            return None
        end = self.tracker.way_end()
        for ahead, stop in enumerate(course.stops):
            if stop.along > end or stop.leg.halts or stop.leg.meets_edge:
                is_there = stop.along <= end and not stop.leg.meets_edge
                return self.itinerary.yaw_at(self.itinerary.index + ahead) if is_there else None
        return None

    def _is_worth_a_look(self, now: float) -> bool:
        """Whether the way may be shut only by sensed points that are out of view.

        Those are never forgotten, so a door that someone has left would stay shut for ever. The
        drone goes up to it, and if need be backs off again: from close by, a sensor cannot see the
        top or foot of what it saw from afar.
        """
        failure = self._replanner.failures.get(self.itinerary.index)
        return (
            failure is not None
            and isinstance(failure.error, (*_UNREACHABLE, StartBlocked))
            and now - self._looked >= _LOOK_SECONDS
            and len(self.tracker.validator.sensed.boxes) > 0
        )

    def _back_off_to_look(self, state: MapState, now: float) -> None:
        tracker, course, index = self.tracker, self.tracker.course, self.itinerary.index
        if course and course.stops and self._is_worth_a_look(now) and not tracker.has_way_ahead():
            self._looked, in_view = now, state.with_sensed(self._sensors.in_view()).validator
            leg = course.path.between(course.done, course.stops[0].along)
            if in_view.is_safe(leg) and (back := tracker.way_back(_LOOK_METRES)):
                _log.info("What blocks the way is out of the sensor's view; backing off to look")
                tracker.take(back, 0.0)
                failures, self._looked_for = self._replanner.failures, index
                failures[index] = failures[index]._replace(since=now)

    def _skip_if_blocked(self, now: float) -> None:
        itinerary, failure = self.itinerary, self._replanner.failures.get(self.itinerary.index)
        if not (self._goal.skip_blocked and failure and isinstance(failure.error, _UNREACHABLE)):
            return
        if now - failure.since >= min(_SKIP_SECONDS, self.tracker.settings.wait_timeout / 2):
            _log.warning("Skipping %s: %s", itinerary.name(), failure.error)
            self.tracker.take(self.tracker.lead_in(self._replanner.seconds))
            itinerary.skip()
            if len(itinerary.skipped) == len(itinerary.waypoints):
                raise failure.error

    def _needs(self, now: float) -> Iterator[Need]:
        """What is worth planning, the most pressing first."""
        tracker, index, waypoints = self.tracker, self.itinerary.index, self.itinerary.waypoints
        course = tracker.course
        is_planless = not (course and (course.stops or tracker.has_way_ahead()))
        if is_planless and self._looked_for != index and self._is_worth_a_look(now):
            yield Need(index, None, to_look=True)
        if course is None:
            self._adrift_since = min(self._adrift_since, now)
            if tracker.at_rest or now - self._adrift_since > _REST_SECONDS:
                yield Need(index, None)
            return
        clear, planned = tracker.clear_legs(), len(course.stops)
        joint = tracker.commitment(self._replanner.seconds)
        if not clear:
            yield Need(index, None if tracker.at_rest and not tracker.has_way_ahead() else joint)
            return
        if may_be_bettered(course, min(joint, course.stops[0].along), waypoints[index].position):
            yield Need(index, min(joint, course.stops[0].along), optional=True)
        is_short = planned < min(LEGS_AHEAD, len(waypoints) - index)
        if tracker.blocked_at < math.inf and clear < planned:
            yield Need(index + clear, max(course.start_of(clear), joint))
        elif is_short and not course.stops[-1].leg.meets_edge:
            yield Need(index + planned, course.path.length)

    def _replan(self, state: MapState, now: float) -> None:
        tracker, replanner, index = self.tracker, self._replanner, self.itinerary.index
        validator, course = tracker.validator, tracker.course
        replanner.settle(course, index, index + tracker.clear_legs())
        need = next((n for n in self._needs(now) if replanner.is_due(n, validator, now)), None)
        if need is None:
            return
        start = tracker.fix.position
        if course is not None and need.joint is not None:
            start = course.path.at(need.joint)
        goal, tolerance = self.itinerary.waypoints[need.waypoint].position, self._goal.tolerance
        if self._planning.allow_unknown and validator.grid.cell_under(goal) is None:
            tolerance = math.inf  # as near as the map goes, until it grows
        climb_to = self.heights.climb_height(validator, start, goal)
        if self._climb_to is not None and need.waypoint == index and start[2] < self._climb_to:
            climb_to = self._climb_to
        if need.to_look:
            self._looked, state = now, state.with_sensed(self._sensors.in_view())
        terms = goal, tolerance, self._goal.urgent, Cancellation(), self._goal.on_board
        request = LegRequest(state, self.heights, start, climb_to, *terms)
        replanner.start(need, course, request, now)
