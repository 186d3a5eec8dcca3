"""Which spans of a site can reach each other, and which free voxel is nearest to a point."""

from __future__ import annotations

import numpy as np

from grid_planner.compiled import Array, kernel, signed
from grid_planner.maps import lines
from grid_planner.maps.lines import Vector, Voxel
from grid_planner.maps.spans import Spans, spans_over
from grid_planner.search.components import root_of


def labels_of(spans: Spans) -> Array:
    """For each span, a number that it shares with all that can be reached from it."""
    labels = np.arange(len(spans.lows), dtype=np.int32)
    _label(spans, labels)
    return labels


@kernel
def _label(spans: Spans, parents: Array) -> None:
    width = spans.sides[0]
    for y in range(spans.sides[1]):
        for x in range(width):
            for span in spans_over(spans, y * width + x):
                for back in (1 if x else 0, width if y else 0):
                    for other in spans_over(spans, y * width + x - back):
                        if (
                            spans.lows[span] < spans.highs[other]
                            and spans.lows[other] < spans.highs[span]
                        ):
                            one, two = (
                                root_of(parents, signed(span)),
                                root_of(parents, signed(other)),
                            )
                            parents[max(one, two)] = min(one, two)
    for span in range(len(parents)):
        parents[span] = parents[parents[span]]


def nearest_free(
    spans: Spans, point: Vector, farthest: float, labels: Array | None = None, label: int = 0
) -> Voxel | None:
    """The free voxel whose centre is nearest to a point in fractional cells, within `farthest`."""
    reach, found = 8.0, (-1, -1, -1)
    farthest = min(farthest, sum(spans.sides) + sum(map(abs, point)))
    labels = np.empty(0, np.int32) if labels is None else labels
    while found[0] < 0 and reach < max(2 * farthest, 9):
        found, reach = _nearest(spans, point, min(reach, farthest), labels, label), 2 * reach
    return found if found[0] >= 0 else None


@kernel
def _nearest(spans: Spans, point: Vector, best: float, labels: Array, label: int) -> Voxel:
    found = -1, -1, -1
    for y in lines.cells_near(point[1], point[1], best, spans.sides[1]):
        for x in lines.cells_near(point[0], point[0], best, spans.sides[0]):
            for span in spans_over(spans, y * spans.sides[0] + x):
                z = int(min(max(point[2], spans.lows[span]), spans.highs[span] - 1))
                apart = lines.distance(point, (x + 0.5, y + 0.5, z + 0.5))
                if apart < best and (len(labels) == 0 or labels[span] == label):
                    best, found = apart, (x, y, z)
    return found
