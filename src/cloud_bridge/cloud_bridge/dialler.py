"""Opens sessions to one address, without ever jamming the server.

Zenoh takes QUIC handshakes one at a time, and waits 30 s on one whose other end has gone. Dials
that give up sooner pile up dead behind it, and then no drone connects again. So a drone only knocks
until it is answered, and keeps each handshake alive for as long as the server would wait.
"""

from __future__ import annotations

import math
import threading
import time

import zenoh

from cloud_bridge import sessions
from cloud_bridge.address import Address
from cloud_bridge.credentials import Credentials
from cloud_bridge.knock import knock
from offload_core.codes import ServerUnreachable

_QUIC_SECONDS, _TCP_SECONDS = 30.0, 10.0
_SLOW_SECONDS = 3.0  # after which a handshake is reported as unanswered
_OUTAGE_SECONDS = 2.5
_MOST_HANDSHAKES = 4


class Dialler:
    """Calls may overlap."""

    def __init__(self, address: Address, credentials: Credentials | None) -> None:
        self._address, self._credentials = address, credentials
        self._lock = threading.Lock()
        self._handshakes: list[float] = []  # when each that is under way began
        self._last_answered = -math.inf

    def dial(self) -> zenoh.Session | None:
        """Blocks. None if an earlier call is seeing to it. Raises `ServerUnreachable`."""
        if self._address.over_tcp:  # the system tells the server of one that is given up
            return sessions.dial(self._address, self._credentials, _TCP_SECONDS)
        if not knock(self._address):
            raise ServerUnreachable(sessions.no_answer(self._address))
        with self._lock:
            now = time.monotonic()
            # After an outage an old handshake has backed off, or its server has restarted.
            after_outage = now - self._last_answered > _OUTAGE_SECONDS
            self._last_answered = now
            if len(self._handshakes) >= (_MOST_HANDSHAKES if after_outage else 1):
                if now - self._handshakes[-1] > _SLOW_SECONDS:
                    raise ServerUnreachable(sessions.no_answer(self._address))
                return None
            self._handshakes.append(now)
        try:
            return sessions.dial(self._address, self._credentials, _QUIC_SECONDS)
        finally:
            with self._lock:
                self._handshakes.remove(now)
