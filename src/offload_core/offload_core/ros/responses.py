"""Sends a service's response until the middleware takes it.

A request can arrive before discovery has told of its sender's reader. Fast DDS then waits 0.1 s and
drops the response, and the client would wait for ever.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Sequence

from rclpy.action.server import RCLError
from rclpy.exceptions import InvalidHandle

# Discovery repeats itself every few seconds. Each try can hold the interpreter for that 0.1 s.
_PAUSES = (0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8)

# Later releases of rclpy only warn of it. Their binding raises this as a SystemError.
warnings.filterwarnings(
    "error", "(?i)failed to send", RuntimeWarning, rf"{__name__}|rclpy\.service"
)


def respond(
    send: Callable[..., None],
    lock: threading.Lock,
    message: Sequence[object],
    pauses: Sequence[float] = _PAUSES,
) -> None:
    """Call `send(*message)` under the lock now, and on another thread for as long as it fails."""
    try:
        with lock:
            send(*message)
    except (RCLError, RuntimeWarning, SystemError):
        if pauses:
            again = threading.Timer(pauses[0], respond, (send, lock, message, pauses[1:]))
            again.daemon = True
            again.start()
    except InvalidHandle:  # the server has closed meanwhile
        return
