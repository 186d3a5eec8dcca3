"""A mission's stops, and what flying through them takes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from grid_planner import Motion, MotionSettings, Trajectory, plan_trajectory
from grid_planner.compiled import Array
from grid_planner.validator import Validator


class Visit(NamedTuple):
    """One of the user's waypoints."""

    point: tuple[float, ...]
    name: str = ""
    yaw: float | None = None  # radians, anticlockwise from x
    dwell: float = 0.0  # seconds
    row: str = ""  # where in its file it stands

    @property
    def halts(self) -> bool:
        """Whether the drone stops there, rather than passing through."""
        return self.yaw is not None or self.dwell > 0

    @property
    def label(self) -> str:
        """How messages refer to it."""
        return f"{self.row} ({self.name})" if self.name else self.row


class Stretch(NamedTuple):
    """A flight from rest to rest, which begins `began` seconds into the mission."""

    trajectory: Trajectory
    began: float
    dwell: float  # at its end

    @property
    def ended(self) -> float:
        """When the drone may go on."""
        return self.began + self.trajectory.duration + self.dwell


def stretches(
    validator: Validator, visits: Sequence[Visit], legs: Sequence[Array], limits: MotionSettings
) -> Iterator[Stretch]:
    """The flight along the legs between some visits. It raises if that would be too long."""
    halts = [n for n, visit in enumerate(visits[1:], 1) if visit.halts or n == len(legs)]
    began, yaw = visits[0].dwell, visits[0].yaw
    for first, last in itertools.pairwise([0, *halts]):
        points = np.vstack([legs[first][:1], *(leg[1:] for leg in legs[first:last])])
        through = list(itertools.accumulate(len(leg) - 1 for leg in legs[first : last - 1]))
        start, end = Motion(tuple(points[0]), yaw=yaw), visits[last]
        made = plan_trajectory(validator, points, limits, start, through=through, final_yaw=end.yaw)
        yield (stretch := Stretch(made, began, end.dwell))
        began, yaw = stretch.ended, made.at(made.duration).yaw
