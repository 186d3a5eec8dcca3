"""Reports the flight, the sensors, the policy, the map and each server on /diagnostics."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from grid_planner import PlanningError
from map_monitor.nodes.clouds import CloudListener
from offload_flight.goal import State
from offload_flight.supervisor import Supervisor
from offload_planner.decision import Decision
from offload_planner.dispatcher import Dispatcher

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_ADVICE = "Publish large ones reliably"


class Diagnostics:
    """Publishes the drone's health on /diagnostics."""

    def __init__(
        self, node: Node, dispatcher: Dispatcher, supervisor: Supervisor, clouds: CloudListener
    ) -> None:
        self._node, self._dispatcher = node, dispatcher
        self._supervisor, self._clouds = supervisor, clouds
        self._counts: collections.Counter[str] = collections.Counter()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        node.create_timer(1.0, self._publish)

    def count(self, decisions: Sequence[Decision]) -> None:
        """Add decisions to the totals by outcome."""
        outcomes = (decision.outcome for decision in decisions)
        self._counts += collections.Counter(
            "failed" if isinstance(each, PlanningError) else f"planned by {each.planned_by}"
            for each in outcomes
        )

    def _publish(self) -> None:
        if self._publisher.get_subscription_count():
            array = DiagnosticArray(status=list(self._statuses()))
            array.header.stamp = self._node.get_clock().now().to_msg()
            self._publisher.publish(array)

    def _statuses(self) -> Iterator[DiagnosticStatus]:
        dispatcher = self._dispatcher
        state, reason, *left = flight = self._supervisor.status
        level = {State.WAITING: WARN, State.PAUSED: WARN, State.FAILED: ERROR}.get(state, OK)
        values = dict(zip(flight._fields, (state.value, reason, *left), strict=True))
        level = WARN if self._supervisor.is_stalled else level
        yield self._status("flight", level, f"{state.value}: {reason}", **values)
        yield self._sensors()
        weight = dispatcher.objective.energy_weight
        yield self._status(
            "policy", OK, dispatcher.policy.name, energy_weight=weight, **dict(self._counts)
        )
        try:
            known = dispatcher.maps.latest()
            figures = {"occupancy": known.occupancy, "sensed": len(known.validator.sensed.boxes)}
            remarks = [repr(known.planner.grid), *dispatcher.maps.ignored.values()]
            yield self._status("map", WARN if remarks[1:] else OK, "; ".join(remarks), **figures)
        except PlanningError as error:
            yield self._status("map", ERROR, str(error))
        # A lost server is only a warning: the drone plans without it.
        for s in dispatcher.executor.servers.statuses():
            level = OK if s.reachable else WARN
            figures = s._asdict()
            link = {key: figures[key] for key in ("rtt_ms", "loss_percent", "speed_mbps", "mos")}
            load = {
                key: figures[key]
                for key in ("tier", "cores", "free_cores", "queue_wait", "prepared")
            }
            sync = s.problem or ("sending" if s.unsynced_bytes else "current")
            yield self._status(f"{s.name} link", level, "up" if s.reachable else s.problem, **link)
            yield self._status(
                f"{s.name} map sync",
                WARN if s.problem else OK,
                sync,
                unsynced_bytes=s.unsynced_bytes,
            )
            yield self._status(
                f"{s.name} server", level, "serving" if s.reachable else "unreachable", **load
            )

    def _sensors(self) -> DiagnosticStatus:
        sensors = self._clouds.sensors
        level, message = OK, "clouds have come" if sensors.clouds else "none"
        if self._clouds.has_silent_publisher():
            level, message = WARN, f"`obstacles` has a publisher, but no cloud has come. {_ADVICE}"
        elif sensors.lost:
            level, message = WARN, f"{sensors.lost} clouds were lost. {_ADVICE}"
        try:
            sensors.check()
        except PlanningError as error:
            level, message = ERROR, str(error)
        return self._status("sensors", level, message, clouds=sensors.clouds, lost=sensors.lost)

    def _status(
        self, part: str, level: bytes, message: str, /, **values: object
    ) -> DiagnosticStatus:
        return DiagnosticStatus(
            level=level,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: {part}",
            message=message,
            hardware_id=self._node.get_namespace(),
            values=[
                KeyValue(key=k, value=f"{v:.4g}" if isinstance(v, float) else str(v))
                for k, v in values.items()
            ],
        )
