"""Someone who walks across the drone's path as it comes, and whom only the lidar knows of."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence

import numpy as np

from grid_planner.compiled import Array
from offload_flight.settings import FlightSettings
from offload_tools.sim.simulator import Simulator
from offload_tools.sim.world import WALKER_RADIUS

_SPEED = 0.8  # m/s
# It sets off in time to stand in the way while the drone can still brake for it.
_WALKING_SECONDS, _SPARE_METRES = 2.0, 1.35
_GIVES_WAY_AT = 1.0  # metres; nobody walks into a drone that is right before them


class Walker:
    """Steers the person who crosses the drone's path.

    It waits at one end of its walk until the drone is near, and then crosses once.
    """

    def __init__(
        self, simulator: Simulator, walk: tuple[Array, Array] | None, flying: FlightSettings
    ) -> None:
        braking = flying.stopping_distance(flying.speed)
        self._sets_off_at = braking + _WALKING_SECONDS * flying.speed + _SPARE_METRES
        self._simulator, self._walk, self._has_set_off = simulator, walk, False

    def step(self, drone: Sequence[float]) -> None:
        """Set the walker's velocity, given where the drone now is."""
        if self._walk is None or not self._simulator.walker_track:
            return
        (first, last), here = self._walk, np.array(self._simulator.walker_track[-1][1:])
        self._has_set_off |= math.dist(drone[:2], (first + last)[:2] / 2) < self._sets_off_at
        way, to_drone = (last - first) / (math.dist(first, last) or 1.0), drone - here
        gives_way = math.hypot(*to_drone[:2]) < _GIVES_WAY_AT and way @ to_drone > 0
        walks = self._has_set_off and way @ (last - here) > 0 and not gives_way
        self._simulator.walk((way * _SPEED * walks).tolist())

    def distance(self, row: Sequence[float]) -> float:
        """The metres, seen from above, between the walker and a drone's time, x, y and z."""
        if not (track := self._simulator.walker_track):
            return math.inf
        index = min(bisect.bisect_left(track, row[0], key=lambda each: each[0]), len(track) - 1)
        return math.dist(row[1:3], track[index][1:3]) - WALKER_RADIUS
