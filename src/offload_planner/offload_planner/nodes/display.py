"""What rviz shows: the drone, its path coloured by where it was planned, a label, and voxels."""

from __future__ import annotations

import contextlib
import textwrap
import time
from collections.abc import Iterable, Sequence
from typing import Any

from geometry_msgs.msg import Vector3
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from grid_planner import Grid, PlanningError
from map_monitor.thumbnail import surface_voxels
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from offload_core.ros.watched import publish_while_watched
from offload_flight.nodes.poses import Poses
from offload_flight.nodes.supervisor import SupervisorNode
from offload_planner.colours import colour_of
from offload_planner.dispatcher import Dispatcher

_PERIOD, _VOXEL_PERIOD = 0.2, 5.0
_LABEL_WIDTH = 48
_MAX_VOXELS = 30_000


class Display:
    """Draws the map, the paths and the flight's state for rviz, while someone is watching."""

    def __init__(
        self, node: Node, dispatcher: Dispatcher, poses: Poses, flight: SupervisorNode
    ) -> None:
        self._dispatcher, self._poses, self._flight = dispatcher, poses, flight
        self._markers = node.create_publisher(MarkerArray, "markers", 1)
        self._voxels = node.create_publisher(Marker, "voxel_markers", LATCHED)
        self._shown: Grid | None = None
        self._voxels_due = 0.0
        publish_while_watched(node, _PERIOD, self._publish)

    def _publish(self) -> bool:
        watched, now = self._markers.get_subscription_count() > 0, time.monotonic()
        with contextlib.suppress(PlanningError):
            if watched:
                self._markers.publish(MarkerArray(markers=self._scene()))
            if now > self._voxels_due and self._voxels.get_subscription_count():
                self._voxels_due = now + _VOXEL_PERIOD
                self._publish_voxels()
        return watched

    def _scene(self) -> list[Marker]:
        state = self._dispatcher.maps.latest()
        course, status = self._flight.outputs.plan, self._flight.supervisor.status
        size = max(2 * state.planner.settings.robot_radius, 0.2)
        frame = state.frame
        scores = (
            f"{s.name}: MOS {s.mos:.1f}" if s.reachable else f"{s.name}: down"
            for s in self._dispatcher.executor.servers.statuses()
        )
        doing = textwrap.wrap(f"{status.state.value}: {status.reason}", _LABEL_WIDTH)
        if leg := course and course.leg:
            doing.append(f"{leg.planned_by}, {1e3 * leg.seconds:.0f} ms")
        label = _marker(
            "label",
            Marker.TEXT_VIEW_FACING,
            frame,
            size,
            (1, 1, 1),
            text="\n".join([*doing, *scores]),
        )
        points = course.points if course else ()
        path = path_marker("path", frame, size / 4, points, leg.planned_by if leg else "")
        drone = _marker("drone", Marker.SPHERE, frame, size, (0.9, 0.1, 0.1), action=Marker.DELETE)
        if course:
            label.pose.position = messages.point(course.points[-1])
        with contextlib.suppress(PlanningError):
            drone.pose = self._poses.drone(frame)
            drone.action = Marker.ADD
            label.pose.position = messages.point(messages.point_of(drone.pose))
        label.pose.position.z += 3 * size
        return [drone, path, label]

    def _publish_voxels(self) -> None:
        state = self._dispatcher.maps.latest()
        if not (grid := state.planner.grid).flat and grid is not self._shown:
            self._shown = grid
            centres, size = surface_voxels(state.planner, _MAX_VOXELS)
            cubes = _marker("voxels", Marker.CUBE_LIST, state.frame, size, (0.6, 0.6, 0.65))
            cubes.points = list(map(messages.point, centres.tolist()))
            self._voxels.publish(cubes)


def path_marker(
    name: str, frame: str, width: float, points: Iterable[Sequence[float]], planned_by: str
) -> Marker:
    """A line in the colour of where it was planned. With no points, it erases the last one."""
    marker = _marker(name, Marker.LINE_STRIP, frame, width, colour_of(planned_by))
    marker.points = list(map(messages.point, points))
    marker.action = Marker.ADD if marker.points else Marker.DELETE
    return marker


def _marker(
    name: str, kind: int, frame: str, size: float, colour: tuple[float, ...], **fields: Any
) -> Marker:
    red, green, blue = map(float, colour)
    marker = Marker(ns=name, type=kind, color=ColorRGBA(r=red, g=green, b=blue, a=1.0), **fields)
    marker.header.frame_id = frame
    marker.scale = Vector3(x=size, y=size, z=size)
    return marker
