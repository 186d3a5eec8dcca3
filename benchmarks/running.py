"""How long commands take with warm caches, what an idle drone uses, and a long run."""

from __future__ import annotations

import math
import random
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

from bench import Bench, Rows, run_parts
from common import median_ms
from grid_planner import PlannerSettings
from offload_core.place import Request
from offload_core.process import settle_in
from offload_core.settings import DecisionSettings, LinkSettings
from offload_planner.decision_log import DecisionLog
from offload_planner.recorder import Recorder
from offload_tools import generated
from offload_tools.emulated_link import DEAD, Conditions, EmulatedLink
from offload_tools.slowed import Slowed
from offload_tools.standalone import Standalone

OFFLOAD = [sys.executable, "-m", "offload_tools"]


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
    folder, maps = Path(bench.enter_context(tempfile.TemporaryDirectory())), bench.data / "rosmaps"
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


def long_run(bench: Bench) -> Rows:
    """The map changes every 100 requests, and the link every second. The drone is 4× slower."""
    yield "Requests", "Unanswered", "Wrong", "Offloaded", "Median, ms", "p99, ms", "MB", "Threads"
    folder, rng = Path(bench.enter_context(tempfile.TemporaryDirectory())), random.Random(7)
    link, grid = bench.own(EmulatedLink(bench.server().port, Conditions(1))), generated.city(400, 7)
    settings = (
        PlannerSettings(),
        LinkSettings(cloud=(link.address,)),
        DecisionSettings(state_dir=str(folder)),
    )
    system = bench.own(Standalone(grid, *settings, Slowed(4)))
    log = bench.own(DecisionLog(folder, 8, system.fleet.statuses))
    system.dispatcher.observers.append(bench.own(Recorder(log.write)).add)
    planner, stop = system.maps.current().planner, threading.Event()
    requests = generated.random_requests(planner, 950, 7, far=2) + generated.random_requests(
        planner, 50, 7
    )

    def weather() -> None:
        while not stop.wait(1.0):
            link.set(rng.choice([Conditions(1), Conditions(1), Conditions(30, 0.2, 2), DEAD]))

    threading.Thread(target=weather).start()
    bench.callback(time.sleep, 0.1)
    bench.callback(stop.set)
    settle_in()
    for stage in range(1, 5):
        times, unanswered, wrong, offloaded = [], 0, 0, 0
        for count in range(25_000):
            if count % 100 == 0:
                system.maps.set(
                    grid.updated(np.full((9, 9), 100), at=(rng.randrange(390), rng.randrange(390)))
                )
                planner = system.maps.current().planner
            ends, began = rng.choice(requests), time.monotonic()
            future = system.dispatcher.submit(Request(*ends, began + 10))
            error = future.exception()
            times.append(1e3 * (time.monotonic() - began))
            if error is None:
                (route, *_), place = future.result()
                offloaded += place != "local"
                optimal = place == "local" or math.isclose(
                    route.cost, planner.plan(*ends).cost, rel_tol=1e-6
                )
                wrong += not (optimal and planner.is_safe(route.points))
            else:
                unanswered += planner.connects(*ends)
        usage = status_of("self", "VmRSS") / 1024, status_of("self", "Threads")
        yield (
            f"to {25_000 * stage:,}",
            unanswered,
            wrong,
            offloaded,
            *np.percentile(times, [50, 99]),
            *usage,
        )


if __name__ == "__main__":
    run_parts("running", __doc__, commands, long_run)
