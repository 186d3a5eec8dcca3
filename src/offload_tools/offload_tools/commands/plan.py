from __future__ import annotations

import argparse
import json
import logging
import math
import time
from collections import Counter
from pathlib import Path
from typing import Any

from cloud_bridge.settings import LinkSettings
from grid_planner import Grid, MotionSettings, PlannerSettings, PlanningError, Site, load_map
from grid_planner.warming import warm_up, warm_up_sites
from offload_core.backend import Request
from offload_core.codes import InvalidRequest, LegFailed, code_of
from offload_core.jobs import PathJob
from offload_core.jobs.path import MAX_TOLERANCE
from offload_flight.settings import FlightSettings
from offload_planner.assembly import Assembly
from offload_planner.missions.planner import Mission
from offload_planner.missions.visits import Visit
from offload_planner.settings import DecisionSettings
from offload_tools import ground_stations, routes, tours, trajectories
from offload_tools.flags import add_settings, between, read_settings
from offload_tools.tours import Sortie

# One request has nothing to learn from, so a server that is given is simply used.
_DEFAULTS = DecisionSettings(policy="cloud", timeout=60.0)
_DECIDING = "policy mission_policy mission_timeout local_workers timeout patience shorten state_dir"
_CONNECT_SECONDS = 5.0
_MOST_NAMED = 60  # stops, in the summary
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
    routes.add_route(parser)
    for flag, text in (
        ("reorder", "Visit the waypoints in the cheapest order"),
        ("round-trip", "Then come back to the first"),
        ("json", "Print the result as JSON"),
        ("urgent", "Use only this machine and the edge"),
    ):
        parser.add_argument(f"--{flag}", action="store_true", help=text)
    parser.add_argument(
        "--endurance",
        metavar="MINUTES",
        type=between(0.01, 1e4),
        default=0.0,
        help="Split the mission into sorties from the first waypoint, by an estimate",
    )
    for flag, text in (
        ("export", "On a site: .geojson, .kml, .plan or .waypoints"),
        ("png", "Save a picture of the path"),
        ("trajectory", "Save the trajectory as CSV, at 50 Hz"),
    ):
        parser.add_argument(f"--{flag}", metavar="FILE", type=Path, help=text)
    parser.add_argument(
        "--tolerance",
        metavar="M",
        type=between(0.0, MAX_TOLERANCE),
        default=0.0,
        help="If --goal cannot be reached, end at the nearest point within this many metres",
    )
    ground_stations.add_arguments(parser)
    add_settings(parser, PlannerSettings())
    add_settings(parser, MotionSettings())
    add_settings(parser, FlightSettings(), only=("battery_reserve",))
    add_settings(parser, LinkSettings(), only=("cloud", "edge", "certs"))
    add_settings(parser, _DEFAULTS, only=_DECIDING.split())


def run(arguments: argparse.Namespace) -> None:
    """Plan one path or mission, and print it."""
    try:
        _check(arguments)
        if ground_stations.is_theirs(arguments.waypoints):
            result, lines = ground_stations.repair(arguments)
        else:
            result = _plan(arguments)
            lines = _summary(result)
    except PlanningError as error:
        if arguments.json:
            leg = {"failed_leg": error.leg} if isinstance(error, LegFailed) else {}
            print(json.dumps({"error_code": code_of(error), "error_msg": str(error)} | leg))
        raise
    as_json = json.dumps(result | {"error_code": 0, "error_msg": ""})
    print(as_json if arguments.json else "\n".join(lines))


def _check(arguments: argparse.Namespace) -> None:
    if arguments.tolerance and arguments.waypoints:
        raise InvalidRequest("--tolerance is for --goal; a mission's waypoints are not moved")
    inputs = [Path(each) for each in (arguments.map, arguments.waypoints, *arguments.fence) if each]
    for output in filter(None, (arguments.export, arguments.png, arguments.trajectory)):
        if output.exists() and any(each.exists() and each.samefile(output) for each in inputs):
            raise InvalidRequest(f"{output} is an input, and is never overwritten; name another")


def _plan(arguments: argparse.Namespace) -> dict[str, Any]:
    planning = ground_stations.leaving_room(read_settings(arguments, PlannerSettings()), arguments)
    link, deciding = read_settings(arguments, LinkSettings()), read_settings(arguments, _DEFAULTS)
    limits, waypoints = read_settings(arguments, FlightSettings()), routes.read_route(arguments)
    grid = load_map(arguments.map, arguments.resolution, arguments.origin)
    if arguments.export and not isinstance(grid, Site):
        raise InvalidRequest("--export is for a site, whose points have latitudes and longitudes")
    visits = routes.placed(waypoints, grid)
    is_mission = bool(arguments.waypoints or arguments.round_trip or arguments.endurance)
    with Assembly(planning, link, deciding).with_map(grid) as system:
        state = system.maps.current()  # raises if the settings do not suit the map
        (warm_up_sites if isinstance(grid, Site) else warm_up)()
        missions = system.missions if is_mission else None
        _wait_for_servers(system)
        began = time.monotonic()
        if missions:
            routes.check_reachable(state.planner, visits)
            budget = 60 * arguments.endurance * (1 - limits.battery_reserve / 100)
            terms = budget, limits, began + deciding.mission_timeout, arguments.urgent
            wishes = tours.Wishes(arguments.reorder, arguments.round_trip, *terms)
            order, sorties = tours.plan_tour(missions, state.validator, visits, wishes)
        else:
            job = PathJob(visits[0].point, visits[1].point, deciding.shorten, arguments.tolerance)
            request, order = Request(job, began + deciding.timeout, arguments.urgent), [0, 1]
            sorties = [Sortie(order, visits, Mission([system.dispatcher.run(request)]))]
        seconds = time.monotonic() - began
    whole = Mission([leg for sortie in sorties for leg in sortie.mission.legs])
    result = _described(whole, sorties[-1].visits[-1], grid)
    result["planning_time"] = seconds
    result |= {"order": order, "planned_by": whole.planned_by if missions else whole.planned_by[0]}
    if missions:
        result["stops"] = tours.stops_of(sorties)
    if arguments.endurance:
        result["sorties"] = [
            {"order": each.order, "length": each.mission.route.length, "endurance": each.endurance}
            for each in sorties
        ]
    if missions or arguments.json or arguments.trajectory:
        flown = tours.one_after_another(sorties, state.validator, limits)
        axes = len(result["points"][0])
        result |= trajectories.figures(state.validator, flown, axes, arguments.trajectory)
    if arguments.export:
        ground_stations.export(state.planner, sorties, arguments)
    if arguments.png:
        from offload_tools.reports import pictures  # late, as Matplotlib takes long to load

        paths = [(leg.planned_by, leg.answer.result.points) for leg in whole.legs]
        stops = {
            stop["waypoint"]: result["points"][stop["point"]] for stop in result.get("stops", ())
        }
        pictures.save_paths(grid, paths, arguments.png, stops)
    return result


def _wait_for_servers(system: Assembly) -> None:
    if not system.pool.wait_until_synced(_CONNECT_SECONDS):
        for status in system.pool.statuses():
            if status.problem or status.unsynced_bytes:
                _log.warning("%s is not ready: %s", status.name, status.problem or "still syncing")


def _described(mission: Mission, last: Visit, grid: Grid) -> dict[str, Any]:
    route = mission.route
    result = {
        "points": route.points.tolist(),
        "cost": route.cost,
        "length": route.length,
        "distance_to_goal": math.dist(route.points[-1, : len(last.point)], last.point),
        "expanded": route.expanded,
    }
    if apart := result["distance_to_goal"]:
        _log.warning("The goal cannot be reached; the path ends %.2f m from it", apart)
    if isinstance(grid, Site):
        result["geo_points"] = grid.to_geographic(route.points).tolist()
    return result


def _summary(result: dict[str, Any]) -> list[str]:
    """One path is listed point by point, and a mission only by its stops."""
    backends = result["planned_by"]
    if not isinstance(backends, str):
        backends = ", ".join(f"{name} ({legs} legs)" for name, legs in Counter(backends).items())
    cost, length, seconds = result["cost"], result["length"], result["planning_time"]
    lines = [f"Cost {cost:.6f}, length {length:.3f} m, planned by {backends} in {seconds:.4f} s"]
    if "stops" not in result and "geo_points" in result:
        return lines + [f"{lat:.7f} {lon:.7f} {z:.2f}" for lat, lon, z in result["geo_points"]]
    if "stops" not in result:
        return lines + [" ".join(f"{value:.3f}" for value in each) for each in result["points"]]
    if result["duration"] is not None:
        lines.append(
            f"{len(result['order'])} waypoints; flight time {result['duration'] / 60:.1f} min, "
            f"least clearance {result['min_clearance']:.2f} m"
        )
    names = {stop["waypoint"]: stop["name"] or str(stop["waypoint"]) for stop in result["stops"]}

    def named(order: list[int]) -> str:
        more = [f"and {len(order) - _MOST_NAMED} more; see --json"] * (len(order) > _MOST_NAMED)
        return ", ".join([*(names.get(n, str(n)) for n in order[:_MOST_NAMED]), *more])

    for number, each in enumerate(result.get("sorties", ()), 1):
        figures = f"{each['length']:.0f} m, an estimated {each['endurance'] / 60:.1f} min"
        lines.append(f"Sortie {number}: {figures}: {named(each['order'])}")
    return lines if "sorties" in result else [*lines, f"Order: {named(result['order'])}"]
