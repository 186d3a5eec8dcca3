"""Jobs between the decision node and the local planner or the bridge, when those are processes.

They speak the link's own messages through the action `RunJob`, so a job is run on exactly the map
that it names. Both ends take the same base maps from ROS, so only sensed points usually cross.
"""

from __future__ import annotations

import array
import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from offload_interfaces import msg
from offload_interfaces.action import RunJob
from rclpy.node import Node

from cloud_bridge import changes, job_messages, wire
from cloud_bridge.server.map_store import MapStore
from grid_planner import Grid, Planner, PlanningError
from map_monitor.keeper import MapKeeper
from mos_monitor.node import PERIOD, STATUS_TOPIC
from offload_core.backend import LOCAL, Answer, Backend, Request, ServerStatus
from offload_core.cancellation import Cancellation
from offload_core.codes import ServerUnreachable, UnknownMap
from offload_core.futures import mapped
from offload_core.ros import messages
from offload_core.ros.action_client import FutureActionClient
from offload_core.ros.action_server import FutureActionServer
from offload_core.ros.workers import Workers
from offload_core.work_queue import MAX_QUEUED_EACH

_STATUS_LIFETIME = 5 * PERIOD
_ANY_SIZE = 1 << 62


def action_name(role: str) -> str:
    """The action that the process in that role serves."""
    return f"{role}/run_job"


class OtherProcess:
    """Sends jobs to the process in one role."""

    def __init__(self, node: Node, role: str) -> None:
        self.client = FutureActionClient(node, RunJob, action_name(role))
        self._threads = ThreadPoolExecutor(MAX_QUEUED_EACH, role)

    def submit(
        self, planner: Planner, request: Request, cancel: Cancellation, backend: str = LOCAL
    ) -> Future[Answer]:
        """Start a job on one of its backends, as a `Backend` does."""

        def run(base: Grid | None) -> Answer:
            if not self.client.ready():
                raise ServerUnreachable(f"the action server {self.client.name} is not running")
            change = b"" if base is planner.grid else changes.encode(planner.grid, base)
            data = wire.encode(job_messages.submission(0, planner, request, change))
            sent = self.client.send(
                RunJob.Goal(message=array.array("B", data), backend=backend), cancel
            )
            try:
                reply = sent.result(min(request.seconds_left, 1e6) + 1.0).message.tobytes()
            except TimeoutError:
                raise ServerUnreachable(f"{self.client.name} did not answer") from None
            return job_messages.answer_of(wire.decode(reply, wire.REPLY, _ANY_SIZE), request)

        def run_on_any_base() -> Answer:
            with contextlib.suppress(UnknownMap):
                return run(planner.validator.grid)
            return run(None)

        return self._threads.submit(run_on_any_base)


class BridgedServers:
    """The `Servers` that the bridge's process reports."""

    def __init__(self, node: Node, status_node: Node) -> None:
        self._bridge = OtherProcess(node, "bridge")
        self._heard: dict[str, tuple[ServerStatus, float]] = {}
        status_node.create_subscription(msg.ServerStatus, STATUS_TOPIC, self._on_status, 100)

    def statuses(self) -> list[ServerStatus]:
        """Those that it has reported lately."""
        oldest = time.monotonic() - _STATUS_LIFETIME
        return [status for status, heard in self._heard.values() if heard > oldest]

    def backend(self, name: str) -> Backend:
        """One of them, by way of the bridge."""
        return _Bridged(self._bridge, name)

    def _on_status(self, message: msg.ServerStatus) -> None:
        fresh = {status.name: self._heard[status.name] for status in self.statuses()}
        self._heard = fresh | {message.name: (messages.status_of(message), time.monotonic())}


class _Bridged:
    def __init__(self, bridge: OtherProcess, name: str) -> None:
        self._bridge, self._name = bridge, name

    def submit(self, planner: Planner, request: Request, cancel: Cancellation) -> Future[Answer]:
        return self._bridge.submit(planner, request, cancel, self._name)


class JobServer:
    """Runs the decision node's jobs on this process's backends."""

    def __init__(
        self, node: Node, role: str, maps: MapKeeper, backend: Callable[[str], Backend], keep: int
    ) -> None:
        self._maps, self._backend, self._store = maps, backend, MapStore(_ANY_SIZE, workers=1)
        self.workers = Workers(MAX_QUEUED_EACH, "jobs")
        maps.listen(lambda state: self._store.adopt("maps", state.planner))
        FutureActionServer(node, RunJob, action_name(role), self._begin, keep)

    def _begin(self, goal: RunJob.Goal, cancel: Cancellation, _: object) -> Future[RunJob.Result]:
        def result(_: object) -> RunJob.Result:
            return RunJob.Result(message=array.array("B", wire.encode(job_messages.reply_to(done))))

        done = self.workers.submit(lambda: self._run(goal, cancel), cancel)
        return mapped(done, result, result)

    def _run(self, goal: RunJob.Goal, cancel: Cancellation) -> Answer:
        submit = wire.decode(goal.message.tobytes(), wire.SUBMIT, _ANY_SIZE)
        request = job_messages.request_of(submit)
        with contextlib.suppress(PlanningError):  # the base that it names may be being built
            self._maps.current(request.deadline, cancel)
        planner = self._store.planner_for("decision", submit)
        return self._backend(goal.backend).submit(planner, request, cancel).result()
