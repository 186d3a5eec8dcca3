"""The planned part of a flight, and how far along it the drone is."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from offload_flight.goal import Leg
from offload_flight.polyline import Point, Polyline


class Stop(NamedTuple):
    """Where the leg to one waypoint ends."""

    along: float
    leg: Leg


class Course:
    """One path, with a stop for each of the next waypoints that is planned, in order.

    With no stop it is only a lead-in: a stretch that may be flown while a leg is planned.
    """

    def __init__(self, points: Sequence[Point], stops: Iterable[Stop] = ()) -> None:
        self.path = Polyline(points)
        # Lengths that were summed in another order may put the last stop a hair past the end.
        length = self.path.length
        self.stops = collections.deque(Stop(min(along, length), leg) for along, leg in stops)
        self.done = 0.0  # metres

    @staticmethod
    def of(legs: Sequence[Leg]) -> Course:
        """The course along legs that each begin where the last ends."""
        course = Course([legs[0].points[0], *(at for leg in legs for at in leg.points[1:])])
        index = 0
        for leg in legs:
            index += len(leg.points) - 1
            course.stops.append(Stop(course.path.along[index], leg))
        return course

    @property
    def place(self) -> Point:
        """The drone's place on the path."""
        return self.path.at(self.done)

    def start_of(self, leg: int) -> float:
        """Where what is left of a leg begins; 0 is the one being flown."""
        return self.stops[leg - 1].along if leg else self.done

    def with_leg(self, number: int, joint: float | None, leg: Leg) -> Course:
        """What is left, with one leg replaced from `joint` on; if that is None, from the start.

        The legs after it are kept if it ends where they begin.
        """
        kept = [] if joint is None or joint <= self.done else self.path.between(self.done, joint)
        points = [*kept[:-1], *leg.points]
        stops = [Stop(each.along - self.done, each.leg) for each in list(self.stops)[:number]]
        stops.append(Stop(Polyline(points).length, leg))
        if number + 1 < len(self.stops) and self.stops[number].leg.points[-1] == leg.points[-1]:
            old = self.stops[number].along
            points += self.path.between(old, self.path.length)[1:]
            shift = stops[-1].along - old
            stops += [Stop(each.along + shift, each.leg) for each in list(self.stops)[number + 1 :]]
        return Course(points, stops)
