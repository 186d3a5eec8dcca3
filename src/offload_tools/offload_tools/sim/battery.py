"""A battery for a simulator that has none: it falls evenly, and reports in whole percents."""

from __future__ import annotations

import math

from rclpy.node import Node
from sensor_msgs.msg import BatteryState

_PERIOD = 0.5  # seconds


class DrainingBattery:
    """Publishes `battery_state` for one that lasts so many seconds. With 0, it does nothing."""

    def __init__(self, node: Node, endurance: float) -> None:
        self._endurance, self._told, self.charge = endurance, -math.inf, math.nan
        self._states = node.create_publisher(BatteryState, "battery_state", 1)

    def drain(self, seconds: float) -> None:
        """Bring it up to that long after the flight began."""
        if self._endurance:
            self.charge = max(1 - seconds / self._endurance, 0.0)
        if self._endurance and seconds - self._told >= _PERIOD:
            self._told = seconds
            self._states.publish(BatteryState(present=True, percentage=round(self.charge, 2)))
