"""Addresses as users type them, and the rule that only loopback may go without certificates."""

from __future__ import annotations

import ipaddress
import re
import socket
from typing import NamedTuple

from grid_planner import InvalidSetting
from offload_core.codes import ServerUnreachable

DEFAULT_LISTEN = "127.0.0.1:7447"
_FORM = re.compile(
    r"(?:(?P<scheme>tls|quic)/)?(?P<host>[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:.]+\]):(?P<port>[0-9]{1,5})"
)
# One QUIC link then carries reliable streams, and datagrams that see real loss.
_QUIC = "mixed_rel=1;multistream=1"


class Address(NamedTuple):
    """A server's host and port, reached over QUIC unless `over_tcp`."""

    host: str
    port: int
    over_tcp: bool = False

    @staticmethod
    def parse(text: str) -> Address:
        """Read an address as a user typed it. Raises `InvalidSetting` if it is not one."""
        match = _FORM.fullmatch(text.strip())
        if match is None or not 0 < int(match["port"]) < 65536:
            raise InvalidSetting(f"{text!r} is not an address: expected HOST:PORT or tls/HOST:PORT")
        host = "127.0.0.1" if match["host"].lower() == "localhost" else match["host"]
        return Address(host, int(match["port"]), match["scheme"] == "tls")

    def __str__(self) -> str:
        return f"{'tls/' if self.over_tcp else ''}{self.host}:{self.port}"

    @property
    def bare_host(self) -> str:
        """The host, without the brackets of an IPv6 address."""
        return self.host.strip("[]")

    def resolved(self) -> list[Address]:
        """One for each of the host's IP addresses. Raises `ServerUnreachable` if it has none."""
        try:
            found = socket.getaddrinfo(self.bare_host, self.port, type=socket.SOCK_DGRAM)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", error)
            raise ServerUnreachable(f"the name {self.host} does not resolve: {cause}") from None
        hosts = dict.fromkeys(str(each[4][0]) for each in found)
        return [self._replace(host=f"[{host}]" if ":" in host else host) for host in hosts]

    @property
    def is_loopback(self) -> bool:
        """Whether the host is a loopback IP address. A name never counts as one."""
        try:
            return ipaddress.ip_address(self.bare_host).is_loopback
        except ValueError:
            return False

    def endpoint(self, *, certified: bool, dialling: bool) -> str:
        """The address as a Zenoh endpoint."""
        # Zenoh takes all before the last colon as the name to verify, brackets included.
        where = f"{self.bare_host if dialling else self.host}:{self.port}"
        if not certified and (self.over_tcp or not self.is_loopback):
            host = "HOST" if self.host in ("0.0.0.0", "[::]") else self.bare_host
            raise InvalidSetting(
                f"{self} needs certificates: only QUIC on loopback works without. Make them with "
                f"`offload certs fleet --server {host} --drone drone1`, then give the server "
                "`--certs fleet/server` and the drone `--certs fleet/drone1`"
            )
        if self.over_tcp:
            return f"tls/{where}"
        # Otherwise the dialling end's own UDP port would be open on every interface.
        bind = f"#bind={self.host}:0" if dialling and self.is_loopback else ""
        return f"quic/{where}?{_QUIC}{bind}" if certified else f"udp/{where}?rel=1;{_QUIC}{bind}"
