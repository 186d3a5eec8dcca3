"""The offloading paper's policies: a classifier on predicted depth and MOS.

scikit-learn trains them. They predict from exported numbers, which is many times quicker, and
keeps pickles out of the model file.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from offload_core.backend import LOCAL
from offload_planner import stored
from offload_planner.attempt import Attempt
from offload_planner.policies.fixed import only, race
from offload_planner.policies.policy import RACE, Choice, Situation, best_link

FILE_NAME = "classifiers.json"
NEIGHBOURS = 3
ROWS_TO_TRAIN = 40
Row = tuple[float, float, bool]  # predicted depth, MOS, and whether the server was quicker
_Scale = Annotated[float, msgspec.Meta(gt=0)]
_log = logging.getLogger(__name__)


class Fit(msgspec.Struct, frozen=True):
    """How the two features are scaled, and the logistic model on them."""

    means: tuple[float, float]
    scales: tuple[_Scale, _Scale]
    weights: tuple[float, float]
    bias: float


class Training(msgspec.Struct, frozen=True):
    """What `classifiers.json` holds: the labelled rows, and their fit."""

    version: Literal[1]
    rows: list[Row]
    fit: Fit | None = None


def pipeline(name: str, neighbours: int = NEIGHBOURS) -> Any:
    """An untrained scikit-learn model. Depth dwarfs MOS, so both are scaled."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = KNeighborsClassifier(neighbours) if name == "knn" else LogisticRegression(C=100)
    return make_pipeline(StandardScaler(), model)


def train(rows: Sequence[Row]) -> Training:
    """Fit the scaling and the logistic model to labelled rows."""
    table = np.array(rows, float)
    logistic = pipeline("logistic")
    scaler = logistic[0].fit(table[:, :2])
    labels = table[:, 2]
    weights, bias = [0.0, 0.0], 2 * labels[0] - 1  # for rows that all say the same
    if labels.min() != labels.max():
        model = logistic.fit(table[:, :2], labels)[-1]
        weights = model.coef_[0].tolist()
        bias = model.intercept_[0]
    fit = scaler.mean_.tolist(), scaler.scale_.tolist(), weights, float(bias)
    return Training(
        1, list(rows), msgspec.convert(dict(zip(Fit.__struct_fields__, fit, strict=True)), Fit)
    )


class Classifier:
    """Chooses the drone or a server as the offloading paper does.

    `knn` or `logistic`. Until it has a model, it races, and records which side was quicker.
    """

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._file = name, folder / FILE_NAME
        self._lock = threading.Lock()
        self._adopt(stored.load(self._file, Training) or Training(1, []))

    def choose(self, situation: Situation) -> Choice:
        """The side that the model expects to be quicker, or a race if there is no model."""
        if not situation.servers:
            return only(LOCAL)
        server = best_link(situation.servers)
        if self._training.fit is None:
            return race([server.name])
        return only(server.name if self.offloads(situation.depth, server.mos) else LOCAL)

    def offloads(self, depth: float, mos: float) -> bool:
        """Whether the model sends a request of that depth over a link of that MOS."""
        fit = self._training.fit
        assert fit is not None
        x, y = (depth - fit.means[0]) / fit.scales[0], (mos - fit.means[1]) / fit.scales[1]
        if self.name == "logistic":
            return x * fit.weights[0] + y * fit.weights[1] + fit.bias > 0
        nearest = np.abs(self._points - complex(x, y)).argsort(kind="stable")[:NEIGHBOURS]
        return bool(self._labels[nearest].sum() * 2 > len(nearest))

    def learn(self, situation: Situation, choice: Choice, attempts: Sequence[Attempt]) -> None:
        """Label a race by its winner, and train once there are enough rows."""
        finished = [attempt for attempt in attempts if attempt.answer]
        if choice.preferred != RACE or not finished:
            return
        server = best_link(situation.servers)
        first = min(finished, key=lambda attempt: attempt.ended)
        if server.unsynced_bytes:  # the race says nothing of the two inputs then
            return
        with self._lock:
            if self._training.fit is None:
                rows = [*self._training.rows, (situation.depth, server.mos, first.backend != LOCAL)]
                self._adopt(train(rows) if len(rows) >= ROWS_TO_TRAIN else Training(1, rows))
                stored.save(self._file, self._training)
                if self._training.fit is not None:
                    _log.info("Trained %s on %d races", self.name, len(rows))

    def _adopt(self, training: Training) -> None:
        if training.fit is not None:
            table = np.array(training.rows, float).reshape(-1, 3)
            scaled = (table[:, :2] - training.fit.means) / training.fit.scales
            self._points, self._labels = scaled[:, 0] + 1j * scaled[:, 1], table[:, 2]
        self._training = training
