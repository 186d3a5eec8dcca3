from __future__ import annotations

import argparse
import contextlib

from cloud_bridge.security.credentials import Credentials
from cloud_bridge.server.listener import Listener
from cloud_bridge.settings import ServerSettings
from offload_planner.process import log_as_a_service, wait_for_signal
from offload_tools.flags import add_settings, read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add_settings(parser, ServerSettings(), only=("listen", "certs", "log_level"))


def run(arguments: argparse.Namespace) -> None:
    """Route between drones and servers until a signal comes."""
    settings = read_settings(arguments, ServerSettings())
    log_as_a_service(settings.log_level)
    credentials = Credentials.read(settings.certs, "server")
    with contextlib.closing(Listener(settings.listen, credentials)) as listener:
        print("Ready: routing on", ", ".join(map(str, listener.addresses)), flush=True)
        wait_for_signal()
