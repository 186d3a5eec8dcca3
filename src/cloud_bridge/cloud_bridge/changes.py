"""One map version, encoded as its difference from another, or from nothing.

The older version is first laid on the new one's frame, so a map that grew or moved its origin
costs only what is new in it.
"""

from __future__ import annotations

from typing import Annotated

import msgspec
import numpy as np
import zstandard

from cloud_bridge import wire
from grid_planner import Grid, InvalidMap
from grid_planner.grid import LONGEST_SIDE, UNKNOWN, check_size
from grid_planner.layer import TILE, Box

_SAME = 128  # in place of a cell that did not change; no cell has this value
_Side = Annotated[int, msgspec.Meta(ge=0, le=LONGEST_SIDE)]
_Shift = Annotated[int, msgspec.Meta(ge=-LONGEST_SIDE, le=LONGEST_SIDE)]


class Change(wire.Message, frozen=True):
    base: wire.MapName | None
    width: _Side
    height: _Side
    resolution: float
    origin: tuple[float, float, float]
    yaw: float
    shift: tuple[_Shift, _Shift]  # where the base's first cell lies in the new map
    boxes: bytes  # rows of x0, y0, x1, y1 as little-endian uint16
    cells: bytes  # of each box in turn, compressed


_DECODER = msgspec.msgpack.Decoder(Change)


def encode(grid: Grid, base: Grid | None) -> bytes:
    frame = (grid.width, grid.height, grid.resolution, grid.origin, grid.yaw)
    shift = _shift(grid, base)
    change = Change(base.name if base else None, *frame, shift, b"", b"")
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
    packed, compressed = np.array(boxes, "<u2").tobytes(), zstandard.compress(b"".join(pieces), 6)
    return wire.encode(msgspec.structs.replace(change, boxes=packed, cells=compressed))


def decode(data: bytes) -> Change:
    change = wire.decode(data, _DECODER, wire.LARGEST_CHANGE_BYTES)
    check_size(change.width, change.height)
    return change


def apply(change: Change, base: Grid | None) -> Grid:
    """The new version. It decompresses no more than the map's own size."""
    most_boxes = (change.width // TILE + 1) * (change.height // TILE + 1)
    if len(change.boxes) % 8 or len(change.boxes) > 8 * most_boxes:
        raise InvalidMap("a map change has a malformed list of boxes")
    boxes = [Box(*row) for row in np.frombuffer(change.boxes, "<u2").reshape(-1, 4).tolist()]
    if not all(b.x0 < b.x1 <= change.width and b.y0 < b.y1 <= change.height for b in boxes):
        raise InvalidMap("a map change reaches outside its map")
    if sum((b.x1 - b.x0) * (b.y1 - b.y0) for b in boxes) > change.width * change.height:
        raise InvalidMap("a map change has more cells than its map")
    canvas, patches = _canvas(change, base), []
    try:
        reader = zstandard.ZstdDecompressor().stream_reader(change.cells)
        for box in boxes:
            cells = canvas.layer.window(box)
            sent = np.frombuffer(reader.read(cells.size), np.uint8).reshape(cells.shape)
            np.copyto(cells, sent, where=sent != _SAME)
            patches.append((cells.view(np.int8), (box.x0, box.y0)))
    except (zstandard.ZstdError, ValueError):
        raise InvalidMap("the cells of a map change are cut short or damaged") from None
    return canvas.patched(patches)


def _shift(grid: Grid, base: Grid | None) -> tuple[int, int]:
    if base is None:
        return 0, 0
    x, y = np.clip(grid.to_cells(*base.origin[:2]), -LONGEST_SIDE, LONGEST_SIDE)
    return round(x), round(y)


def _canvas(change: Change, base: Grid | None) -> Grid:
    """The base on the new frame, and unknown wherever it does not reach."""
    geometry = (change.width, change.height, change.resolution, *change.origin, change.yaw)
    if base is not None and base.geometry == geometry:
        return base
    cells = np.full((change.height, change.width), UNKNOWN, np.int8)
    if base is not None:
        x, y = change.shift
        box = Box(x, y, x + base.width, y + base.height).grown(0, cells.shape)
        if box.x0 < box.x1 and box.y0 < box.y1:
            cells[box.slices()] = base.layer.dense().view(np.int8)[box.slices(x, y)]
    return Grid(cells, change.resolution, change.origin, change.yaw)
