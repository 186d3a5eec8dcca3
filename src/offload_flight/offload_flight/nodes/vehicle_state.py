"""The supervisor's view of an autopilot, whose link is in the follower's process."""

from __future__ import annotations

import math
from collections.abc import Callable

from offload_interfaces import msg
from rclpy.node import Node

from offload_core.clock import Clock
from offload_flight.vehicles.vehicle import Phase, VehicleState

STATE_TOPIC = "vehicle_state"
_STALE = 1.0  # seconds
_SILENCE = "the follower, which holds the link to the autopilot, is not running"


class VehicleListener:
    """Call it for the newest `VehicleState`, which has a fault if that is stale."""

    def __init__(self, node: Node, clock: Clock, on_change: Callable[[], object]) -> None:
        self._clock, self._on_change = clock, on_change
        self._newest = VehicleState(has_autopilot=True), -math.inf
        node.create_subscription(msg.VehicleState, STATE_TOPIC, self._on_state, 1)

    def __call__(self) -> VehicleState:
        """What the vehicle is doing."""
        state, heard = self._newest
        return state if self._clock.now() - heard <= _STALE else state._replace(fault=_SILENCE)

    def _on_state(self, message: msg.VehicleState) -> None:
        others = (getattr(message, name) for name in VehicleState._fields[2:])
        state, last = VehicleState(True, Phase(message.phase), *others), self._newest[0]
        self._newest = state, self._clock.now()
        if state != last:
            self._on_change()
