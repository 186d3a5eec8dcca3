"""Adds to the map the obstacles that a sensor reports on `obstacles`."""

from __future__ import annotations

import contextlib
import logging

import numpy as np
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2

from grid_planner import InvalidMap, PlanningError
from map_monitor.keeper import MapKeeper
from offload_core.codes import WrongFrame
from offload_core.ros import messages
from offload_planner.nodes.poses import Poses

_log = logging.getLogger(__name__)


class ObstacleListener:
    def __init__(self, node: Node, maps: MapKeeper, poses: Poses, band: float) -> None:
        self._maps, self._poses, self._band, self._complaint = maps, poses, band, ""
        node.create_subscription(PointCloud2, "obstacles", self._on_cloud, qos_profile_sensor_data)

    def _on_cloud(self, cloud: PointCloud2) -> None:
        try:
            state = self._maps.current()
        except PlanningError:
            return
        try:
            points = self._poses.points_in_frame(
                messages.cloud_points(cloud), cloud.header, state.frame
            )
        except (InvalidMap, WrongFrame) as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                _log.error("Obstacles are being missed: %s", error)
            return
        if state.planner.grid.flat:
            with contextlib.suppress(PlanningError):  # with no pose, every height counts
                height = self._poses.drone(state.frame).position.z
                points = points[np.abs(points[:, 2] - height) <= self._band]
        self._maps.amend(lambda grid: grid.with_obstacles(points))
