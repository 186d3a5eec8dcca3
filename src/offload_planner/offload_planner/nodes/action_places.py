"""The local planner and the bridge as the decision node sees them when they are other processes."""

from __future__ import annotations

import time
from concurrent.futures import Future

from offload_interfaces import msg
from offload_interfaces.action import PlanPath
from rclpy.node import Node

from grid_planner import Cancelled, Planner, Route
from mos_monitor.node import PERIOD, STATUS_TOPIC
from offload_core.cancellation import Cancellation
from offload_core.codes import ServerUnreachable, error_for
from offload_core.futures import attempted, mapped
from offload_core.place import TIERS, Answer, Place, Request, ServerStatus
from offload_core.ros import messages
from offload_core.ros.action_client import FutureActionClient

_STATUS_LIFETIME = 5 * PERIOD


class ActionPlace:
    """A `Place`. It plans on the other process's copy of the map; the caller checks the path."""

    def __init__(self, client: FutureActionClient, server: str = "") -> None:
        self._client, self._server = client, server

    def submit(self, planner: Planner, request: Request, cancel: Cancellation) -> Future[Answer]:
        def send() -> Future[PlanPath.Result]:
            if not self._client.ready():
                raise ServerUnreachable(f"the action server {self._client.name} is not running")
            goal = PlanPath.Goal(
                start=messages.pose_stamped(request.start, ""),
                goal=messages.pose_stamped(request.goal, ""),
                use_start=True,
                urgent=request.urgent,
                timeout=max(request.seconds_left, 1e-9),
                server=self._server,
            )
            return self._client.send(goal, cancel)

        return mapped(attempted(send), _answer)


def _answer(result: PlanPath.Result) -> Answer:
    if result.error_code:
        error = error_for(result.error_code, result.error_msg)
        if isinstance(error, Cancelled):
            error.expanded, error.seconds = result.expanded, result.search_time
        raise error
    route = Route(messages.points_of(result.path), result.cost, result.expanded)
    return Answer(route, result.search_time, result.queue_time, result.prepared)


class ActionServers:
    """The `Servers` that the bridge's process reports."""

    def __init__(self, node: Node, status_node: Node) -> None:
        self._clients = {t: FutureActionClient(node, PlanPath, f"{t}/plan_path") for t in TIERS}
        self._heard: dict[str, tuple[ServerStatus, float]] = {}
        status_node.create_subscription(msg.ServerStatus, STATUS_TOPIC, self._on_status, 100)

    def statuses(self) -> list[ServerStatus]:
        oldest = time.monotonic() - _STATUS_LIFETIME
        return [status for status, heard in self._heard.values() if heard > oldest]

    def place(self, status: ServerStatus) -> Place:
        return ActionPlace(self._clients[status.tier], status.name)

    def _on_status(self, message: msg.ServerStatus) -> None:
        fresh = {status.name: self._heard[status.name] for status in self.statuses()}
        self._heard = fresh | {message.name: (messages.status_of(message), time.monotonic())}
