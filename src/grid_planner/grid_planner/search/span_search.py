"""A* over the spans of a site: the same moves and costs as on a voxel map, a column at a time.

The frontier holds spans, each under the least estimate of its voxels that have improved. Expanding
one relaxes all of its voxels at once, in lanes. Their costs lie in a pool that is filled as spans
are reached, so a search's memory follows what it visits.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from grid_planner import lanes
from grid_planner.compiled import Array, inlined, kernel, lowest_bit, signed, unsigned
from grid_planner.lanes import LANES
from grid_planner.maps.lines import Voxel
from grid_planner.maps.spans import NO_SPAN, Spans, span_at, spans_over
from grid_planner.search import frontier as f
from grid_planner.search.frontier import Frontier
from grid_planner.search.moves import DX, DY, DZ, LENGTHS, MOVES

# 32 bits hold a path of 98,000 cells, and these are 1, √2 and √3 to within 1.1e-6.
STRAIGHT, _DIAGONAL, _CUBIC = 10_864, 15_364, 18_817
_SECOND, _THIRD = _DIAGONAL - STRAIGHT, _CUBIC - _DIAGONAL  # what each further axis adds to a move
FAR = 1 << 30
_BUCKET_BITS, _FLOOD_BUCKET_BITS = 10, 13
_BATCH, _DIVE = 16, 4000  # that many spans are first taken one at a time, to run down a tie
_ALL_WAYS = 255
# After each flat move, all but the way back and the two beside it.
_ONWARD = np.array(
    [_ALL_WAYS ^ sum(1 << (way + back) % 8 for back in (3, 4, 5)) for way in range(8)]
)
_MOVE_COSTS = np.array([(0, STRAIGHT, _DIAGONAL, _CUBIC)[sum(map(abs, move))] for move in MOVES])


class Memory(NamedTuple):
    """What a search keeps beside its frontier."""

    pool: Array
    visits: (
        Array  # for each span that has been reached: its place in the pool, y << 16 | x, ways on
    )
    own: Array  # the costs of the span being expanded, from index 1
    state: Array  # how much of the pool is used
    distances: Array  # of the tables
    zeros: Array  # their basis
    landmarks: Array  # for each in use: where its distances begin, and the goal's


class Goal(NamedTuple):
    """Where a search is going."""

    voxel: Voxel
    span: int  # NO_SPAN makes it a flood
    climb: int  # half of it is paid going up, and half going down


class _Run(NamedTuple):
    """The voxels from `low` up to `high` of the span being expanded, which begins at `bottom`."""

    bottom: int
    low: int
    high: int


@inlined
def _visit(frontier: Frontier, spans: Spans, memory: Memory, span: int, x: int, y: int) -> int:
    """Where a span's z = 0 would lie in the pool. The first visit gives it its room."""
    low, visit = signed(spans.lows[unsigned(span)]), memory.visits[unsigned(span)]
    if f.cost_of(frontier, span) == f.UNREACHED:
        used, count = memory.state[0], spans.highs[unsigned(span)] - low
        visit[0], visit[1], visit[2], memory.state[0] = used, y << 16 | x, 0, used + count
        for index in range(0, count, LANES):
            lanes.store(memory.pool, used + index, FAR)
        f.write(frontier, span, FAR, 0, f.EXPANDED)
    return int(visit[0] - low)


@kernel
def begin(frontier: Frontier, spans: Spans, memory: Memory, first: Voxel, goal: Goal) -> None:
    """Forget the last search, and start from a voxel."""
    f.clear(frontier)
    registers, span, memory.state[0] = frontier.registers, span_at(spans, first), 0
    registers[f.GOAL] = len(spans.lows)
    registers[f.BUCKET_BITS] = _FLOOD_BUCKET_BITS if goal.span == NO_SPAN else _BUCKET_BITS
    zero = _visit(frontier, spans, memory, span, first[0], first[1])
    for z in range(spans.lows[span], spans.highs[span]):
        memory.pool[zero + z] = abs(z - first[2]) * (STRAIGHT + goal.climb)
    memory.visits[span, 2] = _ALL_WAYS
    f.reach(frontier, span, span, 0, 0, 0)


@inlined
def _open_ground_bound(goal: Goal, x: int, y: int, z: lanes.Lanes) -> lanes.Lanes:
    """It is the most of three lines, by where the height ranks among the three distances."""
    across, along = abs(x - goal.voxel[0]), abs(y - goal.voxel[1])
    long, short = max(across, along), min(across, along)
    rise = lanes.apart(z, goal.voxel[2])
    low = rise * (_THIRD + goal.climb) + (long * STRAIGHT + short * _SECOND)
    middle = rise * (_SECOND + goal.climb) + (long * STRAIGHT + short * _THIRD)
    high = rise * (STRAIGHT + goal.climb) + (long * _SECOND + short * _THIRD)
    return lanes.most(lanes.most(low, middle), high)


@inlined
def _relax(
    memory: Memory, goal: Goal, way: int, run: _Run, zero: int, x: int, y: int, column: int
) -> int:
    """Carry a run's costs to the column at x and y, level or by one up or down.

    Returns the least estimate among the voxels that improved.
    """
    level, sloped = (_DIAGONAL, _CUBIC) if way & 1 else (STRAIGHT, _DIAGONAL)
    estimates = lanes.most(FAR, FAR)
    for first in range(run.low, run.high, LANES):
        z, source = lanes.counting() + first, first - run.bottom
        below = lanes.choose(run.low < z, lanes.load(memory.own, source), FAR)
        above = lanes.choose(z < run.high - 1, lanes.load(memory.own, source + 2), FAR)
        beside = lanes.least(below, above) + (sloped + goal.climb)
        new = lanes.least(lanes.load(memory.own, source + 1) + level, beside)
        old = lanes.load(memory.pool, zero + first)
        is_better = (new < old) & (z < run.high)
        lanes.store(memory.pool, zero + first, lanes.choose(is_better, new, old))
        if goal.span != NO_SPAN:
            bound = _open_ground_bound(goal, x, y, z)
            for index in range(len(memory.landmarks)):
                begins, goals = memory.landmarks[index, 0], memory.landmarks[index, 1]
                own = lanes.load(memory.distances, begins + memory.zeros[unsigned(column)] + first)
                bound = lanes.most(bound, lanes.apart(own, goals))
            new = new + bound
        estimates = lanes.least(estimates, lanes.choose(is_better, new, FAR))
    return int(lanes.smallest(estimates))


@inlined
def _spread(pool: Array, edge: int, end: int, way: int, step: int) -> None:
    """Carry a cost straight up or down its span, short of `end`, for as long as it improves."""
    cost, at = pool[unsigned(edge)] + step, edge + way
    while at != end and cost < pool[unsigned(at)]:
        pool[unsigned(at)], cost, at = cost, cost + step, at + way


@inlined
def _shared(spans: Spans, run: _Run, span: int) -> _Run:
    low, high = signed(spans.lows[unsigned(span)]), signed(spans.highs[unsigned(span)])
    return _Run(run.bottom, max(run.low, low), min(run.high, high))


@inlined
def _cross(
    frontier: Frontier,
    spans: Spans,
    memory: Memory,
    goal: Goal,
    move: tuple[int, int, int, int],
    run: _Run,
    other: int,
) -> None:
    """Relax another span and queue it. `move` is the way, its x and y, and its ways onward."""
    (way, x, y, onward), run = move, _shared(spans, run, other)
    if run.low >= run.high:
        return
    zero = _visit(frontier, spans, memory, other, x, y)
    estimate = _relax(memory, goal, way, run, zero, x, y, y * spans.sides[0] + x)
    if estimate < FAR:
        pool, step = memory.pool, STRAIGHT + goal.climb
        _spread(pool, zero + run.low, zero + spans.lows[unsigned(other)] - 1, -1, step)
        _spread(pool, zero + run.high - 1, zero + spans.highs[unsigned(other)], 1, step)
        memory.visits[unsigned(other), 2] |= onward
        is_waiting = not frontier.records[unsigned(other)] & f.EXPANDED
        if not is_waiting or estimate < f.cost_of(frontier, other):
            f.reach(frontier, other, other, 0, estimate, 0)


@inlined
def _is_plain(spans: Spans, x: int, y: int) -> bool:
    """Whether a column and the eight round it have one span each."""
    width, height, _ = spans.sides
    if not (0 < x < width - 1 and 0 < y < height - 1):
        return False
    is_plain = True
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            column = (y + dy) * width + x + dx
            is_plain &= spans.first[unsigned(column + 1)] - spans.first[unsigned(column)] == 1
    return is_plain


@inlined
def _expand(frontier: Frontier, spans: Spans, memory: Memory, goal: Goal, span: int) -> None:
    f.expand(frontier, span)
    visit, (width, height, _) = memory.visits[unsigned(span)], spans.sides
    bottom = signed(spans.lows[unsigned(span)])
    run = _Run(bottom, bottom, signed(spans.highs[unsigned(span)]))
    for index in range(0, run.high - bottom, LANES):
        lanes.store(memory.own, index + 1, lanes.load(memory.pool, visit[0] + index))
    if span == goal.span:
        f.write(frontier, frontier.registers[f.GOAL], memory.own[goal.voxel[2] - bottom + 1], 0, 0)
    x, y, ways, visit[2] = signed(visit[1]) & 0xFFFF, signed(visit[1]) >> 16, signed(visit[2]), 0
    column = y * width + x
    if _is_plain(spans, x, y):
        while ways:
            way, ways = lowest_bit(ways) & 7, ways & (ways - 1)
            dx, dy = DX[way], DY[way]
            side = signed(spans.first[unsigned(column + dy * width)])
            common = _shared(spans, _shared(spans, run, span + dx), side)
            move = way, x + dx, y + dy, _ONWARD[way]
            _cross(frontier, spans, memory, goal, move, common, side + dx)
        return
    is_alone = len(spans_over(spans, column)) == 1
    for way in range(8):
        dx, dy = DX[way], DY[way]
        if not (0 <= x + dx < width and 0 <= y + dy < height):
            continue
        beyond = spans_over(spans, column + dy * width + dx)
        # Turning back never pays, unless it leads to another span of the same column.
        if not ways >> way & 1 and len(beyond) == 1:
            continue
        move = way, x + dx, y + dy, _ONWARD[way] if is_alone else _ALL_WAYS
        for other in beyond:
            for one_side in spans_over(spans, column + dx):
                for other_side in spans_over(spans, column + dy * width):
                    common = _shared(spans, _shared(spans, run, one_side), other_side)
                    _cross(frontier, spans, memory, goal, move, common, signed(other))


@kernel
def search(frontier: Frontier, spans: Spans, memory: Memory, goal: Goal, budget: int) -> int:
    """Expand about `budget` spans."""
    while budget > 0:
        if not f.has_room(frontier, _BATCH * 8 * spans.sides[2]):
            return f.NEEDS_ROOM
        count = f.take(frontier, 1 if frontier.registers[f.EXPANSIONS] < _DIVE else _BATCH)
        if count == f.NONE:
            return f.EXHAUSTED
        for index in range(count):
            _expand(frontier, spans, memory, goal, signed(frontier.batch[index]))
        budget -= count
    return f.PAUSED


@inlined
def _cost_at(frontier: Frontier, spans: Spans, memory: Memory, voxel: Voxel) -> int:
    span = span_at(spans, voxel)
    if span == NO_SPAN or f.cost_of(frontier, span) == f.UNREACHED:
        return FAR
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
def trace(
    frontier: Frontier,
    spans: Spans,
    memory: Memory,
    goal: Goal,
    corners: Array,
) -> tuple[int, float]:
    """Count the corners back from the goal, and write those that fit. It prefers few.

    Returns the path's length in cells too.
    """
    voxel, heading, count, total = goal.voxel, -1, 0, 0.0
    left = _cost_at(frontier, spans, memory, voxel)
    while left < FAR:
        way, before, cost = -1, voxel, FAR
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
        total += LENGTHS[way]
    return count, total
