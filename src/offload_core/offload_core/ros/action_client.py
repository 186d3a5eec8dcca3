"""An action client whose goals are plain futures.

It drives rcl's handle itself. rclpy's own bookkeeping is not safe across threads, and in Kilted it
keeps a future for every goal ever sent, and walks through them all on each event.
"""

from __future__ import annotations

import threading
import uuid
from concurrent.futures import Future
from typing import Any, NamedTuple

from action_msgs.msg import GoalInfo
from rclpy.action import ActionClient
from rclpy.node import Node
from unique_identifier_msgs.msg import UUID

from offload_core.cancellation import Cancellation
from offload_core.codes import Refused
from offload_core.futures import settle, wait_until
from offload_core.ros.action_server import DEEP_ACTION_QUEUES, Feedback


class _Call(NamedTuple):
    goal_id: UUID
    future: Future[Any]
    cancel: Cancellation | None
    feedback: Feedback | None


class FutureActionClient(ActionClient):
    """Sends an action's goals, from any thread, and gives a future for each."""

    def __init__(self, node: Node, kind: Any, name: str) -> None:
        self.name, self._services = name, kind.Impl
        self._guard = threading.Lock()
        # Both are by the number of the request that is waiting for its response.
        self._offered: dict[int, _Call] = {}
        self._accepted: dict[int, _Call] = {}
        super().__init__(node, kind, name, **DEEP_ACTION_QUEUES)

    def ready(self, seconds: float = 0.0) -> bool:
        """Whether the server is there, or comes within that time."""
        return wait_until(self.server_is_ready, seconds)

    def send(
        self, goal: Any, cancel: Cancellation | None = None, feedback: Feedback | None = None
    ) -> Future[Any]:
        """Send a goal. Its future ends with the result message."""
        call = _Call(UUID(uuid=list(uuid.uuid4().bytes)), Future(), cancel, feedback)
        request = self._services.SendGoalService.Request(goal_id=call.goal_id, goal=goal)
        with self._guard:
            self._offered[self._client_handle.send_goal_request(request)] = call
        return call.future

    def handle(self, taken_data: dict[str, Any]) -> None:
        """Take what the loop has read: acceptances, feedback and results."""
        if "goal" in taken_data:
            self._on_answer(*taken_data["goal"])
        if message := taken_data.get("feedback"):
            for each in [*self._accepted.values(), *self._offered.copy().values()]:
                if each.feedback and each.goal_id == message.goal_id:
                    each.feedback(message.feedback)
        if "result" in taken_data:
            number, response = taken_data["result"]
            if call := self._accepted.pop(number, None):
                settle(call.future, response.result)

    def _on_answer(self, number: int, response: Any) -> None:
        with self._guard:
            call = self._offered.pop(number, None)
            if call and response.accepted:
                request = self._services.GetResultService.Request(goal_id=call.goal_id)
                self._accepted[self._client_handle.send_result_request(request)] = call
        if call and not response.accepted:
            settle(call.future, Refused(f"{self.name} rejected the goal"))
        elif call and call.cancel:
            call.cancel.on_set(lambda: self._cancel(call))

    def _cancel(self, call: _Call) -> None:
        if not call.future.done():
            info = GoalInfo(goal_id=call.goal_id)
            with self._guard:
                self._client_handle.send_cancel_request(
                    self._services.CancelGoalService.Request(goal_info=info)
                )
