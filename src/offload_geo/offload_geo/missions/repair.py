"""Makes a mission safe by adding waypoints. No item is moved, and none is dropped."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from grid_planner import GoalBlocked, NoPath, Planner, PlannerSettings, PlanningError, Site
from grid_planner.sites.margins import Margins
from grid_planner.sites.validator import SiteValidator
from offload_geo.geozones import placed_on
from offload_geo.missions import items as kinds
from offload_geo.missions.checking import Fault, Kind, faults_of
from offload_geo.missions.detours import Detours
from offload_geo.missions.items import Item, Mission
from offload_geo.missions.legs import WPNAV_RADIUS, Flight, Habits, Leg, Point, home_of

# With less, PX4 can miss a waypoint, and then drifts on past it.
ACCEPTANCE_RADIUS = WPNAV_RADIUS
_MOST_ROUNDS = 12


class Inspector:
    """Checks and repairs one mission over a site, within its own fence too."""

    def __init__(
        self, site: Site, settings: PlannerSettings, mission: Mission, habits: Habits
    ) -> None:
        self.site = site.with_overlay([*site.live_zones, *placed_on(site, mission.fences)])
        self._settings, self._habits = settings, habits
        self.mission = mission._replace(
            home=mission.home if _is_placed(mission) else home_of(mission)
        )
        validator = Planner(site, settings).validator
        assert isinstance(validator, SiteValidator)
        self._surface, self._margins = validator, Margins(self.site, settings)

    def flight(self) -> Flight:
        """The legs of the mission as it now stands."""
        return Flight(self._surface, self.mission, self._habits)

    def faults(self) -> list[Fault]:
        """All that is wrong with it."""
        return faults_of(self.flight(), self._margins)

    def repair(self) -> None:
        """Change `mission` until it has no fault. Raises, naming each that cannot be repaired."""
        for _ in range(_MOST_ROUNDS):
            faults = faults_of(flight := self.flight(), self._margins)
            if not faults:
                return
            hopeless = [fault for fault in faults if not _may_be_repaired(fault, flight, faults)]
            if hopeless:
                raise GoalBlocked(_refusal(fault.text for fault in hopeless))
            self.mission = self.mission._replace(items=self._mended(flight, faults))
        raise NoPath(_refusal(fault.text for fault in self.faults()))

    @functools.cached_property
    def _detours(self) -> Detours:
        return Detours(self.site, self._settings, self._margins, self._habits)

    def _mended(self, flight: Flight, faults: Sequence[Fault]) -> list[Item]:
        items = list(flight.items)
        for index in {fault.item for fault in faults if fault.kind is Kind.CORNER}:
            items[index] = _tightened(items[index])
        numbers = {item.target for item in items} - {None}
        targets = {index for index, item in enumerate(items) if item.number in numbers}
        legs = {
            _gap_in(fault.leg, items, targets): fault.leg
            for fault in faults
            if fault.leg and fault.kind is Kind.LEG
        }
        for index, leg in sorted(legs.items(), reverse=True):
            items[index:index] = self._detour(flight, leg)
        return items

    def _detour(self, flight: Flight, leg: Leg) -> list[Item]:
        item = flight.items[leg.item]
        own = [each for each in flight.legs if each[1:4] == leg[1:4]]
        start, end = tuple(own[0].points[0].tolist()), tuple(own[-1].points[-1].tolist())
        try:
            points = self._detours.between(flight, start, end, item)
        except PlanningError as error:
            raise type(error)(_refusal([f"the leg to {item}: {error}"])) from None
        # Its neighbours' heights and these must err together, if the autopilot's altitude does.
        datum = 0.0 if item.frame in kinds.ABOVE_SEA and item.command in kinds.PLACES else None
        return [waypoint_at(self.site, point, flight.home[2], datum) for point in points]


def waypoint_at(site: Site, point: Point, home: float, datum: float | None = None) -> Item:
    """A new waypoint. Its height is above `home`, unless `datum` is the sea's 0."""
    latitude, longitude, z = site.to_geographic(np.array([point]))[0].tolist()
    place = round(latitude, 7), round(longitude, 7), round(z - (home if datum is None else 0), 2)
    frame = (kinds.ABOVE_HOME if datum is None else kinds.ABOVE_SEA)[0]
    return Item(kinds.WAYPOINT, frame, (0.0, ACCEPTANCE_RADIUS, 0.0, math.nan, *place))


def _is_placed(mission: Mission) -> bool:
    return bool(mission.home and mission.home.has_place)


def _may_be_repaired(fault: Fault, flight: Flight, faults: Sequence[Fault]) -> bool:
    """A landing's own descent begins elsewhere once the leg to it is repaired."""
    item = flight.items[fault.item]
    if fault.kind is Kind.CORNER:
        return _tightened(item) is not item
    comes_down = item.command in (*kinds.LANDINGS, kinds.RETURN) or (
        fault.leg and fault.leg.origin < 0 and item.command in kinds.PLACES
    )
    has_leg = any(other.kind is Kind.LEG and other.item == fault.item for other in faults)
    return fault.kind is Kind.LEG or bool(fault.kind is Kind.ITEM and comes_down and has_leg)


def _tightened(item: Item) -> Item:
    """With a smaller acceptance radius. One of our own that has that already is stopped at."""
    hold, radius, *rest = item.parameters
    if not 0 < radius <= ACCEPTANCE_RADIUS:
        return item._replace(parameters=(hold, ACCEPTANCE_RADIUS, *rest))
    return item._replace(parameters=(1.0, radius, *rest)) if item.number is None else item


def _gap_in(leg: Leg, items: Sequence[Item], targets: set[int]) -> int:
    """Where waypoints go for one leg: after the commands at its origin, and on few other legs."""
    way, gap = (*leg.passed, leg.item), None
    for index, following in itertools.pairwise(way):
        if items[index].command == kinds.JUMP and following != index + 1:
            return index if gap is None else gap
        if items[index].command == kinds.JUMP:
            gap = None
        elif gap is None and index in targets:
            gap = index
    return leg.item if gap is None else gap


def _refusal(texts: Iterable[str]) -> str:
    return "\n  ".join(["the mission cannot be repaired:", *texts])
