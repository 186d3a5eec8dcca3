"""The link emulator's process: passes UDP packets on loopback, late, slowly or not at all.

It prints its port, then takes one JSON line for each change of conditions, and answers each with
the bytes carried so far. It ends with its input. It imports little, so that it starts at once.
"""

from __future__ import annotations

import contextlib
import heapq
import itertools
import json
import os
import random
import select
import socket
import struct
import sys
import time

LOOPBACK = "127.0.0.1"
HEADER_BYTES = 28  # IPv4 and UDP
BUFFER_SECONDS = 0.25  # the bottleneck drops packets once it holds this much sending time
SOCKET_BUFFER_BYTES = 4 << 20
IDLE_SECONDS = 30.0  # after which a client's mapping is forgotten, as by a NAT
# The system wakes a sleeper up to this late, which would blur the gaps between fast packets.
SPIN_SECONDS = 0.0002
SO_TIMESTAMP = 29  # Linux; Python does not name it
UP, DOWN = 0, 1

Address = tuple[str, int]


def _open_socket() -> socket.socket:
    opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER_BYTES)
    opened.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
    opened.bind((LOOPBACK, 0))
    opened.setblocking(False)
    return opened


class Relay:
    """Forwards UDP packets under the conditions that come on its standard input."""

    def __init__(self, server_port: int, seed: int) -> None:
        self._server = (LOOPBACK, server_port)
        self._random = random.Random(seed)
        self.front = _open_socket()
        self._backs: dict[Address, socket.socket] = {}
        self._clients: dict[socket.socket, Address] = {}
        self._last_used: dict[Address, float] = {}
        self._in_flight: list[tuple[float, int, socket.socket, Address, bytes]] = []
        self._order = itertools.count()
        self._busy_until, self._last_due, self._carried = [0.0, 0.0], [0.0, 0.0], [0, 0]
        self._rtt_ms, self._loss, self._mbps = 0.0, 1.0, 1.0

    def run(self) -> None:
        """Forward packets until its standard input closes."""
        unread = b""
        while True:
            wait = self._deliver()
            sources: list[int | socket.socket] = [0, self.front, *self._clients]
            for source in select.select(sources, [], [], wait)[0]:
                if isinstance(source, socket.socket):
                    self._receive(source)
                elif text := os.read(0, 4096):
                    *lines, unread = (unread + text).split(b"\n")
                    for line in lines:
                        self._rtt_ms, self._loss, self._mbps = json.loads(line)
                        print(json.dumps(self._carried), flush=True)
                else:
                    return

    def _receive(self, source: socket.socket) -> None:
        try:
            packet, extras, _, sender = source.recvmsg(65536, 64)
        except OSError:
            return
        # The kernel's time of arrival, so that our own slowness to wake adds no delay.
        seconds, microseconds = struct.unpack("@ll", extras[0][2])
        now = time.monotonic() - max(time.time() - seconds - microseconds / 1e6, 0)
        if source is self.front:
            way = UP
            out = self._back_for(sender, now)
            target = self._server
        else:
            way, out, target = DOWN, self.front, self._clients[source]
        self._carried[way] += len(packet) + HEADER_BYTES
        if self._random.random() < self._loss or self._busy_until[way] - now > BUFFER_SECONDS:
            return
        sending = (len(packet) + HEADER_BYTES) * 8e-6 / self._mbps
        self._busy_until[way] = max(now, self._busy_until[way]) + sending
        due = max(self._busy_until[way] + self._rtt_ms / 2000, self._last_due[way])
        self._last_due[way] = due
        heapq.heappush(self._in_flight, (due, next(self._order), out, target, packet))

    def _back_for(self, client: Address, now: float) -> socket.socket:
        if client not in self._backs:
            for idle in [c for c, used in self._last_used.items() if now - used > IDLE_SECONDS]:
                back = self._backs.pop(idle)
                del self._clients[back], self._last_used[idle]
                back.close()
            self._backs[client] = _open_socket()
            self._clients[self._backs[client]] = client
        self._last_used[client] = now
        return self._backs[client]

    def _deliver(self) -> float | None:
        """Send what is due, and return how long to sleep."""
        while self._in_flight:
            wait = self._in_flight[0][0] - time.monotonic()
            if wait > 0:
                return max(wait - SPIN_SECONDS, 0)
            *_, out, target, packet = heapq.heappop(self._in_flight)
            with contextlib.suppress(OSError):
                out.sendto(packet, target)
        return None


if __name__ == "__main__":
    relay = Relay(int(sys.argv[1]), int(sys.argv[2]))
    print(relay.front.getsockname()[1], flush=True)
    relay.run()
