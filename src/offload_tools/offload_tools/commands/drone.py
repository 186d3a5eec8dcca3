from __future__ import annotations

import argparse

from offload_planner.nodes import drone
from offload_planner.nodes.groups import GROUPS
from offload_tools.flags import add_settings, read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    for group in GROUPS:
        add_settings(parser, group())
    parser.add_argument(
        "--role",
        choices=drone.ROLES,
        default="all",
        help="All planning in one process, a third of it, or the path follower",
    )
    parser.add_argument(
        "--ros-args",
        nargs=argparse.REMAINDER,
        default=[],
        help="The rest goes to ROS, such as -p robot_radius:=0.3 or -r __ns:=/drone1",
    )


def run(arguments: argparse.Namespace) -> None:
    """Serve the drone's nodes until a signal comes."""
    defaults = [read_settings(arguments, group()) for group in GROUPS]
    drone.run(arguments.role, ["--ros-args", *arguments.ros_args], defaults)
