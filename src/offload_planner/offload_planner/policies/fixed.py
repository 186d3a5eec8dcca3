"""Policies that learn nothing."""

from __future__ import annotations

from collections.abc import Sequence

from offload_core.backend import LOCAL
from offload_planner.attempt import Attempt
from offload_planner.policies.policy import RACE, Choice, Situation, Start, best_link


def only(backend: str) -> Choice:
    """The choice of one backend, with no hedge."""
    return Choice(backend, [Start(backend)])


def race(backends: Sequence[str]) -> Choice:
    """The choice of those servers and the drone, all at once."""
    return Choice(RACE, [*map(Start, (*backends, LOCAL))]) if backends else only(LOCAL)


class Fixed:
    """A policy that always chooses alike.

    `local`, `cloud` (the server with the best link) or `race` (everywhere at once).
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def choose(self, situation: Situation) -> Choice:
        """The backends that its name says, or the drone if there is no server."""
        if self.name == RACE:
            return race([server.name for server in situation.servers])
        if self.name == LOCAL or not situation.servers:
            return only(LOCAL)
        return only(best_link(situation.servers).name)

    def learn(self, situation: Situation, choice: Choice, attempts: Sequence[Attempt]) -> None:
        """Ignore the attempts."""
