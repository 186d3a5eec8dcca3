from __future__ import annotations

import argparse
import contextlib

from cloud_bridge.server.server import Server
from cloud_bridge.settings import ServerSettings
from grid_planner import Planner, PlannerSettings, load_map
from offload_core import work_queue
from offload_planner.process import log_as_a_service, wait_for_signal
from offload_tools.flags import add_settings, read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add_settings(parser, ServerSettings())
    known = parser.add_argument_group("maps to prepare first, and the settings of their drones")
    known.add_argument("--map", action="append", default=[], metavar="FILE", help="Repeatable")
    add_settings(known, PlannerSettings())


def run(arguments: argparse.Namespace, search: work_queue.Runner = work_queue.run_job) -> None:
    """Serve drones' jobs until a signal comes."""
    settings = read_settings(arguments, ServerSettings())
    log_as_a_service(settings.log_level)
    planning = read_settings(arguments, PlannerSettings())
    maps = [Planner(load_map(file), planning) for file in arguments.map]
    with contextlib.closing(Server(settings, search, maps)) as server:
        print(f"Ready: serving {server.where}, with {server.queue.workers} workers", flush=True)
        wait_for_signal()
