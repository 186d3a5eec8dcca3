from __future__ import annotations

import argparse
import collections
import json
import logging
import math
import sys
from pathlib import Path

import numpy as np

from grid_planner import Planner, PlannerSettings, Site, load_map
from grid_planner.compiled import Array
from offload_flight.settings import AutopilotSettings, FlightSettings
from offload_planner.missions.visits import Visit
from offload_planner.process import wait_for_signal
from offload_planner.settings import DecisionSettings
from offload_tools import routes
from offload_tools.emulation import generated
from offload_tools.flags import add_settings, between, read_settings
from offload_tools.sim import scenario
from offload_tools.sim.animation import save_animation
from offload_tools.sim.flight import Options, Record, Simulation
from offload_tools.sim.gazebo import find_gazebo

# Metres. The ground that the lidar sees counts toward the margin.
_HEIGHT, _HEIGHT_BY_GPS = 1.5, 2.4
_TAKING_OFF = FlightSettings(takeoff_height=_HEIGHT_BY_GPS)
_CITY_SIDE, _CITY_RESOLUTION = 1200, 0.05
# Room for the hull, and for the drone to stray a little from its path.
_PLANNING = PlannerSettings(robot_radius=0.35, inflation_radius=1.0)
_BY_GPS = PlannerSettings(robot_radius=0.6, inflation_radius=2.0)  # which is itself a little out


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("map", metavar="MAP", nargs="?", help="By default, a generated city")
    parser.add_argument("--3d", dest="voxels", action="store_true", help="Make that city of voxels")
    routes.add_route(parser)
    parser.add_argument("--reorder", action="store_true", help="Visit waypoints in the best order")
    parser.add_argument(
        "--endurance",
        metavar="MINUTES",
        type=between(0.1, 1e4),
        default=0.0,
        help="Give Gazebo's drone a battery that lasts this long",
    )
    parser.add_argument(
        "--seed", type=between(0, 2**32), default=0, help="Of the city and the route"
    )
    parser.add_argument("--headless", action="store_true", help="Without Gazebo's window")
    parser.add_argument("--json", action="store_true", help="Print the result as JSON")
    parser.add_argument("--gif", metavar="FILE", type=Path, help="Save an animation of the flight")
    parser.add_argument(
        "--stay", action="store_true", help="Then take goals from rviz until Ctrl-C"
    )
    for name, text in (
        ("obstacle", "Put an unmapped pillar in the way"),
        ("walker", "Have someone walk across the path"),
        ("outage", "Cut the link for a while"),
    ):
        parser.add_argument(
            f"--{name}", action=argparse.BooleanOptionalAction, default=True, help=text
        )
    parser.add_argument(
        "--slowdown", type=between(1.0, 100.0), default=8.0, help="Of the drone's CPU, emulated"
    )
    parser.add_argument("--real-time-factor", type=between(0.1, 10.0), default=1.0)
    parser.add_argument("--namespace", default="", help="For the nodes; by default a random one")
    add_settings(parser, DecisionSettings(), only=("policy", "mission_policy", "state_dir"))
    add_settings(parser, FlightSettings())
    add_settings(parser, AutopilotSettings(), only=("autopilot", "autopilot_system"))
    add_settings(parser, _PLANNING)


def run(arguments: argparse.Namespace) -> int:
    """Fly one simulated flight and report it. Returns the exit status."""
    linking = read_settings(arguments, AutopilotSettings())
    (linking.check if linking.autopilot else find_gazebo)()
    options = Options(
        read_settings(arguments, _BY_GPS if linking.autopilot else _PLANNING),
        read_settings(arguments, DecisionSettings()),
        read_settings(arguments, _TAKING_OFF if linking.autopilot else FlightSettings()),
        linking,
        *(getattr(arguments, name) for name in Options._fields[4:]),
    )
    if arguments.map:
        known = load_map(arguments.map)
    elif arguments.voxels:
        known = generated.voxel_city(seed=arguments.seed)
    else:
        known = generated.city(_CITY_SIDE, arguments.seed, _CITY_RESOLUTION)
    planner = Planner(known, options.planning)
    if routes.given(arguments):
        visits = routes.placed(routes.read_route(arguments), known)
    else:
        visits = [
            Visit(tuple(point)) for point in scenario.drawn_waypoints(planner, arguments.seed)
        ]
    height = _HEIGHT_BY_GPS if linking.autopilot else _HEIGHT
    waypoints = scenario.at_height(known, [visit.point for visit in visits], height)
    visits = [visit._replace(point=point) for visit, point in zip(visits, waypoints, strict=True)]
    real = scenario.with_surprise(planner, waypoints) if arguments.obstacle else known
    has_walker = arguments.walker and not isinstance(known, Site)  # nobody walks that high
    walk = scenario.walk_across(planner.for_grid(real), waypoints) if has_walker else None
    route = (
        scenario.path_through(planner, waypoints)
        if isinstance(known, Site)
        else np.array(waypoints)
    )

    def announce(text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    doing = f"Connecting to {linking.autopilot}" if linking.autopilot else "Starting Gazebo"
    announce(f"{doing}. Emulated: the link, and a CPU {arguments.slowdown:g}× slower.")
    logging.getLogger().setLevel(logging.ERROR)
    with Simulation(known, real, route, walk, options) as simulation:
        record = simulation.fly(visits[1:], announce)
        _print(record, len(waypoints) - 1, as_json=arguments.json)
        if arguments.stay:
            wait_for_signal()
    if arguments.gif:
        save_animation(record, known, real, arguments.gif)
    return 0 if record.reached and record.min_clearance > 0 else 1


def _print(record: Record, waypoints: int, *, as_json: bool) -> None:
    result = {
        "reached": record.reached,
        "reason": record.reason,
        "min_clearance_m": round(min(record.min_clearance, 1e6), 3),
        "replans": max(len(record.legs) - waypoints, 0),
        "planned_by": [leg.planned_by for _, leg in record.legs],
        "legs_planned": dict(collections.Counter(leg.planned_by for _, leg in record.legs)),
        "flight_time_s": round(record.track[-1, 0] - record.track[0, 0], 2),
        "max_speed_mps": round(_top_speed(record.track), 2),
        "rms_error_m": round(math.sqrt(np.mean(np.square(record.strays))), 3),
        "max_error_m": round(max(record.strays), 3),
        "max_height_m": round(record.track[:, 3].max(), 2),
        "end": record.track[-1, 1:].round(2).tolist(),
    }
    if not as_json:
        del result["planned_by"]
    if waypoints > 1:
        result["stops"] = [each._asdict() for each in record.stops]
    if not math.isnan(record.charge):
        result["battery"] = round(record.charge, 3)
    print(
        json.dumps(result) if as_json else "\n".join(f"{k}: {v}" for k, v in result.items()),
        flush=True,
    )


def _top_speed(track: Array) -> float:
    """Over any half second."""
    times = np.arange(track[0, 0], track[-1, 0], 0.5)
    places = np.column_stack([np.interp(times, track[:, 0], axis) for axis in track[:, 1:].T])
    return float(2 * np.linalg.norm(np.diff(places, axis=0), axis=1).max(initial=0.0))
