"""The one protocol of everything that chooses where to plan."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from map_monitor.keeper import MapState
from offload_core.backend import Request, ServerStatus
from offload_planner.attempt import Attempt
from offload_planner.objective import Objective

RACE = "race"


@dataclass(frozen=True)
class Situation:
    """All that a policy is told of one request."""

    map: MapState
    request: Request
    servers: Sequence[ServerStatus]  # those that may take the request
    objective: Objective
    statuses: Sequence[ServerStatus] = ()  # of every server, for the log

    @functools.cached_property
    def depth(self) -> float:
        """The paper's prediction of the path's length, in cells."""
        return self.map.predicted_depth(*self.request.job.ends)


class Start(NamedTuple):
    """When to start one backend, if the request has no answer by then."""

    backend: str
    after: float = 0.0  # seconds; it is brought forward when another backend fails
    give_up_after: float = math.inf  # seconds of running, unless a later start renews it
    may_finish: bool = False  # even once another backend has answered


class Choice(NamedTuple):
    """Where to run a request. The first answer that passes its check wins."""

    preferred: str  # a backend, or RACE
    starts: Sequence[Start]
    predictions: Mapping[str, tuple[float, float]] = {}  # seconds and stddev, for the log


class Policy(Protocol):
    """Chooses backends for requests, and learns from how they did."""

    name: str

    def choose(self, situation: Situation) -> Choice:
        """Where to run a request. It must be quick, and safe across threads."""

    def learn(self, situation: Situation, choice: Choice, attempts: Sequence[Attempt]) -> None:
        """Take note of a request's attempts, once they have all ended."""


def best_link(servers: Sequence[ServerStatus]) -> ServerStatus:
    """The server with the highest MOS, and then the lowest RTT."""
    return min(servers, key=lambda server: (-server.mos, server.rtt_ms))
