"""Puts a drone's planning side together. The ROS nodes and the commands both use it."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path

from cloud_bridge.client.pool import ServerPool
from cloud_bridge.settings import LinkSettings
from grid_planner import Grid, PlannerSettings
from map_monitor import depth
from map_monitor.keeper import MapKeeper
from map_monitor.live_view import LiveView
from mos_monitor.meter import LinkMeter
from mos_monitor.settings import MeterSettings
from offload_core import work_queue
from offload_core.backend import Backend, Servers
from offload_planner import stored
from offload_planner.dispatcher import Dispatcher
from offload_planner.executor import Executor
from offload_planner.missions import assignment
from offload_planner.missions.planner import MissionPlanner
from offload_planner.policies import make_policy
from offload_planner.prediction.predictor import Predictor
from offload_planner.settings import DecisionSettings


def measured_pool(link: LinkSettings, settings: MeterSettings | None = None) -> ServerPool:
    """Connect to a drone's servers, and measure the link to each."""
    return ServerPool(link, lambda server: LinkMeter(server, settings or MeterSettings()))


class Assembly(contextlib.ExitStack):
    """The map, the backends, the executor and the dispatcher, from now until it is closed.

    It holds the search and the links itself, unless `local` and `servers` are given.
    """

    def __init__(
        self,
        planning: PlannerSettings,
        link: LinkSettings,
        deciding: DecisionSettings,
        run: work_queue.Runner = work_queue.run_job,
        *,
        folder: Path | None = None,
        metering: MeterSettings | None = None,
        local: Backend | None = None,
        servers: Servers | None = None,
    ) -> None:
        super().__init__()
        self._deciding = deciding
        self._folder = folder = folder or deciding.state_folder()
        with contextlib.ExitStack() as stack:
            self.maps = MapKeeper(planning, stored.load(folder / depth.FILE_NAME, depth.DepthModel))
            self.pool = measured_pool(LinkSettings() if servers else link, metering)
            stack.callback(self.pool.close)
            if self.pool.statuses():
                stack.enter_context(
                    contextlib.closing(LiveView(self.maps, self.pool.follow))
                ).start()
            if local is None:
                local = work_queue.WorkQueue(deciding.local_workers, run)
                stack.callback(local.close)
            self.predictor = stack.enter_context(contextlib.closing(Predictor(folder)))
            self.executor = Executor(local, servers or self.pool)
            stack.callback(self.executor.close)
            policy = make_policy(deciding.policy, self.predictor, folder)
            self.dispatcher = Dispatcher(self.maps, self.executor, policy, deciding.patience)
            self.push(stack.pop_all())

    def set_policy(self, name: str) -> None:
        """Decide by that policy from the next request on. It raises if that cannot be made."""
        if name != self.dispatcher.policy.name:
            self.dispatcher.policy = make_policy(name, self.predictor, self._folder)

    def with_map(self, grid: Grid) -> Assembly:
        """Give it a map, and return it."""
        self.maps.set(grid)
        return self

    @functools.cached_property
    def missions(self) -> MissionPlanner:
        """The mission planner. The first use loads its solver, which takes a moment."""
        assignment.warm_up()
        return MissionPlanner(self.dispatcher, self.predictor, self._deciding)
