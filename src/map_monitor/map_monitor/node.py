"""Feeds `map` to a keeper, and publishes what is known of it."""

from __future__ import annotations

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from std_msgs.msg import Float64

from grid_planner import Grid, InvalidMap, load_map
from map_monitor.keeper import MapKeeper
from offload_core.ros import messages
from offload_core.ros.runtime import LATCHED, subscribe_to_any_durability
from offload_core.settings import NodeSettings

try:
    from map_msgs.msg import OccupancyGridUpdate
except ImportError:
    OccupancyGridUpdate = None

_UPDATES_KEPT = 1000  # a lost update is an obstacle that is never seen


class MapListener:
    """Every process that plans has one."""

    def __init__(self, node: Node, keeper: MapKeeper, settings: NodeSettings) -> None:
        self._keeper, self._frame = keeper, settings.map_frame
        self._last = b""
        topic = subscribe_to_any_durability(node, OccupancyGrid, "map", self._on_map)
        if OccupancyGridUpdate is not None:
            qos = QoSProfile(depth=_UPDATES_KEPT)
            node.create_subscription(OccupancyGridUpdate, f"{topic}_updates", self._on_update, qos)

    def _on_map(self, data: bytes) -> None:
        def read() -> tuple[Grid, str]:
            message = deserialize_message(data, OccupancyGrid)
            return messages.grid_of(message), message.header.frame_id or self._frame

        # A latched map reaches both subscriptions.
        if data != self._last:
            self._last = data
            self._keeper.receive(read)

    def _on_update(self, update: OccupancyGridUpdate) -> None:
        def patch(grid: Grid) -> Grid:
            if len(update.data) != update.width * update.height:
                size = f"{update.width} x {update.height}"
                raise InvalidMap(f"a map update of {size} has {len(update.data)} cells")
            cells = np.frombuffer(update.data, np.int8).reshape(update.height, update.width)
            return grid.updated(cells, at=(update.x, update.y))

        if update.width and update.height:
            self._last = b""
            self._keeper.amend(patch)


class MapMonitor:
    def __init__(self, node: Node, keeper: MapKeeper, settings: NodeSettings) -> None:
        self._depth = node.create_publisher(Float64, "map_monitor/predicted_depth", 10)
        occupancy = node.create_publisher(Float64, "map_monitor/occupancy", LATCHED)
        latest = Float64()

        def publish(percent: float) -> None:
            latest.data = percent
            occupancy.publish(latest)
            repeat.reset()

        # Repeated for subscribers that do not ask for the latched value.
        repeat = node.create_timer(1.0, lambda: occupancy.publish(latest))
        repeat.cancel()
        keeper.listen(lambda state: publish(state.occupancy))
        if settings.map:
            keeper.receive(lambda: self._load(node, settings))

    def publish_depth(self, cells: float) -> None:
        self._depth.publish(Float64(data=cells))

    def _load(self, node: Node, settings: NodeSettings) -> tuple[Grid, str]:
        message = messages.occupancy_grid(load_map(settings.map), settings.map_frame)
        node.create_publisher(OccupancyGrid, "map", LATCHED).publish(message)
        return messages.grid_of(message), settings.map_frame
