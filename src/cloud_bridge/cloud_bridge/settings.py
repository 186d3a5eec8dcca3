"""The settings of each end of the link."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Literal

from grid_planner.settings import Settings, about


class LinkSettings(Settings, frozen=True):
    """Which servers a drone dials, and with what certificates."""

    cloud: Annotated[tuple[str, ...], about("Cloud servers, each [NAME=]HOST:PORT")] = ()
    edge: Annotated[tuple[str, ...], about("Edge servers, each [NAME=]HOST:PORT")] = ()
    certs: Annotated[str, about("This drone's folder from `offload certs`")] = ""


class ServerSettings(Settings, frozen=True):
    """Where a server listens, and how much of its machine it may use."""

    listen: Annotated[
        tuple[str, ...], about("Where to listen, each [tls/]HOST:PORT; by default 127.0.0.1:7447")
    ] = ()
    router: Annotated[str, about("Join this `offload router` instead of listening")] = ""
    name: Annotated[str, about("Its name behind a router; by default host and process")] = ""
    certs: Annotated[str, about("This server's folder from `offload certs`")] = ""
    workers: Annotated[int, about("Searches at once; 0 is one for each core", "", 0, 1024)] = 0
    memory: Annotated[
        int, about("For maps, searches and tables; 0 is half the machine's", "MB", 0, 10**7)
    ] = 0
    prepare: Annotated[bool, about("Prepare maps that are large or much used")] = True
    cache: Annotated[str, about("Keeps prepared tables; by default under $XDG_CACHE_HOME")] = ""
    cache_size: Annotated[int, about("The most to keep there; 0 is none", "MB", 0, 10**8)] = 10_000
    metrics: Annotated[str, about("Serve Prometheus's metrics on this HOST:PORT")] = ""
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], about("`debug` adds a line for each job")
    ] = "info"

    def cache_folder(self) -> Path:
        """Where prepared tables are kept."""
        if self.cache:
            return Path(self.cache).expanduser()
        root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        return Path(root, "offload-planner", "tables")
