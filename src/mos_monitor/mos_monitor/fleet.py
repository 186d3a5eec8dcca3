"""All of a drone's servers: connected, kept in sync with the map, and measured."""

from __future__ import annotations

import secrets
import threading
import time

from cloud_bridge.credentials import Credentials
from cloud_bridge.remote import RemoteServer
from cloud_bridge.uplink import Uplink, parse_server
from grid_planner import InvalidSetting, Planner
from mos_monitor.meter import PROBE_SECONDS, Meter
from offload_core.codes import ServerUnreachable
from offload_core.place import TIERS, Place, ServerStatus
from offload_core.settings import LinkSettings


class Fleet:
    """The `Servers` of a process that holds the links itself."""

    def __init__(self, settings: LinkSettings) -> None:
        credentials = Credentials.read(settings.certs, "drone")
        wanted = [(text, tier) for tier in TIERS for text in getattr(settings, tier) if text]
        names = [parse_server(*each, certified=bool(credentials))[0] for each in wanted]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise InvalidSetting(f"two servers are named {min(repeated)}: write NAME=HOST:PORT")
        drone = credentials.member.name if credentials else f"d{secrets.token_hex(4)}"
        self._settings = settings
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
        statuses: list[ServerStatus] = []
        for uplink in self._uplinks:
            before = len(statuses)
            for server in uplink.servers.values():
                if meter := self._meters.get(server.name):
                    statuses.append(meter.status(uplink.problem))
            if len(statuses) == before:
                statuses.append(ServerStatus(uplink.name, uplink.tier, problem=uplink.problem))
        return statuses

    def place(self, status: ServerStatus) -> Place:
        if (meter := self._meters.get(status.name)) is None:
            raise ServerUnreachable(status.problem or f"the server {status.name} has left")
        return meter.server

    def wait_until_synced(self, seconds: float) -> bool:
        """Whether, within that time, every server answers and holds the map."""
        deadline = time.monotonic() + seconds
        while not all(s.reachable and not s.unsynced_bytes for s in self.statuses()):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        for uplink in self._uplinks:
            uplink.close()

    def _welcome(self, server: RemoteServer) -> None:
        with self._lock:
            present = {name: m for name, m in self._meters.items() if not m.server.closed}
            self._meters = present | {server.name: Meter(server, self._settings)}
            if self._planner is not None:
                server.sync.follow(self._planner)

    def _probe(self) -> None:
        while self._uplinks and not self._closed.wait(PROBE_SECONDS):
            for meter in self._meters.values():
                meter.tick()
