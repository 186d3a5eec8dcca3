"""The action `plan_mission`: from a goal message, through the mission planner, to a result."""

from __future__ import annotations

import math
import time
from concurrent.futures import Future
from typing import Any

from offload_interfaces.action import PlanMission

from grid_planner import PlanningError
from grid_planner.compiled import Array
from offload_core.cancellation import Cancellation
from offload_core.codes import LegFailed
from offload_core.futures import mapped
from offload_core.ros import messages
from offload_core.ros.action_server import Feedback
from offload_core.ros.workers import Workers
from offload_flight.goal import Leg
from offload_planner.flight_paths import leg_of
from offload_planner.missions.planner import MissionPlanner, check_count
from offload_planner.nodes.requests import PathActions, Planned, deadline_of, failure, from_start

MAX_MISSIONS = 16
_FEEDBACK_SECONDS = 0.1


class MissionAction:
    """Serves `plan_mission`."""

    def __init__(self, paths: PathActions, missions: MissionPlanner) -> None:
        self._paths, self._missions = paths, missions
        self.workers = Workers(MAX_MISSIONS, "missions")

    def begin(self, goal: PlanMission.Goal, cancel: Cancellation, tell: Feedback) -> Future[Any]:
        """Start on a goal."""
        began = time.monotonic()
        planned = self.workers.submit(lambda: self.plan(goal, began, cancel, tell), cancel)
        if goal.follow:
            flight = self._paths.flying()
            legs = mapped(planned, lambda done: _legs(done, time.monotonic() - began))

            order = mapped(planned, lambda done: done.order) if goal.reorder else None
            flight.follow(
                goal.waypoints, legs, cancel, urgent=goal.urgent, first_is_start=True, ordered=order
            )
        return mapped(planned, lambda done: self._result(done, began), lambda e: _failure(e, began))

    def plan(
        self,
        goal: PlanMission.Goal,
        began: float,
        cancel: Cancellation,
        tell: Feedback = lambda _feedback: None,
    ) -> Planned:
        """Plan a goal that came at `began`. Blocks, and raises a `PlanningError` if it fails."""
        check_count(len(goal.waypoints))
        deadline = deadline_of(began, goal.timeout or self._paths.settings.mission_timeout)
        state, poses = self._paths.dispatcher.maps.current(deadline, cancel), self._paths.poses
        found = [poses.in_frame(each, state.frame) for each in goal.waypoints]
        start, *ends = map(messages.point_of, found)
        order = list(range(len(found)))
        if goal.reorder:
            top = self._paths.flying().take_off(state, start, ends) if goal.follow else start
            is_closed = ends[-1] == start
            order = self._missions.order(
                [top, *ends], deadline, goal.urgent, cancel, keeps_last=is_closed
            )
            found, ends = [found[n] for n in order], [ends[n - 1] for n in order[1:]]
        top = self._paths.flying().take_off(state, start, ends) if goal.follow else start
        feedback, told = PlanMission.Feedback(legs=len(ends)), -math.inf

        def on_progress(count: int, first: Array | None) -> None:
            nonlocal told
            if first is not None:
                leg = Planned(
                    state.frame, from_start(start, first), found[1].orientation, ends[0], []
                )
                feedback.first_leg = leg.path(poses)
            if first is not None or time.monotonic() > told + _FEEDBACK_SECONDS:
                feedback.legs_planned, told = count, time.monotonic()
                tell(feedback)

        mission = self._missions.plan([top, *ends], deadline, goal.urgent, cancel, on_progress)
        points = from_start(start, mission.route.points)
        _, *inner, last = mission.stops
        stops = [0, *(index + len(points) - 1 - last for index in (*inner, last))]
        legs = list(mission.legs)
        return Planned(state.frame, points, found[-1].orientation, ends[-1], legs, order, stops)

    def _result(self, planned: Planned, began: float) -> PlanMission.Result:
        return PlanMission.Result(
            path=planned.path(self._paths.poses),
            cost=sum(leg.answer.result.cost for leg in planned.legs),
            planned_by=[leg.planned_by for leg in planned.legs],
            planning_time=messages.duration(time.monotonic() - began),
            order=planned.order,
            stops=planned.stops,
        )


def _failure(error: PlanningError, began: float) -> PlanMission.Result:
    result = failure(PlanMission.Result, error, began)
    result.failed_leg = error.leg if isinstance(error, LegFailed) else -1
    return result


def _legs(planned: Planned, seconds: float) -> list[Leg]:
    """The first, to the mission's start, has no length: the drone may be there already."""
    legs = [leg_of(outcome, seconds) for outcome in planned.legs]
    return [legs[0]._replace(points=[legs[0].points[0]] * 2), *legs]
