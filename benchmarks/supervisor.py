"""The supervisor and the follower: troubled flights, crowds, dense clouds and a dying planner."""

from __future__ import annotations

import collections
import logging
import math
import multiprocessing
import os
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
from sensor_msgs.msg import PointCloud2

from bench import Bench, Rows, run_parts
from common import status_of
from grid_planner import Grid, Planner
from grid_planner.route import densified
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from offload_flight.course_tracker import STANDOFF
from offload_flight.settings import FlightSettings
from offload_tools.emulation import generated
from ros_support import Pilot, User
from simulated import beams, ranges
from support import eventually, save_map
from troubled_flights import TroubledFlight, Verdict

FLIGHTS, FIRST_SEED = int(os.environ.get("FLIGHTS", "10000")), 8_000_000  # unseen while tuning
WALKERS, WALKER_CELLS, BOXES = 100, 5, 50
BOX = 0.1, 0.3, 0.3  # half of each side
LIDAR = beams(np.linspace(0, 360, 1024, endpoint=False), np.linspace(-22.5, 22.5, 128))


def _fly(seed: int) -> Verdict:
    logging.disable(logging.CRITICAL)
    return TroubledFlight(seed).fly()


def troubles(_bench: Bench) -> Rows:
    yield "Flights", "Arrived", "Failed, with a reason", "Faults", "Troubles", "Simulated hours"
    seeds = range(FIRST_SEED, FIRST_SEED + FLIGHTS)
    with multiprocessing.get_context("spawn").Pool() as pool:
        verdicts = pool.map(_fly, seeds, 50)
    for seed, verdict in zip(seeds, verdicts, strict=True):
        if verdict.faults:
            print(seed, verdict.faults)
    states = collections.Counter(verdict.state for verdict in verdicts)
    faults = sum(bool(verdict.faults) for verdict in verdicts)
    count = sum(verdict.troubles.total() for verdict in verdicts)
    hours = sum(verdict.seconds for verdict in verdicts) / 3600
    yield FLIGHTS, states["arrived"], states["failed"], faults, count, hours


def _crowd(grid: Grid, seed: int) -> tuple[tuple, np.ndarray]:
    """A route of over 100 m, and for each walker a place on it, a heading and a phase."""
    planner, rng = Planner(grid), np.random.default_rng(seed)
    ends = generated.random_requests(planner, 1, seed, near=100, far=120)[0]
    path = densified(planner.plan(*ends, shorten=True).points, 0.2)[25:-25]
    places = path[rng.integers(len(path), size=WALKERS)]
    return ends, np.column_stack([places, rng.uniform(0, math.tau, (WALKERS, 2))])


def _places(crowd: np.ndarray, now: float) -> np.ndarray:
    """Each paces 6 m either side of the route, at up to 1.2 m/s, as of the last half second."""
    swing = 6 * np.sin(0.2 * (now // 0.5 * 0.5) + crowd[:, 3:])
    return crowd[:, :2] + swing * np.column_stack([np.cos(crowd[:, 2]), np.sin(crowd[:, 2])])


def _publish_crowd(namespace: str, grid: Grid, crowd: np.ndarray) -> None:
    mapper = User(namespace)
    while True:
        time.sleep(0.5 - time.time() % 0.5)
        cells = grid.cells.copy()
        for x, y in (_places(crowd, time.time()) / grid.resolution - WALKER_CELLS / 2).astype(int):
            cells[max(y, 0) : y + WALKER_CELLS, max(x, 0) : x + WALKER_CELLS] = 100
        mapper.publish_map(Grid(cells, grid.resolution))


def walkers(bench: Bench) -> Rows:
    yield "Seed", "Result", "Flight, s", "Moving", "Stops", "With nothing in stopping distance"
    flying = FlightSettings()
    # To a walker's centre: braking from full speed, the gap that it leaves, and both their radii.
    near = flying.stopping_distance(flying.speed) + STANDOFF + 0.25 + WALKER_CELLS * 0.1 * 0.71
    for seed in (11, 12, 13):
        grid = generated.city(4000, seed, 0.1)
        (start, goal), crowd = _crowd(grid, seed)
        with Bench(bench.data) as own:
            pilot = own.own(Pilot())
            mapper = multiprocessing.get_context("spawn").Process(
                target=_publish_crowd, args=(pilot.namespace, grid, crowd)
            )
            mapper.start()
            own.callback(mapper.kill)
            pilot.position, pilot.obeys = (*start, 1.5), True
            pilot.start(roles=("all", "follower"))
            eventually(lambda p=pilot: p.plan(None, p.position).error_code == 0)
            ended, began = pilot.navigate((*goal, 1.5)), time.time()
            eventually(lambda p=pilot: p.speed)
            moving, stops = [True], []
            while not ended.done():
                moving.append(pilot.speed > 0)
                if moving[-2:] == [True, False] and math.dist(pilot.position[:2], goal) > 0.3:
                    # A map takes up to a period to reach the supervisor.
                    places = np.vstack([_places(crowd, time.time() - ago) for ago in (0, 0.5)])
                    stops.append(np.linalg.norm(places - pilot.position[:2], axis=1).min())
                    if stops[-1] > near:
                        print(f"{stops[-1]:.1f} m from a walker:", pilot.states[-1].reason)
                time.sleep(0.02)
            result = ended.result().error_msg or "arrived"
            far = sum(stop > near for stop in stops)
            yield seed, result, time.time() - began, f"{np.mean(moving):.0%}", len(stops), far


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _hall(flat: bool) -> tuple[Grid, np.ndarray]:
    """60 × 30 × 6 m, with a floor, a roof, and two rows of racks that the map lacks."""
    shell = [(-1, -1, -1, 61, 31, 0), (-1, -1, 6, 61, 31, 7)]
    shell += [(x, -1, 0, x + 1, 31, 6) for x in (-1, 60)]
    shell += [(-1, y, 0, 61, y + 1, 6) for y in (-1, 30)]
    racks = [(x, y, 0, x + 4, y + 1, 4) for x in range(4, 56, 7) for y in (9, 20)]
    grid = Grid(np.zeros((600, 1200)), 0.05) if flat else Grid(np.zeros((30, 150, 300)), 0.2)
    return grid, np.array(shell + racks, float)


def clouds(bench: Bench) -> Rows:
    heads = "Clouds taken", "Planner's cores", "Follower's", "MB at 30, 60 and 90 s"
    yield "Map", *heads, "Setpoint changes in, ms: median", "most"
    for flat in (True, False):
        with Bench(bench.data) as own:
            yield "flat" if flat else "voxel", *_with_clouds(own, flat)


def _with_clouds(bench: Bench, flat: bool) -> tuple[object, ...]:
    (grid, boxes), pilot, rng = _hall(flat), bench.own(Pilot()), np.random.default_rng(0)
    folder = Path(bench.enter_context(tempfile.TemporaryDirectory()))
    if flat:
        flags = "--map", save_map(grid, folder)
    else:
        flags = "--voxel-bounds", "0,0,0,60,30,6", "--voxel-size", "0.2"
        voxels = pilot.node.create_publisher(PointCloud2, "voxels", LATCHED)
        voxels.publish(messages.cloud(np.array([[0.1, 0.1, 0.1]]), messages.header("map", 0)))
    pilot.position = (10.0, 15.0, 2.0)
    pilot.start(*flags, "--wait-timeout", "3600", roles=("all", "follower"))
    pids = [each.process.pid for each in pilot.drones]
    publisher = pilot.node.create_publisher(PointCloud2, "obstacles", 5)
    eventually(publisher.get_subscription_count)
    noise, sent, due = rng.normal(0, 0.01, 2 * len(LIDAR)), 0, time.monotonic()

    def scan(*extra: tuple[float, ...]) -> float:
        """Publish the next cloud when it is due, and return when that was."""
        nonlocal sent, due
        eye, stamp = np.array(pilot.position), time.time()
        metres = ranges(eye, LIDAR, np.vstack([boxes, *extra]))
        metres += noise[rng.integers(len(LIDAR)) :][: len(LIDAR)]
        cloud = messages.cloud(LIDAR * metres[:, None], messages.header("base_link", stamp))
        time.sleep(max(due - time.monotonic(), 0))
        published = time.monotonic()
        publisher.publish(cloud)
        sent, due = sent + 1, max(due + 0.1, published)
        return published

    pilot.obeys, memory = True, []
    pilot.navigate(*[(30, 15, 2), (10, 15, 2)] * 30)
    began, before = time.monotonic(), [*map(_cpu_seconds, pids)]
    for count in range(1, 901):
        scan()
        memory += [status_of(pids[0], "VmRSS") >> 10] * (count % 300 == 0)
    cores = (np.array([*map(_cpu_seconds, pids)]) - before) / (time.monotonic() - began)

    delays: list[float] = []
    while len(delays) < BOXES:
        for _ in range(4):
            scan()
        (x, _, z), usual = pilot.position, pilot.command
        if not (abs(usual[0]) > 1.4 and 13 < x < 27 and 1 < z < 5):
            continue
        pilot.setpoints.clear()
        ahead = pilot.position + 1.1 * usual / np.linalg.norm(usual)
        published = scan(box := (*(ahead - BOX), *(ahead + BOX)))
        while not (changes := [t for t, v in pilot.setpoints[:] if math.dist(v, usual) > 0.5]):
            scan(box)
        delays.append(1e3 * (changes[0] - published))
    time.sleep(2)
    taken = pilot.diagnosis("sensors").values[0].value
    sizes = ", ".join(map(str, memory))
    return (
        f"{taken} of {sent}",
        *cores.tolist(),
        sizes,
        *np.percentile(delays, [50, 100]).tolist(),
    )


def silence(bench: Bench) -> Rows:
    yield "The planner is", "Trials", "Zero velocity after, s: median", "most"
    pilot = bench.own(Pilot())
    pilot.publish_map(Grid(np.zeros((80, 3000)), 0.1))
    pilot.position, pilot.obeys = (1.0, 4.0, 1.5), True
    pilot.start(roles=("follower",))
    for word, number, trials in (("frozen", signal.SIGSTOP, 30), ("killed", signal.SIGKILL, 5)):
        seconds = []
        for trial in range(trials):
            if not trial or number == signal.SIGKILL:
                planner = pilot.start().drones[0].process
                eventually(lambda: pilot.is_in("idle"))
                eventually(lambda: pilot.is_in("flying") or pilot.fly_to((295, 4, 1.5)))
            eventually(lambda: pilot.is_in("flying") and pilot.speed > 1)
            time.sleep(0.3 + 0.007 * trial)
            planner.send_signal(number)
            began = time.monotonic()
            eventually(lambda: pilot.speed == 0)
            seconds.append(time.monotonic() - began)
            planner.send_signal(signal.SIGCONT)
        planner.kill()
        yield word, trials, float(np.median(seconds)), max(seconds)


if __name__ == "__main__":
    run_parts("supervisor", __doc__, troubles, walkers, clouds, silence)
