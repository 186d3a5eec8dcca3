"""The `offload` command. Only the chosen subcommand is imported, which keeps it quick."""

from __future__ import annotations

import argparse
import importlib
import sys
from typing import NoReturn

from offload_core import __version__
from offload_planner.process import run_and_exit

COMMANDS = {
    "demo": "Run the whole system on this machine, over an emulated link",
    "plan": "Plan one request, without ROS",
    "check": "Test a ground station's mission against a site",
    "site": "Build a site from terrain, surface and zone files",
    "fly": "Fly a drone in Gazebo, or in an autopilot's simulator",
    "drone": "Run the drone's ROS nodes",
    "serve": "Run a planning server",
    "router": "Run a router, behind which servers may come and go",
    "status": "Show a server's load, memory, maps and drones",
    "certs": "Make a fleet's certificates, add members and revoke them",
    "calibrate": "Train the paper's classifiers on your own map and server",
    "report": "Make an HTML page, and CSV, of the decision log",
    "reproduce": "Rerun a paper's experiments",
    "doctor": "Check a set-up, and say what is wrong",
}
_NEED_GEO = ("rasterio", "pyproj", "laspy")
_NEED_ROS = ("rclpy", "_interfaces", "_msgs", "_srvs")  # how their names end


def _run(words: list[str]) -> int | None:
    parser = argparse.ArgumentParser(
        prog="offload", description="Gets a drone its path from wherever is quickest right now."
    )
    parser.add_argument("--version", action="version", version=f"offload-planner {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary + ".")
        if words[:1] == [name]:
            try:
                command = importlib.import_module(f"offload_tools.commands.{name}")
            except ModuleNotFoundError as error:
                if error.name in _NEED_GEO:
                    parser.exit(1, f"offload {name}: needs {error.name}: install the extra `geo`\n")
                if not str(error.name).endswith(_NEED_ROS):
                    raise
                parser.exit(
                    1,
                    f"offload {name}: needs ROS 2, but {error.name} is not installed; "
                    "pip brings it only on x86-64 Linux, with Python up to 3.14\n",
                )
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    status: int | None = command.run(arguments)
    return status


def main() -> NoReturn:
    """Run the subcommand that the arguments name, and exit with its status."""
    words = sys.argv[1:]
    run_and_exit(" ".join(["offload", *words[:1]]), lambda: _run(words))
