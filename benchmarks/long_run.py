"""100,000 requests over ROS, with a map that keeps changing and a link that keeps failing."""

from __future__ import annotations

import math
import random
import threading
import time
from concurrent import futures

import numpy as np
from offload_interfaces.action import PlanPath

from bench import Bench, Rows, run_parts
from common import status_of
from grid_planner import Planner, PlannerSettings, PlanningError
from offload_core.codes import code_of
from offload_core.ros import messages
from offload_planner.settings import DecisionSettings
from offload_tools.emulation import generated
from offload_tools.emulation.emulated_link import DEAD, Conditions, EmulatedLink
from offload_tools.emulation.generated import Point
from offload_tools.emulation.rig import Rig, RiggedDrone

LONG_RUN, STAGES = 100_000, 5


def weather(bench: Bench, link: EmulatedLink) -> None:
    """Each second the link is good, lossy or dead."""
    stop, rng = threading.Event(), random.Random(7)

    def change() -> None:
        while not stop.wait(1.0):
            link.set(rng.choice([Conditions(1), Conditions(1), Conditions(30, 0.2, 2), DEAD]))

    (thread := threading.Thread(target=change)).start()
    bench.callback(thread.join)
    bench.callback(stop.set)


def is_right(result: PlanPath.Result, planner: Planner, ends: tuple[Point, Point]) -> bool:
    try:
        cost = planner.plan(*ends).cost
    except PlanningError as error:
        return result.error_code == code_of(error)
    safe = planner.is_safe(messages.points_of(result.path))
    return safe and math.isclose(result.cost, cost, rel_tol=1e-6)


def long_run(bench: Bench) -> Rows:
    """Over ROS, with a new map after every 100 requests. The drone is 8× slower."""
    figures = "Median, ms", "p99, ms", "Drone, MB", "Server, MB", "Threads"
    yield "Requests", "Unanswered", "Wrong", "Offloaded", *figures
    rig = bench.enter_context(Rig(Conditions(1)))
    rng = random.Random(7)
    grid = generated.city(400, 7)
    drone = bench.enter_context(
        RiggedDrone(rig.link, 8, PlannerSettings(), DecisionSettings(log_size=8))
    )
    planner = drone.show(grid)
    requests = generated.random_requests(planner, 970, 7, far=3)
    requests += generated.random_requests(planner, 30, 7)
    weather(bench, rig.link)
    for stage in range(1, STAGES + 1):
        times, unanswered, wrong, offloaded, usage = [], 0, 0, 0, []
        for count in range(LONG_RUN // STAGES):
            if count % 100 == 0:
                corner = rng.randrange(390), rng.randrange(390)
                planner = Planner(grid.updated(np.full((9, 9), 100), at=corner))
                drone.publish(planner.grid)
                memory = (
                    status_of(pid, "VmRSS") / 1024 for pid in ("self", rig.server.process.pid)
                )
                usage.append((*memory, status_of("self", "Threads")))
            ends = rng.choice(requests)
            began = time.perf_counter()
            try:
                result = drone.client.send(*ends).result(15)
            except futures.TimeoutError:
                unanswered += 1
                continue
            times.append(1e3 * (time.perf_counter() - began))
            offloaded += result.planned_by == "cloud"
            wrong += not is_right(result, planner, ends)
        figures = *np.percentile(times, [50, 99]), *np.median(usage, axis=0)
        yield f"to {stage * LONG_RUN // STAGES:,}", unanswered, wrong, offloaded, *figures


if __name__ == "__main__":
    run_parts("long-run", __doc__, long_run)
