"""Feeds the map topics to a keeper, and publishes what is known of it."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float64, String

from grid_planner import Grid, InvalidMap, Site, load_map
from grid_planner.maps import octomaps, voxel_files
from grid_planner.warming import warm_up_sites
from map_monitor.keeper import MapKeeper
from map_monitor.settings import MapSettings
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED, subscribe_to_any_durability
from offload_geo.geozones import GeoZone
from offload_geo.zone_files import zones_in

try:
    from map_msgs.msg import OccupancyGridUpdate
except ImportError:
    OccupancyGridUpdate = None

try:
    from octomap_msgs.msg import Octomap
except ImportError:
    Octomap = None

_AUTO = "auto"
_UPDATES_KEPT = 1000  # a lost update is an obstacle that is never seen
_log = logging.getLogger(__name__)


class MapListener:
    """Feeds the map topics, or the map file, to a keeper. Every process that plans has one.

    There is one source of maps. Two would take turns, and each would erase the other's obstacles.
    """

    def __init__(self, node: Node, keeper: MapKeeper, settings: MapSettings) -> None:
        self._node, self._keeper, self._settings = node, keeper, settings
        self._last = b""
        self._source: str = settings.map_source
        topic = self._subscribe(OccupancyGrid, "map", messages.grid_of)
        self._subscribe(PointCloud2, "voxels", self._grid_of_cloud)
        subscribe_to_any_durability(node, String, "zones", self._on_zones, self._on_lossy_zones)
        if Octomap is not None:
            self._subscribe(Octomap, "octomap_binary", _grid_of_octomap)
        if OccupancyGridUpdate is not None:
            qos = QoSProfile(depth=_UPDATES_KEPT)
            node.create_subscription(OccupancyGridUpdate, f"{topic}_updates", self._on_update, qos)

    def load(self, *, publishes: bool) -> None:
        """Take the map file, if one is set. A voxel map has no topic, so each process loads it."""
        settings = self._settings

        def read() -> tuple[Grid, str]:
            grid = load_map(settings.map, settings.map_resolution, settings.map_origin)
            frame = settings.map_frame
            if isinstance(grid, Site):
                warm_up_sites()
            if self._source == _AUTO:
                self._source = "map" if grid.flat else settings.map
            if grid.flat:
                message = messages.occupancy_grid(grid, frame)
                grid = messages.grid_of(message)
                self._last = serialize_message(message)
                if publishes:
                    self._node.create_publisher(OccupancyGrid, "map", LATCHED).publish(message)
            return grid, frame

        if self._settings.map:
            self._keeper.receive(read)

    def _subscribe(self, kind: Any, topic: str, grid_of: Callable[[Any], Grid]) -> str:
        def read(data: bytes) -> tuple[Grid, str]:
            message = deserialize_message(data, kind)
            return grid_of(message), message.header.frame_id or self._settings.map_frame

        def on_map(data: bytes) -> None:
            if self._is_source(topic) and data != self._last:
                self._last = data  # a latched map reaches both subscriptions
                self._keeper.receive(lambda: read(data))

        def on_best_effort() -> None:
            if self._source not in (_AUTO, topic):
                return
            cause = f"the publisher on `{topic}` is best effort, which loses maps; make it reliable"
            _log.error("Maps are being missed: %s", cause)
            self._keeper.explain_absence(cause)

        return subscribe_to_any_durability(self._node, kind, topic, on_map, on_best_effort)

    def _is_source(self, topic: str) -> bool:
        if self._source == _AUTO:
            self._source = topic
        if self._source != topic and topic not in self._keeper.ignored:
            self._keeper.ignored[topic] = remark = (
                f"maps on `{topic}` are ignored, since the map comes from `{self._source}`; "
                "map_source chooses"
            )
            _log.warning("A second source: %s", remark)
        return self._source == topic

    def _on_zones(self, data: bytes) -> None:
        self._keeper.set_zones(lambda: zones_in(deserialize_message(data, String).data))

    def _on_lossy_zones(self) -> None:
        def refuse() -> list[GeoZone]:
            raise InvalidMap("its publisher is best effort, which loses zones; make it reliable")

        self._keeper.set_zones(refuse)

    def _grid_of_cloud(self, cloud: PointCloud2) -> Grid:
        bounds, size = self._settings.voxel_bounds, self._settings.voxel_size
        return voxel_files.grid_of_points(messages.cloud_points(cloud), bounds, size)

    def _on_update(self, update: OccupancyGridUpdate) -> None:
        def patch(grid: Grid) -> Grid:
            try:
                if len(update.data) != update.width * update.height:
                    size = f"{update.width} x {update.height}"
                    raise InvalidMap(f"it is {size}, but has {len(update.data)} cells")
                cells = np.frombuffer(update.data, np.int8).reshape(update.height, update.width)
                return grid.updated(cells, at=(update.x, update.y))
            except InvalidMap as error:
                raise InvalidMap(
                    f"a patch on `map_updates` is malformed: {error}. What it held is unknown, so "
                    "nothing is planned until a whole map comes"
                ) from None

        if update.width and update.height and self._source == "map":
            self._last = b""
            self._keeper.amend(patch)


def _grid_of_octomap(message: Any) -> Grid:
    if not message.binary:
        raise InvalidMap("an OctoMap must be binary, as octomap_server's `octomap_binary` is")
    return octomaps.grid_of_tree(bytes(message.data), message.resolution)


class MapMonitor:
    """Publishes the map's occupancy, and each request's predicted depth."""

    def __init__(self, node: Node, keeper: MapKeeper) -> None:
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

    def publish_depth(self, cells: float) -> None:
        """Publish a request's predicted path length, in cells."""
        self._depth.publish(Float64(data=cells))
