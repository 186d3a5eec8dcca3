"""A timer that costs next to nothing while nobody takes what it publishes."""

from __future__ import annotations

from collections.abc import Callable

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

_UNWATCHED_SECONDS = 1.0


def publish_while_watched(node: Node, seconds: float, publish: Callable[[], bool]) -> None:
    """Call `publish` regularly while its topics have subscribers.

    `publish` returns whether anyone subscribes. It goes by the wall clock.
    """

    def tick() -> None:
        timer.timer_period_ns = round(1e9 * (seconds if publish() else _UNWATCHED_SECONDS))

    timer = node.create_timer(seconds, tick, clock=Clock(clock_type=ClockType.STEADY_TIME))
