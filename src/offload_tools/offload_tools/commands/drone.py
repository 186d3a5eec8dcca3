from __future__ import annotations

import argparse

from offload_planner.nodes import drone
from offload_tools.flags import add_settings, read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for group in drone.GROUPS:
        add_settings(parser, group())
    parser.add_argument(
        "--role",
        choices=drone.ROLES,
        default="all",
        help="Run one of three processes, or all in one",
    )
    parser.add_argument(
        "--ros-args",
        nargs=argparse.REMAINDER,
        default=[],
        help="The rest goes to ROS, such as -p robot_radius:=0.3 or -r __ns:=/drone1",
    )


def run(arguments: argparse.Namespace) -> None:
    defaults = [read_settings(arguments, group()) for group in drone.GROUPS]
    drone.fly(drone.Drone(["--ros-args", *arguments.ros_args], arguments.role, defaults))
