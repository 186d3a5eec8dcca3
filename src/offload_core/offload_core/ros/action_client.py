"""An action client whose goals are plain futures."""

from __future__ import annotations

import time
from concurrent.futures import Future
from typing import Any

from rclpy.action import ActionClient
from rclpy.node import Node

from offload_core.cancellation import Cancellation
from offload_core.codes import Refused
from offload_core.futures import settle
from offload_core.ros.action_server import Feedback


class FutureActionClient:
    """May be called from any thread."""

    def __init__(self, node: Node, kind: Any, name: str) -> None:
        self._client, self._executor, self.name = (
            ActionClient(node, kind, name),
            node.executor,
            name,
        )

    def ready(self, seconds: float = 0.0) -> bool:
        deadline = time.monotonic() + seconds
        while not (ready := self._client.server_is_ready()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return ready

    def send(
        self, goal: Any, cancel: Cancellation | None = None, feedback: Feedback | None = None
    ) -> Future[Any]:
        """Its future ends with the result message."""
        future: Future[Any] = Future()

        def on_answer(answer: Any) -> None:
            handle = answer.result()
            if not handle.accepted:
                settle(future, Refused(f"{self.name} rejected the goal"))
                return
            handle.get_result_async().add_done_callback(
                lambda done: settle(future, done.result().result)
            )
            if cancel is not None:
                cancel.on_set(
                    lambda: future.done() or self._executor.create_task(handle.cancel_goal_async)
                )

        def start() -> None:
            tell = (lambda message: feedback(message.feedback)) if feedback else None
            self._client.send_goal_async(goal, tell).add_done_callback(on_answer)

        # rclpy's client is not safe across threads: an answer can overtake its own bookkeeping.
        self._executor.create_task(start)
        return future
