"""Free space as runs of voxels, one above the other in each column. Its size is the ground's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel, signed, unsigned
from grid_planner.maps.clearance import BLOCKED
from grid_planner.maps.lines import Voxel

NO_SPAN = -1
NO_CUTS = np.empty((0, 3), np.int32)


class Spans(NamedTuple):
    """Column y × width + x has the spans from `first[column]` up to `first[column + 1]`.

    Kernels read it as they do `Costs`, with the level 0 where it is blocked and 1 where it is free.
    With no `first` at all, everything is free.
    """

    first: Array
    lows: Array
    highs: Array  # the first z that is not in it
    sides: Voxel
    level_cost: Array = np.array([BLOCKED, 0], np.uint8)
    level_gap: Array = np.array([0.0, 0.5])

    @staticmethod
    def of(lows: Array, highs: Array, depth: int, cuts: Array = NO_CUTS) -> Spans:
        """What is left of one run for each column, [y, x], after rows of column, low and high."""
        cuts = cuts[np.lexsort((cuts[:, 1], cuts[:, 0]))]
        starts, ends = np.empty((2, lows.size + len(cuts)), np.int16)
        first = np.empty(lows.size + 1, np.int32)
        _split(lows.ravel(), highs.ravel(), cuts, first, starts, ends)
        sides = lows.shape[1], lows.shape[0], depth
        return Spans(first, starts[: first[-1]], ends[: first[-1]], sides)

    def holding(self, voxel: Voxel) -> int:
        """The span that holds a voxel on the map, or NO_SPAN."""
        return next(
            (s for s in self.over(*voxel[:2]) if self.lows[s] <= voxel[2] < self.highs[s]), NO_SPAN
        )

    def over(self, x: int, y: int) -> range:
        """The spans of one column, from the lowest."""
        column = y * self.sides[0] + x
        return range(self.first[column], self.first[column + 1])

    def voxels(self) -> int:
        """How many are free."""
        return int(self.highs.sum(dtype=np.int64) - self.lows.sum(dtype=np.int64))

    def centres(self, spans: Array, shares: Array) -> Array:
        """For each span, in fractional cells, the centre that lies that share of the way up it."""
        y, x = np.divmod(np.searchsorted(self.first, spans, "right") - 1, self.sides[0])
        z = self.lows[spans] + np.floor(shares * (self.highs[spans] - self.lows[spans]))
        return np.column_stack([x, y, z]) + 0.5


@inlined
def spans_over(spans: Spans, column: int) -> range:
    """The spans of one column."""
    return range(spans.first[unsigned(column)], spans.first[unsigned(column + 1)])


@inlined
def span_at(spans: Spans, voxel: Voxel) -> int:
    """The span that holds a voxel on the map, or NO_SPAN."""
    for span in spans_over(spans, voxel[1] * spans.sides[0] + voxel[0]):
        if spans.lows[unsigned(span)] <= voxel[2] < spans.highs[unsigned(span)]:
            return int(signed(span))
    return NO_SPAN


def span_sides(spans: Spans) -> Voxel:
    """`sides_of`, for spans."""
    return spans.sides


def span_level(spans: Spans, voxel: Voxel) -> int:
    """`level_at`, for spans."""
    return 1 if len(spans.first) == 0 or span_at(spans, voxel) != NO_SPAN else 0


def span_cost(spans: Spans, voxel: Voxel) -> int:
    """A voxel's own cost, for spans."""
    return 0 if len(spans.first) == 0 or span_at(spans, voxel) != NO_SPAN else BLOCKED


@kernel
def _split(
    lows: Array, highs: Array, cuts: Array, first: Array, bottoms: Array, tops: Array
) -> None:
    count = cut = 0
    for column in range(len(lows)):
        first[column], low, high = count, signed(lows[column]), signed(highs[column])
        while cut < len(cuts) and cuts[cut, 0] == column:
            if low < min(cuts[cut, 1], high):
                bottoms[count], tops[count], count = low, min(cuts[cut, 1], high), count + 1
            low, cut = max(low, signed(cuts[cut, 2])), cut + 1
        if low < high:
            bottoms[count], tops[count], count = low, high, count + 1
    first[len(lows)] = count
