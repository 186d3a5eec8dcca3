"""The whole system on one machine: a server's process, an emulated link and the real nodes."""

from __future__ import annotations

import contextlib
import secrets
import tempfile
import time

from nav_msgs.msg import OccupancyGrid

from grid_planner import Grid, Planner, PlannerSettings, warm_up
from offload_core.codes import NoMap, ServerUnreachable
from offload_core.place import ServerStatus
from offload_core.ros import messages
from offload_core.ros.runtime import LATCHED, keep_to_loopback
from offload_core.settings import DecisionSettings, LinkSettings
from offload_planner.nodes.drone import Drone
from offload_tools.client import Client
from offload_tools.emulated_link import Conditions, EmulatedLink
from offload_tools.server_process import ServerProcess
from offload_tools.slowed import Slowed

_SETTLE_SECONDS = 30.0


class Rig:
    """It keeps to loopback and its own namespace, so that it cannot command a real drone."""

    def __init__(
        self,
        conditions: Conditions,
        slowdown: float,
        planning: PlannerSettings,
        deciding: DecisionSettings,
        *server_flags: str,
        namespace: str = "",
    ) -> None:
        keep_to_loopback()
        warm_up()  # before the server starts, or both would compile
        self.namespace = namespace or f"/offload_{secrets.token_hex(4)}"
        self.cpu = Slowed(slowdown)
        with contextlib.ExitStack() as stack:
            self.server = stack.enter_context(contextlib.closing(ServerProcess(*server_flags)))
            self.link = stack.enter_context(
                contextlib.closing(EmulatedLink(self.server.port, conditions))
            )
            self.client = stack.enter_context(contextlib.closing(Client(self.namespace)))
            self._maps = self.client.node.create_publisher(OccupancyGrid, "map", LATCHED)
            folder = deciding.state_dir or stack.enter_context(tempfile.TemporaryDirectory())
            link = LinkSettings(cloud=(self.link.address,))
            self.server.wait_until_ready()
            self.drone = Drone(
                ["--ros-args", "-r", f"__ns:={self.namespace}"],
                defaults=[planning, link, deciding.changed({"state_dir": folder})],
                search=self.cpu,
            )
            stack.callback(self.drone.close)
            self.close = stack.pop_all().close

    @property
    def status(self) -> ServerStatus:
        return self.drone.dispatcher.servers.statuses()[0]

    def show(self, grid: Grid) -> Planner:
        """Publish a map, and wait until the drone and the server both have it."""
        message = messages.occupancy_grid(grid, "map")
        name, deadline = messages.grid_of(message).name, time.monotonic() + _SETTLE_SECONDS
        self._maps.publish(message)
        while time.monotonic() < deadline:
            with contextlib.suppress(NoMap):
                planner, status = self.drone.dispatcher.maps.current().planner, self.status
                if planner.grid.name == name and status.reachable and not status.unsynced_bytes:
                    return planner
            time.sleep(0.01)
        raise ServerUnreachable(f"the map did not reach the server: {self.status.problem}")
