"""The flags that say where to go, and the waypoints that they give on a map."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from pathlib import Path

from grid_planner import (
    GoalOutsideMap,
    Grid,
    Planner,
    PlanningError,
    Site,
    StartBlocked,
    StartOutsideMap,
)
from offload_core.codes import InvalidRequest, LegFailed
from offload_planner.missions.planner import check_count
from offload_planner.missions.visits import Visit
from offload_tools.tables import listed
from offload_tools.waypoints import Waypoints, read_waypoints

_PAIRS = ("start", "goal"), ("from", "to")


def add_route(parser: argparse.ArgumentParser) -> None:
    """Add `--start` and `--goal`, `--from` and `--to`, and `--waypoints`."""
    texts = "X Y [Z], in metres", "On a site: LAT LON [HEIGHT], in metres above the ground"
    for ends, text in zip(_PAIRS, texts, strict=True):
        for end in ends:
            parser.add_argument(f"--{end}", nargs="+", type=float, metavar="N", help=text)
    parser.add_argument("--waypoints", metavar="FILE", type=Path, help="A mission")


def given(arguments: argparse.Namespace) -> list[str]:
    """Which of those flags were given."""
    return [name for name in (*_PAIRS[0], *_PAIRS[1], "waypoints") if vars(arguments)[name]]


def read_route(arguments: argparse.Namespace) -> Waypoints:
    """The waypoints that those flags give."""
    if (names := tuple(given(arguments))) == ("waypoints",):
        waypoints = read_waypoints(arguments.waypoints)
        check_count(len(waypoints.visits))
        return waypoints
    ends = [tuple(vars(arguments)[name]) for name in names if names in _PAIRS]
    if not ends or not all(len(end) in (2, 3) for end in ends):
        raise InvalidRequest(
            "give either --start X Y [Z] and --goal X Y [Z], or --waypoints FILE, or on a site "
            "--from LAT LON [HEIGHT] and --to LAT LON [HEIGHT]"
        )
    is_geographic = names == _PAIRS[1]
    points = [(*end, 0.0)[:3] if is_geographic else end for end in ends]
    visits = [Visit(point, row=f"--{name}") for point, name in zip(points, names, strict=True)]
    return Waypoints(visits, "ground" if is_geographic else None)


def placed(waypoints: Waypoints, grid: Grid) -> list[Visit]:
    """The waypoints in a map's own metres. Raises if any is off a site, naming each."""
    if waypoints.datum is None:
        return waypoints.visits
    if not isinstance(grid, Site):
        raise InvalidRequest("latitudes and longitudes are for a site; this map takes x and y")
    visits, outside = [], []
    for visit in waypoints.visits:
        x, y, z = grid.from_geographic(*visit.point).tolist()
        outside += [visit] * (not math.isfinite(z))
        visits.append(
            visit._replace(point=(x, y, visit.point[2] if waypoints.datum == "sea" else z))
        )
    if outside:
        places = [f"{each.label}, at {each.point[0]:g} {each.point[1]:g}," for each in outside]
        raise (StartOutsideMap if outside[0] is waypoints.visits[0] else GoalOutsideMap)(
            listed([f"{place} is outside the site, or where it has no data" for place in places])
            + f"; it lies round latitude {grid.anchor[0]:.4f}, longitude {grid.anchor[1]:.4f}"
        )
    return visits


def check_reachable(planner: Planner, visits: Sequence[Visit]) -> None:
    """Raise `LegFailed` for the first leg that is impossible, naming every waypoint at fault."""
    faults: dict[int, PlanningError] = {}
    start = 0
    for index in range(1, len(visits)):
        try:
            planner.check(visits[start].point, visits[index].point)
        except (StartBlocked, StartOutsideMap) as error:
            faults[start], start = error, index
        except PlanningError as error:
            faults[index] = error
    if faults:
        texts = [f"{visits[index].label}: {error}" for index, error in sorted(faults.items())]
        raise LegFailed(max(min(faults) - 1, 0), type(faults[min(faults)])(listed(texts)))
