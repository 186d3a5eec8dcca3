"""A drone's whole planning side, without ROS."""

from __future__ import annotations

import contextlib
import functools

from grid_planner import Grid, PlannerSettings
from map_monitor.keeper import MapKeeper
from mos_monitor.fleet import Fleet
from offload_core import work_queue
from offload_core.settings import DecisionSettings, LinkSettings
from offload_planner.dispatcher import Dispatcher
from offload_planner.missions.planner import MissionPlanner
from offload_planner.policies import make_policy
from offload_planner.prediction.predictor import Predictor


class Standalone:
    def __init__(
        self,
        grid: Grid,
        planning: PlannerSettings,
        link: LinkSettings,
        deciding: DecisionSettings,
        search: work_queue.Search = work_queue.search,
    ) -> None:
        with contextlib.ExitStack() as stack:
            self.fleet = stack.enter_context(contextlib.closing(Fleet(link)))
            self.maps = MapKeeper(planning)
            self.maps.listen(lambda state: self.fleet.follow(state.planner))
            self.maps.set(grid)
            local = work_queue.WorkQueue(deciding.local_workers, search)
            stack.callback(local.close)
            self.predictor = stack.enter_context(
                contextlib.closing(Predictor(deciding.state_folder()))
            )
            policy = make_policy(deciding.policy, self.predictor, deciding.state_folder())
            self.dispatcher = Dispatcher(self.maps, local, self.fleet, policy, deciding.patience)
            stack.callback(self.dispatcher.close)
            self._stack = stack.pop_all()
            self._deciding = deciding

    @functools.cached_property
    def missions(self) -> MissionPlanner:
        made = MissionPlanner(self.dispatcher, self.predictor, self._deciding)
        return self._stack.enter_context(contextlib.closing(made))

    def close(self) -> None:
        self._stack.close()
