"""One map version, encoded as its difference from another, or from nothing.

The older version is first laid on the new one's frame, so a map that grew or moved its origin
costs only what is new in it.
"""

from __future__ import annotations

import math
from typing import Annotated

import msgspec
import numpy as np
import zstandard

from cloud_bridge import wire
from grid_planner import Grid, InvalidMap, Site
from grid_planner.maps.grid import LONGEST_SIDE, OCCUPIED, UNKNOWN, check_size
from grid_planner.maps.layer import TILE, Box
from grid_planner.sites import site_files

_SAME = 128  # in place of a cell that did not change; no cell has this value
_Side = Annotated[int, msgspec.Meta(ge=0, le=LONGEST_SIDE)]
_Shift = Annotated[int, msgspec.Meta(ge=-LONGEST_SIDE, le=LONGEST_SIDE)]


class Change(wire.Message, frozen=True):
    """A map's geometry, and the boxes of cells in which it differs from its `base`."""

    base: wire.MapHash | None
    shape: Annotated[tuple[_Side, ...], msgspec.Meta(min_length=2, max_length=3)]
    resolution: float
    origin: tuple[float, float, float]
    yaw: float
    shift: tuple[_Shift, _Shift, _Shift]  # where the base's first cell lies in the new map
    boxes: bytes  # rows of x0, y0, x1, y1 as little-endian uint32
    cells: bytes  # of each box in turn, compressed
    site: bytes = b""  # a site has this instead, in its own encoding


_DECODER = msgspec.msgpack.Decoder(Change)


def encode(grid: Grid, base: Grid | None) -> bytes:
    """The message that turns `base` into `grid`; with no base, it holds the whole map."""
    frame = (grid.shape, grid.resolution, grid.origin, grid.yaw)
    if isinstance(grid, Site):
        name = base.content_hash if base and grid.shares_ground_with(base) else None
        frame = ((grid.height, grid.width), *frame[1:])
        return wire.encode(Change(name, *frame, (0, 0, 0), b"", b"", site_files.encode(grid, base)))
    shift = _shift(grid, base)
    change = Change(base.content_hash if base else None, *frame, shift, b"", b"")
    canvas = _canvas(change, base)
    before, after = canvas.layer, grid.following(canvas).layer
    boxes, pieces = [], []
    for box in after.boxes(before.stamps != after.stamps):
        cells = after.window(box)
        same = cells == before.window(box)
        rows, columns = np.flatnonzero(~same.all(axis=1)), np.flatnonzero(~same.all(axis=0))
        if len(rows):
            x, y = box.x0, box.y0
            tight = Box(x + columns[0], y + rows[0], x + columns[-1] + 1, y + rows[-1] + 1)
            np.putmask(cells, same, _SAME)
            boxes.append(tight)
            pieces.append(cells[tight.slices(x, y)].tobytes())
    packed = np.array(boxes, "<u4").tobytes()
    compressed = zstandard.compress(b"".join(pieces), 6)
    return wire.encode(msgspec.structs.replace(change, boxes=packed, cells=compressed))


def decode(data: bytes) -> Change:
    """Read an encoded change, leaving its cells compressed. Raises if it is malformed."""
    change = wire.decode(data, _DECODER, wire.LARGEST_CHANGE_BYTES)
    check_size(*change.shape[::-1])
    return change


def apply(change: Change, base: Grid | None) -> Grid:
    """The version that a change makes of its base. It inflates no more than the map's size."""
    if change.site:
        site = site_files.decode(change.site, base)
        if site.shape[1:] != change.shape:
            raise InvalidMap("a site is not of the size that its change gave")
        return site
    rows = math.prod(change.shape[:-1])
    width = change.shape[-1]
    most_boxes = (width // TILE + 1) * (rows // TILE + 1)
    if len(change.boxes) % 16 or len(change.boxes) > 16 * most_boxes:
        raise InvalidMap("a map change has a malformed list of boxes")
    boxes = [Box(*row) for row in np.frombuffer(change.boxes, "<u4").reshape(-1, 4).tolist()]
    if not all(b.x0 < b.x1 <= width and b.y0 < b.y1 <= rows for b in boxes):
        raise InvalidMap("a map change reaches outside its map")
    if sum((b.x1 - b.x0) * (b.y1 - b.y0) for b in boxes) > width * rows:
        raise InvalidMap("a map change has more cells than its map")
    canvas, patches = _canvas(change, base), []
    try:
        reader = zstandard.ZstdDecompressor().stream_reader(change.cells)
        for box in boxes:
            cells = canvas.layer.window(box)
            sent = np.frombuffer(reader.read(cells.size), np.uint8).reshape(cells.shape)
            np.copyto(cells, sent, where=sent != _SAME)
            patches.append((box.x0, box.y0, cells))
            if not UNKNOWN <= cells.view(np.int8).min() <= cells.view(np.int8).max() <= OCCUPIED:
                raise ValueError
    except (zstandard.ZstdError, ValueError):
        raise InvalidMap("the cells of a map change are cut short or damaged") from None
    return canvas.with_layer(canvas.layer.patched(patches))


def _shift(grid: Grid, base: Grid | None) -> tuple[int, int, int]:
    x, y, z = np.clip(grid.to_voxels((base or grid).origin), -LONGEST_SIDE, LONGEST_SIDE)
    return round(x), round(y), round(z)


def _canvas(change: Change, base: Grid | None) -> Grid:
    """The base on the new frame, and unknown wherever it does not reach."""
    base = None if isinstance(base, Site) else base
    if base and base.geometry == (
        *change.shape[::-1],
        change.resolution,
        *change.origin,
        change.yaw,
    ):
        return base
    cells = np.full(change.shape, UNKNOWN, np.int8)
    if base and len(base.shape) == cells.ndim:
        shift = np.array(change.shift[: cells.ndim][::-1])
        low = np.maximum(shift, 0)
        high = np.minimum(shift + base.shape, cells.shape)
        if (low < high).all():
            old = base.layer.dense().view(np.int8).reshape(base.shape)
            cells[tuple(map(slice, low, high))] = old[tuple(map(slice, low - shift, high - shift))]
    return Grid(cells, change.resolution, change.origin, change.yaw)
