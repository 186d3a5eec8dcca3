"""The quickest of the ways to home and the rally points, planned on board."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from grid_planner import NoPath, PlanningError
from grid_planner.sites.validator import SiteValidator
from map_monitor.keeper import MapKeeper
from offload_core.cancellation import Cancellation
from offload_core.transforms import point_of
from offload_flight.battery import CLIMBING_SECONDS
from offload_flight.goal import Leg, Waypoint
from offload_flight.heights import Heights, over_pad
from offload_flight.legs import LegRequest, plan_leg
from offload_flight.polyline import Point
from offload_flight.senses import Senses
from offload_flight.settings import FlightSettings
from offload_flight.vehicles.vehicle import LANDING_SPEED

_RALLY = 5100  # MAV_CMD_NAV_RALLY_POINT
_MOST_TRIED = 4  # the nearest in a straight line
_SEARCH_SECONDS = 10.0


class WayHome(NamedTuple):
    """Where to go, and how long it takes to be down there."""

    refuge: Waypoint
    seconds: float
    start: Point


def refuges_of(senses: Senses) -> list[Waypoint]:
    """The points to hover at over home and, on a site, over the autopilot's rally points."""
    found, site = [Waypoint(senses.home, name="home")] if senses.home else [], senses.map.validator
    if isinstance(site, SiteValidator):
        rally = (row[2:] for row in senses.vehicle.geography.stored if row[0] == _RALLY)
        for number, place in enumerate(rally, 1):
            if math.isfinite((pad := site.grid.from_geographic(*place))[2]):
                above = over_pad(site, point_of(pad), senses.settings.takeoff_height)
                found.append(Waypoint(above, name=f"rally point {number}"))
    return found


def way_home(maps: MapKeeper, senses: Senses, refuges: Sequence[Waypoint]) -> WayHome:
    """Blocks while it searches, with no use of the link. Raises if none can be reached."""
    state, here, settings = senses.map, senses.fix.position, senses.settings

    def find(start: Point, goal: Point, request: LegRequest) -> Leg:
        planner = maps.for_route(request.map, request.map.slab(start, goal, cautious=True)).planner
        points = planner.plan(start, goal, timeout=_SEARCH_SECONDS, shorten=True).points
        return Leg(list(map(point_of, points.tolist())), "local", 0.0)

    ways, fault = [], PlanningError("home is not known")
    heights = Heights.of_flight(state, here, settings.takeoff_height)
    for refuge in sorted(refuges, key=lambda each: math.dist(each.position, here))[:_MOST_TRIED]:
        above = refuge.position
        request = LegRequest(state, heights, here, here[2], above, 0.0, True, Cancellation())
        try:
            points = plan_leg(find, request).points
            heights.check_way_down(state.planner.validator, state.validator, above)
        except PlanningError as error:
            fault = error
            continue
        down = above[2] - heights.touchdown(state.planner.validator, above)
        seconds = _seconds_along(points, settings) + max(down, 0.0) / LANDING_SPEED
        ways.append(WayHome(refuge, seconds, here))
    if not ways:
        raise NoPath(str(fault))
    return min(ways, key=lambda way: way.seconds)


def _seconds_along(points: Sequence[Point], limits: FlightSettings) -> float:
    """As if it had to stop and turn round first, and slowed at every corner by its angle."""
    seconds, heading = 3 * limits.speed / limits.acceleration, None
    seconds += math.pi / limits.yaw_rate if limits.yaw_rate else 0.0
    for one, other in itertools.pairwise(points):
        length, rise = math.dist(one, other), other[2] - one[2]
        vertical = rise / limits.climb_rate if rise > 0 else -rise / limits.descent_rate
        seconds += max(length / limits.speed, vertical) + CLIMBING_SECONDS * max(rise, 0.0)
        if length:
            way = [(b - a) / length for a, b in zip(one, other, strict=True)]
            seconds += math.dist(way, heading or way) * limits.speed / (2 * limits.acceleration)
            heading = way
    return seconds
