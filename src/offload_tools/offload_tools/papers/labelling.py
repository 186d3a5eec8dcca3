"""Training rows for the paper's classifiers, and how well they fit."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from grid_planner.compiled import Array
from map_monitor.depth import DepthModel
from offload_core.backend import LOCAL, Request
from offload_core.jobs import PathJob
from offload_planner.assembly import Assembly
from offload_planner.dispatcher import Target
from offload_planner.policies import classifiers
from offload_planner.policies.policy import best_link

FOLDS = 5
_TIMEOUT = 60.0


class Sample(NamedTuple):
    """One request, timed on the drone and on a server."""

    straight: float  # cells
    length: float
    occupancy: float
    mos: float
    local_seconds: float
    remote_seconds: float


def sample(system: Assembly, start: Sequence[float], goal: Sequence[float]) -> Sample:
    """Time one request on each side in turn, so that neither slows the other."""
    server = best_link(system.pool.statuses())
    state = system.maps.current()
    times = []
    for target in (Target(LOCAL), Target(server.tier, server.name)):
        began = time.monotonic()
        request = Request(PathJob(start, goal), began + _TIMEOUT)
        route = system.dispatcher.run(request, target=target).answer.result
        times.append(time.monotonic() - began)
    cell = state.planner.grid.resolution
    return Sample(
        math.dist(start, goal) / cell, route.length / cell, state.occupancy, server.mos, *times
    )


def rows_of(samples: Sequence[Sample], model: DepthModel) -> list[classifiers.Row]:
    """The training rows: predicted depth, MOS, and whether the server was quicker."""
    return [
        (model.predict(s.straight, s.occupancy), s.mos, s.remote_seconds < s.local_seconds)
        for s in samples
    ]


def cross_validate(
    name: str, rows: Sequence[classifiers.Row], neighbours: int = classifiers.NEIGHBOURS
) -> Array:
    """The confusion matrix: what was quicker by what was predicted, the drone first."""
    table = np.array(rows, float)
    inputs = table[:, :2]
    labels = table[:, 2].astype(int)
    counts = np.bincount(labels, minlength=2)
    guesses = np.full(len(labels), counts.argmax())  # all that so few examples can teach
    if counts.min() >= FOLDS:
        folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
        guesses = cross_val_predict(
            classifiers.pipeline(name, neighbours), inputs, labels, cv=folds
        )
    return confusion_matrix(labels, guesses, labels=[0, 1])


def accuracy(confusion: Array) -> float:
    """The share of a confusion matrix that was predicted right."""
    return float(confusion.trace() / confusion.sum())


def balanced_accuracy(confusion: Array) -> float:
    """The mean, over the classes that occur, of the share that was predicted right."""
    occurs = confusion.sum(axis=1) > 0
    return float((confusion.diagonal()[occurs] / confusion.sum(axis=1)[occurs]).mean())
