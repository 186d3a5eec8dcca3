"""The fewest waypoints that take an autopilot safely from one place to another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from grid_planner import NoPath, PlannerSettings, Site
from grid_planner.compiled import Array
from grid_planner.route import densified
from grid_planner.search.span_components import nearest_free
from grid_planner.sites.margins import Margins
from grid_planner.sites.planner import SitePlanner
from offload_geo.missions.items import Item
from offload_geo.missions.legs import WPNAV_RADIUS, Flight, Habits, Point

_OVERSHOOT = 8.0  # metres, for an autopilot that climbs at full rate right up to a height
_LONGER = 1.15  # times, that the way may become for each waypoint that is saved
_NEAR_CELLS = 6.0  # within which an end joins the voxels that may be flown
_STAIR, _MOST_TRIED = 15.0, 6  # metres between the places for a step; ways that are kept on with


def with_room(settings: PlannerSettings, habits: Habits) -> PlannerSettings:
    """The rules for a route whose corners an autopilot will cut."""
    room = _OVERSHOOT if habits.height_first else WPNAV_RADIUS
    heights = {name: getattr(settings, name) + room for name in ("clearance", "bare_clearance")}
    heights["max_height"] = max(settings.max_height - room, 1)
    return settings.changed(heights | {"zone_margin": settings.zone_margin + WPNAV_RADIUS})


class Detours:
    """Plans with room to spare. Only a line from an end that has none may use that up."""

    def __init__(
        self, site: Site, settings: PlannerSettings, margins: Margins, habits: Habits
    ) -> None:
        self._planner = SitePlanner(site, with_room(settings, habits))
        self._margins, self._roomy = margins, Margins(site, self._planner.settings)

    def between(self, flight: Flight, start: Point, end: Point, item: Item) -> list[Point]:
        """The points to put on the way to an item. Raises a `PlanningError` if there is no way."""
        tight = [each for each in (start, end) if any(self._roomy.breaches(np.array([each])))]

        def is_safe(one: Point, other: Point) -> bool:
            lines = flight.lines(one, other, item if other is end else None)
            is_on_pad = flight.is_on_pad(lines[0])
            margins = self._margins if one in tight or other in tight or is_on_pad else self._roomy
            return not any(any(margins.breaches(line, is_on_pad=is_on_pad)) for line in lines)

        ends = (self._joined(flight, each) for each in (start, end))
        route = self._planner.plan(*ends, shorten=True).points
        if flight.habits.height_first:
            route = np.vstack([route[0], *map(self._mid_air, densified(route, _STAIR)), route[-1]])
        return _merged(_fewest([start, *map(tuple, route.tolist()), end], is_safe), is_safe)[1:-1]

    def _mid_air(self, point: Array) -> Array:
        """The middle of the heights that may be flown there, which leaves most room for a step."""
        site, spans = self._planner.grid, self._planner.spans
        x, y, z = self._planner.validator.voxel_of(point)
        span = min(
            spans.over(x, y), key=lambda each: abs(spans.highs[each] + spans.lows[each] - 2 * z)
        )
        middle = (int(spans.lows[span]) + int(spans.highs[span])) / 2
        return np.append(point[:2], site.origin[2] + middle * site.resolution)

    def _joined(self, flight: Flight, point: Point) -> Point:
        """A safe end may be in a voxel that is not safe all through."""
        site = self._planner.grid
        if flight.is_on_pad(np.array([point])) and self._planner.connects(point, point):
            return point
        x, y, z = map(float, site.to_voxels(point))
        voxel = nearest_free(self._planner.spans, (x, y, z), _NEAR_CELLS + 5 / site.resolution)
        return site.to_metres(*(index + 0.5 for index in voxel)) if voxel else point


def _fewest(points: Sequence[Point], is_safe: Callable[[Point, Point], bool]) -> list[Point]:
    """Those of a route's points that make the fewest safe lines."""
    ways = {0: [points[0]]}
    while len(points) - 1 not in ways:
        count = len(ways)
        longest = max(map(len, ways.values()))
        newest = [index for index, way in ways.items() if len(way) == longest]
        for index, following in itertools.product(
            sorted(newest)[: -_MOST_TRIED - 1 : -1], range(len(points) - 1, 0, -1)
        ):
            if (
                following > index
                and following not in ways
                and is_safe(points[index], points[following])
            ):
                ways[following] = [*ways[index], points[following]]
                if following == len(points) - 1:
                    break
        if len(ways) == count:
            raise NoPath("one of its ends is too near a limit for any way to leave it")
    return ways[len(points) - 1]


def _merged(points: list[Point], is_safe: Callable[[Point, Point], bool]) -> list[Point]:
    """Two corners become one, where the lines to and from them meet, if that is safe and near."""
    index = 1
    while index < len(points) - 2:
        before, one, other, after = points[index - 1 : index + 3]
        usual = math.dist(before, one) + math.dist(one, other) + math.dist(other, after)
        for corner in _meetings(*np.array([before, one, other, after])):
            is_near = math.dist(before, corner) + math.dist(corner, after) <= _LONGER * usual
            if (
                is_near
                and is_safe(before, corner)
                and is_safe(corner, after)
                and is_safe(corner, corner)
            ):
                points[index : index + 2], index = [corner], max(index - 1, 1)
                break
        else:
            index += 1
    return points


def _meetings(before: Array, one: Array, other: Array, after: Array) -> list[Point]:
    """Where two lines cross as seen from above, at either's height; and where they are nearest."""
    ways, found = np.array([one - before, after - other]).T, []
    for axes in (2, 3):
        first, second = np.linalg.lstsq(ways[:axes], (after - before)[:axes], rcond=None)[0]
        on_first, on_second = before + first * ways[:, 0], after - second * ways[:, 1]
        found += [(on_first + on_second) / 2, on_first, on_second] if min(first, second) > 0 else []
    return [tuple(each.tolist()) for each in found]
