"""Feeds the clouds on `obstacles` to the map's sensed layer."""

from __future__ import annotations

import collections
import contextlib
import logging
from typing import Any, Protocol

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from grid_planner import PlanningError
from grid_planner.compiled import Array
from map_monitor.keeper import MapKeeper
from map_monitor.sensed_layer import Scan
from map_monitor.sensors import Sensors
from offload_core.clock import Clock, lateness
from offload_core.ros import messages
from offload_core.ros.subscriptions import events

TOPIC = "obstacles"
_QUEUED_CLOUDS = 10
_COMPARED_BYTES = 256
_log = logging.getLogger(__name__)


class Locator(Protocol):
    """Knows where the drone and its sensors were. Both methods raise a `PlanningError` if not."""

    def place(self, points: Array, source: str, stamp: float, frame: str) -> Scan:
        """A cloud in the frame `source`, with the poses in `frame` that held at its stamp."""

    def transform(self, frame: str, source: str) -> Array:
        """The newest transform that takes points from `source` into `frame`."""


class CloudListener:
    """Takes reliable clouds reliably, and best-effort ones too. It needs a node of its own."""

    def __init__(
        self,
        node: Node,
        maps: MapKeeper,
        sensors: Sensors,
        locator: Locator,
        clock: Clock,
        map_frame: str,
        timeout: float,
    ) -> None:
        self._node, self._maps, self.sensors, self._locator = node, maps, sensors, locator
        self._clock, self._timeout = clock, timeout
        self._recent: collections.deque[tuple[Any, int]] = collections.deque(maxlen=_QUEUED_CLOUDS)
        sensors.change_frame(map_frame.lstrip("/"), None)
        # A large best-effort sample is lost whole with any one of its fragments, so a reliable
        # publisher must be read reliably. Reading it both ways would double the traffic.
        self._subscriptions = [self._subscribe(ReliabilityPolicy.RELIABLE, self._add_best_effort)]
        changed = node.create_guard_condition(self._follow_frame)
        maps.listen(lambda state: state.frame == sensors.frame or changed.trigger())

    def has_silent_publisher(self) -> bool:
        """Whether something publishes clouds, yet none has ever arrived."""
        topic = self._subscriptions[0].topic_name
        return not self._recent and self._node.count_publishers(topic) > 0

    def _subscribe(self, reliability: ReliabilityPolicy, on_mismatch: Any = None) -> Any:
        return self._node.create_subscription(
            PointCloud2,
            TOPIC,
            lambda cloud: self._on_cloud(cloud, reliability),
            QoSProfile(depth=_QUEUED_CLOUDS, reliability=reliability),
            event_callbacks=events(incompatible_qos=on_mismatch, message_lost=self._on_lost),
        )

    def _add_best_effort(self, _event: object) -> None:
        if len(self._subscriptions) == 1:
            self._subscriptions.append(self._subscribe(ReliabilityPolicy.BEST_EFFORT))

    def _on_lost(self, event: Any) -> None:
        before = self.sensors.lost
        self.sensors.lost += event.total_count_change
        if before.bit_length() != self.sensors.lost.bit_length():
            _log.warning(
                "%d clouds on `obstacles` have been lost. Publish large ones reliably",
                self.sensors.lost,
            )

    def _follow_frame(self) -> None:
        with contextlib.suppress(PlanningError):
            if (frame := self._maps.latest().frame) != self.sensors.frame:
                transform = None
                with contextlib.suppress(PlanningError):
                    transform = self._locator.transform(frame, self.sensors.frame)
                self.sensors.change_frame(frame, transform)

    def _on_cloud(self, cloud: PointCloud2, reliability: ReliabilityPolicy) -> None:
        source, stamp = cloud.header.frame_id.lstrip("/"), messages.seconds_of(cloud.header.stamp)
        mark = source, stamp, len(cloud.data), cloud.data[:_COMPARED_BYTES].tobytes()
        # With publishers of both kinds, a reliable one's clouds come on both subscriptions.
        if stamp and any(seen == mark and way != reliability for seen, way in self._recent):
            return
        self._recent.append((mark, reliability))
        self._follow_frame()
        try:
            late = lateness("a cloud", stamp, self._clock, "sensor_timeout", self._timeout)
            if late and source not in ("", self.sensors.frame):
                raise PlanningError(late)
            points = messages.cloud_points(cloud)
            self.sensors.add(self._locator.place(points, source, stamp, self.sensors.frame), late)
        except PlanningError as error:
            self.sensors.reject(source, str(error))
        except Exception as error:
            _log.exception("A cloud could not be added to the map")
            self.sensors.reject(source, repr(error))
