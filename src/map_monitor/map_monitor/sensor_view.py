"""How far one sensor can see in each direction, as the six faces of a cube round it.

A cloud does not say where its sensor looked and found nothing. So the view is learned: it is the
directions from which a return has ever come, and the narrow gaps between those.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel
from grid_planner.maps.lines import Vector

SIDE = 97  # bins across a face, about 1° each; odd, so that a level plane runs through their middle
_WIDEST_GAP = 12  # bins between two beams
_WIDEST_WINDOW = 8
_LONGEST_BLIND = 1.0  # metres; a sensor may be blind this near, until it shows otherwise
_NO_RETURN = 1e-3  # metres; many drivers put a missing return at the sensor itself

# What the newest cloud says of a place.
OUT_OF_VIEW, HIDDEN, UNSEEN, SEEN_THROUGH = range(4)


class SensorView(NamedTuple):
    """What one sensor has shown of each direction round it."""

    beams: Array  # [face, row, column]: whether a return has ever come from there
    returns: Array  # the nearest in the newest cloud, or infinity
    sight: Array  # how far the newest cloud shows it clear; 0 where the sensor does not look
    span: Array  # the nearest and the farthest that it can see

    @staticmethod
    def blank() -> SensorView:
        """The view of a sensor that has seen nothing."""
        shape = 6, SIDE, SIDE
        images = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        return SensorView(np.zeros(shape, np.bool_), *images, np.array([_LONGEST_BLIND, 0.0]))

    def is_all_round(self) -> bool:
        """Whether returns have come from both ways along two of its axes."""
        return bool(self.beams.any(axis=(1, 2)).reshape(3, 2).all(axis=1).sum() >= 2)


@inlined
def moved(transform: Array, point: Vector) -> Vector:
    """A point after a 4 × 4 transform."""
    x, y, z = point
    return (
        transform[0, 0] * x + transform[0, 1] * y + transform[0, 2] * z + transform[0, 3],
        transform[1, 0] * x + transform[1, 1] * y + transform[1, 2] * z + transform[1, 3],
        transform[2, 0] * x + transform[2, 1] * y + transform[2, 2] * z + transform[2, 3],
    )


@inlined
def _bin(point: Vector) -> tuple[int, int, int, float]:
    """A direction's face, row and column, and the point's depth along that face's axis."""
    x, y, z = point
    if abs(x) >= abs(y) and abs(x) >= abs(z):
        face, depth, across, up = int(x < 0), abs(x), y, z
    elif abs(y) >= abs(z):
        face, depth, across, up = 2 + int(y < 0), abs(y), x, z
    else:
        face, depth, across, up = 4 + int(z < 0), abs(z), x, y
    scale = SIDE / 2 / depth
    row, column = int((up + depth) * scale), int((across + depth) * scale)
    return face, min(row, SIDE - 1), min(column, SIDE - 1), depth


@inlined
def is_return(point: Vector) -> bool:
    """Whether a point, in its sensor's frame, is a real return."""
    return _NO_RETURN**2 < point[0] ** 2 + point[1] ** 2 + point[2] ** 2 < 1e18


@inlined
def _fill_gaps(line: Array) -> None:
    """Between two beams, the sensor sees as far as the one that is stopped sooner."""
    last = -SIDE
    for index in range(SIDE):
        if line[index] > 0:
            if 1 < index - last <= _WIDEST_GAP + 1:
                line[last + 1 : index] = min(line[last], line[index])
            last = index


@kernel
def look(view: SensorView, points: Array, to_sensor: Array) -> None:
    """Take in a cloud, whose points that transform brings into the sensor's frame."""
    beams, returns, sight, span = view
    returns[:] = np.inf
    nearest, farthest = span[0], span[1]
    for index in range(len(points)):
        point = moved(to_sensor, (points[index, 0], points[index, 1], points[index, 2]))
        if is_return(point):
            face, row, column, _ = _bin(point)
            metres = math.sqrt(point[0] ** 2 + point[1] ** 2 + point[2] ** 2)
            returns[face, row, column] = min(returns[face, row, column], metres)
            beams[face, row, column] = True
            nearest, farthest = min(nearest, metres), max(farthest, metres)
    span[0], span[1] = nearest, farthest
    for face in range(6):
        looks = False
        for row in range(SIDE):
            beams_in_row = 0
            for column in range(SIDE):
                beam = beams[face, row, column]
                sight[face, row, column] = returns[face, row, column] if beam else np.float32(0)
                beams_in_row += beam
            if beams_in_row:
                looks = True
                _fill_gaps(sight[face, row])
        for column in range(SIDE if looks else 0):
            _fill_gaps(sight[face, :, column])


@inlined
def verdict(view: SensorView, point: Vector, size: float) -> int:
    """What the newest cloud says of a cube of that side, at a point in the sensor's frame."""
    metres = math.sqrt(point[0] ** 2 + point[1] ** 2 + point[2] ** 2)
    if not _NO_RETURN < metres <= view.span[1] + size:
        return OUT_OF_VIEW
    face, row, column, depth = _bin(point)
    if 0 < view.sight[face, row, column] <= metres + 1.5 * size:  # as most are
        return HIDDEN
    window = min(math.ceil(size / 2 / depth * SIDE / 2), _WIDEST_WINDOW)
    found = OUT_OF_VIEW
    for y in range(max(row - window, 0), min(row + window + 1, SIDE)):
        for x in range(max(column - window, 0), min(column + window + 1, SIDE)):
            sight = view.sight[face, y, x]
            if sight > metres + 1.5 * size:
                found = max(found, SEEN_THROUGH if view.returns[face, y, x] < np.inf else UNSEEN)
            elif sight > 0:
                return HIDDEN
    return OUT_OF_VIEW if found == UNSEEN and metres < view.span[0] - size else found
