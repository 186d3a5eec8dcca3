"""Maps, references and processes that several tests use."""

import math
import re
import signal
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from grid_planner import Grid
from offload_core.backend import Request
from offload_core.cancellation import Cancellation
from offload_core.jobs import PathJob

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data is not in ../shared")
KINDS = ["uniform", "plateaus", "noisy", "rippled", "rolling"]
BARE = {"robot_radius": 0.0, "inflation_radius": 0.0}
OFFLOAD = [sys.executable, "-m", "offload_tools"]


def random_cells(rng, shape, kind):
    """Scattered obstacles and some boxes, on ground that is uniform, noisy or in between."""
    cells = np.zeros(shape, np.int8)
    if kind == "noisy":
        cells[:] = rng.integers(0, 65, shape)
    elif kind == "rippled":  # about where sharp turns begin to pay
        cells[:] = rng.choice([0, 1, 10]) + rng.integers(0, 2, shape) * rng.integers(20, 55)
    elif kind == "rolling":
        waves = np.sin(np.indices(shape).T * rng.uniform(0, 0.6, len(shape))).mean(axis=-1).T
        cells[:] = np.clip(20 + 44 * waves, 0, 64)
    for _ in range(rng.integers(0, 12)):
        corner, size = rng.integers(0, shape), rng.integers(1, np.maximum(np.array(shape) // 2, 2))
        value = rng.integers(0, 65) if kind != "uniform" else 0
        box = tuple(slice(at, at + side) for at, side in zip(corner, size, strict=True))
        cells[box] = rng.choice([value, value, 100, -1])
    cells[rng.random(shape) < rng.choice([0, 0.01, 0.1, 0.3])] = 100
    return cells


def obstacle_distance(obstacles, resolution):
    """Metres from each cell's centre to the nearest part of an obstacle, by brute force."""
    cells, nearest = np.indices(obstacles.shape), np.full(obstacles.shape, np.inf)
    for obstacle in np.argwhere(obstacles):
        gaps = [
            np.maximum(abs(axis - at) - 0.5, 0) for axis, at in zip(cells, obstacle, strict=True)
        ]
        nearest = np.minimum(nearest, np.sqrt(sum(gap**2 for gap in gaps)))
    return nearest * resolution


def box_gaps(a, b, lows, highs):
    """The distance from the line ab to each box, by narrowing in on the nearest point."""

    def gaps(share):
        points = a + share[:, None] * (b - a)
        return np.linalg.norm(np.maximum(np.maximum(lows - points, points - highs), 0), axis=1)

    first, last = np.zeros(len(lows)), np.ones(len(lows))
    for _ in range(45):
        left, right = first + (last - first) / 3, last - (last - first) / 3
        falls = gaps(left) > gaps(right)
        first, last = np.where(falls, left, first), np.where(falls, last, right)
    return np.minimum.reduce([gaps(first), gaps(first * 0), gaps(first * 0 + 1)])


def true_clearance(grid, points, limit=2.0):
    """The least metres from any point of a path to any part of an obstacle, up to a limit."""
    lows = np.argwhere((grid.cells >= 65) | (grid.cells < 0))[:, ::-1] * grid.resolution
    highs, axes = lows + grid.resolution, lows.shape[1]
    points = np.array(points, float)[:, :axes] - grid.origin[:axes]
    turned = (points[:, 0] + 1j * points[:, 1]) * np.exp(-1j * grid.yaw)
    points[:, 0], points[:, 1] = turned.real, turned.imag
    for a, b in pairwise([points[0], *points]):
        near = ((highs > np.minimum(a, b) - limit) & (lows < np.maximum(a, b) + limit)).all(axis=1)
        if near.any():
            limit = min(limit, box_gaps(a, b, lows[near], highs[near]).min())
    return limit


def dijkstra(values, blocked, start, cost_weight=2.0, climb_cost=0.0):
    """SciPy's cost, in cells, from the cell with index `start` to every cell."""
    weights = np.pad(
        np.where(blocked, np.inf, 1 + cost_weight * values / 100), 1, constant_values=np.inf
    )
    numbers, edges = np.arange(weights.size).reshape(weights.shape), []

    def shifted(array, step):
        return array[
            tuple(slice(1 + d, side - 1 + d) for d, side in zip(step, array.shape, strict=True))
        ]

    still = (0,) * values.ndim
    for step in np.array(list(np.ndindex((3,) * values.ndim))) - 1:
        swept = [shifted(weights, np.array(part) * step) for part in np.ndindex((2,) * values.ndim)]
        legal = np.isfinite(sum(swept)) & step.any()
        cost = np.linalg.norm(step) * (swept[0][legal] + swept[-1][legal]) / 2
        cost += climb_cost * (step[0] > 0)
        edges.append((cost, shifted(numbers, still)[legal], shifted(numbers, step)[legal]))
    cost, rows, columns = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_matrix((cost, (rows, columns)), (weights.size,) * 2)
    found = csgraph.dijkstra(graph, indices=shifted(numbers, still)[start])
    return shifted(found.reshape(weights.shape), still)


def cells_along(grid, points):
    """The indices of the cells under a path, by sampling it finely."""
    cells = grid.points_to_cells(np.asarray(points))
    samples = [np.linspace(a, b, 2 + int(23 * math.dist(a, b))) for a, b in pairwise(cells)]
    return tuple(np.floor(np.vstack(samples)).astype(int).T[::-1])


def walled(side=100, resolution=0.1):
    """A wall up the middle with a gap at the top."""
    cells = np.zeros((side, side), np.int8)
    cells[: side * 8 // 10, side // 2] = 100
    return Grid(cells, resolution)


def noisy(side, seed=0):
    return Grid(np.random.default_rng(seed).integers(0, 60, (side, side), np.int8), 0.1)


def save_map(grid, folder):
    Image.fromarray(grid.cells[::-1].view(np.uint8)).save(folder / "map.png")
    file = folder / "map.yaml"
    file.write_text(
        f"image: map.png\nmode: raw\nresolution: {grid.resolution}\nnegate: 0\n"
        f"origin: [{grid.origin[0]}, {grid.origin[1]}, {grid.yaw}]\n"
        "occupied_thresh: 0.65\nfree_thresh: 0.2\n"
    )
    return file


def request(start=(1.0, 1.0), goal=(9.0, 1.0), seconds=30.0, **flags):
    return Request(PathJob(start, goal), time.monotonic() + seconds, **flags)


def ask(pool, planner, *ends, index=0, cancel=None, **options):
    backend = pool.backend(pool.statuses()[index].name)
    return backend.submit(planner, request(*ends, **options), cancel or Cancellation())


def eventually(condition, seconds=30.0):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def offload(*words, **options):
    done = subprocess.run(
        [*OFFLOAD, *map(str, words)], capture_output=True, text=True, timeout=170, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    done.stderr = re.sub(r".*not multicast-capable.*\n", "", done.stderr)  # from Cyclone DDS
    return done


class Running:
    """An `offload` command in the background."""

    def __init__(self, *words):
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [*OFFLOAD, *map(str, words)]
        self.process = subprocess.Popen(command, stdout=self._output, stderr=subprocess.STDOUT)

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def ready(self):
        eventually(lambda: "Ready" in self.output or self.process.poll() is not None, 90)
        assert self.process.poll() is None, self.output
        return self

    def close(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(10)
        assert "Traceback" not in self.output, self.output


def point_clearances(grid, points):
    """The metres from each point to the nearest part of an obstacle, by brute force."""
    lows = np.argwhere((grid.cells >= 65) | (grid.cells < 0))[:, ::-1] * grid.resolution
    points = np.array(points, float)[:, : lows.shape[1]] - grid.origin[: lows.shape[1]]
    turned = (points[:, 0] + 1j * points[:, 1]) * np.exp(-1j * grid.yaw)
    points[:, 0], points[:, 1] = turned.real, turned.imag
    if not len(lows):
        return np.full(len(points), np.inf)
    nearby = lows[KDTree(lows + grid.resolution / 2).query(points, 16)[1].clip(0, len(lows) - 1)]
    gaps = np.maximum(nearby - points[:, None], points[:, None] - nearby - grid.resolution)
    return np.linalg.norm(gaps.clip(0), axis=2).min(axis=1)
