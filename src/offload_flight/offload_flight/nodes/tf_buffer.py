"""The tf tree that one drone belongs to."""

from __future__ import annotations

from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

try:
    import tf2_ros
    from tf2_msgs.msg import TFMessage
except ImportError:
    tf2_ros = None

__all__ = ["tf2_ros", "tf_buffer"]
_DEPTH = 100  # as in tf2's own listener


def tf_buffer(node: Node, base_frame: str) -> Any:
    """A tf2 buffer that the node keeps filled, or None if tf2 is not installed.

    It hears `tf` in the node's namespace, as Nav2 does. On the shared `/tf`, `base_link` could be
    any drone, so that is only for a base frame which is named after the namespace.
    """
    if tf2_ros is None:
        return None
    buffer, name = tf2_ros.Buffer(), node.get_namespace().rpartition("/")[2]
    is_shared = f"/{name}/" in f"/{base_frame}" or base_frame.startswith(f"{name}_")
    for topic, add, durability in (
        ("tf", buffer.set_transform, DurabilityPolicy.VOLATILE),
        ("tf_static", buffer.set_transform_static, DurabilityPolicy.TRANSIENT_LOCAL),
    ):
        is_remapped = node.resolve_topic_name(f"/{topic}") != f"/{topic}"
        node.create_subscription(
            TFMessage,
            f"/{topic}" if is_shared or is_remapped else topic,
            lambda message, add=add: [add(each, "tf") for each in message.transforms],
            QoSProfile(depth=_DEPTH, durability=durability),
        )
    return buffer
