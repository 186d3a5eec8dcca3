"""Puts a goal's waypoints in their cheapest order, from where the drone is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future

from map_monitor.keeper import MapState
from offload_core.cancellation import Cancellation
from offload_core.futures import mapped
from offload_flight.goal import Goal
from offload_flight.heights import Heights
from offload_flight.itinerary import Itinerary
from offload_flight.polyline import Point
from offload_flight.senses import Senses
from offload_flight.vehicles.vehicle import Phase

# Orders points somewhere else, without blocking. The first stays first, and the last may be kept.
OrderPlanner = Callable[[MapState, Sequence[Point], bool, Cancellation], Future[list[int]]]


def best_order(
    goal: Goal, senses: Senses, plan: OrderPlanner, cancel: Cancellation
) -> Future[Sequence[int]]:
    """The indices of a goal's waypoints. The place where it lands, or home, stays last."""
    state, here, validator = senses.map, senses.fix.position, senses.map.validator
    landed = senses.vehicle.phase is Phase.ON_GROUND
    heights = Heights.of_flight(state, here, senses.settings.takeoff_height, landed=landed)
    waypoints = Itinerary(goal, senses, heights).waypoints
    top = heights.climb(validator, here, heights.cruise(validator, here))[0]
    points = [top, *(heights.approach(validator, each.position) for each in waypoints)]
    found = plan(state, points, goal.return_home or goal.land, cancel)
    count = len(waypoints) - goal.return_home
    return mapped(found, lambda order: [n - 1 for n in order[1 : count + 1]])
