"""How long commands take with warm caches, what an idle drone uses, and a long run."""

from __future__ import annotations

import math
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent import futures
from functools import partial
from pathlib import Path

import numpy as np
from offload_interfaces.action import PlanPath

from bench import Bench, Rows, run_parts
from common import median_ms
from grid_planner import Planner, PlannerSettings, PlanningError
from offload_core.codes import code_of
from offload_core.ros import messages
from offload_core.settings import DecisionSettings
from offload_tools import generated
from offload_tools.emulated_link import DEAD, Conditions, EmulatedLink
from offload_tools.generated import Point
from offload_tools.rig import Rig, RiggedDrone

OFFLOAD = [sys.executable, "-m", "offload_tools"]
LONG_RUN, STAGES = 100_000, 5


def status_of(pid: int | str, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])


def cpu_seconds(pid: int) -> float:
    return (
        sum(
            int(task.read_text().split()[0])
            for task in Path(f"/proc/{pid}/task").glob("*/schedstat")
        )
        / 1e9
    )


def commands(bench: Bench) -> Rows:
    yield "Command", "Measured"
    folder = Path(bench.enter_context(tempfile.TemporaryDirectory()))
    maps = bench.data / "rosmaps"
    warehouse = f"plan {maps}/nav2_warehouse/warehouse.yaml --state-dir {folder}"
    voxels = bench.data / "voxel/DA1.3dmap"
    np.savetxt(folder / "m.csv", np.tile([(0.0, 0.0), (1.0, 1.0)], (5000, 1)), delimiter=",")
    for name, words in {
        "`offload --help`": "--help",
        "`offload plan`, the warehouse": f"{warehouse} --start -12 -22 --goal 12 22",
        "The same with 10,000 waypoints": f"{warehouse} --waypoints {folder}/m.csv",
        "`offload plan`, 62 million voxels": f"plan {voxels} --start 1 1 1 --goal 380 300 500",
    }.items():
        job = partial(subprocess.run, [*OFFLOAD, *words.split()], check=True, capture_output=True)
        yield name, f"{median_ms(job, 1 if 'waypoints' in name else 3) / 1e3:.2f} s"

    words = f"drone --map {maps}/nav2_100by100_20/100by100_20.yaml --cloud {bench.server().address}"
    began = time.perf_counter()
    with subprocess.Popen(
        [*OFFLOAD, *words.split(), "--state-dir", folder], stderr=subprocess.PIPE
    ) as drone:
        next(line for line in drone.stderr if b"Ready" in line)
        yield (
            "`offload drone` ready, with a 2000² map and a server",
            f"{time.perf_counter() - began:.2f} s",
        )
        time.sleep(4)
        before = cpu_seconds(drone.pid)
        time.sleep(10)
        idle, memory = (cpu_seconds(drone.pid) - before) / 10, status_of(drone.pid, "VmHWM") / 1024
        yield "Then idle", f"{idle:.1%} of a core, {memory:.0f} MB at its peak"
        drone.terminate()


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
    run_parts("running", __doc__, commands, long_run)
