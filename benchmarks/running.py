"""Every command and action on small and large inputs, with warm caches, and an idle drone."""

from __future__ import annotations

import contextlib
import itertools
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from offload_interfaces.action import PlanMission
from offload_interfaces.msg import Waypoint
from PIL import Image
from std_srvs.srv import Trigger
from trajectory_msgs.msg import MultiDOFJointTrajectory

from bench import Bench, Rows, run_parts
from cloud_bridge.settings import LinkSettings
from common import median_ms, status_of
from grid_planner import Planner, PlannerSettings, load_map
from offload_core.backend import Request
from offload_core.jobs import PathJob
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from offload_planner.assembly import Assembly
from offload_planner.decision_log import DecisionLog
from offload_planner.settings import DecisionSettings
from offload_tools.emulation import generated
from offload_tools.emulation.client import Client
from offload_tools.emulation.server_process import free_port
from ros_support import Pilot
from simulated import beams, ranges
from support import save_map

OFFLOAD = [sys.executable, "-m", "offload_tools"]
WAREHOUSE = "rosmaps/nav2_warehouse/warehouse.yaml"
SQUARE = "rosmaps/nav2_100by100_20/100by100_20.yaml"


def scratch(bench: Bench) -> Path:
    return Path(bench.enter_context(tempfile.TemporaryDirectory()))


def timed(words: str, folder: Path, repeats: int = 3, status: int = 0, **options: Any) -> Any:
    """Median seconds, and peak megabytes."""
    runs, command = [], ["time", "-qf", "%e %M", *OFFLOAD, *words.split()]
    for _ in range(repeats):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        runs.append(done.stderr.splitlines()[-1].split())
    seconds, kilobytes = np.median(np.array(runs, float), axis=0)
    return seconds, kilobytes / 1024


@contextlib.contextmanager
def serving(words: str) -> Iterator[tuple[int, float]]:
    """Its process id, and the seconds until it was ready."""
    began, pipes = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*OFFLOAD, *words.split()], **pipes) as process:
        try:
            next(line for line in process.stdout if b"Ready" in line)
            yield process.pid, time.perf_counter() - began
        finally:
            process.terminate()


def save_image_map(folder: Path, side: int) -> None:
    shades = np.where(generated.city(2000, 7).cells == 100, np.uint8(0), np.uint8(254))
    Image.fromarray(np.tile(shades, (side // 2000 + 1,) * 2)[:side, :side][::-1]).save(
        folder / "m.pgm"
    )
    (folder / "m.yaml").write_text(
        "{image: m.pgm, resolution: 0.1, origin: [0, 0, 0], occupied_thresh: 0.6, free_thresh: 0.2}"
    )


def save_campus(file: Path) -> None:
    """60 lidar scans among generated buildings, taken in by OctoMap itself. 88% stays unknown."""
    import octomap

    rng, boxes, tree = np.random.default_rng(0), [(-50, -50, -1, 400, 300, 0)], octomap.OcTree(0.2)
    for x, y in itertools.product(range(10, 280, 40), range(10, 160, 40)):
        boxes.append((x, y, 0, *np.add((x, y), rng.uniform(12, 28, 2)), rng.uniform(6, 22)))
    rays = beams(np.arange(0, 360, 0.7), np.arange(-30, 60, 1.0))
    for _ in range(60):
        eye = np.array([rng.uniform(25, 265), rng.choice([44, 84, 124]) + rng.uniform(-2, 2), 1.5])
        hit = (metres := ranges(eye, rays, np.array(boxes, float))) < 30
        noisy = metres[hit] + rng.normal(0, 0.03, hit.sum())
        tree.insertPointCloud(eye + rays[hit] * noisy[:, None], eye)
    for corner in ((0.0, 0.0, -0.1), (291.0, 166.0, 21.9)):
        tree.updateNode(np.array(corner), True)
    tree.writeBinary(str(file))


def save_log(bench: Bench, folder: Path, requests: int) -> None:
    settings = PlannerSettings(), LinkSettings(), DecisionSettings(state_dir=str(folder))
    system = bench.own(Assembly(*settings).with_map(load_map(bench.data / WAREHOUSE)))
    decisions = []
    system.executor.observers.append(decisions.append)
    for ends in generated.random_requests(system.maps.current().planner, 100, 7):
        system.dispatcher.run(Request(PathJob(*ends), time.monotonic() + 60))
    system.executor.close()
    with contextlib.closing(DecisionLog(folder, 128, list, "drone")) as log:
        for _ in range(requests // 100):
            log.write(decisions)


def survey(count: int) -> np.ndarray:
    return np.tile([(0.0, 0.0), (1.0, 1.0)], (count // 2, 1))


def commands(bench: Bench) -> Rows:
    yield "Command", "Input", "Seconds", "Peak MB"
    folder, warehouse, server = scratch(bench), bench.data / WAREHOUSE, bench.server().address
    run, across = partial(timed, folder=folder), f"plan {warehouse} --start -12 -22 --goal 12 22"
    yield "`--help`", "", *run("--help")
    yield "`plan`", "The warehouse", *run(across)
    yield "`plan --cloud`", "The same", *run(f"{across} --cloud {server}")
    yield "`plan --png`", "The same", *run(f"{across} --png a.png")
    yield "`plan --trajectory`", "The same", *run(f"{across} --json --trajectory t.csv")
    for count in (1000, 10_000):
        np.savetxt(folder / "m.csv", survey(count), delimiter=",")
        yield (
            "`plan`",
            f"{count:,} waypoints",
            *run(f"plan {warehouse} --waypoints m.csv", repeats=1),
        )
    words = f"plan {warehouse} --waypoints m.csv --trajectory t.csv"
    yield "`plan --trajectory`", "The same", *run(words, repeats=1)
    for side in (1600, 5060, 16_000):
        save_image_map(folder, side)
        words = f"plan m.yaml --start 1 1 --goal {side / 10 - 2} 1"
        yield "`plan`", f"{side:,}² cells", *run(words, repeats=1)
    words = f"plan {bench.data}/voxel/DA1.3dmap --start 1 1 1 --goal 380 300 500"
    yield "`plan`", "62 million voxels", *run(words)
    save_campus(folder / "campus.bt")
    words = "plan campus.bt --start 241.1 113.7 3.7 --goal"
    yield "`plan`", "An OctoMap of 134 million voxels", *run(f"{words} 241.1 114.7 3.7")
    yield "`plan`", "The same, for 250 m", *run(f"{words} 64.7 30.7 7.1", repeats=1)
    yield "`certs`", "A new fleet", *run("certs f --server a --drone b", repeats=1)
    drones = " ".join(f"--drone d{number}" for number in range(100))
    yield "`certs`", "100 more drones", *run(f"certs f {drones}", repeats=1)
    yield "`doctor`", "A map and a server", *run(f"doctor --map {warehouse} --cloud {server}")
    words = f"calibrate {warehouse} --cloud {server} --state-dir ."
    yield "`calibrate`", "200 requests", *run(words, repeats=1)
    for requests in (10_000, 100_000):
        save_log(bench, log := scratch(bench), requests)
        yield "`report`", f"{requests:,} requests", *run(f"report {log}")
        yield "`report --csv`", "The same", *run(f"report {log} --csv r.csv", repeats=1)
    for command in ("serve", "router"):
        with serving(f"{command} --listen 127.0.0.1:{free_port()}") as (pid, seconds):
            yield f"`{command}`", "Until ready", seconds, status_of(pid, "VmHWM") / 1024


def refusals(bench: Bench) -> Rows:
    yield "Refused under a 1 GB cap", "Seconds"
    folder, cap = scratch(bench), partial(resource.setrlimit, resource.RLIMIT_AS, (1 << 30,) * 2)
    run = partial(timed, folder=folder, status=1, preexec_fn=cap)
    save_image_map(folder, 100)
    for name, text in (("m.csv", "1,2\n" * 2_000_000), ("w.yaml", "- [1, 2]\n" * 900_000)):
        (folder / name).write_text(text)
        yield f"8 MB of waypoints, as {name[2:].upper()}", run(f"plan m.yaml --waypoints {name}")[0]
    (folder / "m.pgm").write_text("P5 20000 20000 255\n..")
    yield "A tiny file that claims 20,000² cells", run("plan m.yaml --start 1 1 --goal 2 2")[0]


def cpu_seconds(pid: int) -> float:
    return (
        sum(
            int(task.read_text().split()[0])
            for task in Path(f"/proc/{pid}/task").glob("*/schedstat")
        )
        / 1e9
    )


def drone(bench: Bench) -> Rows:
    yield "A drone with a 2000² map and a server", "Measured"
    words = f"drone --map {bench.data / SQUARE} --cloud {bench.server().address}"
    with serving(f"{words} --state-dir {scratch(bench)} --ros-args -r __ns:=/bench") as (
        pid,
        ready,
    ):
        yield "Ready", f"{ready:.2f} s"
        time.sleep(4)
        before = cpu_seconds(pid)
        time.sleep(10)
        idle, memory = (cpu_seconds(pid) - before) / 10, status_of(pid, "VmHWM") / 1024
        yield "Then idle", f"{idle:.1%} of a core, {memory:.0f} MB at its peak"

        client, planner = bench.own(Client("/bench")), Planner(load_map(bench.data / SQUARE))
        for name, reach in (("under 4 m", {"far": 4}), ("over 80 m", {"near": 80})):
            requests = generated.random_requests(planner, 30, 7, **reach)
            for action in ("plan_path", "local/plan_path", "cloud/plan_path"):
                seconds = statistics.median(client.timed(*ends, action)[1] for ends in requests)
                yield f"`{action}`, {name}", f"{1e3 * seconds:.1f} ms"
        action = client.action("plan_mission", PlanMission)
        (ends,) = generated.random_requests(planner, 1, 7, far=2)
        for count in (10, 1000, 10_000):
            goal = PlanMission.Goal(
                waypoints=[messages.pose_stamped(e, "") for e in ends] * (count // 2)
            )

            def plan(goal: PlanMission.Goal = goal) -> None:
                assert action.send(goal).result().error_code == 0

            yield f"`plan_mission`, {count:,} near waypoints", f"{median_ms(plan, 1):,.0f} ms"
        yield "After all that", f"{status_of(pid, 'VmHWM') / 1024:.0f} MB at its peak"


def flying(bench: Bench) -> Rows:
    """Medians of five, from a call to the first sign of it at a client. The way is 30 m or more."""
    calls = "`goal_pose`", "`navigate`", "with 10,000 waypoints", "`pause`", "`resume`", "`stop`"
    yield "Map", *calls, "`return_home`"
    for side in (500, 4000):
        with Bench(bench.data) as own:
            grid, pilot = generated.city(side, 7), own.own(Pilot())
            ends = generated.random_requests(Planner(grid), 1, 7, near=0.06 * side)[0]
            pilot.position, goal = ((*end, 1.5) for end in ends)
            pilot.start("--map", save_map(grid, scratch(own)), roles=("all", "follower"))
            homes = pilot.node.create_publisher(PoseStamped, "home", LATCHED)
            homes.publish(messages.pose_stamped(goal[:2], "map"))
            yield (
                f"{side}²",
                *map(float, np.median([_calls(pilot, goal) for _ in range(5)], axis=0)),
            )


def _calls(pilot: Pilot, goal: tuple[float, ...]) -> list[float]:
    """The drone does not obey, so each flight starts from the same place."""
    paths = pilot.listen(MultiDOFJointTrajectory, "trajectory", 1)
    names = "pause", "resume", "stop", "return_home"
    clients = {name: pilot.node.create_client(Trigger, name) for name in names}
    assert all(client.wait_for_service(30) for client in clients.values())
    many = [Waypoint(pose=messages.pose_stamped(at, "map")) for at in (goal, pilot.position)] * 5000

    def until(state: str, call: Callable[[], object]) -> float:
        time.sleep(0.2)
        paths.clear()
        began = time.perf_counter()
        call()
        while not (pilot.is_in(state) and (state != "flying" or any(p.points for p in paths))):
            assert time.perf_counter() - began < 30, pilot.states[-1]
            time.sleep(0.0005)
        return 1e3 * (time.perf_counter() - began)

    def service(name: str, state: str) -> float:
        return until(state, lambda: clients[name].call_async(Trigger.Request()))

    times = []
    for call in (partial(pilot.fly_to, goal), partial(pilot.navigate, goal)):
        times.append(until("flying", call))
        service("stop", "idle")
    times.append(until("flying", partial(pilot.navigate, *many)))
    times += map(service, names, ("paused", "flying", "idle", "flying"))
    service("stop", "idle")
    return times


if __name__ == "__main__":
    run_parts("running", __doc__, commands, refusals, drone, flying)
