"""Jump point search, for maps whose free cells all cost the same.

After Harabor and Grastien, "Improving Jump Point Search", 2014. Each straight direction has a bit
for every cell, set where a scan that way must stop: at a blocked cell, or just past a corner. The
bits are laid out so that every scan runs upward, 64 cells at a time. Diagonal cells are recorded
but not queued.
"""

from __future__ import annotations

from grid_planner.compiled import Array, inlined, kernel, lowest_bit, signed, unsigned
from grid_planner.maps.clearance import BLOCKED
from grid_planner.maps.layer import Box
from grid_planner.search.frontier import (
    DIAGONAL_BOUND,
    EXHAUSTED,
    EXPANDED,
    GOAL_X,
    GOAL_Y,
    NEEDS_ROOM,
    NONE,
    PAUSED,
    REACH,
    STRAIGHT_BOUND,
    STRIDE,
    Frontier,
    expand,
    has_room,
    improves,
    open_ground_bound,
    place,
    reach,
    take,
    write,
)
from grid_planner.search.moves import ANY_DIRECTION, DX, DY, SMOOTH

# A diagonal is put back in the queue once it has strayed by this many moves' cost.
_DETOUR = 16
_LONGEST_DIAGONAL = 256
_EXPANSIONS_A_JUMP = 8  # about what one jump costs in time, for the budget


@inlined
def _bit(frontier: Frontier, height: int, x: int, y: int, direction: int) -> int:
    stride = frontier.registers[STRIDE]
    cells = len(frontier.terrain)
    along = x * height + y if direction & 2 else y * stride + x
    return (direction >> 1) * cells + (cells - 1 - along if direction & 4 else along)


@inlined
def _set(stops: Array, bit: int, value: bool) -> None:
    word = unsigned(bit >> 6)
    stops[word] = stops[word] & ~(1 << (bit & 63)) | signed(value) << (bit & 63)


@inlined
def _blocked(frontier: Frontier, cell: int) -> bool:
    return bool(frontier.terrain[unsigned(cell)] == BLOCKED)


@inlined
def _step(frontier: Frontier, direction: int) -> int:
    return int(DY[direction & 7] * frontier.registers[STRIDE] + DX[direction & 7])


@inlined
def _opens(frontier: Frontier, cell: int, direction: int, turn: int) -> bool:
    """Whether a wall on that side ends just before this cell."""
    side = cell + _step(frontier, direction + turn)
    return _blocked(frontier, side - _step(frontier, direction)) & (not _blocked(frontier, side))


@inlined
def _mark(frontier: Frontier, height: int, x: int, y: int, always: bool) -> None:
    cell = y * frontier.registers[STRIDE] + x
    terrain = frontier.terrain[unsigned(cell)]
    for direction in range(0, 8, 2):
        stop = always | (terrain == BLOCKED)
        if not stop and not terrain & SMOOTH:
            stop = _opens(frontier, cell, direction, 2) | _opens(frontier, cell, direction, -2)
        _set(frontier.stops, _bit(frontier, height, x, y, direction), stop)


@kernel
def mark_stops(frontier: Frontier, box: Box) -> None:
    """Bring the bits of those map cells up to date with the terrain."""
    height = len(frontier.terrain) // frontier.registers[STRIDE]
    for y in range(box.y0 + 1, box.y1 + 1):
        for x in range(box.x0 + 1, box.x1 + 1):
            _mark(frontier, height, x, y, False)


@inlined
def _jump_straight(
    frontier: Frontier, height: int, cell: int, x: int, y: int, cost: int, direction: int
) -> None:
    bit = _bit(frontier, height, x, y, direction) + 1
    limit = frontier.registers[REACH]
    word = frontier.stops[unsigned(bit >> 6)] >> (bit & 63)
    distance = 1
    if word == 0:
        distance, index = 65 - (bit & 63), (bit >> 6) + 1
        while frontier.stops[unsigned(index)] == 0 and distance < limit:
            distance, index = distance + 64, index + 1
        word = frontier.stops[unsigned(index)] or 1
    distance += lowest_bit(word)
    cell += distance * _step(frontier, direction)
    if not _blocked(frontier, cell):
        cost += distance * frontier.registers[STRAIGHT_BOUND]
        if improves(frontier, cell, cost):
            dx, dy = distance * DX[direction & 7], distance * DY[direction & 7]
            reach(frontier, cell, x + dx, y + dy, cost, direction)


@inlined
def _jump_diagonally(
    frontier: Frontier, height: int, cell: int, x: int, y: int, cost: int, direction: int
) -> None:
    dx, dy = DX[direction], DY[direction]
    up, move = dy * frontier.registers[STRIDE], frontier.registers[DIAGONAL_BOUND]
    ceiling = cost + open_ground_bound(frontier, x, y) + _DETOUR * move
    for left in range(_LONGEST_DIAGONAL, -1, -1):
        beside = _blocked(frontier, cell + dx) | _blocked(frontier, cell + up)
        cell, x, y, cost = cell + up + dx, x + dx, y + dy, cost + move
        if beside | _blocked(frontier, cell) or not improves(frontier, cell, cost):
            return
        if left == 0 or cost + open_ground_bound(frontier, x, y) > ceiling:
            reach(frontier, cell, x, y, cost, direction)
            return
        write(frontier, cell, cost, direction, EXPANDED)
        _jump_straight(frontier, height, cell, x, y, cost, 0 if dx > 0 else 4)
        _jump_straight(frontier, height, cell, x, y, cost, 2 if dy > 0 else 6)


@inlined
def _directions(frontier: Frontier, cell: int, arrival: int) -> int:
    if arrival == ANY_DIRECTION:
        return 255
    if arrival & 1:
        around = 0b01110
    else:
        right, left = _opens(frontier, cell, arrival, -2), _opens(frontier, cell, arrival, 2)
        around = right * 0b00011 | 0b00100 | left * 0b11000
    turned = around << ((arrival - 2) & 7)
    return (turned | turned >> 8) & 255


@kernel
def search(frontier: Frontier, budget: int) -> int:
    """Search for about as long as A* takes to expand `budget` cells."""
    registers = frontier.registers
    height = len(frontier.terrain) // registers[STRIDE]
    _mark(frontier, height, registers[GOAL_X], registers[GOAL_Y], True)
    outcome = PAUSED
    for _ in range(budget // _EXPANSIONS_A_JUMP):
        if not has_room(frontier, 8 * _LONGEST_DIAGONAL + 8):
            outcome = NEEDS_ROOM
            break
        count = take(frontier, 1)
        if count == NONE:
            outcome = EXHAUSTED
            break
        if count == 0:
            continue
        cell, x, y = place(frontier, frontier.batch[0])
        cost, arrival = expand(frontier, cell)
        directions = _directions(frontier, cell, arrival)
        straight, diagonal = directions & 0x55, directions & 0xAA
        while straight:
            _jump_straight(frontier, height, cell, x, y, cost, lowest_bit(straight) & 7)
            straight &= straight - 1
        while diagonal:
            _jump_diagonally(frontier, height, cell, x, y, cost, lowest_bit(diagonal) & 7)
            diagonal &= diagonal - 1
    _mark(frontier, height, registers[GOAL_X], registers[GOAL_Y], False)
    return outcome
