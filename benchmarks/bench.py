"""Benchmarks that come in parts, each of which owns some servers, links and drones."""

from __future__ import annotations

import contextlib
import logging
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cloud_bridge import heap
from cloud_bridge.client.pool import ServerPool
from cloud_bridge.settings import LinkSettings
from common import Report, parser
from grid_planner import Planner, warm_up
from offload_planner.assembly import measured_pool
from offload_tools.emulation.server_process import ServerProcess

Rows = Iterator[tuple[object, ...]]  # the first is the heads


class Bench(contextlib.ExitStack):
    def __init__(self, data: Path) -> None:
        super().__init__()
        self.data = data

    def own(self, thing: Any) -> Any:
        return self.enter_context(contextlib.closing(thing))

    def server(self, *flags: str, **options: Any) -> ServerProcess:
        return self.own(ServerProcess("--no-prepare", *flags, **options)).wait_until_ready()

    def busy_loop(self) -> int:
        """Start a process that only uses a core, and return its id."""
        process = self.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
        self.callback(process.kill)
        return process.pid

    def drone(self, address: str, planner: Planner | None = None) -> ServerPool:
        pool = self.own(measured_pool(LinkSettings(cloud=(address,))))
        if planner:
            pool.follow(planner)
        return pool


def run_parts(name: str, description: str | None, *parts: Callable[[Bench], Rows]) -> None:
    flags = parser(description)
    named = {part.__name__: part for part in parts}
    flags.add_argument("--only", nargs="+", choices=named, default=list(named))
    arguments = flags.parse_args()
    report = Report(arguments.out, name)
    heap.share_among_threads()  # as the commands do
    logging.disable(logging.WARNING)
    warm_up()
    for part in arguments.only:
        with Bench(arguments.data) as bench:
            rows = named[part](bench)
            report.table([str(head) for head in next(rows)], rows)
