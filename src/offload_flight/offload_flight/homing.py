"""Brings the drone home: when it is asked to, and when its battery will only just get it there."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Callable
from concurrent.futures import Future

from grid_planner import Cancelled, PlanningError
from offload_core.codes import LowBattery, NoPose
from offload_flight.battery import Battery
from offload_flight.goal import Ending, Goal, State, Waypoint
from offload_flight.heights import Heights
from offload_flight.refuges import WayHome, refuges_of, way_home
from offload_flight.senses import Senses
from offload_flight.supervisor import Supervisor, World
from offload_flight.vehicles.vehicle import Phase

_EVERY, _BUSY_SHARE = 2.0, 0.1  # seconds between two searches, and of the time that they may take
_CAUTION = 1.2  # times the way's own seconds, for a headwind or a detour
_WINDING = 2.0  # times the straight line, for a way that has not been planned
_log = logging.getLogger(__name__)

InBackground = Callable[[Callable[[], WayHome]], Future[WayHome]]


class Homing:
    """Keeps the way home worked out while the drone is ours and in the air.

    It is ticked just before the supervisor, so no other goal moves a drone that must turn back.
    """

    def __init__(self, supervisor: Supervisor, world: World, run: InBackground) -> None:
        self._supervisor, self._world, self._run = supervisor, world, run
        self.battery = Battery()
        self._senses: Senses | None = None  # the last that could be trusted
        self._way: WayHome | None = None
        self._search: tuple[Future[WayHome], float] | None = None  # and when it began
        self._due, self._has_new_way = -math.inf, False
        self._return: tuple[Future[Ending], Waypoint | None] | None = None

    def return_home(self) -> str:
        """Fly to above the refuge that is quickest to reach, or else home. Returns its name.

        It blocks to search, and raises if there is no home.
        """
        refuge, refuges = None, None
        with contextlib.suppress(PlanningError):  # the flight then waits, and says why
            refuges = refuges_of(senses := self._supervisor.look())
            refuge = way_home(self._world.maps, senses, refuges).refuge
        if not (refuges or self._supervisor.has_ever_flown):
            raise NoPose("home is not known: nothing has been flown, and none has come on `home`")
        self._supervisor.start(_goal_at(refuge))
        return refuge.name if refuge else "home"

    def tick(self) -> bool:
        """Look at the battery, and turn for home if it is time to. False if there is no need."""
        now, supervisor = self._world.clock.now(), self._supervisor
        if math.isnan(charge := self.battery.charge(now)):
            return False
        with contextlib.suppress(PlanningError):
            self._senses = supervisor.look()
        reserve, left = supervisor.settings.battery_reserve, f"the battery is at {charge:.0%}"
        if self._is_on_ground():
            self._way = self._return = None
            if 100 * charge <= reserve and supervisor.has_far_to_go:
                supervisor.fail(LowBattery(f"{left}, under battery_reserve ({reserve:g}%)"))
        elif self._is_ours():
            self._search_anew(now)
            is_low = 100 * (charge - self.battery.drain * self._seconds_home()) <= reserve
            if self._must_start_again() if self._return else is_low:
                self._turn_back(LowBattery(f"{left}, so the drone has turned for home"))
            return True
        return False

    def _is_on_ground(self) -> bool:
        vehicle, senses = self._world.vehicle(), self._senses
        if vehicle.has_autopilot or senses is None:
            return vehicle.phase is Phase.ON_GROUND
        heights = Heights.of_flight(senses.map, senses.fix.position, 0.0)
        return heights.is_on_ground(senses.map.validator, senses.fix.position)

    def _is_ours(self) -> bool:
        """A drone on `cmd_vel` cannot tell who flies it, so it is ours once we have."""
        vehicle = self._world.vehicle()
        if vehicle.has_autopilot:
            return vehicle.is_obeying and vehicle.phase is Phase.AIRBORNE
        return self._supervisor.has_ever_flown

    def _search_anew(self, now: float) -> None:
        if self._search and self._search[0].done():
            (found, began), self._search = self._search, None
            self._due = now + max(_EVERY, (now - began) / _BUSY_SHARE)
            if not found.exception():
                self._way, self._has_new_way = found.result(), True
        if self._search is None and now >= self._due and (senses := self._senses):
            maps = self._world.maps
            self._search = self._run(lambda: way_home(maps, senses, refuges_of(senses))), now

    def _seconds_home(self) -> float:
        if (senses := self._senses) is None:
            return 0.0
        here, way = senses.fix.position, self._way
        start, seconds = (way.start, way.seconds) if way else (senses.home or here, 0.0)
        return _CAUTION * seconds + _WINDING * math.dist(start, here) / senses.settings.speed

    def _must_start_again(self) -> bool:
        """An operator's `stop` is obeyed, but no other goal is."""
        assert self._return is not None
        ended, refuge = self._return
        if not ended.done():
            is_other = self._has_new_way and self._way and refuge and self._way.refuge != refuge
            return bool(is_other and self._supervisor.status.state is State.WAITING)
        has_failed = not isinstance(ended.result().error, Cancelled | None)
        return self._supervisor.has_far_to_go or (has_failed and self._has_new_way)

    def _turn_back(self, cause: LowBattery) -> None:
        _log.warning("%s", str(cause).capitalize())
        refuge, self._has_new_way = self._way and self._way.refuge, False
        goal = _goal_at(refuge)._replace(land=True, emergency=cause)
        self._return = self._supervisor.start(goal), refuge


def _goal_at(refuge: Waypoint | None) -> Goal:
    return Goal(lambda _: [refuge] if refuge else [], return_home=refuge is None, on_board=True)
