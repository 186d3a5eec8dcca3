"""The link's figures, over real packets through the link emulator, with real servers."""

from __future__ import annotations

import itertools
import math
import os
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import zenoh

from bench import Bench, Rows, run_parts
from cloud_bridge import sessions
from cloud_bridge.address import Address
from cloud_bridge.client.pool import ServerPool
from cloud_bridge.settings import LinkSettings
from common import seconds_of
from grid_planner import Planner, PlannerSettings, PlanningError
from offload_core.backend import Request
from offload_core.cancellation import Cancellation
from offload_core.jobs import PathJob
from offload_planner.assembly import Assembly
from offload_planner.settings import DecisionSettings
from offload_tools.emulation import generated
from offload_tools.emulation.emulated_link import DEAD, Conditions, EmulatedLink
from offload_tools.emulation.server_process import free_port
from offload_tools.emulation.slowed import SlowedCpu
from support import Running, eventually

STEADY = [
    Conditions(5, 0, 100),
    Conditions(5, 0.02, 1),
    Conditions(30, 0, 1),
    Conditions(60, 0.05, 20),
    Conditions(100, 0, 50),
    Conditions(150, 0.15, 5),
    Conditions(300, 0, 100),
    Conditions(300, 0.05, 10),
    Conditions(40, 0.05, 100),
]


def ask(pool: ServerPool, planner: Planner, ends: Any) -> Any:
    request = Request(PathJob(*ends), time.monotonic() + 60)
    return pool.backend(pool.statuses()[0].name).submit(planner, request, Cancellation())


def monitor(bench: Bench) -> Rows:
    """Each link for two minutes."""
    yield (
        "Set to",
        "RTT, ms",
        "Round-trip loss, % (true)",
        "Mbit/s",
        "Probing, MB/h",
        "% of the link",
    )
    port = bench.server().port
    links = [bench.own(EmulatedLink(port, each, seed)) for seed, each in enumerate(STEADY)]
    pools = [(bench.drone(link.address), time.sleep(0.511))[0] for link in links]
    time.sleep(10)
    before = [link.carried() for link in links]
    samples = []
    began = time.monotonic()
    while time.monotonic() < began + 120:
        samples.append([pool.statuses()[0] for pool in pools])
        time.sleep(0.5)
    for link, bytes_before, seen in zip(links, before, zip(*samples, strict=True), strict=True):
        figures = [(s.rtt_ms, s.loss_percent, s.speed_mbps) for s in seen]
        rtt, loss, speed = np.nanmean(figures, axis=0)
        set_to = link.conditions
        rates = np.subtract(link.carried(), bytes_before) / 120
        name = f"{set_to.rtt_ms} ms, {set_to.loss:.0%} each way, {set_to.mbps} Mbit/s"
        losses = f"{loss:.1f} ({100 * (1 - (1 - set_to.loss) ** 2):.1f})"
        yield name, rtt, losses, speed, rates.sum() * 3600e-6, rates.max() * 8e-4 / set_to.mbps


def loaded(bench: Bench) -> Rows:
    """For a minute, with three busy loops for each core. A reading is taken twice a second."""
    yield "Set to, Mbit/s", "Read: median", "least", "most", "Readings within 30%"
    port, speeds = bench.server().port, (2, 10, 20, 50)
    links = [bench.own(EmulatedLink(port, Conditions(40, 0, mbps))) for mbps in speeds]
    pools = [(bench.drone(link.address), time.sleep(0.511))[0] for link in links]
    for _ in range(3 * len(os.sched_getaffinity(0))):
        bench.busy_loop()
    time.sleep(10)
    samples = [
        [p.statuses()[0].speed_mbps for p in pools] for _ in range(120) if not time.sleep(0.5)
    ]
    for mbps, read in zip(speeds, np.transpose(samples), strict=True):
        figures = map(float, np.percentile(read, [50, 0, 100]))
        yield mbps, *figures, f"{np.mean(abs(read / mbps - 1) <= 0.3):.0%}"


def sync(bench: Bench) -> Rows:
    """A 4000² city over 40 ms and 20 Mbit/s."""
    from rclpy.serialization import serialize_message

    from offload_core.ros.messages import occupancy_grid

    yield "Step", "Bytes up", "ms"
    conditions = Conditions(40, 0, 20)
    planner = Planner(generated.city(4000, 7))
    link = bench.own(EmulatedLink(bench.server().port, conditions))
    pool = bench.drone(link.address)
    rng = np.random.default_rng(7)
    pool.wait_until_synced(10)
    time.sleep(1)

    def cost(job: Any, on: EmulatedLink = link) -> tuple[float, float]:
        before, seconds = on.carried()[0], seconds_of(job)
        return float(on.carried()[0] - before), 1e3 * seconds

    def synced() -> None:
        pool.follow(planner)
        assert pool.wait_until_synced(60)

    yield "The whole map, the first time", *cost(synced)
    short = generated.random_requests(planner, 1, 7, far=10)[0]
    steps = []
    for _ in range(15):
        planner = planner.updated(rng.integers(0, 101, (64, 64)), at=rng.integers(0, 3900, 2))
        steps.append(cost(synced))
    yield "A 64×64 change of pure noise", *np.median(steps, axis=0)
    steps = [
        (time.sleep(0.05), cost(lambda: ask(pool, planner, short).result()))[1] for _ in range(21)
    ]
    yield "A request on a synced map", *np.median(steps, axis=0)
    steps = []
    for _ in range(25):
        planner = planner.updated(rng.choice([0, 100], (64, 64)), at=rng.integers(0, 3900, 2))
        pool.follow(planner)
        steps.append(cost(lambda version=planner: ask(pool, version, short).result()))
        time.sleep(0.2 - min(steps[-1][1] / 1e3, 0.2))
    yield "A change and at once a request, five times a second", *np.median(steps, axis=0)

    port, arrived = free_port(), threading.Event()
    far = bench.own(sessions.listen([Address("127.0.0.1", port)], None, None))
    subscriber = far.declare_subscriber(
        "map", sessions.direct_callback(lambda s: len(s.payload) < 60_000 and arrived.set())
    )
    plain = bench.own(EmulatedLink(port, conditions))
    near = bench.own(sessions.dial(Address.parse(plain.address), None))
    time.sleep(1)
    message = serialize_message(occupancy_grid(planner.grid, "map"))

    def bridge() -> None:
        # In pieces, which favours it: Zenoh closes a link that one message blocks for 5 s.
        for at in range(0, len(message), 60_000):
            near.put(
                "map", message[at : at + 60_000], congestion_control=zenoh.CongestionControl.BLOCK
            )
        assert arrived.wait(60)

    yield "The serialised `OccupancyGrid` over Zenoh, as for every change", *cost(bridge, plain)
    subscriber.undeclare()


def overhead(bench: Bench) -> Rows:
    yield "Link RTT, ms", "Beyond RTT and search: median, ms", "p95"
    planner = Planner(generated.city(1000, 7))
    port = bench.server().port
    for rtt_ms in (5, 50):
        pool = bench.drone(bench.own(EmulatedLink(port, Conditions(rtt_ms))).address, planner)
        pool.wait_until_synced(10)
        extra = []
        for ends in generated.random_requests(planner, 80, 7):
            began = time.perf_counter()
            answer = ask(pool, planner, ends).result()
            extra.append(1e3 * (time.perf_counter() - began - answer.search_seconds) - rtt_ms)
        yield rtt_ms, *np.percentile(extra, [50, 95])


def fleet_load(bench: Bench) -> Rows:
    """The drones run on the server's own cores here, and take from its share."""
    yield (
        "Drones",
        "Searches a second",
        "Of the cores' bare rate",
        "Less the drones' own CPU",
        "Fewest and most for one drone",
    )
    planner = Planner(generated.city(2000, 7))
    server = bench.server()
    requests = generated.random_requests(planner, 100, 7, near=100)
    pools = [bench.drone(server.address, planner)]
    pools[0].wait_until_synced(30)
    cores = pools[0].statuses()[0].cores
    with ThreadPoolExecutor(cores) as pool:
        for _ in range(2):
            bare = 100 / seconds_of(
                list, pool.map(lambda ends: planner.plan(*ends, shorten=True), requests)
            )
    for count in (10, 100):
        pools += [bench.drone(server.address, planner) for _ in range(count - len(pools))]
        assert all(pool.wait_until_synced(60) for pool in pools)
        began, used = time.monotonic(), time.process_time()

        def keep_asking(index: int, began: float = began, pools: Any = pools) -> int:
            done = 0
            while time.monotonic() < began + 15:
                ask(pools[index], planner, requests[(index + done * len(pools)) % 100]).result()
                done += 1
            return done

        with ThreadPoolExecutor(count) as pool:
            served = list(pool.map(keep_asking, range(count)))
        rate = sum(served) / (time.monotonic() - began)
        left = 1 - (time.process_time() - used) / (time.monotonic() - began) / cores
        yield (
            count,
            rate,
            f"{rate / bare:.0%}",
            f"{rate / bare / left:.0%}",
            f"{min(served)}, {max(served)}",
        )


def faults(bench: Bench) -> Rows:
    """The default policy, on a drone emulated 8× slower, over 40 ms and 20 Mbit/s."""
    yield "Link", "Requests", "Valid paths", "Offloaded", "Within 2 × local + 2 × RTT + 50 ms"
    good = Conditions(40, 0, 20)
    rng = random.Random(7)
    server = bench.server()
    link = bench.own(EmulatedLink(server.port, good))
    grid = generated.city(1000, 7)
    deciding = DecisionSettings(state_dir=bench.enter_context(tempfile.TemporaryDirectory()))
    servers = LinkSettings(cloud=(link.address,))
    system = bench.own(Assembly(PlannerSettings(), servers, deciding, SlowedCpu(8)).with_map(grid))
    planner = system.maps.current().planner
    requests = generated.mixed_requests(planner, 60, 7)
    local = [
        seconds_of(SlowedCpu(8), planner, Request(PathJob(*ends), math.inf), Cancellation())
        for ends in requests
    ]
    system.pool.wait_until_synced(10)

    def mishaps() -> None:
        nonlocal server
        for _ in range(100):
            time.sleep(rng.uniform(0.1, 0.8))
            if rng.random() < 0.1:
                server.kill()
                server = bench.server(port=server.port)
            else:
                link.set(DEAD)
                time.sleep(rng.choice([0.05, 0.1, 0.3, 0.6, 1.5]))
                link.set(good)

    def lossy() -> None:
        link.set(good._replace(loss=0.3))
        time.sleep(30)
        link.set(good)

    for name, trouble in (("100 cuts, kills and restarts", mishaps), ("30% loss each way", lossy)):
        thread = threading.Thread(target=trouble)
        results = []
        thread.start()
        while thread.is_alive():
            index = rng.randrange(len(requests))
            began = time.monotonic()
            bound = 2 * local[index] + 2e-3 * system.pool.statuses()[0].rtt_ms + 0.05
            answer, place = system.dispatcher.run(Request(PathJob(*requests[index]), began + 10))
            in_time = time.monotonic() - began <= bound
            results.append((planner.is_safe(answer.result.points), place != "local", in_time))
            time.sleep(0.005)
        yield name, len(results), *(f"{share:.1%}" for share in np.mean(results, axis=0))


def router(bench: Bench) -> Rows:
    """Six drones ask without pause, over 40 ms. Drones are slowed 32×, and the servers 4×."""
    yield (
        "Servers behind the router",
        "Answers a second",
        "Failed",
        "Median, ms",
        "Slowest, ms",
        "By a, b, c and the drones",
    )
    address = f"127.0.0.1:{(port := free_port())}"
    bench.own(Running("router", "--listen", address)).ready()

    def join(name: str) -> Any:
        return bench.server("--router", address, "--name", name, "--workers", "1", slowdown=4)

    servers, grid, drones = [join(name) for name in "abc"], generated.city(1000, 7), []
    for _ in range(6):
        link = LinkSettings(cloud=(bench.own(EmulatedLink(port, Conditions(40))).address,))
        deciding = DecisionSettings(state_dir=bench.enter_context(tempfile.TemporaryDirectory()))
        made = Assembly(PlannerSettings(), link, deciding, SlowedCpu(32))
        drones.append(bench.own(made.with_map(grid)))
    for drone in drones:
        eventually(lambda pool=drone.pool: len(pool.statuses()) == 3 and pool.wait_until_synced(9))
    planner = drones[0].maps.current().planner
    requests = generated.random_requests(planner, 100, 7, near=70)

    def keep_asking(drone: Assembly) -> list[tuple[float, str]]:
        answers, end = [], time.monotonic() + 15
        while (began := time.monotonic()) < end:
            try:
                job = PathJob(*random.choice(requests))
                answer, backend = drone.dispatcher.run(Request(job, began + 10))
                backend = backend if planner.is_safe(answer.result.points) else ""
            except PlanningError:
                backend = ""
            answers.append((1e3 * (time.monotonic() - began), backend))
        return answers

    for name, event in (
        ("Three", bool),
        ("c is killed", servers[2].kill),
        ("c is started again", lambda: join("c")),
    ):
        with ThreadPoolExecutor(len(drones)) as pool:
            asking = pool.map(keep_asking, drones)
            time.sleep(1)
            event()
            times, backends = zip(*itertools.chain(*asking), strict=True)
        shares = (backends.count(each) for each in ("cloud_a", "cloud_b", "cloud_c", "local"))
        figures = len(times) / 15, backends.count(""), float(np.median(times)), max(times)
        yield name, *figures, ", ".join(map(str, shares))


def outages(bench: Bench) -> Rows:
    yield "Outage, s", "RTT, ms", "Read as down after, s", "First offloaded answer after its end, s"
    planner = Planner(generated.city(500, 7))
    port = bench.server().port
    ends = generated.random_requests(planner, 1, 7, far=5)[0]

    def outage(seconds: float, rtt_ms: int) -> tuple[object, ...]:
        link = bench.own(EmulatedLink(port, Conditions(rtt_ms)))
        pool = bench.drone(link.address, planner)
        pool.wait_until_synced(20)

        def until(reachable: bool) -> None:
            while pool.statuses()[0].reachable != reachable:
                time.sleep(0.005)

        link.set(DEAD)
        noticed = seconds_of(until, False)
        time.sleep(seconds - noticed)
        link.set(Conditions(rtt_ms))
        return (
            seconds,
            rtt_ms,
            noticed,
            seconds_of(lambda: (until(True), ask(pool, planner, ends).result())),
        )

    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(outage, s, rtt) for s in (7.0, 20.3, 40.6) for rtt in (40, 150)]
        yield from (job.result() for job in jobs)


if __name__ == "__main__":
    run_parts("link", __doc__, monitor, loaded, sync, overhead, fleet_load, faults, router, outages)
