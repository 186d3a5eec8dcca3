"""Voxel maps: published lengths, memory, sync, and speed beside dijkstra3d and SciPy."""

from __future__ import annotations

import itertools
import resource
import time
from functools import partial
from typing import Any

import dijkstra3d
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph

from bench import Bench, Rows, run_parts
from cloud_bridge import changes
from common import seconds_of
from grid_planner import Grid, Planner, load_map
from offload_tools.emulation import generated
from peers import weights_of

MAPS = ("DA1", "Complex", "Simple")
MODES = ({"compass": True}, {"bidirectional": True})


def moving_ai(bench: Bench, name: str) -> tuple[Planner, Any]:
    planner = Planner(
        load_map(bench.data / f"voxel/{name}.3dmap"), robot_radius=0, inflation_radius=0
    )
    return planner, np.loadtxt(bench.data / f"voxel/{name}.3dmap.3dscen", skiprows=2)


def published(bench: Bench) -> Rows:
    yield (
        "Map",
        "Cells",
        "Scenarios at the published length",
        "Mean, ms",
        "Peak memory, MB",
        "Sync, kB",
    )
    for name in MAPS:
        planner, rows = moving_ai(bench, name)
        rows, costs = rows[:: len(rows) // 500], []
        seconds = seconds_of(
            costs.extend, (planner.plan(r[:3] + 0.5, r[3:6] + 0.5).cost for r in rows)
        )
        right = np.isclose(costs, rows[:, 6], rtol=1e-6).sum()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 if name == MAPS[0] else ""
        sent = len(changes.encode(planner.grid, None)) / 1e3
        yield (
            name,
            f"{planner.grid.size:,}",
            f"{right} of {len(rows)}",
            1e3 * seconds / len(rows),
            peak,
            sent,
        )


def graded(side: int, seed: int) -> Grid:
    rng = np.random.default_rng(seed)
    cells = ndimage.zoom(rng.random((side // 10,) * 3), 10, order=1)
    return Grid(np.where(cells > 0.75, 100, 80 * cells).astype(np.int8), 0.25)


def graph_of(weights: Any) -> Any:
    """Our rule of movement, as a sparse matrix."""
    padded = np.pad(weights, 1, constant_values=np.inf)
    edges = []
    numbers = np.arange(weights.size, dtype=np.int32).reshape(weights.shape)
    for step in np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)]):
        swept = [
            np.roll(padded, -step * part, (0, 1, 2))[1:-1, 1:-1, 1:-1]
            for part in np.ndindex(2, 2, 2)
        ]
        legal = np.isfinite(sum(swept))
        cost = np.linalg.norm(step) * (swept[0][legal] + swept[-1][legal]) / 2
        edges.append((cost, numbers[legal], np.roll(numbers, -step, (0, 1, 2))[legal]))
    cost, rows, columns = map(np.concatenate, zip(*edges, strict=True))
    return sparse.csr_array((cost, (rows, columns)), (weights.size,) * 2)


def cases(bench: Bench) -> Any:
    for name in reversed(MAPS):
        planner, rows = moving_ai(bench, name)
        yield name, planner, (rows[7 :: len(rows) // 6, :6] + 0.5).reshape(-1, 2, 3).tolist()
    grids = {"power_plant.bt": load_map(bench.data / "voxel/power_plant.bt")}
    for name, grid in (grids | {f"graded {side}³": graded(side, 17) for side in (60, 120)}).items():
        planner = Planner(grid)
        yield name, planner, generated.random_requests(planner, 30, seed=17)


def speed(bench: Bench) -> Rows:
    """dijkstra3d cuts corners, and charges the same for every move: it solves an easier problem."""
    yield "Map", "Ours, ms", "dijkstra3d, fastest mode", "Gain", "SciPy's Dijkstra", "Gain"
    for name, planner, requests in cases(bench):
        grid, weights = planner.grid, weights_of(planner)
        voxels = [[tuple(map(int, grid.to_voxels(end)[::-1])) for end in ends] for ends in requests]
        routes = [planner.plan(*ends) for ends in requests]
        ours = sum(seconds_of(planner.plan, *ends) for ends in requests)
        field = np.asfortranarray(weights, np.float32)
        norm = {"compass_norm": field.min()}  # or it would scan the volume for this on each call
        theirs = min(
            sum(
                seconds_of(partial(dijkstra3d.dijkstra, field, *ends, **mode, **norm))
                for ends in voxels
            )
            for mode in MODES
        )
        row = [
            name,
            1e3 * ours / len(requests),
            1e3 * theirs / len(requests),
            f"{theirs / ours:.1f}×",
        ]
        if name.startswith("graded"):
            graph, seconds = graph_of(weights), 0.0
            for ends, route in zip(voxels, routes, strict=True):
                first, last = np.ravel_multi_index(np.transpose(ends), grid.shape)
                began = time.perf_counter()
                found = csgraph.dijkstra(graph, indices=first)
                seconds += time.perf_counter() - began
                assert np.isclose(found[last] * grid.resolution, route.cost, rtol=1e-6)
            row += [1e3 * seconds / len(requests), f"{seconds / ours:.1f}×"]
        yield (*row, "", "")[:6]


if __name__ == "__main__":
    run_parts("voxels", __doc__, published, speed)
