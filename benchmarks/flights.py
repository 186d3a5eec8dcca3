"""Seeded flights in headless Gazebo. Each has a link outage, and a pillar and a walker that the map
lacks."""

from __future__ import annotations

import contextlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from common import Report, parser
from grid_planner import Planner, load_map
from tours import stops

BUSY_LOOPS = 3


def _pin(pid: int, core: int, childrens_core: int) -> None:
    with contextlib.suppress(OSError):  # it may end meanwhile
        for task in Path(f"/proc/{pid}/task").iterdir():
            os.sched_setaffinity(int(task.name), {core})
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                _pin(int(status.parent.name), childrens_core, childrens_core)


def fly(words: list[Any], *, starved: bool) -> dict[str, Any]:
    """If `starved`, the drone's nodes share one core with busy loops; Gazebo has another."""
    pace = "1" if starved else "3"
    options = "--headless", "--json", "--real-time-factor", pace
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        flight = subprocess.Popen(
            [sys.executable, "-m", "offload_tools", "fly", *words, *options], **pipes
        )
        ours, theirs = sorted(os.sched_getaffinity(0))[:2]
        for _ in range(BUSY_LOOPS * starved):
            loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(loop.kill)
            os.sched_setaffinity(loop.pid, {ours})
        while starved and flight.poll() is None:
            _pin(flight.pid, ours, theirs)
            time.sleep(1)
        result, log = flight.communicate()
    print(*words, result.strip(), log * bool(flight.returncode), file=sys.stderr, flush=True)
    return json.loads(result) if result else {}


def tour(warehouse: Path, file: Path) -> Iterator[tuple[object, ...]]:
    """Twelve stops with yaws, in the best order; then again with a battery that cannot last."""
    roomy, rng = Planner(load_map(warehouse), robot_radius=0.8), np.random.default_rng(0)
    points = stops(roomy, 13, 5)
    rows = [f"{x},{y},{rng.integers(360)},1" for x, y in points]
    file.write_text("\n".join(["x,y,yaw (deg),dwell", *rows]))
    yield (
        "Endurance, min",
        "Stops made",
        "Farthest off, m",
        "and °",
        "Ended from home, m",
        "Charge left",
        "Least clearance, m",
    )
    for endurance in ([], ["--endurance", "1"], ["--endurance", "2"]):
        result = fly([warehouse, "--waypoints", file, "--reorder", *endurance], starved=False)
        made = [stop for stop in result["stops"] if stop["degrees"] is not None]
        errors = (max(stop[key] for stop in made) for key in ("metres", "degrees"))
        home = (
            [math.dist(result["end"], (*points[0], 0)), f"{result['battery']:.0%}"]
            if endurance
            else ["", ""]
        )
        yield (
            "".join(endurance[1:]),
            f"{len(made)} of 12",
            *errors,
            *home,
            result["min_clearance_m"],
        )


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--flights", type=int, default=10, help="On each kind of map")
    flags.add_argument("--starved", type=int, default=5, help="With most of the drone's CPU taken")
    arguments = flags.parse_args()
    warehouse = arguments.data / "rosmaps/nav2_warehouse/warehouse.yaml"
    usual = range(1, arguments.flights + 1)
    kinds = {
        "Generated cities": ([], usual, False),
        "nav2_warehouse": ([warehouse], usual, False),
        "nav2_warehouse, starved": ([warehouse], range(101, 101 + arguments.starved), True),
    }

    def rows() -> Iterator[tuple[object, ...]]:
        for name, (words, seeds, starved) in kinds.items():
            results = [fly([*words, "--seed", str(seed)], starved=starved) for seed in seeds]
            if flown := [result for result in results if result]:
                reached, replans = (sum(r[key] for r in flown) for key in ("reached", "replans"))
                least = min(result["min_clearance_m"] for result in flown)
                yield name, f"{reached} of {len(results)}", least, replans

    report = Report(arguments.out, "flights")
    report.table(("Map", "Reached", "Least clearance, m", "Replans"), rows())
    with tempfile.TemporaryDirectory() as folder:
        report.table(next(toured := tour(warehouse, Path(folder, "stops.csv"))), toured)


if __name__ == "__main__":
    main()
