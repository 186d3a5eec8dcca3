"""Reads one of the lists that an autopilot stores, again and again: not all tell of a change."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from offload_flight.mavlink.link import Link

_EVERY, _RETRY = 5.0, 0.5  # seconds
_MOST_ITEMS = 5000


class Download:
    """`items` are the last whole list of that `MAV_MISSION_TYPE`, or None before there is one."""

    def __init__(self, link: Link, kind: int, now: Callable[[], float]) -> None:
        self._link, self._kind, self._now = link, kind, now
        self.items: list[Any] | None = None
        self._count: int | None = None
        self._so_far: list[Any] = []
        self._due, self.is_busy = -math.inf, False

    def ask(self) -> None:
        """Begin, or ask again for what was lost, if it is time to."""
        if self._now() >= self._due:
            self._request()

    def add(self, message: Any) -> None:
        """Take a message that has just come."""
        if not self.is_busy or getattr(message, "mission_type", None) != self._kind:
            return
        kind = message.get_type()
        if getattr(message, "target_component", None) != mavlink.MAV_COMP_ID_ONBOARD_COMPUTER:
            return
        if kind == "MISSION_ACK" and message.type == mavlink.MAV_MISSION_UNSUPPORTED:
            self._count, self._so_far = 0, []
        elif kind == "MISSION_COUNT" and message.count <= _MOST_ITEMS:
            self._count, self._so_far = message.count, []
        elif kind == "MISSION_ITEM_INT" and self._count and message.seq == len(self._so_far):
            self._so_far.append(message)
        else:
            if kind == "MISSION_ACK":  # a ground station is changing it
                self._count = None
            return
        if len(self._so_far) < (self._count or 0):
            self._request()
            return
        self._link.send("mission_ack", type=mavlink.MAV_MISSION_ACCEPTED, mission_type=self._kind)
        self.items, self._count, self.is_busy = self._so_far, None, False
        self._due = self._now() + _EVERY

    def _request(self) -> None:
        self._due, self.is_busy = self._now() + _RETRY, True
        if self._count is None:
            self._link.send("mission_request_list", mission_type=self._kind)
        else:
            self._link.send("mission_request_int", seq=len(self._so_far), mission_type=self._kind)
