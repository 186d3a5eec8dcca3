"""Keeps a drone that dials again and again from having many handshakes under way."""

from __future__ import annotations

import math
import threading
import time

import zenoh

from cloud_bridge import sessions
from cloud_bridge.address import Address
from cloud_bridge.security.credentials import Credentials
from grid_planner import InvalidSetting
from offload_core.codes import ServerUnreachable

_SLOW_SECONDS = 3.0  # after which a handshake is reported as unanswered
_OUTAGE_SECONDS = 2.5
_MAX_HANDSHAKES = 4


class Dialler:
    """Opens sessions to one address, from any number of threads at once."""

    def __init__(self, address: Address, credentials: Credentials | None) -> None:
        self._address, self._credentials = address, credentials
        self._lock = threading.Lock()
        self._handshakes: list[float] = []  # when each that is under way began
        self._last_answered = -math.inf

    def dial(self) -> zenoh.Session | None:
        """Open a session.

        Blocks. None if an earlier call is seeing to it. Raises `ServerUnreachable`.
        """
        self._check_certificates()
        if self._address.over_tcp:
            return sessions.dial(self._address, self._credentials)
        pinged = sessions.ping(self._address)
        with self._lock:
            now = time.monotonic()
            # After an outage an old handshake has backed off, or its server has restarted.
            after_outage = now - self._last_answered > _OUTAGE_SECONDS
            self._last_answered = now
            if len(self._handshakes) >= (_MAX_HANDSHAKES if after_outage else 1):
                if now - self._handshakes[-1] > _SLOW_SECONDS:
                    raise ServerUnreachable(sessions.no_answer(self._address))
                return None
            self._handshakes.append(now)
        try:
            return sessions.dial(self._address, self._credentials, pinged)
        finally:
            with self._lock:
                self._handshakes.remove(now)

    def _check_certificates(self) -> None:
        """The clock may have been set since the last time, or the files renewed."""
        try:
            Credentials.read(str(self._credentials.folder) if self._credentials else "", "drone")
        except InvalidSetting as error:
            raise ServerUnreachable(str(error)) from None
