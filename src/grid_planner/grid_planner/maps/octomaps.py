"""Reads OctoMap's binary trees. Its own binding takes seconds to list a large one's leaves.

Each inner node is two bytes, with two bits for each child, and its inner children follow it. A
child's number has a bit each for x, y and z.
"""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from grid_planner.compiled import Array, kernel
from grid_planner.errors import InvalidMap
from grid_planner.maps.grid import OCCUPIED, UNKNOWN, Grid, check_size

LARGEST_TREE_BYTES = 64 << 20
_FIRST_LINE = b"# Octomap OcTree binary file"
_DEPTH = 16
_MIDDLE = 1 << (_DEPTH - 1)  # the index of the voxel at 0 m
_FREE, _INNER = 1, 3  # 0 is unknown, and 2 occupied
_WHOLE, _CUT_SHORT, _DAMAGED = range(3)


def read_octomap(file: Path) -> Grid:
    """The map in an OctoMap `.bt` file."""
    with file.open("rb") as stream:
        header, _, data = stream.read(LARGEST_TREE_BYTES + 4096).partition(b"\ndata\n")
    resolution = re.search(rb"^res (\S+)", header, re.MULTILINE)
    if not header.startswith(_FIRST_LINE) or resolution is None:
        raise InvalidMap("expected an OctoMap binary tree")
    return grid_of_tree(data, float(resolution[1]))


def grid_of_tree(data: bytes, resolution: float) -> Grid:
    """The map in an OctoMap's binary stream.

    Pruned leaves are filled in, and unseen space is unknown.
    """
    if not 1e-6 <= resolution <= 1e6:
        raise InvalidMap(f"the tree's resolution is {resolution}")
    if len(data) > LARGEST_TREE_BYTES:
        raise InvalidMap(f"the tree is past the limit of {LARGEST_TREE_BYTES >> 20} MB")
    nodes, stack = np.frombuffer(data, "<u2", len(data) // 2), np.empty((8 * _DEPTH, 4), np.int64)
    least, most = box = np.array([[2 * _MIDDLE] * 3, [0] * 3])
    outcome = _walk(nodes, stack, box, np.empty((0, 0, 0), np.int8))
    if outcome != _WHOLE or not most.any():
        raise InvalidMap(
            "the tree is " + ("damaged" if outcome == _DAMAGED else "empty or cut short")
        )
    check_size(*(most - least).tolist())
    cells = np.full((most - least)[::-1], UNKNOWN, np.int8)
    _walk(nodes, stack, box, cells)
    return Grid(cells, resolution, ((least - _MIDDLE) * resolution).tolist())


@kernel
def _walk(nodes: Array, stack: Array, box: Array, cells: Array) -> int:
    """Widen the box to hold every leaf or, given cells for that box, fill the leaves in."""
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], unread = 0, 0, 0, _MIDDLE, 1
    for node in nodes:
        if unread == 0:
            return _DAMAGED
        unread -= 1
        x, y, z, side = stack[unread, 0], stack[unread, 1], stack[unread, 2], stack[unread, 3]
        for child in range(7, -1, -1):
            kind = node >> 2 * child & 3
            corner = x + side * (child & 1), y + side * (child >> 1 & 1), z + side * (child >> 2)
            if kind == _INNER:
                if side == 1:
                    return _DAMAGED
                stack[unread, 0], stack[unread, 1], stack[unread, 2] = corner
                stack[unread, 3], unread = side // 2, unread + 1
            elif kind and len(cells):
                p, q, r = corner[0] - box[0, 0], corner[1] - box[0, 1], corner[2] - box[0, 2]
                cells[r : r + side, q : q + side, p : p + side] = 0 if kind == _FREE else OCCUPIED
            elif kind:
                for axis, low in enumerate(corner):
                    box[0, axis], box[1, axis] = (
                        min(box[0, axis], low),
                        max(box[1, axis], low + side),
                    )
    return _CUT_SHORT if unread else _WHOLE
