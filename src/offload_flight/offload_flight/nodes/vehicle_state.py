"""An autopilot's state, from its link in the follower's process to the supervisor."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from offload_interfaces import msg
from rclpy.node import Node

from map_monitor.keeper import MapKeeper
from offload_core.clock import Clock
from offload_flight.alignment import Alignment
from offload_flight.supervisor import Supervisor
from offload_flight.vehicles.vehicle import Datum, Geography, Phase, VehicleState

STATE_TOPIC, DATUM_TOPIC = "vehicle_state", "supervisor/datum"
_PLAIN = VehicleState._fields[2:-1]
_STALE = 1.0  # seconds
_SILENCE = "the follower, which holds the link to the autopilot, is not running"


class VehicleListener:
    """Call it for the newest `VehicleState`, which has a fault if that is stale."""

    def __init__(self, node: Node, clock: Clock, maps: MapKeeper) -> None:
        self._node, self._clock = node, clock
        self._newest = VehicleState(has_autopilot=True), -math.inf
        datums = node.create_publisher(msg.Datum, DATUM_TOPIC, 1)
        self._alignment = Alignment(maps, lambda datum: datums.publish(_datum_message(datum)))

    def __call__(self) -> VehicleState:
        """What the vehicle is doing."""
        state, heard = self._newest
        return state if self._clock.now() - heard <= _STALE else state._replace(fault=_SILENCE)

    def listen(self, supervisor: Supervisor, on_change: Callable[[], object]) -> None:
        """Begin to take the vehicle's reports."""

        def on_state(message: msg.VehicleState) -> None:
            terms = _state_of(message), supervisor.settings
            state = self._alignment.check(*terms, is_flying=supervisor.has_set_off)
            last, self._newest = self._newest[0], (state, self._clock.now())
            if state != last:
                on_change()

        self._node.create_subscription(msg.VehicleState, STATE_TOPIC, on_state, 1)


def state_message(state: VehicleState) -> msg.VehicleState:
    """It has no header yet."""
    datum, standing, stored, ceiling = state.geography
    return msg.VehicleState(
        phase=int(state.phase),
        datum=_datum_message(datum),
        standing=standing,
        stored=list(itertools.chain(*stored)),
        ceiling=float(ceiling),
        **{name: getattr(state, name) for name in _PLAIN},
    )


def datum_of(message: msg.Datum) -> Datum | None:
    """None if the map is no site."""
    return Datum(*(getattr(message, n) for n in Datum._fields)) if message.is_on_site else None


def _datum_message(datum: Datum | None) -> msg.Datum:
    return msg.Datum(is_on_site=True, **datum._asdict()) if datum else msg.Datum()


def _state_of(message: msg.VehicleState) -> VehicleState:
    stored = tuple(zip(*[iter(message.stored)] * 4, strict=False))
    told = Geography(datum_of(message.datum), tuple(message.standing), stored, message.ceiling)
    plain = {name: getattr(message, name) for name in _PLAIN}
    return VehicleState(True, Phase(message.phase), geography=told, **plain)
