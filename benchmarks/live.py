"""What offloading gains on a live map, through real nodes and sockets, over a 50 ms link.

The drone is a process of its own, and the server has its default settings. Each request is asked of
the default policy and of `local/plan_path`, in a random order, and then of `cloud/plan_path`. A new
drone, which has learned nothing, is scored from its first request.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from offload_interfaces.msg import ServerStatus
from sensor_msgs.msg import PointCloud2

from bench import Bench, Rows, run_parts
from cloud_bridge import heap
from cloud_bridge.settings import LinkSettings
from common import seconds_of
from grid_planner import Grid, Planner, load_map
from map_monitor.settings import MapSettings
from mos_monitor.node import STATUS_TOPIC
from offload_core.ros import messages
from offload_core.ros.loopback import keep_to_loopback
from offload_planner.nodes.drone import Drone
from offload_planner.process import freeze_garbage_collector
from offload_planner.settings import DecisionSettings
from offload_tools.emulation import generated
from offload_tools.emulation.emulated_link import Conditions, EmulatedLink
from offload_tools.emulation.server_process import ServerProcess
from offload_tools.emulation.slowed import SlowedCpu
from ros_support import User
from simulated import beams, ranges
from site_peers import FINEST, built
from support import eventually, save_map

REQUESTS, SEED = 60, 23  # unseen while tuning
LINK = Conditions(50, 0, 20)
LIDAR = beams(np.linspace(0, 360, 1024, endpoint=False), np.linspace(-15, 15, 16))
ACTIONS = "plan_path", "local/plan_path", "cloud/plan_path"
# By how much searches are slowed by sleeping, and the busy loops that share the drone's one core.
DRONES = {
    "as fast": (1, 0),
    "4× slower, by sleeping": (4, 0),
    "one core, with 3 busy loops": (1, 3),
}
HEADS = (
    "Always local, ms",
    "Always the server",
    "Oracle",
    "Ours",
    "Offloaded",
    "Gain",
    "Over oracle",
    "Gave up: ours, local",
)
SPAWN = multiprocessing.get_context("spawn")


def _be_drone(namespace: str, address: str, file: Path, slowdown: float, folder: str) -> None:
    heap.share_among_threads()
    keep_to_loopback()
    settings = [
        MapSettings(map=str(file)),
        LinkSettings(cloud=(address,)),
        DecisionSettings(state_dir=folder),
    ]
    Drone(["--ros-args", "-r", f"__ns:={namespace}"], defaults=settings, run=SlowedCpu(slowdown))
    freeze_garbage_collector()
    time.sleep(1e6)


def _sense(namespace: str, side: float) -> None:
    """The drone crosses the map at 1.5 m/s, among crates and walkers that the map lacks."""
    user, rng, began = User(namespace), np.random.default_rng(SEED), time.monotonic()
    publisher = user.node.create_publisher(PointCloud2, "obstacles", 5)
    along = rng.uniform(0, side, 300)
    aside = side / 2 + rng.choice([-1, 1], 300) * rng.uniform(4, 15, 300)
    walks, phases = rng.random(300) < 0.3, rng.uniform(0, 6, 300)
    while True:
        time.sleep(0.1 - time.monotonic() % 0.1)
        now = time.monotonic() - began
        user.position = eye = (5 + 1.5 * now % (side - 10), side / 2, 1.5)
        x, y = along + walks * 5 * np.sin(0.25 * now + phases), aside
        boxes = np.column_stack([x, y, 0 * x, x + 0.5, y + 0.5, 0 * x + 2])
        metres = ranges(np.array(eye), LIDAR, boxes[abs(x - eye[0]) < 30])
        points = LIDAR * np.where(metres < 30, metres, np.nan)[:, None]
        publisher.publish(messages.cloud(points, messages.header("base_link", time.time())))


def _spawn(bench: Bench, job: Any, *arguments: object) -> int:
    (process := SPAWN.Process(target=job, args=arguments)).start()
    bench.callback(process.join)
    bench.callback(process.kill)
    assert process.pid
    return process.pid


def _pin(pid: int, core: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), {core})


def _row(
    bench: Bench, server: ServerProcess, file: Path, requests: Sequence[Any], drone: str, cold: bool
) -> tuple[object, ...]:
    slowdown, loops = DRONES[drone]
    with Bench(bench.data) as own:
        user, link = own.own(User()), own.own(EmulatedLink(server.port, LINK))
        statuses = user.listen(ServerStatus, STATUS_TOPIC)
        folder = own.enter_context(tempfile.TemporaryDirectory())
        pid = _spawn(own, _be_drone, user.namespace, link.address, file, slowdown, folder)
        if has_clouds := file.suffix == ".yaml":
            _spawn(own, _sense, user.namespace, 400.0)
        eventually(lambda: statuses and statuses[-1].reachable, 200)
        eventually(lambda: not statuses[-1].unsynced_bytes and (cold or statuses[-1].prepared), 200)
        for each in [pid, *(own.busy_loop() for _ in range(loops))] if loops else ():
            _pin(each, max(os.sched_getaffinity(0)))
        rows = [row for ends in requests if (row := _ask(user, ends, 0.1 if has_clouds else 0.02))]
    ours, local, cloud, offloaded, *gave_up = np.transpose(rows)
    oracle = np.minimum(local, cloud).mean()
    times = (1e3 * float(each) for each in (local.mean(), cloud.mean(), oracle, ours.mean()))
    gain, over = local.mean() / ours.mean(), ours.mean() / oracle - 1
    share, counts = f"{offloaded.sum():.0f} of {len(rows)}", [f"{g.sum():.0f}" for g in gave_up]
    return *times, share, f"{gain:.2f}×", f"{over:+.1%}", ", ".join(counts[:2])


def _ask(user: User, ends: Any, pause: float) -> tuple[float, ...] | None:
    """Nothing, if something sensed stands on an end.

    A request gives up if walkers cross each path while it is searched for. Its time still counts.
    """
    answers = {}
    for action in (*random.sample(ACTIONS[:2], 2), ACTIONS[2]):
        time.sleep(pause * random.uniform(1, 2))  # so that each meets a new cloud, if any
        answers[action] = user.timed(*ends, action)
    results, seconds = zip(*map(answers.get, ACTIONS), strict=True)
    gave_up = ["kept changing" in result.error_msg for result in results]
    codes = {result.error_code for result, gave in zip(results, gave_up, strict=True) if not gave}
    assert codes <= {0, 205, 206}, [result.error_msg for result in results]
    return (*seconds, results[0].planned_by == "cloud", *gave_up) if codes <= {0} else None


def _server(bench: Bench) -> ServerProcess:
    folder = bench.enter_context(tempfile.TemporaryDirectory())
    return bench.own(ServerProcess("--cache", folder)).wait_until_ready()


def costmap(bench: Bench) -> Rows:
    """Routes of 250 m or more on a 4000² city, with a cloud of 16,384 beams ten times a second."""
    yield "Server", "Drone", *HEADS
    grid = generated.city(4000, SEED)
    file = save_map(grid, Path(bench.enter_context(tempfile.TemporaryDirectory())))
    requests = generated.random_requests(Planner(load_map(file)), REQUESTS, SEED, near=250)
    requests = [[(*end, 1.5) for end in ends] for ends in requests]
    server = _server(bench)
    yield "new to the map", "as fast", *_row(bench, server, file, requests, "as fast", cold=True)
    for drone in DRONES:
        yield "prepared", drone, *_row(bench, server, file, requests, drone, cold=False)


def sites(bench: Bench) -> Rows:
    """Routes of 2 km or more."""
    yield "Site", "Drone", *HEADS
    for name, flags in (FINEST | {"Davos, 5 m": "--terrain davosdorf.tif --resolution 5"}).items():
        with Bench(bench.data) as own:
            file, server = built(own, flags), _server(own)
            requests = generated.random_requests(Planner(load_map(file)), 2 * REQUESTS, SEED, 2000)
            for drone in DRONES:
                yield name, drone, *_row(own, server, file, requests, drone, cold=False)


def changes(_bench: Bench) -> Rows:
    """In Python, on a prepared 2000² city. Obstacles are 1 m squares, and clearings 6 m."""
    yield "Since it was prepared", "Search, ms", "Over the still map", "With no tables"
    still, rng = Planner(generated.city(2000, SEED)), np.random.default_rng(SEED)
    requests = generated.random_requests(still, 40, SEED, near=100)
    still.prepare()

    def patched(count: int, side: int, value: int) -> Planner:
        grid: Grid = still.grid
        for corner in rng.integers(2000 - side, size=(count, 2)):
            grid = grid.updated(np.full((side, side), value), at=corner)
        return still.for_grid(grid)

    versions = {
        "nothing": still,
        "50 new obstacles": patched(50, 10, 100),
        "1 clearing": patched(1, 60, 0),
        "5 clearings": patched(5, 60, 0),
    }
    requests = [r for r in requests if all(each.connects(*r) for each in versions.values())]

    def mean_ms(planner: Planner) -> float:
        passes = [[seconds_of(planner.plan, *ends) for ends in requests] for _ in range(3)]
        return 1e3 * statistics.fmean(np.min(passes, axis=0))

    for name, planner in versions.items():
        ours = mean_ms(planner)
        yield name, ours, f"{ours / mean_ms(still):.2f}×", mean_ms(Planner(planner.grid))


if __name__ == "__main__":
    run_parts("live", __doc__, costmap, sites, changes)
