"""How a search on a flat or voxel map begins, and how its path is read back."""

from __future__ import annotations

from grid_planner.compiled import Array, inlined, kernel, signed, unsigned
from grid_planner.search import frontier as f
from grid_planner.search.frontier import Frontier
from grid_planner.search.moves import ANY_DIRECTION, DX, DY, DZ, LENGTHS, SMOOTH, TABLES

TOO_MANY_CORNERS = -4
_SHORTEST_REACH = 128


@kernel
def begin(frontier: Frontier, bucket_bits: int, start: int, goal: int, two_way: bool) -> None:
    """Forget the last search, and queue the start."""
    f.clear(frontier)
    registers = frontier.registers
    row, x = divmod(start, registers[f.STRIDE])
    goal_row, goal_x = divmod(goal, registers[f.STRIDE])
    registers[f.GOAL_Y], registers[f.GOAL_Z] = f.split_row(registers, goal_row)
    registers[f.GOAL], registers[f.GOAL_X], registers[f.BUCKET_BITS] = goal, goal_x, bucket_bits
    # Scans stop after this far, so that a short request costs the same on any size of map.
    apart = 0 if registers[f.PLANE] else abs(x - goal_x) + abs(row - goal_row)
    registers[f.REACH] = max(_SHORTEST_REACH, 2 * apart)
    if two_way:
        registers[f.START_X] = x
        registers[f.START_Y], registers[f.START_Z] = f.split_row(registers, row)
        registers[f.END_TO_END] = f.open_ground_bound(frontier, x, row)
    f.aim_tables(frontier, start, goal)
    registers[f.BUCKET] = f.remaining_bound(frontier, start, x, row) >> bucket_bits
    f.reach(frontier, start, x, row, 0, ANY_DIRECTION)


@inlined
def _value(frontier: Frontier, cell: int) -> int:
    return signed(frontier.terrain[unsigned(cell)] & (SMOOTH - 1))


@kernel
def trace(
    frontier: Frontier, cell: int, cost_weight: float, climb_cost: float, corners: Array
) -> tuple[int, float]:
    """Fill `corners` back from a cell. Returns the first row used, and the cost in cells."""
    registers = frontier.registers
    stride = registers[f.STRIDE]
    y, z = f.split_row(registers, cell // stride)
    voxel = cell % stride, y, z
    first, heading, total = len(corners), -1, 0.0
    while True:
        direction = signed(f.record_of(frontier, cell)) >> 1 & 31
        if direction != heading:
            first, heading = first - 1, direction
            if first < 0:
                return TOO_MANY_CORNERS, 0.0
            for axis in range(corners.shape[1]):
                corners[first, axis] = voxel[axis] - 0.5
        if direction == ANY_DIRECTION:
            return first, total
        # A jump leaves no records on its way, so walk back to a cell that explains the cost.
        left = f.cost_of(frontier, cell)
        table = TABLES[direction]
        dx, dy, dz = DX[direction], DY[direction], DZ[direction]
        moves = values = 0
        while moves == 0 or f.cost_of(frontier, cell) > left:
            here = _value(frontier, cell)
            cell -= (dz * registers[f.PLANE] + dy) * stride + dx
            there = _value(frontier, cell)
            left -= frontier.weights[table + here] + frontier.weights[table + there]
            moves, values = moves + 1, values + here + there
        voxel = voxel[0] - moves * dx, voxel[1] - moves * dy, voxel[2] - moves * dz
        total += (moves + cost_weight * values / 200) * LENGTHS[direction] + climb_cost * moves * (
            dz > 0
        )
