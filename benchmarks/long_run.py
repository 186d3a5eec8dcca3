"""100,000 requests over ROS, with a map that changes during searches and a link that keeps failing.

The judge shares no code with the planner: it takes SciPy's costs, and plain geometry's clearance.
"""

from __future__ import annotations

import functools
import itertools
import math
import random
import threading
import time
from collections.abc import Callable
from concurrent import futures

import numpy as np
from offload_interfaces.action import PlanPath
from scipy import ndimage

from bench import Bench, Rows, run_parts
from common import status_of
from grid_planner import Grid, Planner, PlannerSettings
from offload_core.ros import messages
from offload_planner.settings import DecisionSettings
from offload_tools.emulation import generated
from offload_tools.emulation.emulated_link import DEAD, Conditions
from offload_tools.emulation.generated import Point
from offload_tools.emulation.rig import Rig, RiggedDrone
from support import dijkstra, true_clearance

LONG_RUN, STAGES, VERSIONS = 100_000, 5, 5
CELL, CHANGE_SECONDS = 0.125, 0.02  # a cell that single precision holds exactly
RADIUS, INFLATION, SCALING = 0.25, 0.75, 3.0  # the defaults


def repeat(bench: Bench, seconds: float, act: Callable[[], object]) -> None:
    stop = threading.Event()

    def run() -> None:
        while not stop.wait(seconds):
            act()

    (thread := threading.Thread(target=run)).start()
    bench.callback(thread.join)
    bench.callback(stop.set)


def costs_of(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's value after inflation, and whether it is blocked, on a lattice of half cells."""
    solid = np.zeros(2 * np.array(grid.shape) + 1, bool)
    solid[1::2, 1::2] = grid.cells >= 65
    solid = ndimage.binary_dilation(solid, np.ones((3, 3)))
    metres = ndimage.distance_transform_edt(~solid)[1::2, 1::2] * CELL / 2
    inflated = np.rint(98 * np.exp(-SCALING * (metres - RADIUS).clip(0))) * (metres <= INFLATION)
    return np.maximum(grid.cells, inflated), metres < RADIUS


class Judge:
    """The same city, with 40 crates that stand elsewhere in each version."""

    def __init__(self) -> None:
        city, rng, self.versions = generated.city(400, 7, CELL), np.random.default_rng(7), []
        for _ in range(VERSIONS):
            cells = city.cells.copy()
            for y, x in rng.integers(390, size=(40, 2)):
                cells[y : y + 9, x : x + 9] = 100
            self.versions.append(Grid(cells, CELL))
        everything = Planner(Grid(np.max([each.cells for each in self.versions], axis=0), CELL))
        self.requests = generated.random_requests(everything, 190, 7, far=3)
        self.requests += generated.random_requests(everything, 10, 7)
        self._best = {}
        for version, costs in enumerate(map(costs_of, self.versions)):
            for ends in self.requests:
                start, goal = ((int(y / CELL), int(x / CELL)) for x, y in ends)
                self._best[version, ends] = CELL * dijkstra(*costs, start)[goal]
        self._is_clear = functools.cache(self._keeps_its_distance)

    def passes(self, result: PlanPath.Result, ends: tuple[Point, Point], held: range) -> bool:
        """The cheapest on a version that the drone held meanwhile, and clear on one no older."""
        points = tuple(point[:2] for point in map(tuple, messages.points_of(result.path)))
        return (
            result.error_code == 0
            and (points[0], points[-1]) == ends
            and any(
                math.isclose(result.cost, self._best[searched % VERSIONS, ends], rel_tol=2e-6)
                and self._is_clear(checked % VERSIONS, points)
                for searched, checked in itertools.combinations_with_replacement(held, 2)
            )
        )

    def _keeps_its_distance(self, version: int, points: tuple[Point, ...]) -> bool:
        return true_clearance(self.versions[version], points, RADIUS) >= RADIUS - 1e-5


def long_run(bench: Bench) -> Rows:
    """The drone is 8× slower. Each second the link is good, lossy or dead."""
    figures = "Median, ms", "p99, ms", "Drone, MB", "Server, MB", "Threads"
    yield "Requests", "Met a change", "Unanswered", "Gave up", "Wrong", "Offloaded", *figures
    judge, rng, rig = Judge(), random.Random(7), bench.enter_context(Rig(Conditions(1)))
    drone = bench.enter_context(
        RiggedDrone(rig.link, 8, PlannerSettings(), DecisionSettings(log_size=8))
    )
    drone.show(judge.versions[0])
    begun = finished = 0  # changes

    def change() -> None:
        nonlocal begun, finished
        begun += 1
        drone.assembly.maps.set(judge.versions[begun % VERSIONS])
        finished = begun

    links = [Conditions(1), Conditions(1), Conditions(30, 0.2, 2), DEAD]
    repeat(bench, 1.0, lambda: rig.link.set(rng.choice(links)))
    repeat(bench, CHANGE_SECONDS, change)
    for stage in range(1, STAGES + 1):
        times, counts, usage = [], np.zeros(5, int), []
        for count in range(LONG_RUN // STAGES):
            if count % 100 == 0:
                pids = "self", rig.server.process.pid
                memory = (status_of(pid, "VmRSS") / 1024 for pid in pids)
                usage.append((*memory, status_of("self", "Threads")))
            ends, oldest, began = rng.choice(judge.requests), finished, time.perf_counter()
            try:
                result = drone.client.send(*ends).result(15)
            except futures.TimeoutError:
                counts[1] += 1
                continue
            times.append(1e3 * (time.perf_counter() - began))
            held, gave_up = range(oldest, begun + 1), "kept changing" in result.error_msg
            is_wrong = not (gave_up or judge.passes(result, ends, held))
            counts += len(held) > 1, 0, gave_up, is_wrong, result.planned_by == "cloud"
        figures = *np.percentile(times, [50, 99]), *np.median(usage, axis=0)
        yield f"to {stage * LONG_RUN // STAGES:,}", *counts, *figures


if __name__ == "__main__":
    run_parts("long-run", __doc__, long_run)
