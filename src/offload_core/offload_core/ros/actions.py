"""Action servers and clients whose work is a plain future, done on other threads."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import rclpy.task
from rclpy.action import ActionClient, ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node

from offload_core.cancellation import Cancellation
from offload_core.codes import Refused
from offload_core.futures import settle

Feedback = Callable[[Any], None]
# Given a goal, starts the work. Its future ends with the result message, whatever happens.
Begin = Callable[[Any, Cancellation, Feedback], Future[Any]]


class FutureActionServer:
    def __init__(self, node: Node, kind: Any, name: str, begin: Begin, result_timeout: int) -> None:
        self._begin, self._executor = begin, node.executor
        self._cancels: dict[bytes, Cancellation] = {}
        self._server = ActionServer(
            node,
            kind,
            name,
            execute_callback=lambda _handle: None,
            handle_accepted_callback=self._accept,
            cancel_callback=self._cancel,
            callback_group=ReentrantCallbackGroup(),
            result_timeout=result_timeout,
        )

    def _accept(self, handle: Any) -> None:
        key = bytes(handle.goal_id.uuid)
        cancel = self._cancels[key] = Cancellation()
        future = self._begin(handle.request, cancel, handle.publish_feedback)
        ended = rclpy.task.Future(executor=self._executor)

        def wake(_: object) -> None:
            ended.set_result(None)
            self._executor.wake()

        future.add_done_callback(wake)

        async def execute(_handle: Any) -> Any:
            await ended
            del self._cancels[key]
            result = future.result()
            if handle.is_cancel_requested:
                handle.canceled()
            elif result.error_code:
                handle.abort()
            else:
                handle.succeed()
            return result

        handle.execute(execute)

    def _cancel(self, handle: Any) -> CancelResponse:
        if cancel := self._cancels.get(bytes(handle.goal_id.uuid)):
            cancel.set()
        return CancelResponse.ACCEPT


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
