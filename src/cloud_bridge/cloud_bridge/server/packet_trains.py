"""When the packets of each drone's last train reached a server."""

from __future__ import annotations

import collections
import contextlib
import time

import zenoh

from cloud_bridge import wire
from offload_core.codes import InvalidRequest

_MAX_UNREAD = 1000


class PacketTrains:
    """Times the arrival of one drone's packet trains, from which it learns its link's speed."""

    def __init__(self) -> None:
        self._unread: collections.deque[tuple[float, zenoh.Sample]] = collections.deque(
            maxlen=_MAX_UNREAD
        )
        self._last: dict[str, tuple[int, list[float | None]]] = {}
        self._reports_due: dict[str, int] = {}

    def receive(self, sample: zenoh.Sample) -> None:
        """Note a packet's time, and no more: at 100 Mbit/s the next is 90 µs behind."""
        self._unread.append((time.perf_counter(), sample))

    def report(self, drone: str) -> list[int | None]:
        """When the last train's packets arrived.

        Microseconds after the first, for a few echoes after a train; else nothing.
        """
        with contextlib.suppress(IndexError):
            while True:
                self._read(*self._unread.popleft())
        if (due := self._reports_due.pop(drone, 0)) == 0:
            self._last.pop(drone, None)
            return []
        self._reports_due[drone], arrivals = due - 1, self._last[drone][1]
        first = min(filter(None, arrivals))
        return [round((arrived - first) * 1e6) if arrived else None for arrived in arrivals]

    def _read(self, arrived: float, sample: zenoh.Sample) -> None:
        with contextlib.suppress(InvalidRequest):
            drone = wire.drone_of(str(sample.key_expr))
            packet = wire.decode(sample.payload.to_bytes(), wire.TRAIN_PACKET)
            if len(self._last) > _MAX_UNREAD:  # drones that left with a train unreported
                self._last, self._reports_due = {}, {}
            if drone not in self._last or self._last[drone][0] != packet.train:
                self._last[drone] = packet.train, [None] * wire.TRAIN_LENGTH
            self._last[drone][1][packet.index] = arrived
            self._reports_due[drone] = wire.TRAIN_REPORTS
