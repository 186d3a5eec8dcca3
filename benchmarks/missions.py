"""Missions, live, with real servers behind emulated links. Every machine is emulated slower than
this one, so that two cores can stand for many."""

from __future__ import annotations

import contextlib
import math
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bench import Bench, Rows, run_parts
from cloud_bridge.settings import LinkSettings
from common import median_ms, seconds_of
from grid_planner import Grid, Planner, PlannerSettings, TimedOut, load_map
from offload_core.backend import Request
from offload_core.jobs import PathJob
from offload_planner.assembly import Assembly
from offload_planner.dispatcher import Target
from offload_planner.missions import assignment, phypo
from offload_planner.missions.assignment import Problem
from offload_planner.process import freeze_garbage_collector
from offload_planner.settings import DecisionSettings
from offload_tools.emulation import generated
from offload_tools.emulation.emulated_link import Conditions, EmulatedLink
from offload_tools.emulation.slowed import SlowedCpu

EDGE, CLOUD = Conditions(5, 0, 100), Conditions(60, 0, 20)
TIERS = phypo.ALL_TIERS


def warehouse(bench: Bench) -> Grid:
    return load_map(bench.data / "rosmaps/nav2_warehouse/warehouse.yaml")


def waypoints(planner: Planner, legs: int, seed: int) -> list[Any]:
    points = [ends[0] for ends in generated.random_requests(planner, 2 * legs + 9, seed, near=10)]
    return [point for point in points if planner.connects(points[0], point)][: legs + 1]


def behind_link(
    bench: Bench, conditions: Conditions, slowdown: float, workers: int = 1
) -> tuple[str]:
    server = bench.server("--workers", str(workers), slowdown=slowdown)
    return (bench.own(EmulatedLink(server.port, conditions)).address,)


def drone(bench: Bench, grid: Grid, link: LinkSettings, slowdown: float) -> Assembly:
    deciding = DecisionSettings(
        local_workers=1, state_dir=bench.enter_context(tempfile.TemporaryDirectory())
    )
    system = bench.own(
        Assembly(PlannerSettings(), link, deciding, SlowedCpu(slowdown)).with_map(grid)
    )
    system.predictor.efforts.follow(system.maps.current().planner)
    system.predictor.efforts.wait()
    assert system.pool.wait_until_synced(30) and system.missions
    # A first search pages its memory in, which the emulation would slow too. It teaches nothing.
    ends = generated.random_requests(system.maps.current().planner, 1, near=40)[0]
    for tier in ("local", *(status.tier for status in system.pool.statuses())):
        system.dispatcher.run(Request(PathJob(*ends), time.monotonic() + 60), target=Target(tier))
    freeze_garbage_collector()
    return system


def problem_of(seconds: Any) -> Problem:
    delays = np.array([0, EDGE.rtt_ms, CLOUD.rtt_ms]) / 1e3
    return Problem(
        seconds, np.zeros_like(seconds), delays, np.ones(3), np.full(3, np.inf), 1.0, 0.0, True
    )


def solvers(_bench: Bench) -> Rows:
    yield "Legs", "Solver, ms", "`phypo` policy, ms", "Its finish time over the solver's"
    rng = np.random.default_rng(7)
    learned = phypo.Phypo()
    assignment.warm_up()
    for legs in (10, 50, 200):
        rows = []
        for _ in range(20):
            problem = problem_of(rng.lognormal(-3, 1, (legs, 1)) * rng.uniform(0.1, 1, 3))
            jobs = (
                lambda p=problem: assignment.solve(p),
                lambda p=problem: learned.assign(p, TIERS),
            )
            costs = [assignment.cost_of(problem, job()) for job in jobs]
            rows.append((*(median_ms(job, 3) for job in jobs), costs[1] / costs[0] - 1))
        solver, policy, loss = np.mean(rows, axis=0)
        yield legs, solver, policy, f"{loss:+.0%}"


def fifty_legs(bench: Bench) -> Rows:
    """Hindsight and the single places are ideals: each leg's bare search, at the pace that the
    place showed in this mission, plus one round trip."""
    yield (
        "Drone, edge, cloud slowed by",
        "Mission",
        "Live, s",
        "Over hindsight",
        "Best single backend, s",
        "Gain",
    )
    grid = warehouse(bench)
    for slowdowns in ((16, 8, 4), (8, 8, 8), (24, 24, 3)):
        link = LinkSettings(
            edge=behind_link(bench, EDGE, slowdowns[1]),
            cloud=behind_link(bench, CLOUD, slowdowns[2]),
        )
        system = drone(bench, grid, link, slowdowns[0])
        for name, seed in (("first", 7), ("second", 8)):
            points = waypoints(system.maps.current().planner, 50, seed)
            began = time.perf_counter()
            legs = system.missions.plan(points, math.inf).legs
            live = time.perf_counter() - began
            planner = system.maps.current().planner
            bare = np.array(
                [seconds_of(partial(planner.plan, *leg, shorten=True)) for leg in pairwise(points)]
            )
            took = np.array([leg.answer.search_seconds for leg in legs])
            paces = []
            for tier, slowdown in zip(TIERS, slowdowns, strict=True):
                own = np.array([leg.planned_by == tier for leg in legs])
                paces.append(took[own].sum() / bare[own].sum() if own.any() else slowdown)
            problem = problem_of(np.outer(bare, paces))
            hindsight = assignment.cost_of(problem, assignment.solve(problem))
            single = min(problem.seconds.sum(axis=0) + problem.delay)
            yield (
                slowdowns,
                name,
                live,
                f"{live / hindsight - 1:+.1%}",
                single,
                f"{single / live:.2f}×",
            )
        bench.close()


def ten_drones(bench: Bench) -> Rows:
    """Each drone (24× slower) starts a 6-leg mission every 3 s, with 1 s to plan it. A third are
    urgent. The edge has two cores and the cloud four, all 8× slower."""
    yield "Tiers", "Missions", "Finished in time", "Of the urgent", "Of the others"
    grid = warehouse(bench)
    missions = [waypoints(Planner(grid), 6, seed) for seed in range(20)]
    for name in ("drone and edge", "drone, edge and cloud"):
        cloud = behind_link(bench, CLOUD, 8, workers=4) if "cloud" in name else ()
        link = LinkSettings(edge=behind_link(bench, EDGE, 8, workers=2), cloud=cloud)
        systems = [drone(bench, grid, link, 24) for _ in range(10)]

        def fly(system: Assembly, seed: int) -> list[tuple[bool, bool]]:
            rng = random.Random(seed)
            began = time.monotonic()
            results = []
            for turn in range(11):
                time.sleep(max(began + 3 * turn + rng.uniform(0, 2) - time.monotonic(), 0))
                urgent, mission = rng.random() < 1 / 3, None
                with contextlib.suppress(TimedOut):
                    mission = system.missions.plan(
                        rng.choice(missions), time.monotonic() + 1, urgent
                    )
                results.append((urgent, mission is not None))
            return results[1:]

        with ThreadPoolExecutor(10) as pool:
            urgent, done = np.vstack(list(pool.map(fly, systems, range(10)))).T
        yield (
            name,
            len(done),
            *(f"{some.mean():.0%}" for some in (done, done[urgent], done[~urgent])),
        )
        bench.close()


if __name__ == "__main__":
    run_parts("missions", __doc__, solvers, fifty_legs, ten_drones)
