"""The clock that flight goes by. Tests drive one of their own."""

from __future__ import annotations

from typing import Protocol


class Clock(Protocol):
    """The time that a flight goes by. Tests drive one of their own."""

    name: str  # of the ROS clock, for messages

    def now(self) -> float:
        """Seconds, for measuring how long things take. It never steps or runs backward."""

    def ros_time(self) -> float:
        """Seconds on the clock that messages are stamped by, which may step."""


def lateness(what: str, stamp: float, clock: Clock, setting: str, limit: float) -> str:
    """Why a message that has just arrived with that stamp is too old; empty if it is not."""
    now = clock.ros_time()
    if not stamp or now - stamp <= limit:
        return ""
    return (
        f"{what} is stamped {stamp:.1f} s by its sender's clock, but this node's clock "
        f"({clock.name}) reads {now:.1f} s, and {setting} is {limit:g} s. If it is not really that "
        "late, the clocks differ: stamp it with ROS time rather than the time since boot, "
        "synchronise the computers, or set use_sim_time"
    )
