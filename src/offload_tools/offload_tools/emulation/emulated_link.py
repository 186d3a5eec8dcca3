"""A link with chosen delay, loss and rate, between a drone and a server on this machine."""

from __future__ import annotations

import json
import subprocess
import sys
import threading
from typing import NamedTuple

from offload_tools.emulation import relay


class Conditions(NamedTuple):
    """A link's round trip, loss and speed."""

    rtt_ms: float
    loss: float = 0.0  # 0 to 1, in each direction
    mbps: float = 100.0  # in each direction


DEAD = Conditions(0, loss=1.0)


class EmulatedLink:
    """Delays, drops and paces the real packets between drones and a server.

    Drones dial `address` in place of the server. It needs no privileges.

    The relay is a process of its own, so that a busy interpreter here delays no packet.
    """

    def __init__(self, server_port: int, conditions: Conditions, seed: int = 0) -> None:
        command = [sys.executable, "-I", "-S", relay.__file__, str(server_port), str(seed)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert self._process.stdin and self._process.stdout
        self._to_relay, self._from_relay = self._process.stdin, self._process.stdout
        self._lock = threading.Lock()
        self.address = f"{relay.LOOPBACK}:{int(self._from_relay.readline())}"
        self.set(conditions)

    def set(self, conditions: Conditions) -> tuple[int, int]:
        """Change the link at once. Returns what `carried` does."""
        with self._lock:
            self.conditions = conditions
            self._to_relay.write(json.dumps(conditions).encode() + b"\n")
            self._to_relay.flush()
            up, down = json.loads(self._from_relay.readline())
        return up, down

    def carried(self) -> tuple[int, int]:
        """Bytes sent so far by drones and by the server, IP and UDP headers included."""
        return self.set(self.conditions)

    def close(self) -> None:
        """End the relay's process."""
        self._process.communicate()
