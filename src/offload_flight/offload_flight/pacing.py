"""How fast a setpoint may go on, given where the drone really is and how it really moves."""

from __future__ import annotations

import math

import numpy as np

from grid_planner.compiled import Array
from offload_core.transforms import point_of
from offload_flight.course_tracker import LEAST_ROOM, CourseTracker
from offload_flight.polyline import Point
from offload_flight.pose_track import as_measured
from offload_flight.setpoint import Setpoint

_DRIFT = 0.3  # m/s off the setpoint's velocity, which is a gust
_REACTION = 0.7  # seconds, for which a drone whose commands act late goes on as it is
_SPARE = 0.02  # metres beyond the hull
_PACES = 1.0, 0.75, 0.5, 0.35, 0.2
_LOOKING_SPEED = 0.5  # m/s


def may_chase(setpoint: Setpoint, tracker: CourseTracker) -> bool:
    """Whether the line to the setpoint is clear, and so is the way that a gust takes the drone."""
    position, velocity, *_ = tracker.fix
    drift = velocity - as_measured(setpoint.motion())
    ends = [setpoint.position]
    if math.hypot(*drift) > _DRIFT and drift @ velocity > 0:
        ends.append(point_of(position + _REACTION * np.array(velocity)))
    return all(
        math.dist(position, end) <= LEAST_ROOM or _is_clear(tracker, position, end) for end in ends
    )


def safe_pace(setpoint: Setpoint, tracker: CourseTracker) -> float:
    """The share of the trajectory's own speed to aim for. Under 0, it is to stop at once."""
    return min(rule(setpoint, tracker) for rule in (_pace_for_room, _pace_to_see, _pace_to_react))


def _is_clear(tracker: CourseTracker, *line: Point) -> bool:
    validator, least = tracker.validator, tracker.hull + _SPARE
    return (
        tracker.is_in_ground
        or validator.allows(*line)
        or validator.clearance(line, 2 * least) > least
    )


def _ahead(setpoint: Setpoint, metres: float) -> Array:
    last = np.searchsorted(setpoint.metres, setpoint.metres[setpoint.knot] + metres)
    return setpoint.trajectory.points[setpoint.knot : last + 1]


def _pace_for_room(setpoint: Setpoint, tracker: CourseTracker) -> float:
    """Full until the drone has used half of its room, to the side or behind; none at all of it."""
    settings, most = tracker.settings, tracker.settings.max_deviation
    points = _ahead(setpoint, 0.5 + settings.stopping_distance(tracker.fix.speed) / 2)[::2]
    room = max(tracker.validator.clearance(points, tracker.hull + most) - tracker.hull, LEAST_ROOM)
    behind, aside = setpoint.errors(tracker.fix.position)
    return 2 * (1 - max(aside / room, behind / min(4 * room, most)))


def _pace_to_see(setpoint: Setpoint, tracker: CourseTracker) -> float:
    """Slow on a slope over or under a sensed thing, which may go on where no beam has been."""
    validator, fix = tracker.validator, tracker.fix
    points = _ahead(setpoint, 1 + 2 * tracker.settings.stopping_distance(fix.speed)).copy()
    if not len(validator.sensed.boxes) or abs(points[-1, 2] - fix.position[2]) < validator.band:
        return math.inf
    points[:, 2] = fix.position[2]
    if validator.sensed.gaps(points, tracker.hull).min() >= tracker.hull:
        return math.inf
    return setpoint.pace_for(_LOOKING_SPEED)


def _pace_to_react(setpoint: Setpoint, tracker: CourseTracker) -> float:
    """Slow enough that a drone which went straight on for a moment would touch nothing."""
    here, reach = setpoint.position, _REACTION * np.array(setpoint.full_velocity)
    for pace in _PACES:
        end = point_of(here + pace * reach)
        if math.dist(here, end) < LEAST_ROOM / 2 or _is_clear(tracker, here, end):
            break
    return math.inf if pace == 1 else pace
