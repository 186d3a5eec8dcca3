"""Bytes to and from an autopilot.

pymavlink's own connections would answer every UDP sender, take datagrams from anywhere when calling
out, and run an address that names a program. So only its codec is used.
"""

from __future__ import annotations

import contextlib
import select
import socket
from typing import Any, Protocol

import serial

from offload_flight.mavlink.address import Address

_WAIT, _CONNECT_SECONDS = 0.1, 2.0
_LARGEST = 65_536


class Transport(Protocol):
    """An open connection. Each method raises `OSError` once it is broken."""

    def read(self) -> tuple[bytes, object]:
        """Whatever comes within a moment, and who sent it if there may be several."""

    def write(self, data: bytes, peer: Any) -> None:
        """Send without blocking. What there is no room for is lost, rather than sent late."""

    def close(self) -> None:
        """Release it."""


def opened(address: Address) -> Transport:
    """Connect to an address, or listen on exactly that one."""
    if address.kind == "serial":
        return _Serial(address)
    kind = socket.SOCK_STREAM if address.kind.startswith("tcp") else socket.SOCK_DGRAM
    family, _, _, _, place = min(socket.getaddrinfo(address.place, address.number, type=kind))
    with contextlib.ExitStack() as stack:
        made = stack.enter_context(socket.socket(family, kind))
        made.settimeout(_CONNECT_SECONDS)
        if address.kind == "tcpin":
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            made.bind(place)
            made.listen(1)
            return _Socket(made.accept()[0], listens=False)
        (made.bind if address.kind == "udpin" else made.connect)(place)
        stack.pop_all()
    return _Socket(made, listens=address.kind == "udpin")


class _Socket:
    def __init__(self, made: socket.socket, *, listens: bool) -> None:
        self._socket, self._listens, self.close = made, listens, made.close
        self._is_stream = made.type == socket.SOCK_STREAM
        made.setblocking(False)
        if self._is_stream:
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Setpoints that wait out a cut would be obeyed long after they were checked.
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000)

    def read(self) -> tuple[bytes, object]:
        with contextlib.suppress(BlockingIOError):
            if select.select([self._socket], [], [], _WAIT)[0]:
                data, peer = self._socket.recvfrom(_LARGEST)
                if self._is_stream and not data:
                    raise ConnectionResetError("the other end closed the connection")
                return data, peer if self._listens else None
        return b"", None

    def write(self, data: bytes, peer: Any) -> None:
        with contextlib.suppress(BlockingIOError):
            if not self._listens:
                self._socket.send(data)
            elif peer is not None:
                self._socket.sendto(data, peer)


class _Serial:
    def __init__(self, address: Address) -> None:
        try:
            self._port = serial.Serial(address.place, address.number, timeout=_WAIT, exclusive=True)
        except ValueError as error:  # a baud rate that the port cannot take
            raise OSError(error) from None
        self.close = self._port.close

    def read(self) -> tuple[bytes, object]:
        return self._port.read(self._port.in_waiting or 1), None

    def write(self, data: bytes, _peer: Any) -> None:
        is_free = select.select([], [self._port], [], 0)[1]
        if is_free and self._port.out_waiting < self._port.baudrate * _WAIT / 10:
            self._port.write(data)
