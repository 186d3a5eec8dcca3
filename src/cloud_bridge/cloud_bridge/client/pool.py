"""All of a drone's servers: connected, kept in sync with the map, and measured."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable
from typing import Protocol

from cloud_bridge.client.remote import RemoteServer
from cloud_bridge.client.uplink import Uplink, parse_server
from cloud_bridge.security.credentials import Credentials
from cloud_bridge.settings import LinkSettings
from grid_planner import InvalidSetting, Planner
from offload_core.backend import TIERS, Backend, ServerStatus
from offload_core.codes import ServerUnreachable
from offload_core.futures import wait_until

PROBE_SECONDS = 0.1


class Meter(Protocol):
    """Measures the link to one server."""

    server: RemoteServer

    def tick(self) -> None:
        """Probe the server. It is called every `PROBE_SECONDS`."""

    def status(self, problem: str) -> ServerStatus:
        """The server's figures, with that problem if it is not reachable."""


class ServerPool:
    """The `Servers` of a process that holds the links itself."""

    def __init__(self, settings: LinkSettings, meter: Callable[[RemoteServer], Meter]) -> None:
        # Dates are checked at each dial, so that the drone starts whatever its clock says.
        credentials = Credentials.read(settings.certs, "drone", in_date=False)
        wanted = [(text, tier) for tier in TIERS for text in getattr(settings, tier) if text]
        names = [parse_server(*each, certified=bool(credentials))[0] for each in wanted]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise InvalidSetting(f"two servers are named {min(repeated)}: write NAME=HOST:PORT")
        self.certified_name = credentials.member.name if credentials else ""
        drone = self.certified_name or f"d{secrets.token_hex(4)}"
        self._meter = meter
        self._planner: Planner | None = None
        self._meters: dict[str, Meter] = {}
        self._lock = threading.Lock()
        self._uplinks = [Uplink(*each, drone, credentials, self._welcome) for each in wanted]
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._probe, daemon=True)
        self._thread.start()

    def follow(self, planner: Planner) -> None:
        """Bring every server, present or future, to this version of the map."""
        with self._lock:
            self._planner = planner
            for meter in self._meters.values():
                meter.server.sync.follow(planner)

    def statuses(self) -> list[ServerStatus]:
        """How each server is now. An address with no server yet stands for itself."""
        statuses: list[ServerStatus] = []
        for uplink in self._uplinks:
            meters = filter(None, (self._meters.get(each.name) for each in uplink.servers.values()))
            found = [meter.status(uplink.problem) for meter in meters]
            statuses += found or [ServerStatus(uplink.name, uplink.tier, problem=uplink.problem)]
        return statuses

    def backend(self, name: str) -> Backend:
        """One server. Raises `ServerUnreachable` if it has gone."""
        if (meter := self._meters.get(name)) is None:
            raise ServerUnreachable(f"the server {name} has left")
        return meter.server

    def wait_until_synced(self, seconds: float) -> bool:
        """Whether, within that time, every server answers and holds the map."""
        return wait_until(
            lambda: all(s.reachable and not s.unsynced_bytes for s in self.statuses()), seconds
        )

    def close(self) -> None:
        """End every session."""
        self._closed.set()
        self._thread.join()
        for uplink in self._uplinks:
            uplink.close()

    def _welcome(self, server: RemoteServer) -> None:
        with self._lock:
            present = {name: m for name, m in self._meters.items() if not m.server.closed}
            self._meters = present | {server.name: self._meter(server)}
            if self._planner is not None:
                server.sync.follow(self._planner)

    def _probe(self) -> None:
        while self._uplinks and not self._closed.wait(PROBE_SECONDS):
            for meter in self._meters.values():
                meter.tick()
