"""Makes a trajectory of a path, from whatever motion the drone has."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from grid_planner import errors
from grid_planner.trajectory import yaw
from grid_planner.trajectory.limits import STILL, Motion, MotionSettings, Window
from grid_planner.trajectory.seed import Lead, Path, joined
from grid_planner.trajectory.smoother import SPACING, Curve, Smoother
from grid_planner.trajectory.spline import Trajectory
from grid_planner.validator import Validator

_FARTHEST = 1e12
_AHEAD = math.radians(30)  # from straight on, within which the drone sees where it is going


def plan_trajectory(
    validator: Validator,
    points: npt.ArrayLike,
    limits: MotionSettings | None = None,
    start: Motion | None = None,
    *,
    through: Sequence[int] = (),
    final_yaw: float | None = None,
    turn_first: bool = True,
    may_overrun: bool = True,
    in_ground: float = 0.0,
) -> Trajectory:
    """A checked trajectory along a safe path, from `start` to rest at the path's end.

    Without a `start`, it begins at rest on the path. It passes the points whose indices are in
    `through`, and at the end turns to `final_yaw`. With `turn_first`, a drone at rest turns to face
    its way before it moves. One that is too fast to turn onto the path first brakes straight on, if
    it `may_overrun`. The first `in_ground` metres are flown as they are, unchecked.

    Raises `NoPath` if the path is not safe, and `CannotTurn` if the drone cannot get onto it.
    """
    given, limits = np.array(points, float), limits or MotionSettings()
    axes = (2, 3) if validator.grid.flat else (3,)
    if given.ndim != 2 or not len(given) or given.shape[1] not in axes:
        raise errors.InvalidSetting(f"a path is rows of {' or '.join(map(str, axes))} coordinates")
    lifted = np.zeros((len(given), 3))
    lifted[:, : given.shape[1]] = given
    start = _in_three_dimensions(start or Motion(tuple(lifted[0])))
    values = [np.abs(lifted).max(), *sum(start[:3], ()), start.yaw or 0, final_yaw or 0]
    if not all(abs(value) < _FARTHEST for value in values):
        raise errors.InvalidSetting("a path and the motion that it starts from must be finite")
    path = Path.of(lifted, through)
    heights = min(lifted[:, 2].min(), start.position[2]), max(lifted[:, 2].max(), start.position[2])
    smoother = Smoother(validator, limits, given.shape[1], in_ground, heights)
    lead = Lead.of(start, limits, smoother.window)
    braking = lead.speed**2 / (2 * limits.acceleration) + 1e-6
    runs = [(min(SPACING / 2, braking), False)]
    runs += [(braking / 2, False), (braking, True)] * (may_overrun and lead.speed > 0)
    for run, halts in runs:
        seed = joined(path, lead, run, SPACING, validator, given.shape[1], halts=halts)
        if (found := smoother.smooth(seed, lead)) is not None:
            is_at_rest = turn_first and not any(start.velocity)
            return _facing(found, smoother.window, limits, start.yaw, final_yaw, is_at_rest)
    if not in_ground and not smoother.is_safe(path.points):
        raise errors.NoPath("the path is not safe, so it has no trajectory")
    raise errors.CannotTurn("from its present motion, the drone has no safe way onto the path")


def _in_three_dimensions(start: Motion) -> Motion:
    vectors = ((*map(float, each), *STILL) for each in start[:3])
    position, velocity, acceleration = ((x, y, z) for x, y, z, *_ in vectors)
    return start._replace(position=position, velocity=velocity, acceleration=acceleration)


def _facing(
    curve: Curve,
    window: Window,
    limits: MotionSettings,
    first: float | None,
    final: float | None,
    turns_first: bool,
) -> Trajectory:
    """The trajectory, with its yaw, and the time at each end that turning takes."""
    step, rate = window.step, limits.yaw_rate
    control, along, needs = curve
    wanted = yaw.headings(control, step, rate)
    if first is None:
        first = float(wanted[0] if math.isfinite(wanted[0]) else final or 0.0)
    before = after = 0
    if rate and turns_first and math.isfinite(wanted[0]):
        before = max(math.ceil((abs(yaw.wrapped(wanted[0] - first)) - _AHEAD) / (rate * step)), 0)
        wanted = np.append(np.full(before, wanted[0]), wanted)
    yaws = yaw.followed(wanted, float(first), step, rate)
    if rate and final is not None:
        turn = yaw.wrapped(final - yaws[-1])
        after = math.ceil(abs(turn) / (rate * step))
        yaws = np.append(yaws, np.linspace(yaws[-1], yaws[-1] + turn, after + 1)[1:])
    if before or after:
        control = np.pad(control, ((before, after), (0, 0)), "edge")
        along, needs = (np.pad(each, (before, after), "edge") for each in (along, needs))
    return Trajectory(control, step, yaws, along, needs)
