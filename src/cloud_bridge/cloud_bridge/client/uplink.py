"""A drone's session to one address, and the servers that it finds there."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import queue
import threading
import time
from collections.abc import Callable

import zenoh

from cloud_bridge import sessions, wire
from cloud_bridge.address import Address
from cloud_bridge.client.dialler import Dialler
from cloud_bridge.client.remote import RemoteServer
from cloud_bridge.security.credentials import Credentials
from grid_planner import InvalidSetting
from offload_core.backend import LOCAL, Tier
from offload_core.codes import ServerUnreachable

MAX_SERVERS = 64
_CHECK_SECONDS = 0.1
_DIAL_EVERY = 0.8  # QUIC backs off for ever longer in an outage, so a silent link is dialled afresh
_SETTLING_SECONDS = 1.5  # a new session's time to hear from a server, plus what the dial took
_EMPTY_SECONDS = 10.0
_log = logging.getLogger(__name__)


class Uplink:
    """Dials until a server answers, and again when all fall silent. They must be probed."""

    def __init__(
        self,
        text: str,
        tier: Tier,
        drone: str,
        credentials: Credentials | None,
        on_server: Callable[[RemoteServer], None],
    ) -> None:
        self.name, self.address = parse_server(text, tier, certified=bool(credentials))
        self.tier, self._drone = tier, drone
        self._on_server = on_server
        self.servers: dict[str, RemoteServer] = {}  # replaced, never changed, so safe to read
        self.problem = f"connecting to {self.address}"
        self._session: zenoh.Session | None = None
        self._next_dial = self._opened = -math.inf
        self._announcers: set[str] = set()  # whose presence this session has been told of
        self._dialler = Dialler(self.address, credentials)
        self._closed = False
        # Every change of state runs on this one thread, in order.
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._closing = threading.Lock()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def reachable(self) -> bool:
        """Whether any server at this address is reachable."""
        return any(server.reachable for server in self.servers.values())

    def close(self) -> None:
        """Stop dialling, and end the session."""
        with self._closing:
            self._closed = True
        self._events.put(lambda: None)
        self._thread.join()
        for server in self.servers.values():
            server.close()
        _close(self._session)

    def _run(self) -> None:
        while not (self._closed and self._events.empty()):
            with contextlib.suppress(queue.Empty, zenoh.ZError):
                self._events.get(timeout=_CHECK_SECONDS)()
            for server in self.servers.values():
                server.give_up_if_silent()
            now = time.monotonic()
            if self.reachable:
                self._next_dial = now
                self._report("")
            elif now >= self._next_dial and not self._closed:
                self._next_dial = now + _DIAL_EVERY
                self._look_again(now)

    def _look_again(self, now: float) -> None:
        connected = self._session is not None and bool(self._session.info.links())
        if connected and not self._announcers:
            self._report(
                f"{self.address} shows this drone no server: "
                "it is not on the roster there, or no server has joined that router"
            )
        elif not self.problem:
            self._report(f"the link to {self.address} is silent")
        # An empty router cannot be probed, so only a new session shows that it is still there.
        if (
            not connected
            or self._announcers & set(self.servers)
            or now > self._opened + _EMPTY_SECONDS
        ):
            threading.Thread(target=self._dial).start()

    def _dial(self) -> None:
        began = time.monotonic()
        try:
            if (session := self._dialler.dial()) is None:
                return
        except ServerUnreachable as error:
            self._events.put(functools.partial(self._failed, began, str(error)))
            return
        with self._closing:
            if not self._closed:
                self._events.put(lambda: self._adopt(session, began))
                return
        _close(session)

    def _failed(self, began: float, cause: str) -> None:
        if not self.reachable and began > self._opened:
            self._report(cause)

    def _adopt(self, session: zenoh.Session, began: float) -> None:
        if self.reachable or began < self._opened:
            _close(session)
            return
        old = self._session
        self._session = session
        self._opened = time.monotonic()
        self._next_dial = self._opened + _SETTLING_SECONDS + min(self._opened - began, 3.0)
        self._announcers = set()
        for key, server in self.servers.items():
            if server.name == self.name:
                server.attach(session)  # a round trip sooner than its presence could tell us
            else:
                self._leave(key)
        self._presence = session.liveliness().declare_subscriber(
            f"{wire.PRESENCE}/**",
            sessions.direct_callback(
                lambda s: self._events.put(lambda: self._announced(session, s))
            ),
            history=True,
        )
        _close(old)

    def _announced(self, session: zenoh.Session, sample: zenoh.Sample) -> None:
        server, version, route = (*str(sample.key_expr).split("/")[2:], "", "", "")[:3]
        if session is not self._session or not wire.NAME.fullmatch(server):
            return
        present = sample.kind == zenoh.SampleKind.PUT
        self._announcers = self._announcers | {server} if present else self._announcers - {server}
        if version != str(wire.VERSION):
            self._report(
                f"{self.address} has wire version {version[:9]}, but we have {wire.VERSION}"
            )
        elif present:
            self._join(session, server, routed=route == "routed")
        elif route == "routed" and server in self.servers:
            self._leave(server)

    def _join(self, session: zenoh.Session, server: str, *, routed: bool) -> None:
        name = f"{self.name}_{server}" if routed else self.name
        for other in [key for key, each in self.servers.items() if each.name == name]:
            if other != server:
                self._leave(other)
        if server not in self.servers and len(self.servers) < MAX_SERVERS:
            sees_loss = not self.address.over_tcp
            joined = RemoteServer(name, self.tier, self._drone, server, sees_loss=sees_loss)
            self._on_server(joined)
            self.servers = self.servers | {server: joined}
        if server in self.servers:
            self.servers[server].attach(session)

    def _leave(self, server: str) -> None:
        self.servers[server].close()
        self.servers = {key: each for key, each in self.servers.items() if key != server}

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            if problem:
                _log.warning("%s: %s", self.name, problem)
            else:
                _log.info("%s: connected to %s", self.name, self.address)


def parse_server(text: str, tier: Tier, *, certified: bool) -> tuple[str, Address]:
    """Read [NAME=]HOST:PORT, and refuse what may not be dialled."""
    name, _, where = text.rpartition("=")
    name = wire.checked_name(name.strip() or tier)
    address = Address.parse(where)
    if name == LOCAL:
        raise InvalidSetting(f"a server cannot be named {LOCAL}")
    address.endpoint(certified=certified, dialling=True)
    return name, address


def _close(session: zenoh.Session | None) -> None:
    """One that is trying to reconnect takes ten seconds over it, which nobody need wait for."""

    def close() -> None:
        with contextlib.suppress(zenoh.ZError):
            if session is not None:
                session.close()

    closer = threading.Thread(target=close)
    closer.start()
    closer.join(_CHECK_SECONDS)
