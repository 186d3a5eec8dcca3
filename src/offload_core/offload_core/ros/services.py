"""A service that loses no request in a burst, and no response to a client that is new."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile

from offload_core.ros.responses import respond

# ROS keeps ten requests and ten responses by default, and drops the rest unanswered.
DEEP_QUEUE = QoSProfile(depth=4096)


def serve(node: Node, kind: Any, name: str, answer: Callable[[Any], Any]) -> None:
    """Offer a service whose response is what `answer` returns for the request."""
    service = node.create_service(
        kind, name, lambda request, _response: answer(request), qos_profile=DEEP_QUEUE
    )
    send, lock = service.send_response, threading.Lock()
    service.send_response = lambda *message: respond(send, lock, message)
