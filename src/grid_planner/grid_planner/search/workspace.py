"""The mutable memory that one search at a time works in. It serves every version of a map."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from grid_planner.compiled import Array, kernel
from grid_planner.maps.clearance import BLOCKED, Costs
from grid_planner.maps.grid import Cell, Grid
from grid_planner.maps.lines import Vector
from grid_planner.search import astar, jump_points, terrain
from grid_planner.search import frontier as f
from grid_planner.search.components import Components, nearest_joined
from grid_planner.search.end_runs import is_open, pin_ends
from grid_planner.search.frontier import Frontier
from grid_planner.search.moves import (
    DIAGONALS,
    DX,
    DY,
    DZ,
    SMOOTH,
    half_weights,
)
from grid_planner.search.table_fit import TableFit
from grid_planner.search.tables import Tables
from grid_planner.search.tracing import TOO_MANY_CORNERS, begin, trace
from grid_planner.search.two_way import TwoWaySearch
from grid_planner.settings import PlannerSettings

SLICE = 50_000  # expansions, one or two milliseconds: how long a cancel can wait
_FIRST_SLICE = 4000  # short, so that an unreachable goal is soon looked up
_RESUME = -1


class Workspace:
    """The terrain and frontier that one search at a time works in."""

    def __init__(self, grid: Grid, settings: PlannerSettings) -> None:
        self._may_jump, self._height = settings.method == "auto" and grid.flat, grid.height
        self._prices = float(settings.cost_weight), float(settings.climb_cost)
        self._pins_ends = settings.robot_radius > 0
        self._bordered = np.full([side + 2 for side in grid.shape], BLOCKED, np.uint8)
        self.stride = grid.width + 2
        self.plane = 0 if grid.flat else grid.height + 2
        self._terrain = self._bordered.reshape(-1, self.stride)
        tiles = grid.layer.stamps
        self.frontier = f.blank(f.zeroed_records(self._terrain.size))._replace(
            terrain=self._terrain.ravel(), weights=half_weights(*self._prices)
        )
        registers = self.frontier.registers
        registers[f.EUCLIDEAN] = settings.heuristic == "euclidean"
        registers[f.STRIDE], registers[f.PLANE] = self.stride, self.plane
        registers[f.ROW_SHIFT] = (self.stride - 1).bit_length()
        rows = DZ * self.plane + DY
        registers[f.CELL_STEPS :] = [
            *(rows * self.stride + DX),
            *((rows << registers[f.ROW_SHIFT]) + DX),
        ]
        self._corners = np.empty((256, len(grid.shape)))
        self._jumps = self._goes_both_ways = False
        self._two_way = TwoWaySearch(self._prices, pins_ends=self._pins_ends)
        self.fit = TableFit(self._terrain, grid.height, self.plane, tiles.shape)
        self._shown: Costs | None = None
        self._painted = np.zeros((2, *tiles.shape), np.int64)
        self._stops_are_stale = np.ones(tiles.shape, np.bool_)
        self._cheapest, self._dearest = np.zeros((2, *tiles.shape), np.uint8)

    def buffers(self) -> list[Array]:
        """The arrays that it keeps alive, for counting memory."""
        return [*self.frontier, self._corners, *self._two_way.buffers(), *self.fit.tables.buffers()]

    def snapshot(self) -> Frontier:
        """Its frontier, with a terrain and registers that later versions do not change."""
        frontier = self.frontier
        return frontier._replace(
            terrain=frontier.terrain.copy(), registers=frontier.registers.copy()
        )

    def number(self, cell: Cell) -> int:
        """A cell's index in the bordered terrain."""
        x, row = cell
        return terrain.padded_row(row, self._height, self.plane) * self.stride + x + 1

    def is_blocked(self, cell: Cell) -> bool:
        """Whether a path may not pass through a cell's centre."""
        return bool(self._terrain.item(self.number(cell)) == BLOCKED)

    def is_open(self, cell: Cell) -> bool:
        """Whether neither the cell nor any of its neighbours is blocked."""
        return is_open(self.frontier.terrain, self.stride, self.plane, self.number(cell))

    def nearest_joined(
        self, components: Components, cell: Cell, point: Vector, reach: float
    ) -> Cell | None:
        """The cell nearest to a point in fractional cells, within reach, that is joined to one."""
        volume = self._bordered.reshape(-1, *self._bordered.shape[-2:])
        inset = point[0] + 1, point[1] + 1, point[2] + 1 if self.plane else 0.5
        apart, (x, y, z) = nearest_joined(volume, components, self.number(cell), inset, reach)
        return (x - 1, max(z - 1, 0) * self._height + y - 1) if apart < np.inf else None

    def cost_map(self) -> Array:
        """Each cell's value after inflation, without the border."""
        return self._bordered[(slice(1, -1),) * self._bordered.ndim] & np.uint8(SMOOTH - 1)

    @property
    def expansions(self) -> int:
        """How many cells the present or last search has expanded."""
        return int(self.frontier.registers.item(f.EXPANSIONS)) + self._two_way.other_expansions

    def show(self, costs: Costs, tables: Tables) -> None:
        """Become that map version, by painting only the tiles in which it differs from the last."""
        if self._shown is costs and self.fit.tables is tables:
            return
        self.frontier = self.frontier._replace(distances=tables.distances)
        stamps = np.array([costs.values.stamps, costs.levels.stamps])
        stale = (stamps != self._painted).any(axis=0)
        boxes = list(costs.values.boxes(stale))
        for box in boxes:
            terrain.paint(costs, box, self._terrain, self.plane, self._cheapest, self._dearest)
        # In a voxel map, the slices above and below a change are its neighbours too.
        scratch = np.empty((2, self.stride), np.uint8)
        shape = costs.values.base.shape
        for rows in (-self._height, 0, self._height) if self.plane and not stale.all() else (0,):
            for box in boxes:
                near = box._replace(y0=box.y0 + rows, y1=box.y1 + rows).grown(1, shape)
                terrain.mark_smooth(
                    near, self._terrain, self._height, self.plane, self._prices[0], scratch
                )
        self._stops_are_stale |= stale
        self.fit.update(tables, costs.values, stale, self.frontier.ranges)

        weights, registers = self.frontier.weights, self.frontier.registers
        registers[f.TABLES_WIDTH] = tables.width * self.fit.drift.is_usable
        registers[f.BY_CHEAPER] = 0 if self.fit.drift.cheaper else f.NONE
        dearest = int(self._dearest.max())
        cheapest = min(int(self._cheapest.min()), dearest)
        straight, diagonal, vertical, _, cubic = 2 * weights[cheapest::256]
        climb = vertical - straight
        registers[f.STRAIGHT_BOUND : f.CLIMB_BOUND + 1] = straight, diagonal, cubic - climb, climb
        is_uniform = bool(weights[cheapest] == weights[dearest])
        self._jumps = self._may_jump and is_uniform
        self._goes_both_ways = bool(self.plane and not (is_uniform or registers[f.TABLES_WIDTH]))
        # Buckets this much narrower than the dearest move keep second expansions rare.
        narrower = 4 if self._jumps else 10 if registers[f.TABLES_WIDTH] else 5
        self._bucket_bits = (
            2 * int(weights[DIAGONALS + dearest]) + int(climb)
        ).bit_length() - narrower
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
        bits, self._two_way.other_expansions = self._bucket_bits, 0
        ends = (self.number(first), self.number(last))
        while True:
            outcome, cost, expanded = _advance(
                self.frontier,
                self._jumps,
                bits,
                *ends,
                *self._prices,
                self._pins_ends,
                self._corners,
            )
            if outcome >= 0:
                return self._corners[outcome:], cost, expanded
            if not worth_going_on() or outcome == f.EXHAUSTED:
                return None
            if outcome == f.PAUSED and self._goes_both_ways:
                found = self._two_way.search(self.frontier, self._bucket_bits, ends, worth_going_on)
                return found and (*found, self.expansions)
            if outcome == f.NEEDS_ROOM:
                self.frontier = f.with_more_room(self.frontier)
            elif outcome == TOO_MANY_CORNERS:
                self._corners = np.tile(self._corners, (4, 1))
            bits = _RESUME


@kernel
def _advance(
    frontier: Frontier,
    jumps: bool,
    bucket_bits: int,
    start: int,
    goal: int,
    cost_weight: float,
    climb_cost: float,
    pins_ends: bool,
    corners: Array,
) -> tuple[int, float, int]:
    """Begin or resume a search, and trace its path once there is one: most need just one call."""
    budget = SLICE
    if bucket_bits != _RESUME:
        begin(frontier, bucket_bits, start, goal, False)
        budget = _FIRST_SLICE
    outcome = jump_points.search(frontier, budget) if jumps else astar.search(frontier, budget)
    cost = 0.0
    if outcome == f.EXHAUSTED and f.cost_of(frontier, frontier.registers[f.GOAL]) != f.UNREACHED:
        outcome, cost = trace(frontier, goal, cost_weight, climb_cost, corners)
        if pins_ends and outcome >= 0:
            outcome = pin_ends(frontier, corners, outcome) if outcome >= 2 else TOO_MANY_CORNERS
    return outcome, cost, frontier.registers[f.EXPANSIONS]
