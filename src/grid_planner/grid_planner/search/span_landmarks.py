"""Makes the tables of a site, by flooding it from the rim of its largest component.

They hold one landmark's distances after another's, since a search uses only the few that suit its
ends. Each column has room from its lowest free voxel to its highest, and `basis` says where its
z = 0 would lie.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from grid_planner.compiled import Array, kernel
from grid_planner.maps.layer import copy
from grid_planner.maps.spans import Spans, spans_over
from grid_planner.search import frontier as f
from grid_planner.search.frontier import Frontier
from grid_planner.search.span_components import labels_of
from grid_planner.search.span_search import Memory
from grid_planner.search.span_workspace import SpanSearch
from grid_planner.search.tables import NO_TABLES, Allowance, Tables

_FLOOD_BYTES, _OTHER_BYTES = 44, 40  # a span: for each thread, and besides
_LANDMARKS = 16
_SLICE = 10_000  # spans


def build(
    key: bytes,
    spans: Spans,
    climb_cost: float,
    allowance: Allowance,
    keep_going: Callable[[], None],
) -> Tables:
    """The tables for those spans, and for any part of them. Each thread floods alone."""
    labels, is_free = labels_of(spans), np.diff(spans.first) > 0
    lows, heights = np.zeros((2, len(is_free)), np.int32)
    lows[is_free] = spans.lows[spans.first[:-1][is_free]]
    heights[is_free] = spans.highs[spans.first[1:][is_free] - 1] - lows[is_free]
    size, flood_bytes = int(heights.sum()), 4 * spans.voxels() + _FLOOD_BYTES * (len(labels) + 1)
    count, threads = allowance.shared_out(size, _OTHER_BYTES * len(lows), flood_bytes, _LANDMARKS)
    tables = Tables.blank(key, count, size, heights.cumsum(dtype=np.int32) - heights - lows)
    if not len(labels):
        return tables
    largest = np.flatnonzero(labels == np.bincount(labels).argmax())
    voxels = spans.centres(largest, np.full(len(largest), 0.5)).astype(np.int32)
    # The nearest to points spread round a circle that holds the whole site.
    middle, places = complex(*spans.sides[:2]) / 2, voxels[:, 0] + 1j * voxels[:, 1]
    bearings = np.exp(2j * np.pi * (np.arange(count) / count + 1 / 8))
    rim = middle + (middle.real * bearings.real + 1j * middle.imag * bearings.imag) * np.sqrt(2)

    def flood(thread: int) -> None:
        search = SpanSearch()
        for landmark in range(thread, count, threads):
            x, y, z = voxels[abs(places - rim[landmark]).argmin()].tolist()
            search.begin(spans, (x, y, z), None, climb_cost, NO_TABLES)
            while search.advance(_SLICE):
                keep_going()
            own = tables.distances[landmark * size :]
            _collect(search.frontier, spans, search.memory, tables.basis, own)

    with ThreadPoolExecutor(threads, "prepare") as pool:
        list(pool.map(flood, range(threads)))
    return tables


@kernel
def _collect(frontier: Frontier, spans: Spans, memory: Memory, zeros: Array, out: Array) -> None:
    for column in range(len(zeros)):
        for span in spans_over(spans, column):
            if f.cost_of(frontier, span) != f.UNREACHED:
                first, low, high = memory.visits[span, 0], spans.lows[span], spans.highs[span]
                copy(memory.pool[first : first + high - low], out[zeros[column] + low :])
