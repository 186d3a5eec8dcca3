"""Plans one leg of a flight: up off the ground, across, and down."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from grid_planner import GoalBlocked, NoPath, StartBlocked
from map_monitor.keeper import MapState
from offload_core.cancellation import Cancellation
from offload_flight.goal import Leg
from offload_flight.heights import Heights
from offload_flight.polyline import Point


class LegRequest(NamedTuple):
    """All that is needed to plan one leg, on one version of the map."""

    map: MapState  # the version to plan on, whatever comes meanwhile
    heights: Heights
    start: Point
    climb_to: float  # the z to reach first
    goal: Point
    tolerance: float
    urgent: bool
    cancel: Cancellation
    on_board: bool = False


# Blocks until it has a path between two points, on the request's terms, or raises.
FindPath = Callable[[Point, Point, LegRequest], Leg]
# Runs `plan_leg` somewhere else, without blocking.
LegPlanner = Callable[[LegRequest], Future[Leg]]


def plan_leg(find: FindPath, request: LegRequest) -> Leg:
    """A path from the request's start to its goal, or to within its tolerance of that."""
    validator, heights, start = request.map.validator, request.heights, request.start
    top, in_ground = heights.climb(validator, start, request.climb_to)
    above = heights.approach(validator, request.goal)
    leg = _across(find, top, above, request)
    points = [start] * (top != start) + list(leg.points)
    if above != request.goal and points[-1] == above:
        if not validator.is_safe([above, request.goal]):
            raise GoalBlocked("the goal is on the ground, and the way down to it is not clear")
        points.append(request.goal)
    meets_edge = request.tolerance == math.inf
    return leg._replace(points=points, in_ground=in_ground, meets_edge=meets_edge)


def _across(find: FindPath, start: Point, goal: Point, request: LegRequest) -> Leg:
    """Over a flat map, sensed things that block a slope may leave a level way, high or low."""
    validator = request.map.validator
    try:
        return find(start, goal, request)
    except (StartBlocked, GoalBlocked, NoPath):
        slopes = validator.grid.flat and not math.isclose(start[2], goal[2], abs_tol=0.05)
        for height in (goal[2], start[2]) if slopes and len(validator.sensed.boxes) else ():
            first, last = (*start[:2], height), (*goal[:2], height)
            if validator.is_safe([start, first] if first != start else [last, goal]):
                with contextlib.suppress(StartBlocked, GoalBlocked, NoPath):
                    leg = find(first, last, request._replace(tolerance=0.0))
                    points = [start] * (first != start) + [*leg.points] + [goal] * (last != goal)
                    return leg._replace(points=points)
        raise
