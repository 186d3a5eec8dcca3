"""A path in three dimensions, measured along its length."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence

from offload_core.transforms import point_of

Point = tuple[float, float, float]

_SAME_PLACE = 1e-7  # metres


class Polyline:
    """A path whose places are named by the metres along it.

    Plain floats, since it is asked for a few points at a time, many times a second.
    """

    def __init__(self, points: Iterable[Sequence[float]]) -> None:
        self.points = list(map(point_of, points))
        steps = map(math.dist, self.points, self.points[1:])
        self.along = list(itertools.accumulate(steps, initial=0.0))  # metres, to each point
        self.length = self.along[-1]

    def next_index(self, along: float) -> int:
        """The first point that lies beyond that distance; the number of points if none does."""
        return bisect.bisect_right(self.along, along + _SAME_PLACE)

    def at(self, along: float) -> Point:
        """The point at that distance, or the end that it lies beyond."""
        index = self.next_index(along)
        before = max(index - 1, 0)
        if index == len(self.points) or along - self.along[before] < _SAME_PLACE:
            return self.points[before]
        share = (along - self.along[before]) / (self.along[index] - self.along[before])
        (x, y, z), (p, q, r) = self.points[before], self.points[index]
        return x + share * (p - x), y + share * (q - y), z + share * (r - z)

    def between(self, first: float, last: float) -> list[Point]:
        """The stretch between two distances: at least two points."""
        end = bisect.bisect_left(self.along, min(last, self.length) - _SAME_PLACE)
        return [self.at(first), *self.points[self.next_index(first) : end], self.at(last)]

    def shared_with(self, other: Polyline, offset: float) -> float:
        """How far it runs along another path, on which it begins at `offset`, or before that."""
        shared = max(-offset, 0.0)
        for along in sorted([*self.along, *(each - offset for each in other.along)]):
            if along > min(self.length, other.length - offset) + _SAME_PLACE:
                break
            if along >= shared:
                if math.dist(self.at(along), other.at(along + offset)) > 10 * _SAME_PLACE:
                    break
                shared = along
        return shared

    def progress(self, position: Point, done: float, most: float) -> float:
        """The distance, from `done` up to `most`, at which the path is nearest to a position.

        It looks no further than the position is from the path, so a path that passes near itself
        is still flown in order.
        """
        best, least = done, math.dist(position, self.at(done))
        most = min(most, done + 2 * least)
        for index in range(self.next_index(done), len(self.points)):
            first, last = self.along[index - 1], self.along[index]
            if first > most:
                break
            (x, y, z), (p, q, r) = self.points[index - 1], self.points[index]
            dot = (position[0] - x) * (p - x) + (position[1] - y) * (q - y)
            metres = (dot + (position[2] - z) * (r - z)) / ((last - first) or 1.0)
            along = min(max(first + metres, first, done), last, most)
            if (apart := math.dist(position, self.at(along))) < least - 1e-9:
                best, least = along, apart
        return best
