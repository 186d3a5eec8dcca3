"""An immutable array of one byte a cell, whose versions share their common tiles."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel, pasted, signed

TILE_BITS = 6
TILE = 1 << TILE_BITS
# Every new version copies the patched tiles, so they are folded into the base at this many.
MAX_PATCHES = 512

_stamps = itertools.count(1)


class Box(NamedTuple):
    """Cells x0 <= x < x1, y0 <= y < y1."""

    x0: int
    y0: int
    x1: int
    y1: int

    def grown(self, margin: int, shape: tuple[int, ...]) -> Box:
        """The box with a margin all round, clipped to an array of that shape."""
        x0, y0 = max(self.x0 - margin, 0), max(self.y0 - margin, 0)
        return Box(x0, y0, min(self.x1 + margin, shape[1]), min(self.y1 + margin, shape[0]))

    def slices(self, x: int = 0, y: int = 0) -> tuple[slice, slice]:
        """Where it lies in an array whose first cell is (x, y)."""
        return slice(self.y0 - y, self.y1 - y), slice(self.x0 - x, self.x1 - x)


class Layer(NamedTuple):
    """A base array with some tiles replaced. Tiles of equal stamp have equal content."""

    base: Array
    slots: Array  # for each tile, its index in `patches`, or -1
    patches: Array
    stamps: Array

    @staticmethod
    def of(owned: Array) -> Layer:
        """Wrap a contiguous uint8 array that nobody else will write to."""
        tiles = tuple(-(-side // TILE) for side in owned.shape)
        no_patches = np.empty((0, TILE, TILE), np.uint8)
        return Layer(owned, np.full(tiles, -1, np.int32), no_patches, np.full(tiles, next(_stamps)))

    @property
    def whole(self) -> Box:
        """The box that holds every cell."""
        return Box(0, 0, self.base.shape[1], self.base.shape[0])

    def window(self, box: Box) -> Array:
        """A copy of those cells."""
        out = np.empty((box.y1 - box.y0, box.x1 - box.x0), np.uint8)
        _read_window(self, box.x0, box.y0, out)
        return out

    def dense(self) -> Array:
        """All cells, to be read only."""
        return self.window(self.whole) if len(self.patches) else self.base

    def patched(self, pieces: list[tuple[int, int, Array]]) -> Layer:
        """The version with each (x, y, cells) written. Unchanged tiles keep their stamp."""
        changed = np.zeros(self.slots.shape, np.bool_)
        for x, y, cells in pieces:
            _mark_changes(self, x, y, cells, changed)
        if not changed.any():
            return self
        stamps = np.where(changed, next(_stamps), self.stamps)
        fresh = changed & (self.slots < 0)
        count = len(self.patches) + np.count_nonzero(fresh)
        if count > min(MAX_PATCHES, self.slots.size // 4):
            base = self.window(self.whole)
            for x, y, cells in pieces:
                base[y : y + cells.shape[0], x : x + cells.shape[1]] = cells
            return Layer.of(base)._replace(stamps=stamps)
        slots = self.slots.copy()
        slots[fresh] = np.arange(len(self.patches), count)
        patches = np.empty((count, TILE, TILE), np.uint8)
        patches[: len(self.patches)] = self.patches
        for row, column in np.argwhere(fresh):
            tile = self.base[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE]
            patches[slots[row, column], : tile.shape[0], : tile.shape[1]] = tile
        layer = Layer(self.base, slots, patches, stamps)
        for x, y, cells in pieces:
            _write_patches(layer, x, y, cells)
        return layer

    def boxes(self, tiles: Array) -> Iterator[Box]:
        """Cover the marked tiles: one box for each run of them in a row."""
        bordered = np.zeros((len(tiles), tiles.shape[1] + 2), np.bool_)
        bordered[:, 1:-1] = tiles
        rows, edges = (TILE * at for at in np.nonzero(bordered[:, 1:] != bordered[:, :-1]))
        (height, width), runs = self.base.shape, np.column_stack([rows[::2], edges.reshape(-1, 2)])
        for y, first, last in runs.tolist():
            yield Box(first, y, min(last, width), min(y + TILE, height))


@inlined
def read(layer: Layer, x: int, y: int) -> int:
    """The value of one cell."""
    slot = layer.slots[y >> TILE_BITS, x >> TILE_BITS]
    if slot < 0:
        return signed(layer.base[y, x])
    return signed(layer.patches[slot, y & (TILE - 1), x & (TILE - 1)])


@pasted
def tile_row(layer: Layer, x: int, y: int, end: int) -> Array:
    """Row y from x up to `end` or the tile's edge, whichever comes first."""
    count = min(end - x, TILE - (x & (TILE - 1)))
    slot = layer.slots[y >> TILE_BITS, x >> TILE_BITS]
    row = layer.base[y] if slot < 0 else layer.patches[slot, y & (TILE - 1)]
    first = x if slot < 0 else x & (TILE - 1)
    return row[first : first + count]


@inlined
def copy(source: Array, target: Array) -> None:
    """Copy a row, without the temporary array that Numba's slice assignment allocates."""
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def _read_window(layer: Layer, x0: int, y0: int, out: Array) -> None:
    for row in range(out.shape[0]):
        done = 0
        while done < out.shape[1]:
            source = tile_row(layer, x0 + done, y0 + row, x0 + out.shape[1])
            copy(source, out[row][done:])
            done += len(source)


@kernel
def _mark_changes(layer: Layer, x0: int, y0: int, cells: Array, changed: Array) -> None:
    for row in range(cells.shape[0]):
        done = 0
        while done < cells.shape[1]:
            old = tile_row(layer, x0 + done, y0 + row, x0 + cells.shape[1])
            new = cells[row][done:]
            difference = np.uint8(0)
            for index in range(len(old)):
                difference = np.uint8(difference | (old[index] ^ new[index]))
            if difference:
                changed[(y0 + row) >> TILE_BITS, (x0 + done) >> TILE_BITS] = True
            done += len(old)


@kernel
def _write_patches(layer: Layer, x0: int, y0: int, cells: Array) -> None:
    for row in range(cells.shape[0]):
        done = 0
        while done < cells.shape[1]:
            target = tile_row(layer, x0 + done, y0 + row, x0 + cells.shape[1])
            if layer.slots[(y0 + row) >> TILE_BITS, (x0 + done) >> TILE_BITS] >= 0:
                copy(cells[row][done : done + len(target)], target)
            done += len(target)
