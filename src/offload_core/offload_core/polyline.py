"""How far along a path the drone is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from grid_planner.compiled import Array


class Progress:
    """It only moves forward, so a path that passes near itself is still flown in order."""

    def __init__(self, points: Array) -> None:
        self.points = points
        self._steps = np.diff(points, axis=0)
        self._lengths = np.linalg.norm(self._steps, axis=1)
        self._along = np.concatenate([[0.0], np.cumsum(self._lengths)])
        self.segment, self.point, self._done = 0, points[0], 0.0

    @property
    def left(self) -> float:
        """Metres."""
        return float(self._along[-1] - self._done)

    def advance(self, position: Sequence[float]) -> None:
        """Move to the nearest point among those that the drone can have reached since."""
        reach = self._done + 2 * float(np.linalg.norm(position - self.point))
        first = self.segment
        last = min(
            max(int(np.searchsorted(self._along, reach, "right")), first + 1), len(self._steps)
        )
        starts, steps = self.points[first:last], self._steps[first:last]
        lengths = np.maximum(self._lengths[first:last], 1e-12)
        along = self._along[first:last]
        metres = ((position - starts) * steps).sum(axis=1) / lengths
        metres = np.clip(
            metres, np.maximum(self._done - along, 0), np.minimum(reach - along, lengths)
        )
        nearest = starts + steps * (metres / lengths)[:, None]
        # A path that doubles back is as near on its way back; the way out comes first.
        apart = np.linalg.norm(nearest - position, axis=1)
        best = int(np.argmax(apart <= apart.min() + 1e-9))
        self.segment = first + best
        self.point = nearest[best]
        self._done = along[best] + metres[best]

    def remaining(self) -> Array:
        return np.vstack([self.point, self.points[self.segment + 1 :]])


def densified(points: Array, spacing: float) -> Array:
    """The same path with its corners kept, and no gap longer than `spacing`."""
    steps = np.ceil(np.linalg.norm(np.diff(points, axis=0), axis=1) / spacing).astype(int).clip(1)
    corners = np.concatenate([[0], np.cumsum(steps)])
    return np.column_stack(
        [np.interp(np.arange(corners[-1] + 1), corners, axis) for axis in points.T]
    )
