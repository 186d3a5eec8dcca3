"""Plans a command's waypoints: in their order or the best, in one flight or in sorties."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from grid_planner import MotionSettings
from grid_planner.compiled import Array
from grid_planner.validator import Validator
from offload_planner.missions.planner import Mission, MissionPlanner
from offload_planner.missions.sorties import Sorties
from offload_planner.missions.visits import Stretch, Visit, stretches


class Wishes(NamedTuple):
    """What is asked of a tour."""

    reorder: bool
    round_trip: bool
    budget: float  # seconds for each sortie; 0 is no limit
    limits: MotionSettings
    deadline: float
    urgent: bool


class Sortie(NamedTuple):
    """One flight."""

    order: list[int]  # indices of the user's waypoints
    visits: list[Visit]  # in that order
    mission: Mission
    endurance: float = 0.0  # seconds, that it is estimated to use up

    def stretches(self, validator: Validator, limits: MotionSettings) -> Iterator[Stretch]:
        """Its trajectories."""
        legs = [leg.answer.result.points for leg in self.mission.legs]
        return stretches(validator, self.visits, legs, limits)


def plan_tour(
    missions: MissionPlanner, validator: Validator, visits: Sequence[Visit], wishes: Wishes
) -> tuple[list[int], list[Sortie]]:
    """The order of the waypoints, and the flights that make it up."""

    def plan(order: Sequence[int]) -> Mission:
        return missions.plan([visits[n].point for n in order], wishes.deadline, wishes.urgent)

    ends_at_home = len(visits) > 2 and visits[-1].point == visits[0].point
    adds_home = bool(wishes.round_trip or wishes.budget) and not ends_at_home
    order, home = list(range(len(visits))), [0] * adds_home
    if wishes.reorder:
        points = [visits[index].point for index in order + home]
        order = missions.order(points, wishes.deadline, wishes.urgent)[: len(visits)]
    whole = plan(order + home)
    if not wishes.budget:
        return order, [Sortie(order + home, _at(visits, order + home), whole)]
    legs = dict(zip(itertools.pairwise(order + home), whole.legs, strict=True))

    def leg(one: int, other: int) -> Array:
        if (one, other) not in legs:
            legs[one, other] = plan([one, other]).legs[0]
        return legs[one, other].answer.result.points

    splitter = Sorties(validator, visits, leg, wishes.limits)
    return order, [
        Sortie(
            *(some, _at(splitter.visits, some)),
            Mission([legs[pair] for pair in itertools.pairwise(some)]),
            splitter.seconds(some),
        )
        for some in splitter.split(order[1 : len(order) - ends_at_home], wishes.budget)
    ]


def one_after_another(
    sorties: Sequence[Sortie], validator: Validator, limits: MotionSettings
) -> Iterator[Stretch]:
    """Their trajectories, with no time for changing batteries."""
    began = 0.0
    for sortie in sorties:
        for stretch in sortie.stretches(validator, limits):
            yield (last := stretch._replace(began=began + stretch.began))
        began = last.ended


def stops_of(sorties: Sequence[Sortie]) -> list[dict[str, Any]]:
    """Each waypoint as it is come to, with its index among all the sorties' points."""
    order = [sorties[0].order[0], *(n for each in sorties for n in each.order[1:])]
    visits = [sorties[0].visits[0], *(visit for each in sorties for visit in each.visits[1:])]
    points = Mission([leg for each in sorties for leg in each.mission.legs]).stops
    return [
        {"waypoint": index, "point": point, "name": v.name, "yaw": v.yaw, "dwell": v.dwell}
        for index, point, v in zip(order, points, visits, strict=True)
    ]


def _at(visits: Sequence[Visit], order: Sequence[int]) -> list[Visit]:
    """Coming back to the first is no reason to stay there again."""
    return [
        visits[n] if n or not at else visits[0]._replace(dwell=0.0) for at, n in enumerate(order)
    ]
