from __future__ import annotations

import argparse
import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from visualization_msgs.msg import MarkerArray

from grid_planner import Planner, PlannerSettings, load_map
from grid_planner.compiled import Array
from offload_core.ros import messages
from offload_planner.nodes.display import path_marker
from offload_planner.settings import DecisionSettings
from offload_tools.emulation import generated
from offload_tools.emulation.client import Client
from offload_tools.emulation.emulated_link import DEAD, Conditions
from offload_tools.emulation.rig import Rig, RiggedDrone
from offload_tools.emulation.traces import Replay, Trace
from offload_tools.flags import add_settings, between, read_settings
from offload_tools.reports import pictures

GOOD, POOR = Conditions(10, 0.0, 80), Conditions(260, 0.03, 2)
SPELLS = (("good", GOOD, 12), ("poor", POOR, 6), ("dead", DEAD, 6), ("good", GOOD, 12))
_NOTICE_SECONDS = 1.5  # for the monitor to see a change
_RECONNECT_SECONDS = 5.0
_TRACE_PAUSE_SECONDS = 0.7
_STYLES = {"local": "yellow", "cloud": "cyan"}
_COLUMNS = "{:>3}  {:5} {:>4} {:>7}  {:>8}  {:10} {:>9} {:>13} {:>13}"


class Row(NamedTuple):
    """One request of the demo. Times are seconds, and NaN for no answer."""

    planned_by: str
    points: Array
    chosen: float
    local: float
    cloud: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("map", metavar="MAP", nargs="?", help="By default, a generated city")
    parser.add_argument(
        "--site", action="store_true", help="Generate hills and no-fly zones instead"
    )
    parser.add_argument("--png", metavar="FILE", type=Path, default=Path("offload-demo.png"))
    parser.add_argument(
        "--slowdown",
        type=between(1.0, 100.0),
        default=8.0,
        help="Emulate a drone this many times slower than this machine (default %(default)s)",
    )
    parser.add_argument(
        "--seed", type=between(0, 2**32), default=0, help="Of the city and requests"
    )
    parser.add_argument("--trace", metavar="CSV", type=Path, help="Replay this link instead")
    parser.add_argument("--namespace", default="", help="For the nodes; by default a random one")
    add_settings(parser, DecisionSettings(), only=("policy", "state_dir"))
    add_settings(parser, PlannerSettings())


def run(arguments: argparse.Namespace) -> int:
    """Plan requests over a changing emulated link, and print where each one ran."""
    console = Console(highlight=False, soft_wrap=True, markup=False)
    trace = Trace(arguments.trace) if arguments.trace else None
    generate = generated.valley if arguments.site else generated.city
    grid = load_map(arguments.map) if arguments.map else generate(seed=arguments.seed)
    planning = read_settings(arguments, PlannerSettings())
    deciding = read_settings(arguments, DecisionSettings())
    requests = iter(
        generated.mixed_requests(Planner(grid, planning), sum(s[2] for s in SPELLS), arguments.seed)
    )
    console.print(
        f"{arguments.map or 'A generated map'}: {grid}. Policy: {deciding.policy}.\n"
        "The ROS nodes, the Zenoh link and the server's process are real.\n"
        f"Emulated: the link's delay, loss and rate, and a drone {arguments.slowdown:g}× slower "
        "than the server.\nEach request is also sent to each side alone, for comparison.\n"
    )
    logging.getLogger().setLevel(logging.ERROR)
    rows: list[Row] = []
    with (
        Rig(GOOD) as rig,
        RiggedDrone(rig.link, arguments.slowdown, planning, deciding, arguments.namespace) as drone,
    ):
        drone.show(grid)
        markers = drone.client.node.create_publisher(MarkerArray, "markers", 1)
        heads = (
            "",
            "link",
            "MOS",
            "RTT",
            "distance",
            "planned by",
            "time",
            "always local",
            "always cloud",
        )
        console.print(_COLUMNS.format(*heads), style="bold")
        weather = _replayed(rig, trace) if trace else _spells(rig, drone)
        for name, (start, goal) in zip(weather, requests, strict=False):
            status = drone.status
            rows.append(row := _ask(drone.client, start, goal))
            path = path_marker("request", "map", 3 * grid.resolution, row.points, row.planned_by)
            markers.publish(MarkerArray(markers=[path]))
            link = (
                name,
                f"{status.mos:.1f}",
                _ms(status.rtt_ms / 1e3) if status.reachable else "down",
            )
            cells = f"{math.dist(start, goal):.1f} m", row.planned_by, *map(_ms, row[2:])
            console.print(
                _COLUMNS.format(len(rows), *link, *cells), style=_STYLES.get(row.planned_by, "red")
            )
    console.print(_summary(rows))
    pictures.save_paths(grid, [row[:2] for row in rows if len(row.points)], arguments.png)
    console.print(f"Saved a picture of the paths as {arguments.png}")
    return int(any(math.isnan(row.chosen) for row in rows))


def _spells(rig: Rig, drone: RiggedDrone) -> Iterator[str]:
    """Change the link, and give its name before each request."""
    for name, conditions, count in SPELLS:
        rig.link.set(conditions)
        time.sleep(_NOTICE_SECONDS)
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while conditions != DEAD and not drone.status.reachable and time.monotonic() < deadline:
            time.sleep(0.05)
        yield from [name] * count


def _replayed(rig: Rig, trace: Trace) -> Iterator[str]:
    rig.callback(Replay(trace, rig.link).close)
    while True:
        time.sleep(_TRACE_PAUSE_SECONDS)
        yield "trace"


def _ask(client: Client, start: generated.Point, goal: generated.Point) -> Row:
    chosen = client.timed(start, goal)
    alone = [client.timed(start, goal, f"{side}/plan_path") for side in ("local", "cloud")]
    times = [math.nan if result.error_code else seconds for result, seconds in (chosen, *alone)]
    result = chosen[0]
    return Row(result.planned_by or result.error_msg, messages.points_of(result.path), *times)


def _ms(seconds: float) -> str:
    return "no answer" if math.isnan(seconds) else f"{seconds * 1e3:.0f} ms"


def _summary(rows: list[Row]) -> str:
    lines = [""]
    columns = zip(*(row[2:] for row in rows), strict=True)
    for name, column in zip(("This policy", "Always local", "Always cloud"), columns, strict=True):
        times = [seconds for seconds in column if not math.isnan(seconds)]
        lines.append(
            f"{name:13} answered {len(times)} of {len(rows)} requests in {sum(times):.2f} s"
        )
    offloaded = sum(row.planned_by == "cloud" for row in rows)
    local = sum(row.planned_by == "local" for row in rows)
    return "\n".join([*lines, f"{local} were planned locally, and {offloaded} in the cloud."])
