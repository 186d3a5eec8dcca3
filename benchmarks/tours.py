"""The best order of many stops: how good, how quick, and what a server adds."""

from __future__ import annotations

import itertools
import math
import threading
import time
from typing import Any

import fast_tsp
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from bench import Bench, Rows, run_parts
from cloud_bridge.settings import LinkSettings
from common import seconds_of
from grid_planner import Grid, Planner, load_map
from grid_planner.warming import warm_up_tours
from grid_planner.watching import carry_on
from missions import drone, warehouse
from offload_planner.assembly import Assembly
from offload_tools.emulation import generated
from offload_tools.emulation.emulated_link import Conditions, EmulatedLink
from offload_tools.emulation.traces import Replay, Trace

SEEDS = 41, 42, 43


def stops(planner: Planner, count: int, seed: int, groups: int = 0) -> list[Any]:
    """Anywhere that can be reached; or else within 3 m of a few such places."""
    rng, (start, _) = (
        np.random.default_rng(seed),
        generated.random_requests(planner, 1, seed, 10)[0],
    )
    if planner.grid.flat:
        free = rng.permutation(np.argwhere(planner.cost_map() < 127))[:50_000] + 0.5
        places = np.array([planner.grid.to_metres(x, y) for y, x in free.tolist()])
    else:
        places = np.array(generated.random_requests(planner, 2 * count, seed))[:, 1]
    places = rng.permutation(places)
    if groups:
        centres = list(itertools.islice((p for p in places if planner.connects(start, p)), groups))
        places = places[np.linalg.norm(places[:, None] - centres, axis=2).min(axis=1) < 3]
    joined = (place for place in map(tuple, places.tolist()) if planner.connects(start, place))
    return list(itertools.islice(joined, count))


def all_costs(planner: Planner, points: list[Any]) -> np.ndarray:
    if planner.grid.flat:
        rows = np.array(points)
        return np.array([planner.sweep(row, rows, len(rows), carry_on)[0] for row in rows])
    return every_pair(planner, points)


def every_pair(planner: Planner, points: list[Any]) -> np.ndarray:
    costs = np.zeros((len(points),) * 2)
    for one, other in itertools.combinations(range(len(points)), 2):
        costs[one, other] = costs[other, one] = planner.plan(points[one], points[other]).cost
    return costs


def solved(costs: np.ndarray, seconds: float) -> list[int]:
    whole = np.rint(np.minimum(costs, costs.T) * 65_000 / costs.max()).astype(int)
    return fast_tsp.find_tour(whole, seconds)


def cost_of(costs: np.ndarray, tour: list[int]) -> float:
    return float(costs[tour, np.roll(tour, 1)].sum())


def ordered(system: Assembly, points: list[Any]) -> tuple[list[int], float]:
    began = time.perf_counter()
    order = system.missions.order([*points, points[0]], math.inf)
    return order[:-1], time.perf_counter() - began


def quality(bench: Bench) -> Rows:
    """Round trips, beside the same solver with every cost and ten times as long."""
    yield "Map", "Stops", "Ordered in, s: mean", "Over the full matrix's tour: mean", "worst"
    willow = load_map(next(bench.data.glob("rosmaps/*willow*/*.yaml")))
    for name, grid, count, groups in (
        ("nav2_warehouse", warehouse(bench), 60, 0),
        ("nav2_warehouse", warehouse(bench), 200, 0),
        ("nav2_warehouse, in 8 groups", warehouse(bench), 200, 8),
        ("willow_garage", willow, 200, 0),
        ("A generated city of voxels", generated.voxel_city(), 60, 0),
        ("A generated site", generated.valley(), 60, 0),
    ):
        system, rows = drone(bench, grid, LinkSettings(), 1), []
        planner = system.maps.current().planner
        for seed in SEEDS:
            order, seconds = ordered(system, points := stops(planner, count, seed, groups))
            best = solved(costs := all_costs(planner, points), 10 * seconds)
            rows.append((seconds, cost_of(costs, order) / cost_of(costs, best) - 1))
        seconds, excess = np.array(rows).T
        yield name, count, seconds.mean(), f"{excess.mean():+.2%}", f"{excess.max():+.2%}"
        bench.close()


def with_scipy_and_or_tools(planner: Planner, points: list[Any]) -> list[int]:
    """What a user would write, given our inflated costs."""
    from ortools.constraint_solver import pywrapcp

    values, grid = planner.cost_map(), planner.grid
    numbers, weights = np.arange(values.size).reshape(values.shape), 1 + values / 50
    edges = []
    for dy, dx in ((0, 1), (1, 0), (1, 1), (1, -1)):
        one = np.s_[: len(values) - dy, max(-dx, 0) : values.shape[1] - max(dx, 0)]
        other = np.s_[dy:, max(dx, 0) : values.shape[1] - max(-dx, 0)]
        free = (values[one] < 127) & (values[other] < 127)
        lengths = math.hypot(dx, dy) * (weights[one] + weights[other])[free] / 2
        edges.append((lengths, numbers[one][free], numbers[other][free]))
    lengths, *ends = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_matrix((lengths, ends), (values.size,) * 2)
    graph, cells = graph + graph.T, [numbers[grid.cell_under(point)[::-1]] for point in points]
    costs = np.array([csgraph.dijkstra(graph, indices=cell)[cells] for cell in cells])
    model = pywrapcp.RoutingModel(manager := pywrapcp.RoutingIndexManager(len(points), 1, 0))
    model.SetArcCostEvaluatorOfAllVehicles(model.RegisterTransitMatrix(costs.astype(int).tolist()))
    found, tour = model.SolveWithParameters(pywrapcp.DefaultRoutingSearchParameters()), [0]
    while not model.IsEnd(following := found.Value(model.NextVar(tour[-1]))):
        tour.append(following)
    return list(map(manager.IndexToNode, tour))


def peers(bench: Bench) -> Rows:
    heads = "Planning every pair, s", "SciPy and OR-Tools, s", "Its tour over ours"
    yield "Stops in nav2_warehouse", "Ours, on one core, s", "With its legs, s", *heads
    system = drone(bench, warehouse(bench), LinkSettings(), 1)
    planner = system.maps.current().planner
    for count in (60, 200, 500, 1000, 2000):
        order, seconds = ordered(system, points := stops(planner, count, SEEDS[0]))
        whole = seconds + seconds_of(system.missions.plan, [points[n] for n in order], math.inf)
        others: list[object] = ["", "", ""]
        if count <= 200:
            began, tour = time.perf_counter(), with_scipy_and_or_tools(planner, points)
            others[1], costs = time.perf_counter() - began, all_costs(planner, points)
            others[2] = f"{cost_of(costs, tour) / cost_of(costs, order) - 1:+.1%}"
        if count <= 60:
            others[0] = seconds_of(every_pair, planner, points)
        yield count, seconds, whole, *others


def whole_tour(system: Assembly, points: list[Any]) -> float:
    began, order = time.perf_counter(), ordered(system, points)[0]
    system.missions.plan([points[n] for n in order], math.inf)
    return time.perf_counter() - began


def offloaded(bench: Bench) -> Rows:
    """200 stops, and their legs. The drone has one core, emulated 4× slower than the server's."""
    yield "Map", "Seed", "Alone, s", "With a server, s", "Gain", "It is killed halfway, s"
    grids: dict[str, Grid] = {
        "nav2_warehouse": warehouse(bench),
        "A generated city": generated.city(),
    }
    for (name, grid), seed in itertools.product(grids.items(), SEEDS):
        alone, server = drone(bench, grid, LinkSettings(), 4), bench.server("--workers", "2")
        link = bench.own(EmulatedLink(server.port, Conditions(50)))
        shared = drone(bench, grid, LinkSettings(cloud=(link.address,)), 4)
        bench.own(Replay(Trace(bench.data / "links/drone-lte-urban.csv"), link))
        points = stops(alone.maps.current().planner, 200, seed)
        seconds = whole_tour(alone, points), whole_tour(shared, points)
        threading.Timer(seconds[1] / 2, server.kill).start()
        yield name, seed, *seconds, f"{seconds[0] / seconds[1]:.1f}×", whole_tour(shared, points)
        bench.close()


if __name__ == "__main__":
    warm_up_tours()
    run_parts("tours", __doc__, quality, peers, offloaded)
