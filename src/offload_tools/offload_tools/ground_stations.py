"""What the commands do with a ground station's missions: read, repair and export them."""

from __future__ import annotations

import argparse
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from grid_planner import Planner, PlannerSettings, Site, load_map
from grid_planner.sites.validator import ON_GROUND, SiteValidator
from offload_core.codes import InvalidRequest
from offload_geo.exports import export_route
from offload_geo.missions import files
from offload_geo.missions import items as kinds
from offload_geo.missions.detours import with_room
from offload_geo.missions.items import Item, Mission
from offload_geo.missions.legs import WPNAV_RADIUS, Habits
from offload_geo.missions.repair import Inspector, waypoint_at
from offload_tools import routes
from offload_tools.flags import between, read_settings
from offload_tools.tours import Sortie

_MOST_ITEMS = {"PX4": 500, "ArduPilot": 650}  # by default, and on a usual board
_ASSUMED = (
    f"ArduPilot ignores acceptance radii: keep WPNAV_RADIUS at {100 * WPNAV_RADIUS:g} cm or less"
)
_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags for what a mission's file does not hold."""
    parser.add_argument(
        "--return-height",
        metavar="M",
        type=between(0.0, 10_000.0),
        help="The vehicle's, above home: RTL_ALT or RTL_RETURN_ALT",
    )
    parser.add_argument(
        "--height-first",
        action="store_true",
        help="The autopilot may change height at once, rather than evenly along a leg",
    )
    parser.add_argument(
        "--fence",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="A mission's fence or rally points, if they are in another file; repeatable",
    )


def is_theirs(file: Path | None) -> bool:
    """Whether a file of waypoints is a ground station's mission."""
    if file is None or not file.is_file():
        return False
    with file.open("rb") as stream:
        return file.suffix.lower() == ".plan" or files.HEADER.encode() in stream.read(64)


def inspector_for(arguments: argparse.Namespace, file: Path) -> Inspector:
    """The inspector of a mission, over the site that the arguments name."""
    mission = files.read_mission(file)
    if not mission.items:
        held = "only a fence or rally points, which --fence takes"
        raise InvalidRequest(
            f"{file} holds {held if mission.fences or mission.rally else 'no item'}"
        )
    for other in map(files.read_mission, arguments.fence):
        fences, rally = [*mission.fences, *other.fences], [*mission.rally, *other.rally]
        mission = mission._replace(fences=fences, rally=rally)
    if mission.vehicle:
        _log.warning("%s is for %s, but is taken as a multicopter flies it", file, mission.vehicle)
    if not isinstance(site := load_map(arguments.map), Site):
        raise InvalidRequest(
            f"a ground station's mission needs a site, which {arguments.map} is not"
        )
    settings = read_settings(arguments, PlannerSettings())
    return Inspector(site, settings, mission, _habits(arguments))


def repair(arguments: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    """Repair the mission in `--waypoints`. Returns the result, and its summary."""
    others = "reorder", "round_trip", "endurance", "trajectory"
    if len(routes.given(arguments)) > 1 or any(getattr(arguments, name) for name in others):
        raise InvalidRequest(
            "a ground station's mission is only repaired, and keeps its order: it takes no other "
            "route, --reorder, --round-trip, --endurance or --trajectory"
        )
    inspector = inspector_for(arguments, arguments.waypoints)
    faults, before = [fault.text for fault in inspector.faults()], inspector.mission.items
    inspector.repair()
    mission, site = inspector.mission, inspector.site
    legs = [leg.points for leg in sorted(inspector.flight().legs, key=lambda leg: leg.item)]
    points = np.vstack(legs) if legs else np.empty((0, 3))
    if arguments.export and arguments.export.suffix.lower() in files.SUFFIXES:
        _write(mission, arguments.export)
    elif arguments.export:
        export_route(site.to_geographic(points), arguments.export)
    if arguments.png:
        from offload_tools.reports import pictures  # late, as Matplotlib takes long to load

        pictures.save_paths(site, [("local", leg) for leg in legs], arguments.png)
    added = [number for number, item in enumerate(mission.items, 1) if item.number is None]
    result = {"items": len(mission.items), "added": added, "repaired": faults}
    result |= {"points": points.tolist(), "geo_points": site.to_geographic(points).tolist()}
    lines = [f"Repaired: {text}" for text in faults] or ["Nothing needed repair"]
    lines.append(f"{len(before)} items and {len(added)} new waypoint{'s' * (len(added) != 1)}")
    return result, lines + ["Give --export FILE to save it"] * (not arguments.export)


def leaving_room(settings: PlannerSettings, arguments: argparse.Namespace) -> PlannerSettings:
    """The rules to plan by, which are stricter if an autopilot is to cut the route's corners."""
    is_mission = arguments.export and arguments.export.suffix.lower() in files.SUFFIXES
    return with_room(settings, _habits(arguments)) if is_mission else settings


def export(planner: Planner, sorties: Sequence[Sortie], arguments: argparse.Namespace) -> None:
    """Write a planned route to `--export`. As missions, sorties each get a numbered file."""
    validator, file = planner.validator, arguments.export
    assert isinstance(validator, SiteValidator)
    if file.suffix.lower() not in files.SUFFIXES:
        points = np.vstack([sortie.mission.route.points for sortie in sorties])
        export_route(validator.grid.to_geographic(points), file)
        return
    settings = read_settings(arguments, PlannerSettings())
    for number, sortie in enumerate(sorties, 1):
        inspector = Inspector(
            validator.grid, settings, _as_mission(validator, sortie), _habits(arguments)
        )
        inspector.repair()
        name = f"{file.stem}-{number}{file.suffix}" if len(sorties) > 1 else file.name
        _write(inspector.mission, file.with_name(name))


def _habits(arguments: argparse.Namespace) -> Habits:
    return Habits(arguments.return_height, arguments.height_first)


def _as_mission(validator: SiteValidator, sortie: Sortie) -> Mission:
    """It takes off beneath the start, and lands if the goal is on the ground."""
    site, points = validator.grid, sortie.mission.route.points
    home = validator.surface_at(points[0])
    items = [waypoint_at(site, point, home) for point in points.tolist()]
    for index, visit in zip(sortie.mission.stops, sortie.visits, strict=True):
        heading = math.nan if visit.yaw is None else (90 - math.degrees(visit.yaw)) % 360
        _, radius, _, _, *place = items[index].parameters
        items[index] = items[index]._replace(parameters=(visit.dwell, radius, 0.0, heading, *place))

    def instead(item: Item, command: int) -> Item:
        return item._replace(command=command, parameters=(0.0, 0.0, 0.0, *item.parameters[3:]))

    if points[-1, 2] < validator.surface_at(points[-1]) + ON_GROUND:
        items[-1] = instead(items[-1], kinds.LAND)
    items = items[int(points[0, 2] < home + ON_GROUND) :]
    start = Item(
        kinds.WAYPOINT, 0, (0.0, 0.0, 0.0, 0.0, *items[0].parameters[4:6], round(home, 2)), 0
    )
    holds = items[0].parameters[0] > 0
    return Mission([instead(items[0], kinds.TAKEOFF), *items[not holds :]], start)


def _write(mission: Mission, file: Path) -> None:
    files.write_mission(mission, file)
    _log.warning(_ASSUMED)
    for autopilot, most in _MOST_ITEMS.items():
        if len(mission.items) > most:
            _log.warning(
                "%d items are too many for %s, which holds %d", len(mission.items), autopilot, most
            )
    if file.suffix.lower() != ".plan" and (mission.fences or mission.rally):
        _log.warning("%s cannot hold the fence or the rally points; upload them apart", file)
