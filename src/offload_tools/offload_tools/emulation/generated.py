"""Seeded maps and requests, for the demo, the experiments and the benchmarks."""

from __future__ import annotations

import itertools
import math

import numpy as np
from PIL import Image

from grid_planner import Grid, NoPath, Planner, Site
from grid_planner.compiled import Array
from grid_planner.maps.clearance import BLOCKED
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.planner import SitePlanner
from grid_planner.sites.zones import Zone

Point = tuple[float, ...]


def _smooth_noise(rng: np.random.Generator, side: int, feature: int) -> Array:
    """From 0 to 1, varying over about `feature` cells."""
    coarse = rng.random((side // feature + 2,) * 2, np.float32)
    image = Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)
    return np.clip(np.asarray(image), 0, 1)


def city(side: int = 2000, seed: int = 0, resolution: float = 0.1) -> Grid:
    """Blocks of buildings between streets, under a graded risk of flying over people."""
    rng = np.random.default_rng(seed)
    cells = (50 * _smooth_noise(rng, side, round(25 / resolution))).astype(np.int8)
    block, street = round(22 / resolution), round(5 / resolution)
    for y in range(street, side - street, block):
        for x in range(street, side - street, block):
            lot = cells[y : min(y + block, side) - street, x : min(x + block, side) - street]
            for _ in range(rng.integers(0, 5)):
                height, width = rng.integers(block // 6, block // 2, 2)
                row, column = rng.integers(0, block - street - block // 6, 2)
                lot[row : row + height, column : column + width] = 100
    return Grid(cells, resolution)


def voxel_city(side: int = 240, seed: int = 0, resolution: float = 0.25) -> Grid:
    """Towers, and long low buildings that are quicker to cross than to fly round. 16 m high."""
    rng = np.random.default_rng(seed)
    block = round(20 / resolution)
    street = round(4 / resolution)
    cells = np.zeros((round(16 / resolution), side, side), np.int8)
    cells[0] = 100
    for y, x in itertools.product(range(street, side, block), repeat=2):
        lot = cells[:, y : y + block - street, x : x + block - street]
        lot[: round(rng.uniform(2.5, 4) / resolution)] = 100
        if rng.random() < 0.6:
            row, column = rng.integers(0, block // 2, 2)
            lot[
                : rng.integers(len(cells) // 2, len(cells)),
                row : row + block // 4,
                column : column + block // 4,
            ] = 100
    return Grid(cells, resolution)


def countryside(side: int = 2000, seed: int = 0, resolution: float = 0.1) -> Grid:
    """Ground whose cost varies at every scale, with woods and lone trees."""
    rng = np.random.default_rng(seed)
    relief = sum(_smooth_noise(rng, side, size) * size for size in (200, 50, 12)) / 262
    cells = (60 * np.asarray(relief)).astype(np.int8)
    cells[_smooth_noise(rng, side, 80) > 0.85] = 100
    cells[rng.random(cells.shape, np.float32) < 0.0003] = 100
    return Grid(cells, resolution)


def valley(side: int = 600, seed: int = 0, resolution: float = 5.0) -> Site:
    """Hills with some woods and masts on them, and three no-fly zones. It lies on no real land."""
    rng, half = np.random.default_rng(seed), side * resolution / 2
    ground = sum(_smooth_noise(rng, side, round(m / resolution)) * m / 5 for m in (1500, 400, 100))
    cover = 20.0 * (_smooth_noise(rng, side, round(150 / resolution)) > 0.75)
    cover[rng.random(cover.shape) < 2e-4] = 80.0
    rim = np.exp(1j * np.linspace(0, math.tau, 24, endpoint=False))
    rings = (half * (complex(*rng.uniform(-0.6, 0.6, 2)) + 0.15 * rim) for _ in range(3))
    zones = [
        Zone(f"zone {number}", (tuple(zip(ring.real.tolist(), ring.imag.tolist(), strict=True)),))
        for number, ring in enumerate(rings, 1)
    ]
    terms = np.asarray(ground), resolution, (-half, -half), Anchor(0.0, 0.0)
    return Site.of_heights(*terms, surface=ground + cover, is_known=True, zones=zones)


def random_requests(
    planner: Planner, count: int, seed: int = 0, near: float = 0.0, far: float = math.inf
) -> list[tuple[Point, Point]]:
    """Pairs of free cell centres, `near` to `far` metres apart, that a path joins."""
    rng = np.random.default_rng(seed)
    grid = planner.grid
    spans = planner.spans if isinstance(planner, SitePlanner) else None
    free = (
        np.arange(len(spans.lows))
        if spans
        else np.flatnonzero(planner.cost_map() != BLOCKED).astype(np.int32)
    )
    requests: list[tuple[Point, Point]] = []
    for _ in range(100 * count if len(free) else 0):
        drawn = free[rng.integers(len(free), size=20_000)]
        if spans:
            centres = spans.centres(drawn, rng.random(len(drawn)))
        else:
            centres = np.column_stack(np.unravel_index(drawn, grid.shape)[::-1]) + 0.5
        apart = np.linalg.norm(centres - centres[0], axis=1) * grid.resolution
        for other in np.flatnonzero((apart > near) & (apart <= far))[:1]:
            start, goal = (grid.to_metres(*centres[index].tolist()) for index in (0, other))
            if planner.connects(start, goal):
                requests.append((start, goal))
        if len(requests) == count:
            return requests
    raise NoPath(f"the map has too few joined free cells that are {near:g} to {far:g} m apart")


def mixed_requests(planner: Planner, count: int, seed: int = 0) -> list[tuple[Point, Point]]:
    """Long and short requests in turn, in proportion to the map's free space."""
    sample = sorted(math.dist(*pair) for pair in random_requests(planner, 40, seed))
    long = random_requests(planner, count - count // 2, seed + 1, near=0.999 * sample[28])
    reach = max(sample[28] / 8, sample[0])
    short = random_requests(planner, count - count // 2, seed + 2, far=1.001 * reach)
    return [request for pair in zip(long, short, strict=True) for request in pair][:count]
