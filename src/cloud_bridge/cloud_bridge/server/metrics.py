"""Serves a server's status to Prometheus."""

from __future__ import annotations

import http.server
import logging
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from cloud_bridge.address import Address
from cloud_bridge.security.credentials import AUTHORITY, CERTIFICATE, KEY, Credentials, Roster
from cloud_bridge.status import Status
from grid_planner import InvalidSetting

_GAUGES = {
    "uptime_seconds": "Since the server started",
    "workers": "Searches that may run at once",
    "busy_workers": "Searches that are running",
    "queued": "Jobs that are waiting",
    "memory_bytes": "Held for maps, searches and tables",
    "memory_limit_bytes": "The most that may be",
}
_PATIENCE = 10.0
_log = logging.getLogger(__name__)


class _Collector:
    def __init__(self, status: Callable[[], Status]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        for name, meaning in _GAUGES.items():
            yield GaugeMetricFamily(f"offload_{name}", meaning, getattr(status, name))
        info = GaugeMetricFamily("offload_info", "Always 1", labels=["server", "version"])
        info.add_metric([status.name, status.version], 1)
        maps = GaugeMetricFamily("offload_maps", "That drones fly on", labels=["prepared"])
        for prepared in (True, False):
            count = sum(bool(each.landmarks) == prepared for each in status.maps)
            maps.add_metric([str(prepared).lower()], count)
        jobs = CounterMetricFamily("offload_jobs", "That ended", labels=["drone", "outcome"])
        seconds = CounterMetricFamily("offload_search_seconds", "Searching", labels=["drone"])
        silent = GaugeMetricFamily("offload_silent_seconds", "Since last heard", labels=["drone"])
        for drone in status.drones:
            for outcome in ("answered", "failed", "refused"):
                jobs.add_metric([drone.name, outcome], getattr(drone, outcome))
            seconds.add_metric([drone.name], drone.search_seconds)
            silent.add_metric([drone.name], drone.silent_seconds)
        yield from (info, maps, jobs, seconds, silent)


class Metrics(http.server.ThreadingHTTPServer):
    """Plain HTTP on loopback. Beyond it, only a server's certificate on the roster is answered."""

    def __init__(self, text: str, credentials: Credentials | None, status: Callable[[], Status]):
        address = Address.parse(text)
        self._credentials = None if address.is_loopback and not address.over_tcp else credentials
        address.endpoint(certified=bool(credentials), dialling=False)  # raises if it needs them
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        (registry := CollectorRegistry()).register(_Collector(status))
        try:
            super().__init__((address.bare_host, address.port), MetricsHandler.factory(registry))
        except OSError as error:
            raise InvalidSetting(f"cannot serve metrics on {address}: {error.strerror}") from None

    def start(self) -> None:
        """Answer requests until `close`."""
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        """Stop answering."""
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Serve one connection, on its own thread."""
        request.settimeout(_PATIENCE)
        try:
            if self._credentials is None:
                super().finish_request(request, client_address)
                return
            with _secured(request, self._credentials) as secured:
                super().finish_request(secured, client_address)
        except (OSError, InvalidSetting) as error:
            _log.warning("Metrics were not given to %s: %s", client_address[0], error)


def _secured(connection: socket.socket, credentials: Credentials) -> ssl.SSLSocket:
    folder = credentials.folder
    # The default context insists on key identifiers, which a fleet's certificates need not have.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_verify_locations(folder / AUTHORITY)
    context.load_cert_chain(folder / CERTIFICATE, folder / KEY)
    context.verify_mode = ssl.CERT_REQUIRED
    servers = {m.common_name for m in Roster.read(folder).members if m.role == "server"}
    secured = context.wrap_socket(connection, server_side=True)
    peer: Any = secured.getpeercert()
    if (name := peer["subject"][0][0][1]) not in servers:
        secured.close()
        raise PermissionError(f"{name!r} is not a server on the roster")
    return secured
