"""Asks a drone's nodes for paths over ROS, as a user's own node would."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from offload_interfaces.action import PlanPath

from offload_core.cancellation import Cancellation
from offload_core.codes import ServerUnreachable
from offload_core.ros import messages
from offload_core.ros.action_client import FutureActionClient
from offload_core.ros.runtime import Runtime

_DISCOVERY_SECONDS = 30.0


class Client:
    """Calls a drone's planning actions, as a user's node would."""

    def __init__(self, namespace: str) -> None:
        self.runtime = Runtime(["--ros-args", "-r", f"__ns:={namespace}"])
        self.node = self.runtime.node("offload_client")
        self._actions: dict[str, FutureActionClient] = {}
        self.runtime.start()

    def action(self, name: str, kind: Any = PlanPath) -> FutureActionClient:
        """The client of that action. The first call waits for its server."""
        if name not in self._actions:
            node = self.runtime.node(f"offload_client_{len(self._actions)}")
            self._actions[name] = FutureActionClient(node, kind, name)
            self.runtime.start()
            if not self._actions[name].ready(_DISCOVERY_SECONDS):
                raise ServerUnreachable(f"the action server {name} did not appear")
        return self._actions[name]

    def send(
        self,
        start: Sequence[float] | None,
        goal: Sequence[float],
        action: str = "plan_path",
        *,
        frame: str = "",
        cancel: Cancellation | None = None,
        **fields: Any,
    ) -> Future[PlanPath.Result]:
        """Send a goal, and return its future. With no start, it plans from the drone's pose."""
        message = PlanPath.Goal(goal=messages.pose_stamped(goal, frame), **fields)
        if start is not None:
            message.start = messages.pose_stamped(start, frame)
            message.use_start = True
        return self.action(action).send(message, cancel)

    def timed(
        self,
        start: Sequence[float],
        goal: Sequence[float],
        action: str = "plan_path",
        **fields: Any,
    ) -> tuple[PlanPath.Result, float]:
        """The result, and the seconds until it came."""
        self.action(action)
        began = time.perf_counter()
        result = self.send(start, goal, action, **fields).result()
        return result, time.perf_counter() - began

    def close(self) -> None:
        """Destroy its nodes."""
        self.runtime.close()
