"""The mutable memory that searches over a site work in. It serves every version of one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from grid_planner.compiled import Array
from grid_planner.lanes import LANES
from grid_planner.maps.lines import Voxel
from grid_planner.maps.spans import NO_SPAN, Spans
from grid_planner.search import frontier as f
from grid_planner.search import span_search
from grid_planner.search.span_search import STRAIGHT, Goal, Memory
from grid_planner.search.tables import NO_TABLES, Tables

_FIRST_SLICE, _SLICE = 4000, 1500  # spans; a few tenths of a millisecond
_LEADERS_SHARE = 8  # slices, for each of the other's
_IN_USE = 3  # landmarks
_NO_LANDMARKS = NO_TABLES.distances, np.empty(0, np.int32), np.empty((0, 2), np.int64)


class SpanSearch:
    """One search, in one direction."""

    def __init__(self) -> None:
        self._spans: Spans | None = None
        self.frontier = f.blank(np.zeros(0, np.int64))
        none = np.zeros(0, np.uint32)
        self.memory = Memory(none, none, none, np.zeros(1, np.int64), *_NO_LANDMARKS)

    @property
    def expansions(self) -> int:
        """How many spans it has expanded."""
        return int(self.frontier.registers.item(f.EXPANSIONS))

    @property
    def bound(self) -> int:
        """A figure that rises with the least that it has proved its path to cost."""
        return int(self.frontier.registers.item(f.BUCKET))

    def begin(
        self, spans: Spans, first: Voxel, last: Voxel | None, climb_cost: float, tables: Tables
    ) -> None:
        """Start a search, or with no `last` a flood."""
        self._fit(spans)
        if tables.width or len(self.memory.landmarks):
            self._use(tables, spans, first, last or first)
        span, climb = spans.holding(last) if last else NO_SPAN, round(STRAIGHT * climb_cost / 2)
        self._goal = Goal(last or first, span, climb)
        span_search.begin(self.frontier, spans, self.memory, first, self._goal)

    def advance(self, budget: int) -> bool:
        """Expand about that many spans. False once the search has ended."""
        assert self._spans is not None
        outcome = span_search.search(self.frontier, self._spans, self.memory, self._goal, budget)
        if outcome == f.NEEDS_ROOM:
            self.frontier = f.with_more_room(self.frontier)
        return outcome != f.EXHAUSTED

    def path_back(self) -> tuple[Array, float]:
        """The corners from the goal back to the start, if there is a path, and its length."""
        assert self._spans is not None
        corners, count = np.empty((0, 3)), 256
        while count > len(corners):
            corners = np.empty((count, 3))
            arguments = self.frontier, self._spans, self.memory, self._goal
            count, length = span_search.trace(*arguments, corners)
        return corners[:count], length

    def _use(self, tables: Tables, spans: Spans, *ends: Voxel) -> None:
        """Take the landmarks that give the best bounds between those ends."""
        chosen = _NO_LANDMARKS
        if tables.width:
            begins = np.arange(tables.width) * tables.cells
            at = (begins + tables.basis[y * spans.sides[0] + x] + z for x, y, z in ends)
            starts, goals = (tables.distances[each].astype(np.int64) for each in at)
            best = np.argsort(abs(starts - goals))[-_IN_USE:]
            chosen = tables.distances, tables.basis, np.column_stack([begins, goals])[best]
        self.memory = Memory(*self.memory[:-3], *chosen)

    def _fit(self, spans: Spans) -> None:
        if spans is self._spans:
            return
        self._spans, count = spans, len(spans.lows) + 1  # the last holds the goal's cost
        voxels = spans.voxels() + 2 * LANES
        if count > len(self.frontier.records) or voxels > len(self.memory.pool):
            count, voxels = count + count // 8, voxels + voxels // 8
            self.frontier = f.blank(np.zeros(count, np.int64))
            self.frontier.registers[f.ROW_SHIFT] = 31  # so that a span's number is its position
            own = np.zeros(spans.sides[2] + 2 * LANES, np.uint32)
            arrays = np.empty(voxels, np.uint32), np.empty((count, 3), np.uint32), own
            self.memory = Memory(*arrays, np.zeros(1, np.int64), *_NO_LANDMARKS)


class SpanWorkspace:
    """Finds paths, from both ends if one proves hard.

    A search wastes least when what is in its way lies near its start, often by ten times or more.
    So both directions run, and the one that has proved the higher cost gets most of the time.
    """

    def __init__(self) -> None:
        self._both = SpanSearch(), SpanSearch()
        self._running: tuple[SpanSearch, ...] = self._both[:1]

    def buffers(self) -> list[Array]:
        """The arrays that it keeps alive, for counting memory. Little of a pool is ever used."""
        return [array for each in self._both for array in (*each.frontier, each.memory.visits)]

    @property
    def expansions(self) -> int:
        """How many spans the present or last search has expanded."""
        return sum(each.expansions for each in self._running)

    def search(
        self,
        spans: Spans,
        ends: tuple[Voxel, Voxel],
        climb_cost: float,
        tables: Tables,
        keep_going: Callable[[], None],
    ) -> tuple[Array, float] | None:
        """The best path's corners and cost, in cells; None if there is no path."""
        (search, backward), self._running = self._both, self._both[:1]
        search.begin(spans, *ends, climb_cost, tables)
        if search.advance(_FIRST_SLICE):
            backward.begin(spans, *ends[::-1], climb_cost, tables)
            search, self._running = backward, self._both
            while search.advance(_SLICE):
                keep_going()
                other, search = sorted(self._both, key=lambda each: each.bound)
                if other.expansions * _LEADERS_SHARE < search.expansions:
                    search = other
        corners, length = search.path_back()
        corners = corners if search is backward else corners[::-1].copy()
        climbed = np.diff(corners[:, 2]).clip(0).sum() if climb_cost else 0.0
        return (corners, length + climb_cost * climbed) if len(corners) else None
