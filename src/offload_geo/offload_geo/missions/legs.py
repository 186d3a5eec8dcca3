"""Every line that ArduPilot or PX4 could fly a multicopter along, in one mission."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grid_planner import InvalidSetting, StartOutsideMap
from grid_planner.compiled import Array
from grid_planner.route import densified
from grid_planner.sites.validator import SiteValidator
from offload_geo.missions import items as kinds
from offload_geo.missions.items import Item, Mission

WPNAV_RADIUS = 2.0  # metres, which is ArduPilot's default
_USUAL_RADIUS = 7.0  # metres; PX4 by default cuts a right angle as a chord from there does
_ON_PAD = 3.0  # metres from a place of take-off or landing
_FAR = 1e5  # metres
_MOST_STATES = 200_000

Point = tuple[float, ...]


class Habits(NamedTuple):
    """How a vehicle flies, which no mission's file says."""

    return_height: float | None = None  # metres above home
    height_first: bool = False  # it may change height at once, rather than evenly along a leg


class Leg(NamedTuple):
    """A line that is flown for one item. Items are given by their indices."""

    points: Array
    item: int
    origin: int = -1  # that the drone comes from
    passed: tuple[int, ...] = ()  # those between, which do not move it
    is_own: bool = False  # the item flies it by itself, so no waypoint can go between


class _State(NamedTuple):
    item: int
    place: Point
    is_landed: bool
    origin: int
    passed: tuple[int, ...] = ()


class Flight:
    """Walks a mission down both sides of every jump, and notes the items that it cannot follow."""

    def __init__(self, site: SiteValidator, mission: Mission, habits: Habits) -> None:
        self._site, self.items, self.habits = site, mission.items, habits
        self._indices = {item.number: index for index, item in enumerate(self.items)}
        self.home = self._on_ground(home := home_of(mission))
        if math.isnan(site.surface_at(self.home)):
            raise StartOutsideMap(
                "the mission's home, at {:.6f}, {:.6f}, ".format(*home.parameters[4:6])
                + "is outside the site, or where it has no data"
            )
        self._refuges = [(*self.home, self.home[2])]
        for each in mission.rally:
            self._refuges.append((*self._on_ground(each), self.home[2] + each.parameters[6]))
        self.pads: list[Point] = [self.home]
        self.legs: list[Leg] = []
        self.unjudged: dict[int, str] = {}
        self._seen: set[tuple[object, ...]] = set()
        self._walk(_State(0, self.home, True, -1))
        reached = {key[0] for key in self._seen}
        for index, item in enumerate(self.items):  # a pilot may send it to any that is left
            if index not in reached and item.command in kinds.PLACES and item.has_place:
                self._walk(_State(index, self._place_of(item, self.home), False, index))
                reached = {key[0] for key in self._seen}
            if cause := self._why_unjudged(item):
                self.unjudged[index] = cause

    def is_on_pad(self, points: Array) -> bool:
        """Whether a line is straight above a place of take-off or landing."""
        return any((np.hypot(*(points[:, :2] - pad[:2]).T) <= _ON_PAD).all() for pad in self.pads)

    def lines(self, start: Point, end: Point, item: Item | None = None) -> list[Array]:
        """The ways to an item, or to a new waypoint. Heights above the terrain follow it."""
        points, site = np.array([start, end]), self._site.grid
        if not 0 < math.dist(start[:2], end[:2]) < _FAR:
            return [points]
        if item is None or item.frame not in kinds.ABOVE_TERRAIN:
            at_once = np.array([start, (*start[:2], end[2]), end])
            return [*[at_once] * self.habits.height_first, points]
        points[:, 2] -= site.ground_at(*points.T[:2])
        points = densified(np.nan_to_num(points), site.resolution / 2)
        points[:, 2] += site.ground_at(*points.T[:2])
        return [points]

    def corners(self) -> Iterator[Leg]:
        """The chord by which each waypoint that is flown through may be cut."""
        leaving: dict[int, list[Leg]] = {}
        for leg in self.legs:
            leaving.setdefault(leg.origin, []).append(leg)
        for leg in self.legs:
            item = self.items[leg.item]
            if item.command != kinds.WAYPOINT or item.parameters[0] > 0:
                continue
            radius = max(own, WPNAV_RADIUS) if (own := item.parameters[1]) > 0 else _USUAL_RADIUS
            for after in leaving.get(leg.item, ()):
                if not after.is_own and np.array_equal(after.points[0, :2], leg.points[-1, :2]):
                    ends = _along(leg.points[::-1], radius), _along(after.points, radius)
                    if not (self.is_on_pad(leg.points) or self.is_on_pad(after.points)):
                        yield Leg(np.array(ends), leg.item, is_own=True)

    def _walk(self, first: _State) -> None:
        waiting = [first]
        while waiting:
            state = waiting.pop()
            if state.item >= len(self.items) or state[:4] in self._seen:
                continue
            if len(self._seen) > _MOST_STATES:
                raise InvalidSetting("the mission's jumps make too many ways through it to check")
            self._seen.add(state[:4])
            waiting += self._step(state, self.items[state.item])

    def _step(self, state: _State, item: Item) -> Iterator[_State]:
        """Note the legs that an item flies. Yields each state that may follow it."""
        index, here = state[:2]
        onward = state._replace(item=index + 1, passed=(*state.passed, index))
        if item.command == kinds.JUMP and item.target in self._indices:
            repeats = item.parameters[1]
            yield from [onward._replace(item=self._indices[item.target])] * (repeats != 0)
            yield from [onward] * (not repeats < 0)
        elif item.command in kinds.HARMLESS or self._why_unjudged(item):
            yield onward
        elif item.command == kinds.RETURN:
            self._return(state)
        elif item.command in kinds.LANDINGS:
            pad = self._on_ground(item if item.has_place else here)
            self._come_down(state, here, pad)
            yield _State(index + 1, pad, True, index)
        elif item.command in kinds.TAKEOFFS:
            # ArduPilot only climbs. PX4 then flies to the item's place.
            top = (
                *here[:2],
                max(self._place_of(item._replace(parameters=_at_drone(item)), here)[2], here[2]),
            )
            self._add(state, here, top, is_own=True)
            yield _State(index + 1, top, False, index)
            if math.dist((there := self._place_of(item, here))[:2], here[:2]) > _ON_PAD:
                self._add(state, top, there, is_own=True)
                yield _State(index + 1, there, False, index)
        else:
            yield _State(index + 1, self._fly_to(state, item), False, index)

    def _fly_to(self, state: _State, item: Item) -> Point:
        here, there = state.place, self._place_of(item, state.place)
        if state.is_landed:  # PX4 first climbs straight up, and ArduPilot does not start
            self._add(state, here, here := (*here[:2], max(there[2], here[2])), is_own=True)
        if item.command == kinds.LOITER_TO_HEIGHT:  # PX4 keeps its height until it is there
            self._add(state, here, (*there[:2], here[2]))
        self._add(state, here, there)
        if item.command == kinds.LOITER_TURNS and (radius := abs(item.parameters[2])) > 0:
            turns = radius * np.exp(1j * np.linspace(0, math.tau, 181))
            ring = there + np.column_stack([turns.real, turns.imag, 0 * turns.real])
            self.legs.append(Leg(np.vstack([there, ring]), state.item, is_own=True))
        return there

    def _return(self, state: _State) -> None:
        """It goes to whichever is nearest of home and the rally points."""
        assert self.habits.return_height is not None
        here = state.place
        *pad, least = min(self._refuges, key=lambda refuge: math.dist(refuge[:2], here[:2]))
        if not state.is_landed:
            top = *here[:2], max(here[2], least, self.home[2] + self.habits.return_height)
            self._add(state, here, top, is_own=math.dist(here[:2], pad[:2]) <= _ON_PAD)
            self._come_down(state, top, tuple(pad))

    def _come_down(self, state: _State, here: Point, pad: Point) -> None:
        self.pads.append(pad)
        above = *pad[:2], here[2]
        self.legs.append(Leg(np.array([here, above]), state.item, state.origin, state.passed))
        self._add(state, above, pad, is_own=True)

    def _add(self, state: _State, start: Point, end: Point, *, is_own: bool = False) -> None:
        for points in self.lines(start, end, self.items[state.item]):
            self.legs.append(Leg(points, state.item, state.origin, state.passed, is_own))

    def _why_unjudged(self, item: Item) -> str:
        command, frames = item.command, kinds.ABOVE_SEA + kinds.ABOVE_HOME + kinds.ABOVE_TERRAIN
        if command == kinds.JUMP:
            return "it leads to no item" * (item.target not in self._indices)
        if command == kinds.RETURN:
            return "give the vehicle's --return-height" * (self.habits.return_height is None)
        if command in (*kinds.PLACES, *kinds.TAKEOFFS, *kinds.LANDINGS):
            if item.frame not in frames:
                return f"its frame {item.frame} is not above the sea, home or the terrain"
            is_height = command in kinds.LANDINGS or math.isfinite(item.parameters[6])
            return "it has no height" * (not is_height)
        if command in kinds.HARMLESS:
            return ""
        return "the way that it flies is not known" if command else "the file lacks its waypoints"

    def _place_of(self, item: Item, here: Point) -> Point:
        x, y = self._on_ground(item)[:2] if item.has_place else here[:2]
        datum = self.home[2] if item.frame in kinds.ABOVE_HOME else 0.0
        if item.frame in kinds.ABOVE_TERRAIN:
            datum = float(self._site.grid.ground_at(x, y))
        return x, y, _or_zero(datum) + item.parameters[6]

    def _on_ground(self, place: Item | Point) -> Point:
        if isinstance(place, Item):
            x, y, z = self._site.grid.from_geographic(*place.parameters[4:6]).tolist()
            is_antipode = math.isnan(z) and math.isfinite(self._site.surface_at((x, y)))
            place = (_FAR, _FAR) if is_antipode else (x, y)
        return *place[:2], _or_zero(self._site.surface_at(place))


def home_of(mission: Mission) -> Item:
    """Its planned home, or else where it takes off."""
    takeoffs = (item for item in mission.items if item.command in kinds.TAKEOFFS)
    for item in filter(None, (mission.home, *takeoffs)):
        if item.has_place:
            return Item(kinds.WAYPOINT, 0, (0.0,) * 4 + item.parameters[4:], 0)
    raise InvalidSetting("the mission has no home, which its heights and its take-off depend on")


def _at_drone(item: Item) -> tuple[float, ...]:
    return *item.parameters[:4], 0.0, 0.0, item.parameters[6]


def _or_zero(height: float) -> float:
    """Where there is no ground, the margins say so."""
    return height if math.isfinite(height) else 0.0


def _along(points: Array, metres: float) -> Array:
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
    return np.array([np.interp(min(metres, along[-1] / 2), along, axis) for axis in points.T])
