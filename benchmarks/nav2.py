"""How quickly Nav2's interfaces answer. It needs nav2_msgs.

`is_path_valid` is timed from when the request has been sent, as Nav2's own client is in C++.
"""

from __future__ import annotations

import multiprocessing
import threading
import time

import numpy as np
from nav2_msgs.srv import IsPathValid

from bench import Bench, Rows, run_parts
from common import ROOT, seconds_of
from grid_planner import Grid, Planner
from grid_planner.route import densified
from offload_core.ros import messages
from offload_planner.process import freeze_garbage_collector
from offload_tools.emulation import generated
from ros_support import User


def _publish(namespace: str, grid: Grid, changing: multiprocessing.Event) -> None:
    """Twice a second, every tile of the map changes."""
    user = User(namespace)
    other = Grid(np.where(grid.cells < 60, grid.cells + 1, grid.cells), grid.resolution)
    versions = [messages.occupancy_grid(each, "map") for each in (grid, other)]
    while True:
        user.publish_map(versions[0])
        versions.reverse()
        time.sleep(0.5)
        changing.wait()


def is_path_valid(bench: Bench) -> Rows:
    """On a 4000² city."""
    yield "Map", "Poses", "Median, ms", "p95", "Most", "Within 20 ms"
    grid, spawn = generated.city(4000, 7), multiprocessing.get_context("spawn")
    user, changing = bench.own(User()), spawn.Event()
    (publisher := spawn.Process(target=_publish, args=(user.namespace, grid, changing))).start()
    bench.callback(publisher.kill)
    planner = Planner(grid)
    ends = generated.random_requests(planner, 1, 7, near=300)[0]
    points = densified(planner.plan(*ends).points, grid.resolution)
    user.start(ros=("--params-file", str(ROOT / "config/nav2.yaml"))).until(0, *ends)
    client = user.node.create_client(IsPathValid, "is_path_valid")
    client.wait_for_service()
    freeze_garbage_collector()  # or this process would stall itself

    def milliseconds(request: IsPathValid.Request) -> float:
        time.sleep(0.047)
        answer, done = client.call_async(request), threading.Event()
        answer.add_done_callback(lambda _: done.set())
        seconds = seconds_of(done.wait)
        assert answer.result().is_valid
        return 1e3 * seconds

    for name in ("still", "rebuilt twice a second"):
        for count in (100, 300, 1000, 3000):
            path = messages.path(points[:count], "map", messages.header("", 0).stamp, None)
            times = np.array([milliseconds(IsPathValid.Request(path=path)) for _ in range(100)])
            figures = map(float, np.percentile(times, [50, 95, 100]))
            yield name, count, *figures, f"{np.mean(times <= 20):.0%}"
        changing.set()


if __name__ == "__main__":
    run_parts("nav2", __doc__, is_path_valid)
