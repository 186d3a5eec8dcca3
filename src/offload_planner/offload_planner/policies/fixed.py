"""Policies that learn nothing."""

from __future__ import annotations

from collections.abc import Sequence

from offload_core.place import LOCAL
from offload_planner.policies.policy import RACE, Choice, Situation, best_link
from offload_planner.trial import Trial


def only(place: str) -> Choice:
    return Choice(place, {place: 0.0})


def race(places: Sequence[str]) -> Choice:
    return Choice(RACE, dict.fromkeys([*places, LOCAL], 0.0)) if places else only(LOCAL)


class Fixed:
    """`local`, `cloud` (the server with the best link) or `race` (everywhere at once)."""

    def __init__(self, name: str) -> None:
        self.name = name

    def choose(self, situation: Situation) -> Choice:
        if self.name == RACE:
            return race([server.name for server in situation.servers])
        if self.name == LOCAL or not situation.servers:
            return only(LOCAL)
        return only(best_link(situation.servers).name)

    def learn(self, situation: Situation, choice: Choice, trials: Sequence[Trial]) -> None:
        pass
