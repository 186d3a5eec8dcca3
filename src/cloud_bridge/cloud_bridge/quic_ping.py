"""Whether a QUIC server can be heard, found out without starting a handshake."""

from __future__ import annotations

import contextlib
import secrets
import selectors
import socket
import time
from collections.abc import Iterable, Sequence

from cloud_bridge.address import Address

# A server answers a version that it does not know with those that it does (RFC 9000, section 6).
_UNKNOWN_VERSION = b"\xc0\x1a\x2a\x3a\x4a"
_PACKET_BYTES = 1200  # it need not answer less
_WAITS = (0.4, 2.0)  # seconds after each try


def quic_ping(addresses: Sequence[Address]) -> Address | None:
    """The first of those IP addresses to show that a QUIC server listens there.

    Blocks for up to a few seconds.
    """
    packet = _UNKNOWN_VERSION + b"".join(b"\x08" + secrets.token_bytes(8) for _ in range(2))
    with contextlib.ExitStack() as stack:
        doors: dict[socket.socket, Address] = {}
        for address in addresses:
            with contextlib.suppress(OSError):  # as on a machine with no IPv6
                family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
                door = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
                door.connect((address.bare_host, address.port))
                doors[door] = address
        for seconds in _WAITS:
            deadline = time.monotonic() + seconds
            for door in doors:
                with contextlib.suppress(OSError):
                    door.send(packet.ljust(_PACKET_BYTES, b"\0"))
            while doors and (heard := _first_readable(doors, deadline)):
                try:
                    heard.recv(_PACKET_BYTES)
                    return doors[heard]
                except OSError:  # the port is closed
                    del doors[heard]
    return None


def _first_readable(doors: Iterable[socket.socket], deadline: float) -> socket.socket | None:
    with selectors.DefaultSelector() as selector:
        for door in doors:
            selector.register(door, selectors.EVENT_READ, door)
        ready = selector.select(max(deadline - time.monotonic(), 0))
    return ready[0][0].data if ready else None
