from __future__ import annotations

import argparse
import json
import logging
import math
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cloud_bridge.settings import LinkSettings
from grid_planner import (
    GoalOutsideMap,
    Grid,
    MotionSettings,
    PlannerSettings,
    PlanningError,
    Site,
    StartOutsideMap,
    load_map,
    warm_up,
)
from grid_planner.warming import warm_up_sites
from offload_core.backend import Request
from offload_core.codes import InvalidRequest, LegFailed, code_of
from offload_core.jobs import PathJob
from offload_core.jobs.path import MAX_TOLERANCE
from offload_geo.exports import export_route
from offload_planner.assembly import Assembly
from offload_planner.missions.planner import Mission
from offload_planner.settings import DecisionSettings
from offload_tools import trajectories
from offload_tools.flags import add_route, add_settings, between, read_route, read_settings

# One request has nothing to learn from, so a server that is given is simply used.
_DEFAULTS = DecisionSettings(policy="cloud", timeout=60.0)
_CONNECT_SECONDS = 5.0
_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument(
        "map", metavar="MAP", help="A .yaml, .map, .3dmap, .bt, .npy, .pcd or .site"
    )
    parser.add_argument(
        "--resolution", metavar="M", type=float, default=0.0, help="Of a .npy or .pcd"
    )
    parser.add_argument("--origin", metavar="N", type=float, nargs="+", default=(), help="Likewise")
    for end in ("from", "to"):
        text = "On a site: LAT LON [HEIGHT], in metres above the ground"
        parser.add_argument(f"--{end}", nargs="+", type=float, metavar="N", help=text)
    parser.add_argument("--export", metavar="FILE", type=Path, help="On a site: .geojson or .kml")
    add_route(parser)
    parser.add_argument("--json", action="store_true", help="Print the result as JSON")
    parser.add_argument("--png", metavar="FILE", type=Path, help="Save a picture of the path")
    parser.add_argument(
        "--trajectory", metavar="FILE", type=Path, help="Save the trajectory as CSV, at 50 Hz"
    )
    parser.add_argument("--urgent", action="store_true", help="Use only this machine and the edge")
    parser.add_argument(
        "--tolerance",
        metavar="M",
        type=between(0.0, MAX_TOLERANCE),
        default=0.0,
        help="If --goal cannot be reached, end at the nearest point within this many metres",
    )
    add_settings(parser, PlannerSettings())
    add_settings(parser, MotionSettings())
    add_settings(parser, LinkSettings(), only=("cloud", "edge", "certs"))
    add_settings(
        parser,
        _DEFAULTS,
        only=(
            "policy",
            "mission_policy",
            "mission_timeout",
            "local_workers",
            "timeout",
            "patience",
            "shorten",
            "state_dir",
        ),
    )


def run(arguments: argparse.Namespace) -> None:
    """Plan one path or mission, and print it."""
    try:
        result = _plan(arguments)
    except PlanningError as error:
        if arguments.json:
            leg = {"failed_leg": error.leg} if isinstance(error, LegFailed) else {}
            print(json.dumps({"error_code": code_of(error), "error_msg": str(error)} | leg))
        raise
    if arguments.json:
        print(json.dumps(result | {"error_code": 0, "error_msg": ""}))
        return
    backends = result["planned_by"]
    if not isinstance(backends, str):
        backends = ", ".join(f"{name} ({legs} legs)" for name, legs in Counter(backends).items())
    cost, length, seconds = result["cost"], result["length"], result["planning_time"]
    print(f"Cost {cost:.6f}, length {length:.3f} m, planned by {backends} in {seconds:.4f} s")
    if apart := result["distance_to_goal"]:
        _log.warning("The goal cannot be reached; the path ends %.2f m from it", apart)
    for north, east, z in result.get("geo_points", ()):
        print(f"{north:.7f} {east:.7f} {z:.2f}")
    for point in () if "geo_points" in result else result["points"]:
        print(*(f"{value:.3f}" for value in point))


def _route(arguments: argparse.Namespace, grid: Grid) -> Sequence[Sequence[float]]:
    ends = {"from": vars(arguments)["from"], "to": arguments.to}
    if not isinstance(grid, Site) and (any(ends.values()) or arguments.export):
        raise InvalidRequest("--from, --to and --export are for a site; this map takes --start")
    if not isinstance(grid, Site) or not any(ends.values()):
        return read_route(arguments)
    if arguments.start or arguments.goal or arguments.waypoints:
        raise InvalidRequest("give --from and --to, or another kind of route, but not both")
    points = []
    for (name, end), outside in zip(ends.items(), (StartOutsideMap, GoalOutsideMap), strict=True):
        if not end or len(end) not in (2, 3) or not all(map(math.isfinite, end)):
            raise InvalidRequest(f"give --{name} LAT LON [HEIGHT]")
        points.append(grid.from_geographic(*end).tolist())
        if math.isnan(points[-1][2]):
            raise outside(
                f"--{name} {end[0]:g} {end[1]:g} is outside the site, or where it has no data; it "
                f"lies round latitude {grid.anchor[0]:.4f}, longitude {grid.anchor[1]:.4f}"
            )
    return points


def _plan(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.tolerance and arguments.waypoints:
        raise InvalidRequest("--tolerance is for --goal; a mission's waypoints are not moved")
    planning = read_settings(arguments, PlannerSettings())
    link, deciding = read_settings(arguments, LinkSettings()), read_settings(arguments, _DEFAULTS)
    limits = read_settings(arguments, MotionSettings())
    grid = load_map(arguments.map, arguments.resolution, arguments.origin)
    waypoints = _route(arguments, grid)
    with Assembly(planning, link, deciding).with_map(grid) as system:
        validator = system.maps.current().validator  # raises if the settings do not suit the map
        (warm_up_sites if isinstance(grid, Site) else warm_up)()
        missions = system.missions if arguments.waypoints else None
        if not system.pool.wait_until_synced(_CONNECT_SECONDS):
            for status in system.pool.statuses():
                if status.problem or status.unsynced_bytes:
                    _log.warning(
                        "%s is not ready: %s", status.name, status.problem or "still syncing"
                    )
        began = time.monotonic()
        if missions:
            mission = missions.plan(waypoints, began + deciding.mission_timeout, arguments.urgent)
        else:
            job = PathJob(waypoints[0], waypoints[1], deciding.shorten, arguments.tolerance)
            request = Request(job, began + deciding.timeout, arguments.urgent)
            mission = Mission([system.dispatcher.run(request)])
        seconds = time.monotonic() - began
        route = mission.route
    if arguments.png:
        from offload_tools.reports import pictures  # late, as Matplotlib takes long to load

        paths = [(leg.planned_by, leg.answer.result.points) for leg in mission.legs]
        pictures.save_paths(grid, paths, arguments.png)
    flown: dict[str, Any] = {}
    if isinstance(grid, Site):
        flown["geo_points"] = (places := grid.to_geographic(route.points)).tolist()
        if arguments.export:
            export_route(places, arguments.export)
    if arguments.json or arguments.trajectory:
        flown |= trajectories.figures(validator, mission, limits, arguments.trajectory)
    return flown | {
        "points": route.points.tolist(),
        "cost": route.cost,
        "length": route.length,
        "distance_to_goal": math.dist(route.points[-1, : len(waypoints[-1])], waypoints[-1]),
        "expanded": route.expanded,
        "planned_by": mission.planned_by if arguments.waypoints else mission.planned_by[0],
        "planning_time": seconds,
    }
