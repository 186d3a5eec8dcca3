"""A trajectory: where to be, how to move and which way to face, against time."""

from __future__ import annotations

import math

import numpy as np
import numpy.typing as npt

from grid_planner.compiled import Array, brief_kernel
from grid_planner.maps.lines import Vector
from grid_planner.trajectory.limits import Motion

COLUMNS = ("t", "x", "y", "z", "vx", "vy", "vz", "ax", "ay", "az", "yaw", "yaw_rate")


def at_knots(control: Array) -> Array:
    """The values of a uniform cubic B-spline at its knots."""
    return control[1:-1] + ((control[2:] - control[1:-1]) - (control[1:-1] - control[:-2])) / 6


class Trajectory:
    """A uniform cubic B-spline that ends at rest. Its arrays have a row for each knot."""

    def __init__(
        self, control: Array, step: float, yaws: Array, along: Array, needs: Array
    ) -> None:
        self._control, self._yaws = np.ascontiguousarray(control), yaws
        self.step = step
        """Seconds between knots."""
        self.points = at_knots(self._control)
        """Positions in metres. The trajectory is within a few millimetres of the lines between."""
        self.along = along
        """The metres along its path that each stands for."""
        self.needs = needs
        """The clearance that the line from each to the next was found to keep."""
        self.duration = step * (len(yaws) - 1)
        """Seconds."""

    def at(self, seconds: float) -> Motion:
        """The motion at that time, or at the end that it lies beyond."""
        return motion_of(self.sample([seconds])[0].tolist())

    def sample(self, times: npt.ArrayLike) -> Array:
        """A row of `COLUMNS` for each time. Yaw is continuous, so it may pass ±π."""
        wanted = np.asarray(times, float)
        rows = np.empty((len(wanted), len(COLUMNS)))
        rows[:, 0] = wanted
        _evaluate(self._control, self._yaws, self.step, rows)
        return rows

    def every(self, seconds: float) -> Array:
        """Rows at that interval, from the start until it has ended."""
        return self.sample(seconds * np.arange(math.ceil(self.duration / seconds - 1e-9) + 1))


def motion_of(row: list[float]) -> Motion:
    """One row of `COLUMNS`, as a `Motion`."""
    position, velocity, acceleration = (_vector(row, first) for first in (1, 4, 7))
    return Motion(position, velocity, acceleration, row[10], row[11])


def _vector(row: list[float], first: int) -> Vector:
    return row[first], row[first + 1], row[first + 2]


@brief_kernel
def _evaluate(control: Array, yaws: Array, step: float, rows: Array) -> None:
    last = len(yaws) - 1
    for row in rows:
        place = min(max(row[0] / step, 0.0), last) if row[0] == row[0] else 0.0
        knot = min(int(place), last - 1)
        share = place - knot
        for axis in range(3):
            before, here = control[knot, axis], control[knot + 1, axis]
            after, beyond = control[knot + 2, axis], control[knot + 3, axis]
            slope, bend = (after - before) / 2, (after - here) - (here - before)
            twist = (beyond - after) - (after - here) - bend
            rise = share * (slope + share * (bend / 2 + share * twist / 6))
            row[1 + axis] = here + bend / 6 + rise
            row[4 + axis] = (slope + share * (bend + share * twist / 2)) / step
            row[7 + axis] = (bend + share * twist) / step**2
        turn = yaws[knot + 1] - yaws[knot]
        row[10], row[11] = yaws[knot] + share * turn, turn / step * (place < last)
