"""Whether a QUIC server can be heard, found out without starting a handshake."""

from __future__ import annotations

import contextlib
import secrets
import socket

from cloud_bridge.address import Address

# A server answers a version that it does not know with those that it does (RFC 9000, section 6).
_UNKNOWN_VERSION = b"\xc0\x1a\x2a\x3a\x4a"
_PACKET_BYTES = 1200  # it need not answer less
_WAITS = (0.4, 2.0)  # seconds after each try


def quic_ping(address: Address) -> bool:
    """Find out whether a QUIC server listens at an address, without a handshake.

    Blocks for up to a few seconds.
    """
    packet = _UNKNOWN_VERSION + b"".join(b"\x08" + secrets.token_bytes(8) for _ in range(2))
    with contextlib.suppress(OSError, UnicodeError):
        host = address.host.strip("[]")
        family, kind, _, _, where = socket.getaddrinfo(host, address.port, type=socket.SOCK_DGRAM)[
            0
        ]
        with socket.socket(family, kind) as door:
            door.connect(where)
            for seconds in _WAITS:
                door.settimeout(seconds)
                door.send(packet.ljust(_PACKET_BYTES, b"\0"))
                with contextlib.suppress(TimeoutError):
                    return bool(door.recv(_PACKET_BYTES))
    return False
