"""Waits on one action server or client, in place of an executor.

rclpy's executor builds a wait set and a coroutine for each event, and a goal has several events.
"""

from __future__ import annotations

from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node

from offload_core.ros.action_client import FutureActionClient
from offload_core.ros.action_server import FutureActionServer

Action = FutureActionServer | FutureActionClient


class ActionLoop:
    """Waits for one action's messages, and hands them to its owner.

    Takes the action from its node, which must not be spinning yet.
    """

    def __init__(self, node: Node, action: Action) -> None:
        node.remove_waitable(action)
        self._node, self._action = node, action
        self._waker = GuardCondition(None, None, node.context)
        count = action.get_num_entities()
        self._wait_set = rclpy_implementation.WaitSet(
            count.num_subscriptions,
            count.num_guard_conditions + 1,
            count.num_timers,
            count.num_clients,
            count.num_services,
            count.num_events,
            node.context.handle,
        )
        self._timeout_ns = -1

    def spin_once(self) -> None:
        """Block until something comes or is due, and hand it over."""
        action, wait_set = self._action, self._wait_set
        wait_set.clear_entities()
        wait_set.add_guard_condition(self._waker.handle)
        action.add_to_wait_set(wait_set)
        wait_set.wait(self._timeout_ns)
        seconds = action.handle(action.take_data() if action.is_ready(wait_set) else {})
        self._timeout_ns = -1 if seconds is None else round(seconds * 1e9)

    def wake(self) -> None:
        """End the present wait, from any thread."""
        self._waker.trigger()

    def close(self) -> None:
        """Destroy the action. rclpy would leave it alive, with the participant and its ports."""
        self._wait_set.destroy_when_not_in_use()
        self._waker.destroy()
        self._node.add_waitable(self._action)  # destroying it takes it from there
        self._action.destroy()
