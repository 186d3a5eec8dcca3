from __future__ import annotations

import argparse
import contextlib

from cloud_bridge.server.server import Server
from cloud_bridge.settings import ServerSettings
from offload_core import work_queue
from offload_planner.process import wait_for_signal
from offload_tools.flags import add_settings, read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add_settings(parser, ServerSettings())


def run(arguments: argparse.Namespace, search: work_queue.Runner = work_queue.run_job) -> None:
    """Serve drones' jobs until a signal comes."""
    with contextlib.closing(Server(read_settings(arguments, ServerSettings()), search)) as server:
        print(f"Ready: serving {server.where}, with {server.queue.workers} workers", flush=True)
        wait_for_signal()
