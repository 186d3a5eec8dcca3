"""A* over the spans of a site: the same moves and costs as on a voxel map, a column at a time.

The frontier holds spans, each under the least estimate of its voxels that have improved. Expanding
one relaxes all of its voxels at once, in vector instructions. Their costs lie in a pool that is
filled as spans are reached, so a search's memory follows what it visits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel, signed, unsigned
from grid_planner.maps import lines
from grid_planner.maps.lines import Vector, Voxel
from grid_planner.maps.spans import NO_SPAN, Spans, span_at, spans_over
from grid_planner.search import frontier as f
from grid_planner.search.components import root_of
from grid_planner.search.frontier import Frontier
from grid_planner.search.moves import DX, DY, DZ, LENGTHS, MOVES

# 32 bits hold a path of 98,000 cells, and these are 1, √2 and √3 to within 1.1e-6.
_STRAIGHT, _DIAGONAL, _CUBIC = 10_864, 15_364, 18_817
_FAR, _BUCKET_BITS = 1 << 30, 10
_LANES = 16  # a run is padded to a whole number of these, so that none of it is left to plain code
_SLICE = 4000  # spans, about a millisecond
_BATCH = 8
_ALL_WAYS = 255
# After each flat move, all but the way back and the two beside it.
_ONWARD = np.array(
    [_ALL_WAYS ^ sum(1 << (way + back) % 8 for back in (3, 4, 5)) for way in range(8)]
)
_MOVE_COSTS = np.array([(0, _STRAIGHT, _DIAGONAL, _CUBIC)[sum(map(abs, move))] for move in MOVES])
i32 = np.int32


class _Memory(NamedTuple):
    pool: Array
    visits: Array  # for each span that has been reached: its place in the pool, column and ways on
    own: Array  # the costs of the span being expanded, from index 1
    state: Array  # how much of the pool is used


class _Goal(NamedTuple):
    voxel: Voxel
    span: int
    climb: int  # half of it is paid going up, and half going down


class SpanWorkspace:
    """The memory that one search at a time works in. It serves any version of a site."""

    def __init__(self) -> None:
        self._spans: Spans | None = None
        self._frontier = f.blank(np.zeros(0, np.int64))
        self._memory = _Memory(none := np.zeros(0, i32), none, none, np.zeros(1, np.int64))

    def buffers(self) -> list[Array]:
        """The arrays that it keeps alive, for counting memory. Little of the pool is ever used."""
        return [*self._frontier, self._memory.visits]

    @property
    def expansions(self) -> int:
        """How many spans the present or last search has expanded."""
        return int(self._frontier.registers[f.EXPANSIONS])

    def search(
        self,
        spans: Spans,
        first: Voxel,
        last: Voxel,
        climb_cost: float,
        keep_going: Callable[[], None],
    ) -> tuple[Array, float] | None:
        """The best path's corners and cost, in cells; None if there is no path."""
        self._fit(spans)
        goal = _Goal(last, spans.holding(last), round(_STRAIGHT * climb_cost / 2))
        _begin(self._frontier, spans, self._memory, first, goal)
        while (outcome := _search(self._frontier, spans, self._memory, goal)) != f.EXHAUSTED:
            keep_going()
            if outcome == f.NEEDS_ROOM:
                self._frontier = f.with_more_room(self._frontier)
        corners, count = np.empty((0, 3)), 256
        while count > len(corners):
            corners = np.empty((count, 3))
            count, cost = _trace(self._frontier, spans, self._memory, goal, climb_cost, corners)
        return (corners[count - 1 :: -1].copy(), cost) if count else None

    def _fit(self, spans: Spans) -> None:
        if spans is self._spans:
            return
        self._spans, count = spans, len(spans.lows) + 1  # the last holds the goal's cost
        voxels = int(spans.highs.sum(dtype=np.int64) - spans.lows.sum(dtype=np.int64)) + 2 * _LANES
        if count > len(self._frontier.records) or voxels > len(self._memory.pool):
            count, voxels = count + count // 8, voxels + voxels // 8
            self._frontier = f.blank(np.zeros(count, np.int64))
            self._frontier.registers[f.ROW_SHIFT] = 31  # so that a span's number is its position
            own = np.zeros(spans.sides[2] + 2 * _LANES, i32)
            arrays = np.empty(voxels, i32), np.empty((count, 3), i32), own
            self._memory = _Memory(*arrays, np.zeros(1, np.int64))


@inlined
def _visit(frontier: Frontier, spans: Spans, memory: _Memory, span: int, column: int) -> int:
    """Where a span's z = 0 would lie in the pool. The first visit gives it its room."""
    low, visit = signed(spans.lows[unsigned(span)]), memory.visits[unsigned(span)]
    if f.cost_of(frontier, span) == f.UNREACHED:
        used, count = memory.state[0], spans.highs[unsigned(span)] - low
        visit[0], visit[1], visit[2], memory.state[0] = used, column, 0, used + count
        for index in range((count + _LANES - 1) & -_LANES):
            memory.pool[unsigned(used + index)] = _FAR
        f.write(frontier, span, _FAR, 0, f.EXPANDED)
    return int(visit[0] - low)


@kernel
def _begin(frontier: Frontier, spans: Spans, memory: _Memory, first: Voxel, goal: _Goal) -> None:
    f.clear(frontier)
    registers, span, memory.state[0] = frontier.registers, span_at(spans, first), 0
    registers[f.GOAL], registers[f.BUCKET_BITS] = len(spans.lows), _BUCKET_BITS
    memory.pool[
        _visit(frontier, spans, memory, span, first[1] * spans.sides[0] + first[0]) + first[2]
    ] = 0
    memory.visits[span, 2] = _ALL_WAYS
    f.reach(frontier, span, span, 0, 0, 0)


@inlined
def _least(one: np.int32, other: np.int32) -> np.int32:
    return one if one < other else other


@inlined
def _most(one: np.int32, other: np.int32) -> np.int32:
    return one if one > other else other


@kernel
def _relax(
    own: Array, theirs: Array, count: int, costs: tuple[int, int], apart: Voxel, climb: int
) -> int:
    """Carry costs from `own[1:]` across to a run of `count` voxels, level or by one up or down.

    `apart` is from the goal: the longer way across, the shorter, and the first voxel's height.
    Returns the least estimate among the voxels that improved.
    """
    level, sloped, last = i32(costs[0]), i32(costs[1]), i32(count - 1)
    second, third = _DIAGONAL - _STRAIGHT, _CUBIC - _DIAGONAL
    # The bound on open ground is the most of three lines, by where the height ranks.
    low_start, low_slope = i32(apart[0] * _STRAIGHT + apart[1] * second), i32(third + climb)
    middle_start, middle_slope = i32(apart[0] * _STRAIGHT + apart[1] * third), i32(second + climb)
    high_start, high_slope = i32(apart[0] * second + apart[1] * third), i32(_STRAIGHT + climb)
    least, far, first = i32(_FAR), i32(_FAR), i32(apart[2])
    for index in range((count + _LANES - 1) & -_LANES):
        lane, old = i32(index), theirs[unsigned(index)]
        below, above = own[unsigned(index)], own[unsigned(index + 2)]
        beside = _least(below if lane > i32(0) else far, above if lane < last else far)
        new = _least(i32(own[unsigned(index + 1)] + level), i32(beside + sloped))
        is_better = (new < old) & (lane <= last)
        theirs[unsigned(index)] = new if is_better else old
        rise = _most(i32(first + lane), i32(-first - lane))
        bound = _most(i32(low_start + rise * low_slope), i32(middle_start + rise * middle_slope))
        bound = _most(bound, i32(high_start + rise * high_slope))
        least = _least(least, i32(new + bound) if is_better else far)
    return int(least)


@inlined
def _close(spans: Spans, memory: _Memory, span: int, step: int) -> None:
    """Carry a span's costs straight up and down it, and copy them to `own`."""
    count, own = spans.highs[unsigned(span)] - spans.lows[unsigned(span)], memory.own
    costs, cost = memory.pool[memory.visits[unsigned(span), 0] :], _FAR
    for index in range(count):
        own[unsigned(index + 1)] = cost = min(signed(costs[unsigned(index)]), cost + step)
    for index in range(count - 1, -1, -1):
        cost = min(signed(own[unsigned(index + 1)]), cost + step)
        own[unsigned(index + 1)] = costs[unsigned(index)] = cost


@inlined
def _expand(frontier: Frontier, spans: Spans, memory: _Memory, goal: _Goal, span: int) -> None:
    f.expand(frontier, span)
    _close(spans, memory, span, _STRAIGHT + goal.climb)
    visit, (width, height, _) = memory.visits[unsigned(span)], spans.sides
    bottom, top = signed(spans.lows[unsigned(span)]), signed(spans.highs[unsigned(span)])
    if span == goal.span:
        f.write(frontier, frontier.registers[f.GOAL], memory.own[goal.voxel[2] - bottom + 1], 0, 0)
    column, ways, visit[2] = signed(visit[1]), visit[2], 0
    y = signed(np.uint32(column) // np.uint32(width))
    x, is_alone = column - y * width, len(spans_over(spans, column)) == 1
    for way in range(8):
        dx, dy = DX[way], DY[way]
        if not (0 <= x + dx < width and 0 <= y + dy < height):
            continue
        beyond = column + dy * width + dx
        # Turning back never pays, unless it leads to another span of the same column.
        if not ways >> way & 1 and len(spans_over(spans, beyond)) == 1:
            continue
        across, along = abs(x + dx - goal.voxel[0]), abs(y + dy - goal.voxel[1])
        costs = (_DIAGONAL, _CUBIC + goal.climb) if way & 1 else (_STRAIGHT, _DIAGONAL + goal.climb)
        for other in spans_over(spans, beyond):
            for one_side in spans_over(spans, column + dx):
                for other_side in spans_over(spans, column + dy * width):
                    low, high = bottom, top
                    for each in (other, one_side, other_side):
                        low = max(low, signed(spans.lows[unsigned(each)]))
                        high = min(high, signed(spans.highs[unsigned(each)]))
                    if low >= high:
                        continue
                    theirs = memory.pool[_visit(frontier, spans, memory, other, beyond) + low :]
                    apart = max(across, along), min(across, along), low - goal.voxel[2]
                    own = memory.own[low - bottom :]
                    estimate = _relax(own, theirs, high - low, costs, apart, goal.climb)
                    if estimate < _FAR:
                        memory.visits[unsigned(other), 2] |= _ONWARD[way] if is_alone else _ALL_WAYS
                        is_waiting = not frontier.records[unsigned(other)] & f.EXPANDED
                        if not is_waiting or estimate < f.cost_of(frontier, other):
                            f.reach(frontier, other, other, 0, estimate, 0)


@kernel
def _search(frontier: Frontier, spans: Spans, memory: _Memory, goal: _Goal) -> int:
    for _ in range(_SLICE // _BATCH):
        if not f.has_room(frontier, _BATCH * 8 * spans.sides[2]):
            return f.NEEDS_ROOM
        count = f.take(frontier, _BATCH)
        if count == f.NONE:
            return f.EXHAUSTED
        for index in range(count):
            _expand(frontier, spans, memory, goal, signed(frontier.batch[index]))
    return f.PAUSED


@inlined
def _cost_at(frontier: Frontier, spans: Spans, memory: _Memory, voxel: Voxel) -> int:
    span = span_at(spans, voxel)
    if span == NO_SPAN or f.cost_of(frontier, span) == f.UNREACHED:
        return _FAR
    return int(memory.pool[memory.visits[span, 0] + voxel[2] - spans.lows[span]])


@inlined
def _is_move(spans: Spans, one: Voxel, other: Voxel) -> bool:
    if not (0 <= other[0] < spans.sides[0] and 0 <= other[1] < spans.sides[1]):
        return False
    is_free = True
    for x in (one[0], other[0]):
        for y in (one[1], other[1]):
            for z in (one[2], other[2]):
                is_free &= span_at(spans, (x, y, z)) != NO_SPAN
    return is_free


@kernel
def _trace(
    frontier: Frontier,
    spans: Spans,
    memory: _Memory,
    goal: _Goal,
    climb_cost: float,
    corners: Array,
) -> tuple[int, float]:
    """Count the corners back from the goal, and write those that fit. It prefers few."""
    voxel, heading, count, total = goal.voxel, -1, 0, 0.0
    left = _cost_at(frontier, spans, memory, voxel)
    while left < _FAR:
        way, before, cost = -1, voxel, _FAR
        for attempt in range(-1 if heading >= 0 else 0, len(DX) if left else -1):
            move = heading if attempt < 0 else attempt
            before = voxel[0] - DX[move], voxel[1] - DY[move], voxel[2] - DZ[move]
            if _is_move(spans, voxel, before):
                cost = _cost_at(frontier, spans, memory, before)
                if cost + _MOVE_COSTS[move] + goal.climb * abs(DZ[move]) <= left:
                    way = move
                    break
        if way != heading or way < 0:
            for axis in range(3 if count < len(corners) else 0):
                corners[count, axis] = voxel[axis] + 0.5
            count += 1
        if way < 0:
            break
        voxel, heading, left = before, way, cost
        total += LENGTHS[way] + climb_cost * (DZ[way] > 0)
    return count, total


def labels_of(spans: Spans) -> Array:
    """For each span, a number that it shares with all that can be reached from it."""
    labels = np.arange(len(spans.lows), dtype=i32)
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
    labels = np.empty(0, i32) if labels is None else labels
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
