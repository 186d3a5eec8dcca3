from __future__ import annotations

import argparse
import contextlib
import json
import logging
import time
from pathlib import Path
from typing import Any

from grid_planner import PlannerSettings, PlanningError, load_map, warm_up
from offload_core.codes import InvalidRequest, code_of
from offload_core.place import Request
from offload_core.settings import DecisionSettings, LinkSettings
from offload_tools.flags import add_settings, read_settings
from offload_tools.standalone import Standalone

# One request has nothing to learn from, so a server that is given is simply used.
_DEFAULTS = DecisionSettings(policy="cloud", timeout=60.0)
_CONNECT_SECONDS = 5.0
_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("map", metavar="MAP", help="A map_server .yaml or a Moving AI .map")
    for end in ("start", "goal"):
        parser.add_argument(f"--{end}", nargs="+", type=float, metavar="X Y [Z]", help="In metres")
    parser.add_argument("--json", action="store_true", help="Print the result as JSON")
    parser.add_argument("--png", metavar="FILE", type=Path, help="Save a picture of the path")
    parser.add_argument("--urgent", action="store_true", help="Use only this machine and the edge")
    add_settings(parser, PlannerSettings())
    add_settings(parser, LinkSettings(), only=("cloud", "edge", "certs"))
    add_settings(parser, _DEFAULTS, only=("policy", "timeout", "patience", "shorten", "state_dir"))


def run(arguments: argparse.Namespace) -> None:
    try:
        result = _plan(arguments)
    except PlanningError as error:
        if arguments.json:
            print(json.dumps({"error_code": code_of(error), "error_msg": str(error)}))
        raise
    if arguments.json:
        print(json.dumps(result | {"error_code": 0, "error_msg": ""}))
        return
    print(
        "Cost {cost:.6f}, length {length:.3f} m, planned by {planned_by} "
        "in {planning_time:.4f} s".format(**result)
    )
    for point in result["points"]:
        print(*(f"{value:.3f}" for value in point))


def _plan(arguments: argparse.Namespace) -> dict[str, Any]:
    if not all(end and len(end) in (2, 3) for end in (arguments.start, arguments.goal)):
        raise InvalidRequest("give both --start X Y [Z] and --goal X Y [Z]")
    planning, link = (
        read_settings(arguments, PlannerSettings()),
        read_settings(arguments, LinkSettings()),
    )
    deciding, grid = read_settings(arguments, _DEFAULTS), load_map(arguments.map)
    with contextlib.closing(Standalone(grid, planning, link, deciding)) as system:
        warm_up()
        if not system.fleet.wait_until_synced(_CONNECT_SECONDS):
            for status in system.fleet.statuses():
                _log.warning("%s is not ready: %s", status.name, status.problem or "still syncing")
        began = time.monotonic()
        ends, flags = (arguments.start, arguments.goal), (arguments.urgent, deciding.shorten)
        outcome = system.dispatcher.submit(
            Request(*ends, began + deciding.timeout, *flags)
        ).result()
        seconds, route = time.monotonic() - began, outcome.answer.route
    if arguments.png:
        from offload_tools import pictures  # late, as Matplotlib takes long to load

        pictures.save_paths(grid, [(outcome.planned_by, route.points)], arguments.png)
    return {
        "points": route.points.tolist(),
        "cost": route.cost,
        "length": route.length,
        "expanded": route.expanded,
        "planned_by": outcome.planned_by,
        "planning_time": seconds,
    }
