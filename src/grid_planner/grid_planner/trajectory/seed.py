"""The nodes that smoothing begins with: a path, and the way onto it from a drone's motion."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array
from grid_planner.trajectory.limits import Motion, MotionSettings, Window
from grid_planner.validator import Validator

NEAR_WAYPOINT = 0.12  # metres within which one is passed
_SAME_PLACE = 1e-9  # metres
_UPRIGHT = 1e-6


class Path(NamedTuple):
    """A path in three dimensions, in which no two points in a row are the same."""

    points: Array
    along: Array
    waypoints: Array  # whether each must be passed through
    stops: Array  # whether the drone stands there
    rigid: Array  # whether the line that leads to it must stay as it is

    @staticmethod
    def of(points: Array, through: Sequence[int]) -> Path:
        """A climb that it begins with, and a descent that ends it, are flown straight."""
        moves = np.diff(points, axis=0)
        lengths = np.sqrt((moves**2).sum(axis=1))
        kept = np.concatenate([[True], lengths > _SAME_PLACE])
        along = np.concatenate([[0.0], np.cumsum(lengths)])[kept]
        waypoints, stops, rigid = np.zeros((3, len(along)), bool)
        if len(through):
            waypoints[np.cumsum(kept)[list(through)] - 1] = True
        points = points[kept]
        for end, top, line in ((0, 1, 1), (-1, -2, -1)) if len(points) > 2 else ():
            if math.dist(points[end, :2], points[top, :2]) < _UPRIGHT:
                stops[top] = rigid[line] = True
        return Path(points, along, waypoints, stops, rigid)

    @property
    def pinned(self) -> Array:
        """Which points must not move."""
        pinned = self.waypoints | self.stops | self.rigid
        pinned[:-1] |= self.rigid[1:]
        pinned[0] = pinned[-1] = True
        return pinned

    def at(self, along: Array | float) -> Array:
        """The points at those distances."""
        return np.array([np.interp(along, self.along, axis) for axis in self.points.T]).T


class Lead(NamedTuple):
    """The motion that the moving average has already seen as a trajectory begins."""

    history: Array  # positions, one for each step, up to the first that is free to choose
    velocity: Array  # at that one
    speed: float

    @staticmethod
    def of(start: Motion, limits: MotionSettings, window: Window) -> Lead:
        """One of even acceleration, eased if that would pass a limit or turn the drone round."""
        velocity, acceleration = np.array(start.velocity), np.array(start.acceleration)
        if not velocity.any():
            return Lead(np.tile(start.position, (window.knots + 2, 1)), velocity, 0.0)
        acceleration *= min(1.0, limits.acceleration / (math.hypot(*acceleration) or 1.0))
        ahead = velocity + window.lag * acceleration
        ahead[2] = min(ahead[2], max(limits.climb_rate, velocity[2]))
        ahead[2] = max(ahead[2], min(-limits.descent_rate, velocity[2]))
        top = max(limits.speed, math.hypot(*velocity))
        ahead *= min(1.0, top / (math.hypot(*ahead) or 1.0)) * (ahead @ velocity > 0)
        acceleration = (ahead - velocity) / window.lag
        times = window.step * np.arange(-window.knots - 1, 1)[:, None] + window.lag
        history = start.position + velocity * times + acceleration * (times**2 / 2 - window.shift)
        return Lead(history, ahead, math.hypot(*ahead))


def joined(
    path: Path,
    lead: Lead,
    run: float,
    spacing: float,
    validator: Validator,
    columns: int,
    *,
    halts: bool,
) -> Path:
    """The path from the end of the lead, by way of `run` metres straight on.

    If it `halts`, the drone stops at the end of those.
    """
    first, here = lead.history[0], lead.history[-1]
    if not lead.speed and math.dist(here, path.points[0]) <= _SAME_PLACE:
        return path
    points = [here, here + lead.velocity * run / lead.speed] if lead.speed else [here]
    apart = math.dist(points[-1], path.points[0])
    tried = np.linspace(0.0, min(2 * apart, path.along[-1]), 33)
    gaps = np.sqrt(((path.at(tried) - points[-1]) ** 2).sum(axis=1))
    nearest, aside = tried[gaps.argmin()], gaps.min()
    joint = min(nearest + spacing + 2 * aside, path.along[-1])
    for index in np.flatnonzero((path.waypoints | path.stops) & (path.along < joint)):
        is_passed = least_distance(np.array([first, *points]), path.points[index]) < NEAR_WAYPOINT
        if path.stops[index] or not is_passed:
            joint = path.along[index]
            break
    for along in (joint, min(joint, nearest), 0.0):
        if validator.allows(points[-1][:columns], path.at(along)[:columns]):
            break
    rest = np.searchsorted(path.along, along - _SAME_PLACE)
    reached = min(nearest, along)
    places, rigid = [max(reached - run, 0.0), reached][-len(points) :], [True] * len(points)
    if path.along[rest] > along + _SAME_PLACE:
        points, places, rigid = (
            [*points, path.at(along)],
            [*places, along],
            [*rigid, path.rigid[rest]],
        )
    waypoints, stops = np.zeros((2, len(points)), bool)
    stops[1:2] = halts
    before = points, places, waypoints, stops, rigid
    whole = [np.concatenate([one, other[rest:]]) for one, other in zip(before, path, strict=True)]
    is_new = np.append(True, np.abs(np.diff(whole[0], axis=0)).sum(axis=1) > _SAME_PLACE)
    return Path(*(each[is_new] for each in whole))


def divided(path: Path, spacing: float) -> Path:
    """The same path, with no line longer than `spacing`."""
    moves = np.diff(path.points, axis=0)
    counts = np.ceil(np.sqrt((moves**2).sum(axis=1)) / spacing).astype(np.int64)
    corners = np.concatenate([[0], np.cumsum(counts)])
    nodes = np.arange(corners[-1] + 1)
    points = np.empty((len(nodes), 3))
    for axis in range(3):
        points[:, axis] = np.interp(nodes, corners, path.points[:, axis])
    waypoints, stops, rigid = np.zeros((3, len(nodes)), bool)
    waypoints[corners], stops[corners] = path.waypoints, path.stops
    rigid[1:] = path.rigid[1:].repeat(counts)
    along = np.interp(nodes, corners, path.along)
    return Path(points, along, waypoints, stops, rigid)


def least_distance(points: Array, target: Array) -> float:
    """The metres from a path to a point."""
    starts, moves = points[:-1] - target, np.diff(points, axis=0)
    shares = np.clip(-(starts * moves).sum(axis=1) / ((moves**2).sum(axis=1) + 1e-300), 0, 1)
    return math.sqrt(((starts + shares[:, None] * moves) ** 2).sum(axis=1).min())
