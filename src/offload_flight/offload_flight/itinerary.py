"""A flight's waypoints, and how far through them it is."""

from __future__ import annotations

import itertools
import math

from grid_planner import GoalOutsideMap
from grid_planner.search.ends import locate
from offload_core.backend import MAX_WAYPOINTS
from offload_core.codes import InvalidRequest, NoWaypoints
from offload_core.transforms import yaw_of
from offload_flight.goal import Goal, Waypoint
from offload_flight.heights import Heights
from offload_flight.polyline import Point
from offload_flight.senses import Senses

LONGEST_DWELL = 86_400.0


class Itinerary:
    """A flight's waypoints, and which is next.

    Raises a `PlanningError` as it is made, if the goal can never be flown from that start.
    """

    def __init__(self, goal: Goal, senses: Senses, heights: Heights) -> None:
        state, start, has_autopilot = senses.map, senses.fix.position, senses.vehicle.has_autopilot
        waypoints = list(goal.waypoints(state.frame))
        check_waypoint_count(len(waypoints) or goal.return_home)
        order = (
            goal.ordered.result() if goal.ordered and goal.ordered.done() else range(len(waypoints))
        )
        self._numbers = [*order, len(waypoints)]  # the user's
        waypoints = [waypoints[number] for number in self._numbers[:-1]]
        cruise = heights.cruise(state.validator, start)
        if goal.keeps_height:
            waypoints = [each._replace(position=(*each.position[:2], cruise)) for each in waypoints]
        if goal.first_is_start and len(waypoints) > 1:
            first, second = (each.position for each in waypoints[:2])
            if all(map(math.isfinite, (*first, *second))):
                top = (*first[:2], heights.climb_height(state.validator, first, second))
                waypoints[0] = waypoints[0]._replace(position=top)
        if goal.return_home:
            waypoints.append(Waypoint(senses.home or (*start[:2], cruise), name="home"))
        if goal.land:  # the autopilot flies the last of the way down
            top = heights.approach(state.validator, waypoints[-1].position)
            waypoints[-1] = waypoints[-1]._replace(position=top)
        self.waypoints = waypoints
        may_be_outside = state.planner.settings.allow_unknown or goal.skip_blocked or goal.tolerance
        for index, (position, _, _, dwell, _) in enumerate(waypoints):
            name = self._name_of(index)
            if not 0 <= dwell <= LONGEST_DWELL:
                raise InvalidRequest(
                    f"{name} must dwell from 0 to {LONGEST_DWELL:g} s, not {dwell}"
                )
            if not (may_be_outside and all(map(math.isfinite, position))):
                locate(state.planner.grid, position, name.removeprefix("the "), GoalOutsideMap)
            heights.check(name, position)
            if waypoints[index].use_yaw:
                yaw_of(waypoints[index].orientation)  # it raises if that is not finite
            if has_autopilot and heights.approach(state.validator, position) != position:
                raise InvalidRequest(f"{name} is on the ground, where only `land` takes a drone")

        self.index = 0  # of the one that the drone is bound for
        self.skipped: list[int] = []
        self.dwell_until = -math.inf
        self._missed_by = 0.0  # metres, at the last one reached
        ends = [each.position for each in waypoints]
        gaps = [0.0, *map(math.dist, ends[::-1], ends[-2::-1])]
        self._metres_after = [*itertools.accumulate(gaps)][::-1]
        self._dwell_from = [*itertools.accumulate(each.dwell for each in waypoints[::-1])][::-1]

    @property
    def finished(self) -> bool:
        """Whether every waypoint has been reached or skipped."""
        return self.index == len(self.waypoints)

    def name(self, ahead: int = 0) -> str:
        """How messages refer to the next waypoint, or one that many after it."""
        return self._name_of(self.index + ahead)

    def halts_at(self, index: int) -> bool:
        """Whether the drone stops at a waypoint, rather than passing through."""
        waypoint = self.waypoints[index]
        return bool(waypoint.dwell) or waypoint.use_yaw or index == len(self.waypoints) - 1

    def yaw_at(self, index: int) -> float | None:
        """The way that the drone must face at a waypoint, if that says."""
        waypoint = self.waypoints[index]
        return yaw_of(waypoint.orientation) if waypoint.use_yaw else None

    def reach(self, end: Point, now: float) -> Waypoint:
        """Go on from the next waypoint, whose leg ended there."""
        waypoint = self.waypoints[self.index]
        self.dwell_until, self._missed_by = now + waypoint.dwell, math.dist(end, waypoint.position)
        self.index += 1
        return waypoint

    def skip(self) -> None:
        """Give up the next waypoint, and note that it was missed."""
        self.skipped.append(self._numbers[self.index])
        self.index, self._missed_by = self.index + 1, 0.0

    def left(self, legs: int, metres: float, speed: float) -> tuple[float, float]:
        """Metres and seconds to the end, given the metres to the end of that many legs."""
        metres += self._metres_after[self.index + legs - 1]
        return metres, metres / speed + self._dwell_from[self.index]

    def shortfall(self) -> str:
        """How a finished flight fell short of what was asked; empty if it did not."""
        remarks = [f"skipped {len(self.skipped)} of the waypoints"] * bool(self.skipped)
        if self._missed_by:
            remarks.append(
                f"ended {self._missed_by:.2f} m from {self.name(-1)}, which cannot be reached"
            )
        return ", and ".join(remarks)

    def _name_of(self, index: int) -> str:
        name, is_one = self.waypoints[index].name, len(self.waypoints) == 1
        place = "the goal" if is_one else f"waypoint {self._numbers[index]}"
        return place + f" ({name})" * bool(name)


def check_waypoint_count(count: int) -> None:
    """Raise if a flight cannot have that many waypoints."""
    if count < 1:
        raise NoWaypoints("a flight needs at least one waypoint")
    if count > MAX_WAYPOINTS:
        raise InvalidRequest(f"a flight has at most {MAX_WAYPOINTS:,} waypoints, not {count:,}")
