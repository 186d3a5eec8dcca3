"""A planned route's trajectory: its figures, and its CSV file."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import msgspec
import numpy as np

from grid_planner import InvalidSetting
from grid_planner.compiled import Array
from grid_planner.trajectory.spline import COLUMNS
from grid_planner.validator import Validator
from offload_planner.missions.visits import Stretch

_RATE = 50  # rows a second
_SAVED = COLUMNS.index("yaw") + 1
_ROWS_AT_ONCE = 50_000
_FARTHEST_CELLS, _NEAREST_CELLS = 128, 4  # that clearance is looked for within
_log = logging.getLogger(__name__)


def figures(
    validator: Validator, stretches: Iterable[Stretch], axes: int, file: Path | None
) -> dict[str, float | None]:
    """The `duration` and `min_clearance` of a flight whose path has that many coordinates.

    It saves the trajectory if there is a `file`. Without one, a flight that is too long to have a
    trajectory has no figures.
    """
    try:
        flown = list(stretches)
    except InvalidSetting as too_long:
        if file:
            raise
        _log.warning("There is no duration: %s", too_long)
        return {"duration": None, "min_clearance": None}
    with file.open("w") if file else contextlib.nullcontext() as stream:
        if stream:
            _save(flown, stream)
    clearance = _least_clearance(validator, [each.trajectory.points[:, :axes] for each in flown])
    return {"duration": flown[-1].ended, "min_clearance": clearance}


def _save(stretches: list[Stretch], stream: TextIO) -> None:
    print(*COLUMNS[:_SAVED], sep=",", file=stream)
    first = 0
    for stretch in stretches:
        last = math.ceil(stretch.ended * _RATE - 1e-9) + (stretch is stretches[-1])
        for step in range(first, last, _ROWS_AT_ONCE):
            times = np.arange(step, min(step + _ROWS_AT_ONCE, last)) / _RATE
            rows = stretch.trajectory.sample(times - stretch.began)[:, :_SAVED]
            rows[:, 0] = times
            # JSON's encoder writes numbers many times as fast as NumPy does.
            text = msgspec.json.encode((rows.round(9) + 0.0).tolist())[2:-2]
            print(text.replace(b"],[", b"\n").decode(), file=stream)
        first = last


def _least_clearance(validator: Validator, paths: list[Array]) -> float:
    """A wide look is dear, so it is only widened while it finds nothing."""
    cells, size = _NEAREST_CELLS, validator.grid.resolution
    while (gap := min(validator.clearance(each, cells * size) for each in paths)) >= cells * size:
        if cells >= _FARTHEST_CELLS // (1 if validator.grid.flat else 4):
            break
        cells *= 2
    return gap
