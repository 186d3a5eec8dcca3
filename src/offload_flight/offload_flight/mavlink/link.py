"""A MAVLink connection to one multicopter, whatever else shares the link."""

from __future__ import annotations

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from offload_flight.mavlink.address import Address
from offload_flight.mavlink.firmware import FIRMWARES, Firmware
from offload_flight.mavlink.transports import Transport, opened

HEARTBEAT_TIMEOUT = 2.5  # seconds; the standard rate is one a second
_RETRY_SECONDS = 0.3
_MULTICOPTERS = {
    getattr(mavlink, f"MAV_TYPE_{kind}")
    for kind in ("QUADROTOR", "HEXAROTOR", "OCTOROTOR", "TRICOPTER", "DECAROTOR", "DODECAROTOR")
} | {mavlink.MAV_TYPE_COAXIAL, mavlink.MAV_TYPE_HELICOPTER}
_log = logging.getLogger(__name__)


class Link:
    """From `start` until `close`, it keeps a connection open and hands on the vehicle's messages.

    The vehicle is the first multicopter whose heartbeat is heard, or the one with that `system` ID.
    """

    def __init__(self, address: Address, system: int = 0) -> None:
        self.address, self._system, self._component = address, system, 0
        self.firmware: Firmware | None = None
        self.listeners: list[Callable[[Any], object]] = []  # called on the link's own thread
        self._transport: Transport | None = None
        self._peer: object = None
        self._encoder = mavlink.MAVLink(None, system or 1, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self._sending, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._heard = self._greeted = -math.inf
        self._trouble, self._stranger = "", ""
        self._others: set[int] = set()

    def start(self) -> None:
        """Begin to connect. It goes on trying for as long as that fails."""
        self._thread.start()

    def close(self) -> None:
        """Disconnect."""
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()

    def silence(self) -> str:
        """What is known of why the vehicle is not heard."""
        return f"no heartbeat comes from the autopilot at {self.address}" + "".join(
            f": {cause}" for cause in [self._trouble or self._stranger] if cause
        )

    def send(self, kind: str, **fields: Any) -> None:
        """Send the vehicle a message, named as pymavlink does. It is lost if the link is down."""
        if self.firmware is not None:
            target = {"target_system": self._system, "target_component": self._component}
            self._write(getattr(self._encoder, f"{kind}_encode")(**target, **fields))

    def command(self, number: int, *parameters: float) -> None:
        """Send a `MAV_CMD`."""
        values = (*parameters, *[0.0] * (7 - len(parameters)))
        fields = {f"param{index}": value for index, value in enumerate(values, 1)}
        self.send("command_long", command=number, confirmation=0, **fields)

    def request(self, name: str, rate: float = 0.0) -> None:
        """Ask for a message once, or that many times a second."""
        number = getattr(mavlink, f"MAVLINK_MSG_ID_{name}")
        if rate:
            self.command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, number, round(1e6 / rate))
        else:
            self.command(mavlink.MAV_CMD_REQUEST_MESSAGE, number)

    def request_parameter(self, name: str) -> None:
        """Ask for a parameter's value."""
        self.send("param_request_read", param_id=name.encode(), param_index=-1)

    def _write(self, message: Any) -> None:
        with self._sending, contextlib.suppress(OSError):  # the reader finds it broken too
            if self._transport is not None:
                data, self._encoder.seq = message.pack(self._encoder), (self._encoder.seq + 1) % 256
                self._transport.write(data, self._peer)

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                self._transport = transport = opened(self.address)
                self._greeted = -math.inf
                try:
                    self._listen(transport)
                finally:
                    with self._sending:
                        self._transport = None
                        transport.close()
            except (OSError, UnicodeError) as error:
                self._trouble = getattr(error, "strerror", "") or str(error)
                # A listener that nobody has called yet must not be deaf between its tries.
                self._closed.wait(0.0 if isinstance(error, TimeoutError) else _RETRY_SECONDS)

    def _listen(self, transport: Transport) -> None:
        parser = _parser()
        while not self._closed.is_set():
            if time.monotonic() - self._greeted >= 1:
                self._greet()
            data, peer = transport.read()
            self._trouble = ""
            for message in (parser if peer == self._peer else _parser()).parse_buffer(data) or ():
                if self._is_ours(message, peer):
                    self._tell(message)

    def _greet(self) -> None:
        """Not as a ground station, whose heartbeat would hide the loss of the real one."""
        self._greeted = time.monotonic()
        kind = mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID
        self._write(self._encoder.heartbeat_encode(*kind, 0, 0, mavlink.MAV_STATE_ACTIVE))

    def _is_ours(self, message: Any, peer: object) -> bool:
        sender, now = (message.get_srcSystem(), message.get_srcComponent()), time.monotonic()
        is_known = self.firmware is not None and sender == (self._system, self._component)
        if message.get_type() != "HEARTBEAT" or message.autopilot == mavlink.MAV_AUTOPILOT_INVALID:
            return is_known and peer == self._peer
        if self.firmware is None and self._system in (0, sender[0]) and sender[0]:
            is_known = self._adopt(message)
        elif self.firmware is None:
            self._stranger = f"only system {sender[0]} is heard, not {self._system}"
        elif sender[0] != self._system and sender[0] not in self._others:
            self._others.add(sender[0])
            _log.warning("Ignoring system %d: autopilot_system is %d", sender[0], self._system)
        # A vehicle that has restarted may speak from another port.
        if is_known and (peer == self._peer or now - self._heard > HEARTBEAT_TIMEOUT):
            self._peer, self._heard = peer, now
        return is_known and peer == self._peer

    def _adopt(self, heartbeat: Any) -> bool:
        system = heartbeat.get_srcSystem()
        if heartbeat.autopilot not in FIRMWARES or heartbeat.type not in _MULTICOPTERS:
            self._stranger = f"system {system} is no multicopter with ArduPilot or PX4"
            return False
        self._system, self._component = system, heartbeat.get_srcComponent()
        self._encoder.srcSystem, self._stranger = system, ""
        self.firmware = FIRMWARES[heartbeat.autopilot]
        _log.info("Connected to %s, system %d, at %s", self.firmware.name, system, self.address)
        return True

    def _tell(self, message: Any) -> None:
        for listener in self.listeners:
            try:
                listener(message)
            except Exception:
                _log.exception("A %s message could not be used", message.get_type())


def _parser() -> Any:
    parser = mavlink.MAVLink(None)
    parser.robust_parsing = True
    return parser
