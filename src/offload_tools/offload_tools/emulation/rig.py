"""The whole system on one machine: a server's process, an emulated link and the real nodes."""

from __future__ import annotations

import contextlib
import secrets
import tempfile
from collections.abc import Sequence

from nav_msgs.msg import OccupancyGrid

from cloud_bridge.settings import LinkSettings
from grid_planner import Grid, Planner, PlannerSettings, Site, warm_up
from grid_planner.settings import Settings
from grid_planner.warming import warm_up_sites
from offload_core.backend import ServerStatus
from offload_core.codes import NoMap, ServerUnreachable
from offload_core.futures import wait_until
from offload_core.ros import messages
from offload_core.ros.loopback import keep_to_loopback
from offload_core.ros.subscriptions import LATCHED
from offload_planner.nodes.drone import Drone
from offload_planner.process import freeze_garbage_collector
from offload_planner.settings import DecisionSettings
from offload_tools.emulation.client import Client
from offload_tools.emulation.emulated_link import Conditions, EmulatedLink
from offload_tools.emulation.server_process import ServerProcess
from offload_tools.emulation.slowed import SlowedCpu

_SETTLE_SECONDS = 60.0


class Rig(contextlib.ExitStack):
    """Owns a server behind a link. Use it in a `with`."""

    def __init__(self, conditions: Conditions, *server_flags: str) -> None:
        super().__init__()
        keep_to_loopback()
        warm_up()  # before the server starts, or both would compile
        self.server = self.enter_context(contextlib.closing(ServerProcess(*server_flags)))
        self.link = self.enter_context(
            contextlib.closing(EmulatedLink(self.server.port, conditions))
        )
        self.server.wait_until_ready()


class RiggedDrone(contextlib.ExitStack):
    """A drone's nodes and a client, in a namespace of their own: it cannot command a real drone."""

    def __init__(
        self,
        link: EmulatedLink,
        slowdown: float,
        planning: PlannerSettings,
        deciding: DecisionSettings,
        namespace: str = "",
        ros_arguments: Sequence[str] = (),
        others: Sequence[Settings] = (),
    ) -> None:
        super().__init__()
        self.namespace = namespace or f"/offload_{secrets.token_hex(4)}"
        self.cpu = SlowedCpu(slowdown)
        self.client = self.enter_context(contextlib.closing(Client(self.namespace)))
        self._maps = self.client.node.create_publisher(OccupancyGrid, "map", LATCHED)
        folder = deciding.state_dir or self.enter_context(tempfile.TemporaryDirectory())
        settings = [
            *others,
            planning,
            LinkSettings(cloud=(link.address,)),
            deciding.changed({"state_dir": folder}),
        ]
        ros = ["--ros-args", "-r", f"__ns:={self.namespace}", *ros_arguments]
        self.drone = self.enter_context(
            contextlib.closing(Drone(ros, defaults=settings, run=self.cpu))
        )
        self.assembly = self.drone.assembly

    @property
    def status(self) -> ServerStatus:
        """The server, as the drone sees it."""
        return self.assembly.pool.statuses()[0]

    def publish(self, grid: Grid) -> Planner:
        """Publish a map, and wait until the drone has it."""
        maps = self.assembly.maps
        if grid.flat:
            self._maps.publish(message := messages.occupancy_grid(grid, "map"))
            grid = messages.grid_of(message)
        else:  # as `--map` does: no topic carries every voxel map
            if isinstance(grid, Site):
                warm_up_sites()
            maps.set(grid)

        def has_arrived() -> bool:
            with contextlib.suppress(NoMap):
                return (
                    not grid.flat or maps.current().planner.grid.content_hash == grid.content_hash
                )
            return False

        if not wait_until(has_arrived, _SETTLE_SECONDS):
            raise NoMap("the map did not reach the drone")
        return maps.current().planner

    def show(self, grid: Grid) -> Planner:
        """Publish a map, and wait until the drone and the server are both ready to plan on it."""
        planner = self.publish(grid)
        if not self.assembly.pool.wait_until_synced(_SETTLE_SECONDS):
            raise ServerUnreachable(f"the map did not reach the server: {self.status.problem}")
        self.assembly.predictor.efforts.wait()
        freeze_garbage_collector()
        return planner
