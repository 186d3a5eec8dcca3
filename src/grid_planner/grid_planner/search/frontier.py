"""The state of one search: each cell's best cost so far, and a bucket queue of cells to expand.

Invariant: a cell whose cost has fallen since it was last expanded is queued, in a bucket no later
than its estimate's. Order within a bucket is free, because a cell that improves is queued again.
The goal's cost is therefore optimal once no queued estimate is below it.

Nothing is cleared between searches. Each adds a higher `BASE` to what it writes, so that older
records read, unsigned, as huge.
"""

from __future__ import annotations

import math
import mmap
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, lowest_bit, signed, unsigned
from grid_planner.search import tables
from grid_planner.search.moves import COARSE_BITS, DEAREST_MOVE, DIAGONAL, MOVES, STRAIGHT

# A record is cost << 6 | direction of arrival << 1 | expanded.
COST_SHIFT = 6
EXPANDED = 1
UNREACHED = 1 << 56

BUCKETS = 1 << 13
BATCH = 24
NONE = -1
_SPARSE_CELLS = 32_000_000
JUMP_OVERSHOOT = 512  # a jump is never this many moves longer than REACH

(
    BASE,
    BUCKET,
    BUCKET_BITS,
    QUEUED,
    FREE_ENTRY,
    FRESH_ENTRY,
    EXPANSIONS,
    DEAREST_EXPANDED,
    GOAL,
    GOAL_X,
    GOAL_Y,
    GOAL_Z,
    START_X,
    START_Y,
    START_Z,
    END_TO_END,  # the open-ground bound between the ends of a two-way search, or else 0
    STRAIGHT_BOUND,
    DIAGONAL_BOUND,
    CUBIC_BOUND,
    CLIMB_BOUND,
    EUCLIDEAN,
    REACH,
    TABLES_WIDTH,  # 0 unless the map is prepared
    WIDTH,  # the same, if this search uses them
    BY_CHEAPER,  # the least from the places that have got cheaper to the goal, or NONE
    STRIDE,
    PLANE,  # rows of one slice with its border; 0 on a flat map
    ROW_SHIFT,
    CELL_STEPS,  # from here on, what each move adds to a cell's number, and then to its position
) = range(29)
POSITION_STEPS, REGISTERS = CELL_STEPS + len(MOVES), CELL_STEPS + 2 * len(MOVES)

# How a slice of searching ends.
PAUSED, NEEDS_ROOM, EXHAUSTED = -1, -2, -3


class Frontier(NamedTuple):
    """The arrays of one search.

    Cells are numbered row by row, on the map with a blocked border of one cell.
    """

    terrain: Array
    weights: Array
    stops: Array  # bit rows for jump points
    distances: Array  # of the tables
    ranges: Array  # of those distances, for the goal and for what has got cheaper
    records: Array
    heads: Array
    filled: Array  # a bit for each bucket that has entries
    entries: Array  # pairs of (position, next entry); a position is row << ROW_SHIFT | x
    batch: Array  # positions being expanded, then the positions that they improved
    registers: Array


def zeroed_records(cells: int) -> Array:
    """The system provides only the pages that are used. NumPy's huge ones would waste most."""
    if cells < _SPARSE_CELLS:
        return np.zeros(cells, np.int64)
    return np.frombuffer(mmap.mmap(-1, 8 * cells, mmap.MAP_PRIVATE), np.int64)


def blank(records: Array) -> Frontier:
    """A frontier over those zeroed records, with no terrain and a bound of zero."""
    registers, nothing = np.zeros(REGISTERS, np.int64), np.empty(0, np.int64)
    registers[BASE] = 1 << COST_SHIFT
    return Frontier(
        terrain=np.empty(0, np.uint8),
        weights=nothing,
        stops=nothing,
        distances=tables.NO_TABLES.distances,
        ranges=tables.open_ranges(),
        records=records,
        heads=np.full(BUCKETS, NONE, np.int32),
        filled=np.zeros(BUCKETS // 64, np.int64),
        entries=np.empty(8192, np.int32),
        batch=np.empty(27 * BATCH + 1, np.int32),
        registers=registers,
    )


@inlined
def record_of(frontier: Frontier, cell: int) -> int:
    """A cell's packed cost, direction and flags, as this search wrote them."""
    return unsigned(frontier.records[unsigned(cell)] - frontier.registers[BASE])


@inlined
def cost_of(frontier: Frontier, cell: int) -> int:
    """The best cost yet found to a cell, or UNREACHED."""
    return min(signed(record_of(frontier, cell) >> unsigned(COST_SHIFT)), UNREACHED)


@inlined
def write(frontier: Frontier, cell: int, cost: int, direction: int, flags: int) -> None:
    """Record a cell's cost, and the direction from which it was reached."""
    record = cost << COST_SHIFT | direction << 1 | flags
    frontier.records[unsigned(cell)] = frontier.registers[BASE] + record


@inlined
def write_if(frontier: Frontier, wanted: bool, cell: int, cost: int, direction: int) -> None:
    """`write` if wanted, without a branch: an unwanted record goes to cell 0, in the border."""
    write(frontier, cell & -signed(wanted), cost, direction, 0)


@inlined
def split_row(registers: Array, row: int) -> tuple[int, int]:
    """The y and z of a row of the bordered map."""
    z = signed(np.uint32(row) // np.uint32(registers[PLANE])) if registers[PLANE] else 0
    return row - z * registers[PLANE], z


@inlined
def _any_bound(registers: Array, x: int, row: int) -> int:
    y, z = split_row(registers, row)
    bound = _bound_to(registers, GOAL_X, x, y, z)
    if registers[END_TO_END]:
        return (bound - _bound_to(registers, START_X, x, y, z) + registers[END_TO_END]) >> 1
    return bound


@inlined
def _bound_to(registers: Array, end: int, x: int, y: int, z: int) -> int:
    dx, dy, dz = abs(x - registers[end]), abs(y - registers[end + 1]), abs(z - registers[end + 2])
    straight, climb = registers[STRAIGHT_BOUND], dz * registers[CLIMB_BOUND]
    if registers[EUCLIDEAN]:
        return climb + int(
            math.sqrt((dx * dx + dy * dy + dz * dz) / 2) * (DIAGONAL / STRAIGHT) * straight
        )
    most, least = max(dx, dy, dz), min(dx, dy, dz)
    middle = dx + dy + dz - most - least
    diagonals = (middle - least) * registers[DIAGONAL_BOUND] + least * registers[CUBIC_BOUND]
    return climb + (most - middle) * straight + diagonals


@inlined
def open_ground_bound(frontier: Frontier, x: int, y: int) -> int:
    """The cost to the goal if every cell were as cheap as the cheapest."""
    registers = frontier.registers
    if registers[PLANE] | registers[EUCLIDEAN]:
        return _any_bound(registers, x, y)
    dx, dy = abs(x - registers[GOAL_X]), abs(y - registers[GOAL_Y])
    straight = registers[STRAIGHT_BOUND]
    return max(dx, dy) * straight + min(dx, dy) * (registers[DIAGONAL_BOUND] - straight)


@inlined
def remaining_bound(frontier: Frontier, cell: int, x: int, y: int) -> int:
    """A lower bound on the cost to the goal; landmarks raise it by the triangle inequality."""
    bound, width = open_ground_bound(frontier, x, y), frontier.registers[WIDTH]
    if width:
        gap = tables.gap_to(frontier.distances, width, cell, frontier.ranges, tables.GOAL)
        onward = frontier.registers[BY_CHEAPER]
        if onward != NONE:
            by_cheaper = tables.gap_to_cheaper(frontier.distances, width, cell, frontier.ranges)
            gap = min(gap, by_cheaper + onward)
        bound = max(bound, gap << COARSE_BITS)
    return bound


@inlined
def aim_tables(frontier: Frontier, start: int, goal: int) -> None:
    """Make the tables bound the way to the goal, unless so much is cheaper that they would not."""
    registers, distances, ranges = frontier.registers, frontier.distances, frontier.ranges
    width = registers[WIDTH] = registers[TABLES_WIDTH]
    for lane in range(width):
        ranges[lane] = ranges[tables.WIDEST + lane] = distances[goal * width + lane]
    if width and registers[BY_CHEAPER] != NONE:
        registers[BY_CHEAPER] = tables.gap_to_cheaper(distances, width, goal, ranges)
        y, x = divmod(start, registers[STRIDE])
        if remaining_bound(frontier, start, x, y) <= open_ground_bound(frontier, x, y):
            registers[WIDTH] = 0


@inlined
def improves(frontier: Frontier, cell: int, cost: int) -> bool:
    """Whether that cost is less than the cell's best so far."""
    return bool(unsigned((cost + 1) << COST_SHIFT) <= record_of(frontier, cell))


@inlined
def place(frontier: Frontier, position: int) -> tuple[int, int, int]:
    """The cell, x and row of a queued position."""
    shift = frontier.registers[ROW_SHIFT] & 63
    y = signed(position) >> shift
    x = signed(position) - (y << shift)
    return y * frontier.registers[STRIDE] + x, x, y


@inlined
def queue(frontier: Frontier, cell: int, x: int, y: int, cost: int) -> None:
    """Put a cell in the bucket for its cost and the bound on what remains."""
    registers, entries = frontier.registers, frontier.entries
    bucket = (cost + remaining_bound(frontier, cell, x, y)) >> (registers[BUCKET_BITS] & 63)
    bucket = min(max(bucket, registers[BUCKET]), registers[BUCKET] + BUCKETS - 1) & (BUCKETS - 1)
    entry = registers[FREE_ENTRY]
    if entry == NONE:
        entry = registers[FRESH_ENTRY]
        registers[FRESH_ENTRY] += 2
    else:
        registers[FREE_ENTRY] = entries[unsigned(entry + 1)]
    entries[unsigned(entry)] = y << (registers[ROW_SHIFT] & 63) | x
    entries[unsigned(entry + 1)] = frontier.heads[bucket]
    frontier.heads[bucket] = entry
    frontier.filled[bucket >> 6] |= 1 << (bucket & 63)
    registers[QUEUED] += 1


@inlined
def reach(frontier: Frontier, cell: int, x: int, y: int, cost: int, direction: int) -> None:
    """Record a better way to a cell, and queue it."""
    write(frontier, cell, cost, direction, 0)
    queue(frontier, cell, x, y, cost)


@inlined
def _first_bucket(frontier: Frontier) -> int:
    registers = frontier.registers
    bucket = registers[BUCKET] & (BUCKETS - 1)
    while frontier.heads[bucket] == NONE:
        frontier.filled[bucket >> 6] &= ~(1 << (bucket & 63))
        ahead = frontier.filled[bucket >> 6] >> (bucket & 63)
        registers[BUCKET] += lowest_bit(ahead) if ahead else 64 - (bucket & 63)
        bucket = registers[BUCKET] & (BUCKETS - 1)
    return int(bucket)


@inlined
def take(frontier: Frontier, most: int) -> int:
    """Move the first bucket's newest positions to `batch`. Returns how many, or NONE."""
    registers, entries = frontier.registers, frontier.entries
    if registers[QUEUED] == 0:
        return NONE
    bucket = _first_bucket(frontier)
    best = cost_of(frontier, registers[GOAL])
    if registers[BUCKET] << registers[BUCKET_BITS] >= best:
        return NONE
    entry = signed(frontier.heads[bucket])
    free = registers[FREE_ENTRY]
    count = popped = 0
    while entry != NONE and popped < most:
        position, following = entries[unsigned(entry)], entries[unsigned(entry + 1)]
        entries[unsigned(entry + 1)], free, entry = free, entry, following
        cell, x, y = place(frontier, position)
        wanted = frontier.records[unsigned(cell)] & EXPANDED == 0
        if best != UNREACHED:
            wanted &= cost_of(frontier, cell) + remaining_bound(frontier, cell, x, y) < best
        frontier.batch[unsigned(count)] = position
        count, popped = count + wanted, popped + 1
    frontier.heads[bucket], registers[FREE_ENTRY] = entry, free
    registers[QUEUED] -= popped
    registers[EXPANSIONS] += count
    return count


@inlined
def expand(frontier: Frontier, cell: int) -> tuple[int, int]:
    """Mark a cell as expanded, and return its cost and direction of arrival."""
    frontier.records[unsigned(cell)] |= EXPANDED
    record = signed(record_of(frontier, cell))
    cost, registers = record >> COST_SHIFT, frontier.registers
    registers[DEAREST_EXPANDED] = max(registers[DEAREST_EXPANDED], cost)
    return cost, record >> 1 & 31


@inlined
def has_room(frontier: Frontier, entries: int) -> bool:
    """Whether the queue can take that many more entries."""
    return bool(2 * (frontier.registers[QUEUED] + entries) <= len(frontier.entries))


def with_more_room(frontier: Frontier) -> Frontier:
    """The same search, with a queue of twice the size."""
    return frontier._replace(entries=np.tile(frontier.entries, 2))


@inlined
def clear(frontier: Frontier) -> None:
    """Forget the last search, in time proportional to what it left queued."""
    registers = frontier.registers
    for word in range(BUCKETS // 64):
        bits = frontier.filled[word]
        frontier.filled[word] = 0
        while bits:
            frontier.heads[word * 64 + lowest_bit(bits)] = NONE
            bits &= bits - 1
    longest_jump = (registers[REACH] + JUMP_OVERSHOOT) * registers[DIAGONAL_BOUND]
    registers[BASE] += (registers[DEAREST_EXPANDED] + longest_jump + DEAREST_MOVE) << COST_SHIFT
    if registers[BASE] >= UNREACHED << (COST_SHIFT - 1):
        frontier.records[:] = 0
        registers[BASE] = 1 << COST_SHIFT
    registers[BUCKET] = registers[QUEUED] = registers[FRESH_ENTRY] = registers[EXPANSIONS] = 0
    registers[FREE_ENTRY], registers[DEAREST_EXPANDED], registers[END_TO_END] = NONE, 0, 0
