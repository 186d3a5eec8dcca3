"""Asks an autopilot what it is, and what it would do without us. It commands nothing."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from offload_core.codes import VehicleFault
from offload_core.futures import wait_until
from offload_flight.mavlink.firmware import PX4
from offload_flight.mavlink.link import Link
from offload_flight.mavlink.telemetry import Telemetry

_CONNECT_SECONDS, _ANSWER_SECONDS, _TRIES = 6.0, 0.5, 4
_RELEASES = {0: " development", 64: " alpha", 128: " beta", 192: " release candidate"}
_WITHOUT_STICKS = "; or, if it has no sticks, climbs and returns home in a straight line"
_PX4_ACTIONS = {
    0: f"hovers in Position mode{_WITHOUT_STICKS}",
    1: f"drifts in Altitude mode{_WITHOUT_STICKS}",
    2: f"is left to the pilot in Stabilized mode{_WITHOUT_STICKS}",
    3: "climbs and returns home in a straight line",
    4: "lands",
    5: "holds its position",
    6: "terminates the flight",
    7: "disarms, and falls",
}
_IN_OFFBOARD = 2  # the bit of COM_RC_OVERRIDE


class Inspection:
    """Each method blocks for a few seconds at most, and raises `VehicleFault` if it cannot tell."""

    def __init__(self, link: Link) -> None:
        self._link, self._told = link, Telemetry(link, time.monotonic)
        link.listeners.append(self._told.add)

    def connect(self) -> None:
        """Wait for the vehicle's heartbeat."""
        if not wait_until(lambda: self._told["HEARTBEAT"], _CONNECT_SECONDS):
            raise VehicleFault(self._link.silence())

    def firmware(self) -> str:
        """Its name and version."""
        self.connect()
        assert self._link.firmware is not None
        name, told = self._link.firmware.name, self._told
        found = self.asked(
            lambda: self._link.request("AUTOPILOT_VERSION"), lambda: told["AUTOPILOT_VERSION"]
        )
        major, minor, patch, kind = (found.flight_sw_version if found else 0).to_bytes(4, "big")
        version = f"{major}.{minor}.{patch}{_RELEASES.get(kind, '')}" if found else "of any version"
        return f"{name} {version}, system {told['HEARTBEAT'].get_srcSystem()}"

    def health(self) -> str:
        """Whether it could be flown now."""

        def is_fit() -> bool:
            self._told.ask()
            return not self._told.fault()

        if not wait_until(is_fit, _TRIES * _ANSWER_SECONDS):
            raise VehicleFault(self._told.fault())
        return "healthy"

    def without_companion(self) -> str:
        """What it does when setpoints stop."""
        if self._link.firmware is not PX4:
            seconds = self._needed("GUID_TIMEOUT")
            return f"it flies on for {seconds:g} s (GUID_TIMEOUT), then brakes and hovers"
        seconds, action = self._needed("COM_OF_LOSS_T"), int(self._needed("COM_OBL_RC_ACT"))
        doing = _PX4_ACTIONS.get(action, "takes an action that is not known here")
        return (
            f"it flies on for {seconds:g} s (COM_OF_LOSS_T), then {doing} (COM_OBL_RC_ACT {action})"
        )

    def sticks(self) -> str:
        """Whether a pilot takes over just by moving them."""
        switch = "sticks alone do not take over{}: the pilot must switch the mode"
        if self._link.firmware is not PX4:
            return switch.format(" in GUIDED")
        name, value = "MAN_OVERRIDE_SPD", self._parameter("MAN_OVERRIDE_SPD")
        takes_over = value is not None and value >= 0
        if value is None:  # before 1.18
            name, value = "COM_RC_OVERRIDE", self._needed("COM_RC_OVERRIDE")
            takes_over = bool(int(value) & _IN_OFFBOARD)
        setting = f" ({name} {value:g})"
        return f"moving the sticks takes over{setting}" if takes_over else switch.format(setting)

    def asked(self, ask: Callable[[], object], answer: Callable[[], Any]) -> Any:
        """The answer to a request that is sent a few times; None if there is none."""
        for _ in range(_TRIES):
            ask()
            if wait_until(answer, _ANSWER_SECONDS):
                return answer()
        return None

    def _needed(self, name: str) -> float:
        if (value := self._parameter(name)) is None:
            raise VehicleFault(f"the autopilot does not give its parameter {name}")
        return value

    def _parameter(self, name: str) -> float | None:
        known = self._told.parameters
        self.asked(lambda: self._link.request_parameter(name), lambda: name in known)
        return known.get(name)
