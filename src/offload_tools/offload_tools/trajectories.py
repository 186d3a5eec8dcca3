"""A planned route's trajectory: its figures, and its CSV file."""

from __future__ import annotations

import itertools
import logging
from pathlib import Path

import numpy as np

from grid_planner import InvalidSetting, MotionSettings, plan_trajectory
from grid_planner.compiled import Array
from grid_planner.trajectory.spline import COLUMNS
from grid_planner.validator import Validator
from offload_planner.missions.planner import Mission

_RATE = 50  # rows a second
_SAVED = COLUMNS.index("yaw") + 1
_ROWS_AT_ONCE = 50_000
_FARTHEST_CELLS, _NEAREST_CELLS = 128, 4  # that clearance is looked for within
_log = logging.getLogger(__name__)


def figures(
    validator: Validator, mission: Mission, limits: MotionSettings, file: Path | None
) -> dict[str, float | None]:
    """The `duration` and `min_clearance` of a flight through a mission's waypoints.

    It saves the trajectory if there is a `file`. Without one, a flight that is too long to have a
    trajectory has no figures.
    """
    points = mission.route.points
    ends = itertools.accumulate(len(leg.answer.result.points) - 1 for leg in mission.legs)
    try:
        trajectory = plan_trajectory(validator, points, limits, through=list(ends)[:-1])
    except InvalidSetting as too_long:
        if file:
            raise
        _log.warning("There is no duration: %s", too_long)
        return {"duration": None, "min_clearance": None}
    if file:
        steps = np.arange(np.ceil(trajectory.duration * _RATE - 1e-9) + 1)
        with file.open("w") as stream:
            print(*COLUMNS[:_SAVED], sep=",", file=stream)
            for some in np.split(steps, range(_ROWS_AT_ONCE, len(steps), _ROWS_AT_ONCE)):
                rows = trajectory.sample(some / _RATE)[:, :_SAVED].round(9) + 0.0
                np.savetxt(stream, rows, "%.15g", ",")
    clearance = _least_clearance(validator, trajectory.points[:, : points.shape[1]])
    return {"duration": trajectory.duration, "min_clearance": clearance}


def _least_clearance(validator: Validator, points: Array) -> float:
    """A wide look is dear, so it is only widened while it finds nothing."""
    cells, size = _NEAREST_CELLS, validator.grid.resolution
    while (gap := validator.clearance(points, cells * size)) >= cells * size:
        if cells >= _FARTHEST_CELLS // (1 if validator.grid.flat else 4):
            break
        cells *= 2
    return gap
