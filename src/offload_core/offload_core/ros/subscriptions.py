"""Subscriptions that do not fail in silence when a publisher's QoS is not the expected one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def events(**callbacks: Callable[[Any], object] | None) -> Any:
    """Callbacks for a subscription's events, without rclpy's own warnings."""
    return SubscriptionEventCallbacks(use_default_callbacks=False, **callbacks)


def subscribe_to_any_durability(
    node: Node,
    kind: Any,
    topic: str,
    callback: Callable[[bytes], None],
    on_best_effort: Callable[[], object],
) -> str:
    """Take serialised messages from reliable publishers, latched or not. Returns the full name."""
    node.create_subscription(kind, topic, callback, LATCHED, raw=True, event_callbacks=events())
    mismatched = events(incompatible_qos=lambda _event: on_best_effort())
    return node.create_subscription(
        kind, topic, callback, QoSProfile(depth=1), raw=True, event_callbacks=mismatched
    ).topic_name
