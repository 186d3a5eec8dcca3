"""aZb partitioning: the ways to cut a task into a few parts, each a multiple of a resolution."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from grid_planner.compiled import Array


def _ways(units: int, parts: int, largest: int) -> Iterator[tuple[int, ...]]:
    if units == 0 or parts == 0:
        yield from [(0,) * parts] * (units == 0)
        return
    for first in range(min(units, largest), 0, -1):
        yield from ((first, *rest) for rest in _ways(units - first, parts - 1, first))


@functools.lru_cache(maxsize=256)
def partitions(size: float, resolution: float, most_parts: int) -> Array:
    """The ways to split a count into parts.

    A row for each, fewest parts first: sizes in falling order, then zeros.

    What is left over after the last whole unit goes to the first part.
    """
    units = max(int(size / resolution + 1e-9), 1)
    rows = np.array(sorted(_ways(units, most_parts, units), key=np.count_nonzero)) * float(
        resolution
    )
    rows[:, 0] += size - units * resolution
    return rows
