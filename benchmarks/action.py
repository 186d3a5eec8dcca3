"""What `plan_path` adds to the bare search, for a path of about 20 corners planned locally."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
import rclpy
from offload_interfaces.action import PlanPath
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor

from common import Report, parser, seconds_of
from grid_planner import Planner, load_map, warm_up
from offload_core.ros.loopback import keep_to_loopback
from offload_core.ros.messages import pose_stamped
from offload_tools.emulation import generated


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

    keep_to_loopback()
    rclpy.init(args=["--ros-args", "-r", "__ns:=/bench"])
    node = rclpy.create_node("client", start_parameter_services=False)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    client = ActionClient(node, PlanPath, "plan_path")

    def call(goal: PlanPath.Goal) -> None:
        executor.spin_until_future_complete(sent := client.send_goal_async(goal))
        executor.spin_until_future_complete(done := sent.result().get_result_async())
        assert done.result().result.planned_by == "local"

    def rows():
        for rate, pause in (("5 a second", 0.2), ("back to back", 0.0)):
            bare, whole = [], []
            for ends in requests * (1 if pause else 5):
                time.sleep(pause / 2)
                bare.append(seconds_of(lambda ends=ends: planner.plan(*ends, shorten=True)))
                time.sleep(pause / 2)
                start, goal = (pose_stamped(end, "map") for end in ends)
                whole.append(
                    seconds_of(call, PlanPath.Goal(start=start, goal=goal, use_start=True))
                )
            added = 1e3 * np.subtract(whole, bare)
            medians = (1e3 * statistics.median(times) for times in (bare, whole))
            yield rate, *medians, float(np.median(added)), float(np.percentile(added, 95))

    with tempfile.TemporaryDirectory() as state:
        flags = ["--map", file, "--state-dir", state, "--ros-args", "-r", "__ns:=/bench"]
        drone = subprocess.Popen([sys.executable, "-m", "offload_tools", "drone", *flags])
        try:
            client.wait_for_server()
            time.sleep(3)
            heads = "Requests", "Bare search, ms", "`plan_path`, ms", "Added, median", "Added, p95"
            Report(arguments.out, "action").table(heads, rows())
        finally:
            drone.terminate()
            drone.wait()


if __name__ == "__main__":
    main()
