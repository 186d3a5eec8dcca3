"""The one protocol of everything that chooses where to plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

import msgspec

from map_monitor.effort import Effort
from map_monitor.keeper import MapState
from offload_core.place import Request, ServerStatus
from offload_planner.objective import Objective
from offload_planner.prediction.predictor import Forecast
from offload_planner.trial import Trial

RACE = "race"


class Situation(msgspec.Struct, frozen=True):
    map: MapState
    request: Request
    servers: Sequence[ServerStatus]  # those that may take the request
    objective: Objective

    @property
    def depth(self) -> float:
        """Predicted, in cells."""
        return self.map.predicted_depth(self.request)


class Choice(msgspec.Struct, frozen=True):
    """The first valid answer wins. The drone steps in by itself when every server has failed."""

    favourite: str  # a place, or RACE
    starts: Mapping[str, float]  # seconds after which each place starts, if there is no answer yet
    predictions: Mapping[str, Forecast] = {}
    sample_seconds: float = 0.0  # search locally this long at once, only to measure the drone
    watched: str | None = None  # a server that may finish even if it loses, to be measured
    effort: Effort | None = None


class Policy(Protocol):
    name: str

    def choose(self, situation: Situation) -> Choice:
        """On the request's path: it must be quick, and safe across threads."""

    def learn(self, situation: Situation, choice: Choice, trials: Sequence[Trial]) -> None:
        """After the answer has been given, and every trial has ended."""


def best_link(servers: Sequence[ServerStatus]) -> ServerStatus:
    return min(servers, key=lambda server: (-server.mos, server.rtt_ms))
