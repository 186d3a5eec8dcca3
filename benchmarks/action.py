"""What `plan_path` adds to the bare search, for a path of about 20 corners planned locally."""

from __future__ import annotations

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

from common import Report, parser, seconds_of
from grid_planner import Planner, load_map, warm_up
from offload_tools import generated
from offload_tools.client import Client


def main() -> None:
    arguments = parser(__doc__).parse_args()
    file = arguments.data / "rosmaps/willow_garage/willow-2010-02-18-0.10.yaml"
    warm_up()
    planner = Planner(load_map(file))
    requests = [
        ((*start, 1.0), (*goal, 1.0))
        for start, goal in generated.random_requests(planner, 2000, seed=7)
        if 19 <= len(planner.plan(start, goal, shorten=True).points) - 2 <= 21
    ][:60]

    def rows(client: Client):
        for rate, pause in (("5 a second", 0.2), ("back to back", 0.0)):
            bare, whole = [], []
            for ends in requests * (1 if pause else 5):
                time.sleep(pause / 2)
                bare.append(seconds_of(lambda ends=ends: planner.plan(*ends, shorten=True)))
                time.sleep(pause / 2)
                result, seconds = client.timed(*ends)
                assert result.planned_by == "local", result.error_msg
                whole.append(seconds)
            added = 1e3 * np.subtract(whole, bare)
            medians = (1e3 * statistics.median(times) for times in (bare, whole))
            yield rate, *medians, float(np.median(added)), float(np.percentile(added, 95))

    with tempfile.TemporaryDirectory() as state, contextlib.closing(Client("/bench")) as client:
        flags = ["--map", file, "--state-dir", state, "--ros-args", "-r", "__ns:=/bench"]
        drone = subprocess.Popen([sys.executable, "-m", "offload_tools", "drone", *flags])
        try:
            client.timed(*requests[0])
            heads = "Requests", "Bare search, ms", "`plan_path`, ms", "Added, median", "Added, p95"
            Report(arguments.out, "action").table(heads, rows(client))
        finally:
            drone.terminate()
            drone.wait()


if __name__ == "__main__":
    main()
