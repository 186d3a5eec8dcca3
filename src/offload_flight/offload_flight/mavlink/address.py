"""An autopilot's address, as pymavlink and MAVProxy write it."""

from __future__ import annotations

import importlib.util
import re
from typing import NamedTuple

from grid_planner import InvalidSetting

_NETWORK = re.compile(
    r"(?P<kind>tcp|tcpin|udp|udpin|udpout):(//)?(\[(?P<ipv6>[^]]+)\]|(?P<host>[^:/]+)):(?P<port>\d+)",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"(serial:(//)?)?(?P<device>/.+?)([,:](?P<baud>\d{3,8}))?")
_USUAL_BAUD = 115_200


class Address(NamedTuple):
    """Where an autopilot is."""

    kind: str  # tcp, tcpin, udpin, udpout or serial
    place: str  # a host, or a device
    number: int  # a port, or a baud rate

    @staticmethod
    def parse(text: str) -> Address:
        """Raises `InvalidSetting` if it is no address, or the libraries to use it are missing."""
        text = text.strip()
        if (found := _NETWORK.fullmatch(text)) and 0 < int(found["port"]) < 65_536:
            kind = "udpin" if found["kind"].lower() == "udp" else found["kind"].lower()
            address = Address(kind, found["ipv6"] or found["host"], int(found["port"]))
        elif found := _SERIAL.fullmatch(text):
            address = Address("serial", found["device"], int(found["baud"] or _USUAL_BAUD))
        else:
            raise InvalidSetting(
                "autopilot must be tcp:HOST:PORT or udpout:HOST:PORT to call it, tcpin:HOST:PORT "
                f"or udp:HOST:PORT to listen there, or /dev/DEVICE[,BAUD]; not {text!r}"
            )
        if not all(map(importlib.util.find_spec, ("pymavlink", "serial"))):
            raise InvalidSetting(
                "autopilot needs pymavlink and pyserial: install the extra `mavlink`"
            )
        return address

    def __str__(self) -> str:
        if self.kind == "serial":
            return f"{self.place},{self.number}"
        return f"{self.kind}:{f'[{self.place}]' if ':' in self.place else self.place}:{self.number}"
