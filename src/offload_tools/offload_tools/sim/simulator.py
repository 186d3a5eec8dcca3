"""What a flight needs of a simulator: Gazebo, or an autopilot's own."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Protocol


class Simulator(Protocol):
    """Its tracks are rows of simulated time and the true x, y and z."""

    track: list[tuple[float, ...]]
    walker_track: list[tuple[float, ...]]
    yaw: float  # its true one, now
    has_scanned: threading.Event

    def check(self) -> None:
        """Raise if it has stopped."""

    def walk(self, velocity: Sequence[float]) -> None:
        """Set the walker's velocity, in the map's frame."""

    def close(self) -> None:
        """Let go of it."""
