"""Publishes each server's link figures."""

from __future__ import annotations

from typing import Any

from offload_interfaces import msg
from rclpy.node import Node
from std_msgs.msg import Float64

from offload_core.backend import Servers
from offload_core.ros import messages
from offload_core.ros.watched import publish_while_watched

STATUS_TOPIC = "mos_monitor/status"
PERIOD = 0.1
_FIGURES = {"rtt": "rtt_ms", "loss": "loss_percent", "speed": "speed_mbps", "mos": "mos"}


class MosMonitor:
    """Publishes each server's status, and the RTT, loss, speed and MOS of the best link."""

    def __init__(self, node: Node, servers: Servers) -> None:
        self._node, self._servers = node, servers
        self._status = node.create_publisher(msg.ServerStatus, STATUS_TOPIC, 100)
        self._figures: dict[str, dict[str, Any]] = {}
        publish_while_watched(node, PERIOD, self._publish)

    def _publish(self) -> bool:
        statuses = self._servers.statuses()
        watched = wants_status = self._status.get_subscription_count() > 0
        for name in self._figures.keys() - {status.name for status in statuses}:
            for publisher in self._figures.pop(name).values():
                self._node.destroy_publisher(publisher)
        for status in statuses:
            if status.name not in self._figures:
                self._figures[status.name] = {
                    field: self._node.create_publisher(
                        Float64, f"mos_monitor/{status.name}/{topic}", 10
                    )
                    for topic, field in _FIGURES.items()
                }
            for field, publisher in self._figures[status.name].items():
                if publisher.get_subscription_count():
                    publisher.publish(Float64(data=getattr(status, field)))
                    watched = True
            if wants_status:
                now = self._node.get_clock().now().to_msg()
                self._status.publish(messages.server_status(status, now))
        return watched
