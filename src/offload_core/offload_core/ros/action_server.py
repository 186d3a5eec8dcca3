"""An action server whose work is a plain future, done on other threads.

rcl still runs the protocol and each goal's state. This replaces the Python that rclpy puts round
it, which takes seven turns of the executor for a goal, and slows with every result that it keeps.
Here the thread that finishes the work sends the result, and a finished goal soon leaves the status
list that every client must decode.
"""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from action_msgs.msg import GoalInfo, GoalStatus
from rclpy.action.server import ActionServer, GoalEvent, ServerGoalHandle
from rclpy.node import Node

from grid_planner import PlanningError
from offload_core.cancellation import Cancellation
from offload_core.codes import code_of
from offload_core.futures import attempted, mapped
from offload_core.ros.responses import respond
from offload_core.ros.services import DEEP_QUEUE

Feedback = Callable[[Any], None]
# Given a goal, starts the work. Its future ends with the result message.
Begin = Callable[[Any, Cancellation, Feedback], Future[Any]]

DEEP_ACTION_QUEUES = {
    f"{name}_service_qos_profile": DEEP_QUEUE for name in ("goal", "result", "cancel")
}
_LISTED_SECONDS = 0.02
_MAX_RESULTS = 4096


@dataclass
class _Goal:
    handle: ServerGoalHandle
    cancel: Cancellation = field(default_factory=Cancellation)
    askers: list[Any] = field(default_factory=list)  # headers of requests for the result


class FutureActionServer(ActionServer):
    """Serves an action whose goals each end with a future.

    If that fails, the goal is aborted with the result that `failure` makes of the error.
    """

    def __init__(
        self,
        node: Node,
        kind: Any,
        name: str,
        begin: Begin,
        result_timeout: int,
        failure: Callable[[PlanningError], Any] | None = None,
    ) -> None:
        self._failure = failure or self._coded
        self._begin, self._keep_seconds, self._services = begin, result_timeout, kind.Impl
        self._list_at: float | None = None
        self._guard = threading.Lock()
        self._active: dict[bytes, _Goal] = {}
        self._results: collections.OrderedDict[bytes, tuple[float, Any]] = collections.OrderedDict()
        super().__init__(
            node,
            kind,
            name,
            lambda _handle: None,
            result_timeout=_LISTED_SECONDS,
            **DEEP_ACTION_QUEUES,
        )

    def handle(self, taken_data: dict[str, Any]) -> float | None:
        """Take what the loop has read: goals, cancels and requests for results.

        Returns the seconds after which it must be called again, even with nothing.
        """
        if "goal" in taken_data:
            self._accept(*taken_data["goal"])
        if "cancel" in taken_data:
            self._cancel(*taken_data["cancel"])
        if "result" in taken_data:
            self._ask(*taken_data["result"])
        for expired in taken_data.get("expired", ()):
            with self._guard:
                self._goal_handles.pop(bytes(expired.goal_id.uuid)).destroy()
        return self._list_active()

    def _accept(self, header: Any, request: Any) -> None:
        key = bytes(request.goal_id.uuid)
        now = self._node.get_clock().now().to_msg()
        response = self._services.SendGoalService.Response(stamp=now)
        with self._guard:
            response.accepted = key not in self._goal_handles and key not in self._results
            if response.accepted:
                with self._lock:
                    handle = ServerGoalHandle(
                        self, GoalInfo(goal_id=request.goal_id, stamp=now), request.goal
                    )
                self._goal_handles[key] = handle
                goal = self._active[key] = _Goal(handle)
        respond(self._handle.send_goal_response, self._lock, (header, response))
        if response.accepted:
            handle._goal_handle.update_goal_state(GoalEvent.EXECUTE)
            self._list_at = self._list_at or time.monotonic() + _LISTED_SECONDS
            work = attempted(
                lambda: self._begin(request.goal, goal.cancel, handle.publish_feedback)
            )
            ended = mapped(work, lambda result: result, self._failure)
            ended.add_done_callback(lambda _: self._finish(key, ended.result(), work.exception()))

    def _coded(self, error: PlanningError) -> Any:
        return self._action_type.Result(error_code=code_of(error), error_msg=str(error))

    def _list_active(self) -> float | None:
        """Most goals end within milliseconds, and each status costs every client a turn."""
        if self._list_at is not None:
            if (seconds := self._list_at - time.monotonic()) > 0:
                return seconds
            with self._guard:
                if self._active:
                    self._handle.publish_status()
            self._list_at = None
        return None

    def _cancel(self, header: Any, request: Any) -> None:
        with self._guard:
            with self._lock:
                kind = self._services.CancelGoalService.Response
                response = self._handle.process_cancel_request(request, kind)
            stopping = [self._active[bytes(info.goal_id.uuid)] for info in response.goals_canceling]
            for goal in stopping:
                goal.handle._update_state(GoalEvent.CANCEL_GOAL)
        respond(self._handle.send_cancel_response, self._lock, (header, response))
        for goal in stopping:
            goal.cancel.set()

    def _ask(self, header: Any, request: Any) -> None:
        key = bytes(request.goal_id.uuid)
        with self._guard:
            if key in self._active:
                self._active[key].askers.append(header)
                return
            kept = self._results.get(key)
        response = kept[1] if kept else self._services.GetResultService.Response()
        respond(self._handle.send_result_response, self._lock, (header, response))

    def _finish(self, key: bytes, result: Any, error: BaseException | None) -> None:
        with self._guard:
            goal, now = self._active.pop(key), time.monotonic()
            status, conclude = GoalStatus.STATUS_SUCCEEDED, goal.handle.succeed
            if goal.handle.is_cancel_requested:
                status, conclude = GoalStatus.STATUS_CANCELED, goal.handle.canceled
            elif error is not None or getattr(result, "error_code", False):
                status, conclude = GoalStatus.STATUS_ABORTED, goal.handle.abort
            response = self._services.GetResultService.Response(status=status, result=result)
            for header in goal.askers:
                respond(self._handle.send_result_response, self._lock, (header, response))
            conclude()
            self._results[key] = now + self._keep_seconds, response
            while len(self._results) > _MAX_RESULTS or next(iter(self._results.values()))[0] < now:
                self._results.popitem(last=False)
