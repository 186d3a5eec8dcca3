"""Which way the drone faces along a trajectory."""

from __future__ import annotations

import math

import numpy as np

from grid_planner.compiled import Array, inlined, kernel, shared

_SLOWEST, _STEEPEST = 0.01, 0.1  # m/s over the ground, and for each m/s of climb, with a heading


@shared
def wrapped(angle: float) -> float:
    """The same direction, from −π to π."""
    return angle - math.tau * math.floor(angle / math.tau + 0.5)


@inlined
def _toward(angle: float, target: float, most: float) -> float:
    return angle + min(max(target - angle, -most), most)


@kernel
def _face_ahead(control: Array, step: float, most: float, yaws: Array, scratch: Array) -> None:
    """Fill in each knot's heading, turning at most `most` between two; NaN if it goes nowhere."""
    heading, waiting = np.nan, 0
    for knot in range(len(yaws)):
        x, y = control[knot + 2, 0] - control[knot, 0], control[knot + 2, 1] - control[knot, 1]
        rise = abs(control[knot + 2, 2] - control[knot, 2])
        if math.hypot(x, y) > max(_SLOWEST * 2 * step, _STEEPEST * rise):
            way = math.atan2(y, x)
            heading = way if math.isnan(heading) else heading + wrapped(way - heading)
            yaws[waiting : knot + 1] = heading
            waiting = knot + 1
    yaws[waiting:] = heading
    # A turn that is too sharp is begun as much early as it is ended late.
    scratch[-1] = late = early = heading
    for knot in range(len(yaws) - 1, -1, -1):
        scratch[knot] = early = _toward(early, yaws[knot], most)
    late = yaws[0]
    for knot in range(len(yaws)):
        late = _toward(late, yaws[knot], most)
        yaws[knot] = (late + scratch[knot]) / 2


@kernel
def _follow(yaw: float, most: float, yaws: Array) -> None:
    for knot in range(len(yaws)):
        ahead = yaw if knot == 0 or math.isnan(yaws[knot]) else yaw + wrapped(yaws[knot] - yaw)
        yaws[knot] = yaw = _toward(yaw, ahead, most)


def headings(control: Array, step: float, rate: float) -> Array:
    """For each knot of a spline, the way that it is going, as nearly as `rate` allows."""
    yaws, scratch = np.empty((2, len(control) - 2))
    _face_ahead(control, step, rate * step, yaws, scratch)
    return yaws


def followed(wanted: Array, first: float, step: float, rate: float) -> Array:
    """The yaws of a drone that turns from `first` toward each of those. They are not wrapped."""
    yaws = wanted.copy()
    _follow(first, rate * step, yaws)
    return yaws
