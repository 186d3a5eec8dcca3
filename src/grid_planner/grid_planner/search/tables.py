"""Distances from landmarks, and the lower bounds that they give by the triangle inequality.

After Goldberg and Harrelson, "Computing the Shortest Path: A* Search Meets Graph Theory", 2005.

Tables hold on every version of a map that is nowhere cheaper than their `basis`. Where it is, a
path either keeps off those places, so that the bound holds, or costs at least the way to them and
the way on from them. The tables bound both of those too, so searches stay exact on any version.
"""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass

import msgspec
import numpy as np

from grid_planner import lanes
from grid_planner.compiled import Array, inlined, kernel, signed, unsigned
from grid_planner.errors import InvalidSetting
from grid_planner.lanes import LANES
from grid_planner.maps.clearance import BLOCKED
from grid_planner.maps.layer import TILE, TILE_BITS, Box
from grid_planner.search.moves import SMOOTH
from grid_planner.search.terrain import padded_row

WIDTHS = 32, 16, 8, 4, 2  # numbers for each cell, by the memory that there is
WIDEST = WIDTHS[0]
FARTHEST = np.iinfo(np.uint32).max
# Where each range lies in an array of ranges: the least for each landmark, and then the most.
GOAL, CHEAPER = 0, 2 * WIDEST
KEY_BYTES = 8
_CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Tables:
    """What `Planner.prepare` makes. Any planner with the same `tables_key` may use them."""

    key: bytes
    width: int
    distances: Array  # `width` numbers for each cell; all 0 where the basis is blocked
    basis: Array  # the bordered terrain that they were made on; for a site, see `span_landmarks`

    @staticmethod
    def blank(key: bytes, width: int, cells: int, basis: Array) -> Tables:
        """Zeroed tables, whose rows lie on cache lines, and which may be read in whole lanes."""
        count = cells * width + WIDEST
        spare = np.zeros(count + _CACHE_LINE, np.uint32)
        return Tables(key, width, spare[-spare.ctypes.data % _CACHE_LINE // 4 :][:count], basis)

    @property
    def cells(self) -> int:
        """How many they have distances for."""
        return (len(self.distances) - WIDEST) // self.width

    def buffers(self) -> list[Array]:
        """The arrays that they keep alive, for counting memory."""
        return [self.distances, self.basis]


NO_TABLES = Tables(b"", 0, np.empty(0, np.uint32), np.empty(0, np.uint8))


@dataclass(frozen=True)
class Allowance:
    """How much of the machine preparing may take."""

    memory: float = 0  # bytes, at its peak; 0 is half of the machine's
    threads: int = 0  # 0 is one for each core

    def shared_out(
        self, cells: int, fixed_bytes: int, flood_bytes: int, widest: int = WIDEST
    ) -> tuple[int, int]:
        """The widest tables that fit, and then the most threads. Raises if none fit."""
        for width in WIDTHS[WIDTHS.index(widest) :]:
            least = 4 * width * cells + fixed_bytes + flood_bytes
            if (spare := (self.memory or half_of_memory()) - least) >= 0:
                return width, int(min(self.threads or all_cores(), width, 1 + spare / flood_bytes))
        raise InvalidSetting(f"preparing this map needs at least {(least >> 20) + 1:,} MB")


def all_cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0))


def half_of_memory() -> int:
    """In bytes, of this machine."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


def key_for(*parts: object) -> bytes:
    """A name for all that must be alike for two planners to share tables."""
    return hashlib.sha256(msgspec.msgpack.encode(parts)).digest()[:KEY_BYTES]


def open_ranges() -> Array:
    """Ranges that bound nothing. Lanes beyond the tables' width always stay so."""
    return np.tile(np.repeat(np.array([0, FARTHEST], np.uint32), WIDEST), 2)


@inlined
def _outside(distances: Array, first: int, ranges: Array, at: int) -> lanes.Lanes:
    here = lanes.load(distances, first)
    nearest = lanes.least(lanes.most(here, lanes.load(ranges, at)), lanes.load(ranges, at + WIDEST))
    return lanes.apart(here, nearest)


@inlined
def gap_to(distances: Array, width: int, cell: int, ranges: Array, at: int) -> int:
    """The most by which a cell's distances lie outside a range: no way between is cheaper."""
    gaps = _outside(distances, cell * width, ranges, at)
    if width > LANES:
        gaps = lanes.most(gaps, _outside(distances, cell * width + LANES, ranges, at + LANES))
    return int(lanes.largest(gaps))


@kernel
def compare(
    terrain: Array, basis: Array, box: Box, rows: tuple[int, int], cheaper: Array, dearer: Array
) -> None:
    """Count, in each tile of a run, the cells that cost less than on the basis, and more.

    `rows` is the map's height and its `plane`.
    """
    for x in range(box.x0, box.x1, TILE):
        less = more = 0
        for y in range(box.y0, box.y1):
            row, end = padded_row(y, rows[0], rows[1]), min(x + TILE, box.x1) + 1
            now, then = terrain[row][x + 1 : end], basis[row][x + 1 : end]
            for index in range(len(now)):
                one, other = (
                    np.uint8(now[index] & (SMOOTH - 1)),
                    np.uint8(then[index] & (SMOOTH - 1)),
                )
                less, more = less + signed(one < other), more + signed(one > other)
        tile = box.y0 >> TILE_BITS, x >> TILE_BITS
        cheaper[tile], dearer[tile] = less, more


@kernel
def widen_to_cheaper(
    terrain: Array,
    basis: Array,
    box: Box,
    rows: tuple[int, int],
    distances: Array,
    width: int,
    ranges: Array,
) -> None:
    """Make the range CHEAPER hold each cell of a box that costs less, and its neighbours."""
    slices = 1 if rows[1] else 0
    for y in range(box.y0, box.y1):
        row = padded_row(y, rows[0], rows[1])
        for x in range(box.x0 + 1, box.x1 + 1):
            if terrain[row, x] & (SMOOTH - 1) >= basis[row, x] & (SMOOTH - 1):
                continue
            for dz in range(-slices, slices + 1):
                for near in range(row + dz * rows[1] - 1, row + dz * rows[1] + 2):
                    for beside in range(x - 1, x + 2):
                        if basis[near, beside] != BLOCKED:
                            _widen(distances, width, near * basis.shape[1] + beside, ranges)


@inlined
def _widen(distances: Array, width: int, cell: int, ranges: Array) -> None:
    for lane in range(0, width, LANES):
        here, low = lanes.load(distances, cell * width + lane), CHEAPER + lane
        lanes.store(ranges, low, lanes.least(lanes.load(ranges, low), here))
        lanes.store(ranges, low + WIDEST, lanes.most(lanes.load(ranges, low + WIDEST), here))


@inlined
def gap_to_cheaper(distances: Array, width: int, cell: int, ranges: Array) -> int:
    """`gap_to` the places that have got cheaper, of which a cell with no distances is one."""
    if distances[unsigned(cell * width)] == 0:
        return 0
    return gap_to(distances, width, cell, ranges, CHEAPER)
