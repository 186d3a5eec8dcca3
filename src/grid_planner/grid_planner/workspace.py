"""The mutable memory that one search at a time works in. It serves every version of a map."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from grid_planner import astar, jump_points, terrain
from grid_planner import frontier as f
from grid_planner.clearance import BLOCKED, Costs
from grid_planner.compiled import Array, inlined, kernel, signed, unsigned
from grid_planner.frontier import Frontier
from grid_planner.layer import Layer
from grid_planner.moves import ANY_DIRECTION, DIAGONALS, DX, DY, FLAT, half_weights
from grid_planner.settings import PlannerSettings

NO_LANDMARKS = np.empty(0, np.uint32)
SLICE = 50_000  # expansions, one or two milliseconds: how long a cancel can wait
_FIRST_SLICE = 4000  # short, so that an unreachable goal is soon looked up
_SHORTEST_REACH = 128
_RESUME = -1
_TOO_MANY_CORNERS = -4

Cell = tuple[int, int]


class Workspace:
    def __init__(self, like: Layer, settings: PlannerSettings) -> None:
        shape, tiles = like.base.shape, like.stamps
        self._may_jump, self._cost_weight = settings.method == "auto", settings.cost_weight
        self._terrain = np.full((shape[0] + 2, shape[1] + 2), BLOCKED, np.uint8)
        self.stride, cells = self._terrain.shape[1], self._terrain.size
        registers = np.zeros(f.REGISTERS, np.int64)
        registers[f.BASE] = 1 << f.COST_SHIFT
        registers[f.STRIDE], registers[f.EUCLIDEAN] = self.stride, settings.heuristic == "euclidean"
        self.frontier = Frontier(
            terrain=self._terrain.ravel(),
            weights=half_weights(settings.cost_weight),
            stops=np.empty(0, np.int64),
            landmarks=NO_LANDMARKS,
            records=np.zeros(cells, np.int64),  # the system only provides the pages that are used
            heads=np.full(f.BUCKETS, f.NONE, np.int32),
            filled=np.zeros(f.BUCKETS // 64, np.int64),
            entries=np.empty(8192, np.int32),
            batch=np.empty(9 * f.BATCH + 1, np.int32),
            registers=registers,
        )
        self._corners = np.empty((256, 2))
        self._jumps = False
        self._shown: Costs | None = None
        self._painted = np.zeros((2, *tiles.shape), np.int64)
        self._stops_are_stale = np.ones(tiles.shape, np.bool_)
        self._cheapest, self._dearest = np.zeros((2, *tiles.shape), np.uint8)

    def buffers(self) -> list[Array]:
        return [*self.frontier, self._corners]

    def number(self, cell: Cell) -> int:
        return (cell[1] + 1) * self.stride + cell[0] + 1

    def is_blocked(self, cell: Cell) -> bool:
        return bool(self._terrain.item(self.number(cell)) == BLOCKED)

    def cost_map(self) -> Array:
        return self._terrain[1:-1, 1:-1] & np.uint8(FLAT - 1)

    @property
    def expansions(self) -> int:
        return int(self.frontier.registers.item(f.EXPANSIONS))

    def show(self, costs: Costs, landmarks: Array) -> None:
        """Become that map version, by painting only the tiles in which it differs from the last."""
        if self._shown is costs and self.frontier.landmarks is landmarks:
            return
        self.frontier = self.frontier._replace(landmarks=landmarks)
        stamps = np.array([costs.values.stamps, costs.levels.stamps])
        stale = (stamps != self._painted).any(axis=0)
        boxes, shape = list(costs.values.boxes(stale)), costs.values.base.shape
        for box in boxes:
            terrain.paint(costs, box, self._terrain, self._cheapest, self._dearest)
        for box in boxes:
            terrain.mark_flat(box.grown(1, shape), self._terrain, np.empty(shape[1], np.uint8))
        self._stops_are_stale |= stale

        weights, registers = self.frontier.weights, self.frontier.registers
        dearest = int(self._dearest.max())
        cheapest = min(int(self._cheapest.min()), dearest)
        registers[f.STRAIGHT_BOUND] = 2 * weights[cheapest]
        registers[f.DIAGONAL_BOUND] = 2 * weights[DIAGONALS + cheapest]
        self._jumps = self._may_jump and bool(weights[cheapest] == weights[dearest])
        # Buckets this much narrower than the dearest move keep second expansions rare.
        narrower = 4 if self._jumps else 8 if len(landmarks) else 5
        self._bucket_bits = (2 * int(weights[DIAGONALS + dearest])).bit_length() - narrower
        if self._jumps:
            self._refresh_stops(costs)
        self._shown, self._painted = costs, stamps

    def _refresh_stops(self, costs: Costs) -> None:
        if len(self.frontier.stops) == 0:
            self.frontier = self.frontier._replace(stops=np.full(self._terrain.size // 16 + 2, -1))
        for box in costs.values.boxes(self._stops_are_stale):
            jump_points.mark_stops(self.frontier, box.grown(1, costs.values.base.shape))
        self._stops_are_stale[:] = False

    def search(
        self, first: Cell, last: Cell, worth_going_on: Callable[[], bool]
    ) -> tuple[Array, float, int] | None:
        """The best path's corners (valid until the next search), cost in cells, and expansions.

        Returns None if there is no path, or `worth_going_on` says no between two slices.
        """
        bits = self._bucket_bits
        while True:
            outcome, cost, expanded = _advance(
                self.frontier, self._jumps, bits, *first, *last, self._cost_weight, self._corners
            )
            if outcome >= 0:
                return self._corners[outcome:], cost, expanded
            if not worth_going_on() or outcome == f.EXHAUSTED:
                return None
            if outcome == f.NEEDS_ROOM:
                self.frontier = f.with_more_room(self.frontier)
            elif outcome == _TOO_MANY_CORNERS:
                self._corners = np.empty((4 * len(self._corners), 2))
            bits = _RESUME


@kernel
def _advance(
    frontier: Frontier,
    jumps: bool,
    bucket_bits: int,
    x: int,
    y: int,
    goal_x: int,
    goal_y: int,
    cost_weight: float,
    corners: Array,
) -> tuple[int, float, int]:
    """Begin or resume a search, and trace its path once there is one: most need just one call."""
    budget = SLICE
    if bucket_bits != _RESUME:
        _begin(frontier, bucket_bits, x + 1, y + 1, goal_x + 1, goal_y + 1)
        budget = _FIRST_SLICE
    outcome = jump_points.search(frontier, budget) if jumps else astar.search(frontier, budget)
    cost = 0.0
    if outcome == f.EXHAUSTED and f.cost_of(frontier, frontier.registers[f.GOAL]) != f.UNREACHED:
        outcome, cost = _trace(frontier, cost_weight, corners)
    return outcome, cost, frontier.registers[f.EXPANSIONS]


@inlined
def _begin(frontier: Frontier, bucket_bits: int, x: int, y: int, goal_x: int, goal_y: int) -> None:
    f.clear(frontier)
    registers, stride = frontier.registers, frontier.registers[f.STRIDE]
    registers[f.GOAL_X], registers[f.GOAL_Y] = goal_x, goal_y
    registers[f.GOAL], registers[f.BUCKET_BITS] = goal_y * stride + goal_x, bucket_bits
    # Scans stop after this far, so that a short request costs the same on any size of map.
    registers[f.REACH] = max(_SHORTEST_REACH, 2 * (abs(x - goal_x) + abs(y - goal_y)))
    registers[f.BUCKET] = f.remaining_bound(frontier, y * stride + x, x, y) >> bucket_bits
    f.reach(frontier, y * stride + x, x, y, 0, ANY_DIRECTION)


@inlined
def _value(frontier: Frontier, cell: int) -> int:
    return signed(frontier.terrain[unsigned(cell)] & (FLAT - 1))


@inlined
def _trace(frontier: Frontier, cost_weight: float, corners: Array) -> tuple[int, float]:
    """Fill `corners` from its end. Returns the first row used, and the cost in cells."""
    stride, cell = frontier.registers[f.STRIDE], frontier.registers[f.GOAL]
    y, x = divmod(cell, stride)
    row, heading, total = len(corners), ANY_DIRECTION + 1, 0.0
    while True:
        direction = signed(f.record_of(frontier, cell)) >> 1 & 15
        if direction != heading:
            row, heading = row - 1, direction
            if row < 0:
                return _TOO_MANY_CORNERS, 0.0
            corners[row, 0], corners[row, 1] = x - 0.5, y - 0.5
        if direction == ANY_DIRECTION:
            return row, total
        # A jump leaves no records on its way, so walk back to a cell that explains the cost.
        left, table = f.cost_of(frontier, cell), DIAGONALS * (direction & 1)
        moves = values = 0
        while moves == 0 or f.cost_of(frontier, cell) > left:
            here = _value(frontier, cell)
            cell -= DY[direction] * stride + DX[direction]
            there = _value(frontier, cell)
            left -= frontier.weights[table + here] + frontier.weights[table + there]
            moves, values = moves + 1, values + here + there
        x, y = x - moves * DX[direction], y - moves * DY[direction]
        total += (moves + cost_weight * values / 200) * (np.sqrt(2.0) if direction & 1 else 1.0)
