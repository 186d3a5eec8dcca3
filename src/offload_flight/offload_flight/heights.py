"""How low and how high a flight may go, and the vertical lines that take it off the ground."""

from __future__ import annotations

import math
from typing import NamedTuple

from grid_planner import GoalBlocked, GoalOutsideMap, PlannerSettings, StartBlocked
from grid_planner.maps.sensed import NOTHING_SENSED
from grid_planner.search.ends import text_of
from grid_planner.sites.validator import ON_GROUND, SiteValidator
from grid_planner.validator import Validator
from map_monitor.keeper import MapState
from offload_flight.polyline import Point

MAX_CLIMB = 120.0  # metres above the start, on a flat map with no ceiling set
_ON_GROUND = 0.2  # metres
_UNDER_OBSTACLE = 0.1  # metres that a climb stops short of what blocks it
_LOWEST_TAKEOFF = 0.5  # metres
_OVER_SITE = 5.0  # metres, by which its ground may be wrong
_INSIDE = 1e-6  # metres
_UNSET = PlannerSettings()


class Heights(NamedTuple):
    """The heights, in metres, that bound one flight."""

    floor: float
    ceiling: float
    ground: float  # of a flat map
    takeoff: float  # metres that a flight climbs from the ground

    @staticmethod
    def of_flight(
        state: MapState, start: Point, takeoff: float, *, landed: bool = False
    ) -> Heights:
        """The limits of a flight from there, where the drone may be known to have `landed`."""
        floor, ceiling = state.planner.settings.floor, state.planner.settings.ceiling
        if state.planner.grid.flat:
            floor = min(0.0, start[2], ceiling) if floor == _UNSET.floor else floor
            if ceiling == _UNSET.ceiling:
                ceiling = max(0.0, start[2], floor) + MAX_CLIMB
        ground = start[2] if landed else min(state.planner.grid.origin[2], start[2])
        return Heights(floor, ceiling, ground, takeoff)

    def check(self, name: str, point: Point) -> None:
        """Raise `GoalOutsideMap` if a waypoint is under the floor or over the ceiling."""
        if point[2] < self.floor or point[2] > self.ceiling:
            side = "under this flight's floor" if point[2] < self.floor else "over its ceiling"
            raise GoalOutsideMap(
                f"{name} {text_of(point)} is {side}: it may fly from z = {self.floor:g} to "
                f"{self.ceiling:g} m, which the settings floor and ceiling change"
            )

    def is_on_ground(self, validator: Validator, point: Point) -> bool:
        """Whether a point rests on a flat map's ground, on a voxel, or on a voxel map's bottom."""
        lower = (*point[:2], point[2] - _ON_GROUND)
        if validator.grid.flat:
            return lower[2] <= self.ground
        return not validator.is_in_free_cell(lower) or not validator.is_in_free_cell(point)

    def is_aloft(self, point: Point) -> bool:
        """Whether a point is well above where a flat map's flights take off."""
        return point[2] > self.ground + 2 * _ON_GROUND

    def cruise(self, validator: Validator, start: Point) -> float:
        """The height for a goal that gives none: the present one, but never the ground."""
        climb = self.takeoff * self.is_on_ground(validator, start)
        return self._within(validator, start[2] + climb)

    def approach(self, validator: Validator, goal: Point) -> Point:
        """The point above a goal on the ground, from which the drone comes down to it."""
        if (
            isinstance(validator, SiteValidator)
            and goal[2] < validator.surface_at(goal) + _ON_GROUND
        ):
            return over_pad(validator, goal, self.takeoff)
        return (*goal[:2], self.cruise(validator, goal)) if validator.grid.flat else goal

    def climb_height(self, validator: Validator, start: Point, goal: Point) -> float:
        """The z that a leg must reach, straight up or down, before it goes anywhere else."""
        cruise, wanted = self.cruise(validator, start), self.approach(validator, goal)[2]
        # On the way to a low goal it need not climb all the way, but it must leave the ground.
        lowest = min(cruise, start[2] + 2 * _ON_GROUND)
        return self._within(validator, min(cruise, max(wanted, lowest)))

    def lift_off(self, validator: Validator, start: Point) -> float:
        """The z to which an autopilot takes off. It cannot stop just above the ground."""
        return self._within(validator, start[2] + max(self.takeoff, _LOWEST_TAKEOFF))

    def touchdown(self, mapped: Validator, point: Point) -> float:
        """The z at which a drone that comes straight down from a point meets the map."""
        if isinstance(mapped, SiteValidator):
            return mapped.surface_at(point)
        if mapped.grid.flat:
            return self.ground
        bottom = mapped.heights[0] + _INSIDE
        lowest = point[2] - mapped.safe_length([point, (*point[:2], bottom)])
        return max(lowest - mapped.sensed_radius, bottom)

    def check_way_down(self, mapped: Validator, validator: Validator, point: Point) -> None:
        """Raise `GoalBlocked` unless a drone can land straight down, by the map and its sensors.

        They see the ground too, so what is within `obstacle_band` of that cannot be told from it.
        """
        grid, ground = mapped.grid, self.touchdown(mapped, point)
        unseen = ON_GROUND if isinstance(mapped, SiteValidator) else validator.band
        if not grid.flat and not isinstance(mapped, SiteValidator):
            unseen, beneath = mapped.sensed_radius, ground - grid.resolution / 2
            if beneath > mapped.heights[0] and mapped.is_in_free_cell((*point[:2], beneath)):
                raise GoalBlocked("the way down passes too near the edge of an obstacle")
        end = ground + unseen + 2 * _ON_GROUND
        if point[2] > end and not validator.allows(point, (*point[:2], end)):
            raise GoalBlocked("the way down is not clear")

    def climb(self, validator: Validator, start: Point, height: float) -> tuple[Point, float]:
        """The end of a vertical line toward that height, as far as it is clear.

        Also the metres of it that lie in the ground, since neither a voxel nor a sensor shows just
        where that ends. Raises `StartBlocked` if it must end out of bounds.
        """
        if height == start[2]:
            return start, 0.0
        base = (*start[:2], _top_of_ground(validator, start))
        height = height if base == start else max(height, base[2])
        if height > base[2] and len(validator.sensed.boxes) and self.is_on_ground(validator, start):
            # A sensor sees the ground too, and puts some of it a little above the drone.
            above = (*start[:2], max(min(start[2] + _ON_GROUND, height), base[2]))
            base = above if validator.with_sensed(NOTHING_SENSED, 0).allows(base, above) else base
        clear = validator.safe_length([base, (*start[:2], height)])
        if clear < abs(height - base[2]) - _INSIDE:
            height = base[2] + math.copysign(max(clear - _UNDER_OBSTACLE, 0), height - base[2])
            if height != self._within(validator, height):
                raise StartBlocked(
                    f"the start {text_of(start)} is under the floor or over the ceiling, "
                    "and the vertical line from it is blocked"
                )
        return (*start[:2], height), base[2] - start[2]

    def _within(self, validator: Validator, height: float) -> float:
        low, high = validator.heights
        return min(max(height, self.floor, low + _INSIDE), self.ceiling, high - _INSIDE)


def over_pad(validator: Validator, pad: Point, takeoff: float) -> Point:
    """The point to hover at above a place on the ground."""
    if isinstance(validator, SiteValidator):
        return *pad[:2], validator.surface_at(pad) + _OVER_SITE
    return *pad[:2], pad[2] + max(takeoff, _LOWEST_TAKEOFF)


def _top_of_ground(validator: Validator, point: Point) -> float:
    grid = validator.grid
    if grid.flat or isinstance(validator, SiteValidator) or validator.is_in_free_cell(point):
        return point[2]
    above = max(math.floor(grid.to_voxels(point)[2]) + 1, 0)
    top = grid.origin[2] + above * grid.resolution + _INSIDE
    return top if top - point[2] <= max(grid.resolution, _ON_GROUND) + 2 * _INSIDE else point[2]
