"""How many cells a search will expand, estimated in microseconds from a coarse model of the map.

A* expands each cell whose cost from the start, plus its bound to the goal, is below the path's
cost. The map is cut into blocks, and each block into its connected regions, so that walls count.
A table gives, for any two regions, how much dearer the way between them is than open ground. With
that, the inequality is tested at a few hundred points.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grid_planner import Grid, Planner, Site
from grid_planner.compiled import Array, brief_kernel, inlined, kernel, prefetch
from grid_planner.maps.clearance import BLOCKED
from offload_core.jobs.job import Effort

_MAX_SAMPLES = 1_000_000  # larger maps are sampled at a stride
_BLOCKS, _MAX_REGIONS = 650, 1000
_POINTS = 192
_STEPS = 96  # along a way, to see whether it is open
_OPEN_WIDTH = 8.0  # samples that a search then expands for each along it
_SOFTNESS = 0.012  # of the path's cost; the table is no more exact than that
_JUMPS_SHARE = 0.02  # what jump points cost, as a share of what A* would expand
_SPAN_WEIGHT = 6.0  # a site's span takes as long to expand as this many cells
_PITCH = 1 / 1.22074408460576  # by the generalised golden ratio, for three axes

Triple = tuple[float, float, float]


class _Model(NamedTuple):
    """In samples, with the axes x, y, z."""

    regions: Array  # [z, y, x]; -1 where blocked
    stretch: Array  # [region, region]
    centres: Array
    cheapest: Array  # [z, y, x]; whether it costs the least that any cell does


class EffortMap:
    """A coarse model of one map version, for estimating searches."""

    def __init__(self, planner: Planner) -> None:
        from scipy import ndimage  # late, as it takes long to load

        self.grid, costs = planner.grid, planner.coarse_costs()
        self._stride = math.ceil((costs.size / _MAX_SAMPLES) ** (1 / costs.ndim))
        self._cells_a_sample = float(self._stride**costs.ndim)
        costs = costs[(slice(None, None, self._stride),) * costs.ndim].copy()
        free = costs != BLOCKED
        weights = 1 + np.float32(planner.settings.cost_weight / 100) * costs[free]
        cheapest = weights.min(initial=np.inf)
        if (
            self.grid.flat
            and planner.settings.method == "auto"
            and weights.max(initial=0) <= cheapest
        ):
            self._cells_a_sample *= _JUMPS_SHARE

        side = max(math.ceil((len(weights) / _BLOCKS) ** (1 / costs.ndim)), 2)
        # A blocked layer between blocks lets one labelling keep them apart.
        spread = np.ix_(*(np.arange(n) + np.arange(n) // side for n in costs.shape))
        apart = np.zeros([axis.max() + 1 for axis in spread], bool)
        apart[spread] = free
        labels = ndimage.label(apart)[0][spread]
        owners = labels[free]
        sizes = np.bincount(owners, minlength=1)
        kept = np.argsort(-sizes)[: min(np.count_nonzero(sizes), _MAX_REGIONS)]
        numbers = np.full(len(sizes), -1, np.int16)
        numbers[kept] = np.arange(len(kept))
        regions = numbers[labels].reshape(-1, *costs.shape[-2:])

        def mean(values: Array) -> Array:
            return np.bincount(owners, values, len(sizes))[kept] / sizes[kept]

        axes = np.indices(regions.shape, np.float32, sparse=True)[::-1]
        inside = free.reshape(regions.shape)
        centres = np.column_stack([mean(np.broadcast_to(a, inside.shape)[inside]) for a in axes])
        # A path keeps to a region's cheap cells, so those weigh most in its mean.
        usual = mean((weights / cheapest) ** -6.0) ** (-1 / 6)
        plain = (costs == costs.min()).reshape(regions.shape)
        self._model = _Model(regions, _stretch(regions, centres, usual, side), centres, plain)

    def estimate(self, start: Sequence[float], goal: Sequence[float]) -> Effort:
        """How much work a search between two points, in metres, should be."""
        ends = *self.grid.to_voxels(start), *self.grid.to_voxels(goal)
        if len(self._model.regions) == 1 and not self.grid.flat:  # a site's model is flat
            ends = *ends[:2], 0.0, *ends[3:5], 0.0
        samples, distance, detour = _estimate(*self._model, self._stride, *ends)
        weight = _SPAN_WEIGHT if isinstance(self.grid, Site) else 1.0
        cells = samples * self._cells_a_sample * weight
        return Effort(cells, distance * self._stride, detour, weight=weight)


def _stretch(regions: Array, centres: Array, usual: Array, side: int) -> Array:
    from scipy import sparse

    count = len(centres)
    joined = np.eye(count + 1, dtype=np.float32)  # the last row takes the blocked cells
    for axis in range(3):
        layers = np.moveaxis(regions, axis, 0)
        before = layers[side - 1 : -1 : side].ravel()
        after = layers[side::side].ravel()
        joined[before, after] = joined[after, before] = 1
    table = np.empty((count, count), np.float32)
    faces = np.ascontiguousarray(joined[:-1, :-1]) > 0
    # Regions with a neighbour in common, in blocks that touch at all, are joined diagonally.
    blocks = (centres // side).astype(np.int16)
    near = faces.copy()
    touch = np.abs(blocks[:, None] - blocks).max(axis=2) == 1
    for _ in range(1 + (len(regions) > 1)):
        near |= (sparse.csr_array(near) @ sparse.csr_array(faces)).toarray() & touch
    _find_stretch(near, centres, usual, table)
    return table


@inlined
def _open_distance(dx: float, dy: float, dz: float) -> float:
    dx, dy, dz = abs(dx), abs(dy), abs(dz)
    longest, shortest = max(dx, dy, dz), min(dx, dy, dz)
    return longest + 0.41421356 * (dx + dy + dz - longest - shortest) + 0.31783725 * shortest


@inlined
def _between(centres: Array, a: int, b: int) -> float:
    dx, dy = centres[a, 0] - centres[b, 0], centres[a, 1] - centres[b, 1]
    return _open_distance(dx, dy, centres[a, 2] - centres[b, 2])


@kernel
def _find_stretch(joined: Array, centres: Array, usual: Array, table: Array) -> None:
    count = len(centres)
    for a in range(count):
        for b in range(count):
            table[a, b] = (
                _between(centres, a, b) * (usual[a] + usual[b]) / 2 if joined[a, b] else np.inf
            )
    for via in range(count):  # Floyd and Warshall
        onward = table[via]
        for a in range(count):
            row, first = table[a], table[a, via]
            for b in range(count if a != via and first < np.inf else 0):
                row[b] = min(row[b], np.float32(first + onward[b]))
    for a in range(count):
        for b in range(count):
            apart = _between(centres, a, b)
            table[a, b] = table[a, b] / apart if apart > 0 else usual[a]


@inlined
def _region_near(regions: Array, centres: Array, x: float, y: float, z: float) -> int:
    best = regions[int(z), int(y), int(x)]
    nearest = np.inf
    for region in range(len(centres) if best < 0 else 0):
        apart = _open_distance(
            centres[region, 0] - x, centres[region, 1] - y, centres[region, 2] - z
        )
        if apart < nearest:
            best, nearest = region, apart
    return int(best)


@inlined
def _span(a: float, b: float, across: float, size: int) -> tuple[float, float]:
    """Along one axis, where the ellipse with those foci and that half width meets the map."""
    half = math.hypot(across, (b - a) / 2)
    low = max((a + b) / 2 - half, 0.0)
    return (0.0, 1.0) if size == 1 else (low, min((a + b) / 2 + half, size - 1e-6) - low)


@inlined
def _is_open(cheapest: Array, start: Triple, goal: Triple, diagonal_from: float) -> bool:
    """Whether one shortest way is all cheapest cells: that whose diagonal starts at that share."""
    longest = max(abs(goal[0] - start[0]), abs(goal[1] - start[1]), abs(goal[2] - start[2]))
    for step in range(_STEPS):
        done = longest * (step + 0.5) / _STEPS
        x = _along(start[0], goal[0], done, longest, diagonal_from)
        y = _along(start[1], goal[1], done, longest, diagonal_from)
        z = _along(start[2], goal[2], done, longest, diagonal_from)
        if not cheapest[int(z), int(y), int(x)]:
            return False
    return True


@inlined
def _along(start: float, goal: float, done: float, longest: float, diagonal_from: float) -> float:
    span = abs(goal - start)
    moved = min(max(done - diagonal_from * (longest - span), 0.0), span)
    return start + (moved if goal > start else -moved)


@inlined
def _point(bounds: tuple[tuple[float, float], ...], index: int) -> Triple:
    """An additive recurrence, which spreads any number of points evenly over those spans."""
    x, y, z = 0.5 + index * _PITCH, 0.5 + index * _PITCH**2, 0.5 + index * _PITCH**3
    (left, wide), (near, high), (low, deep) = bounds
    return left + wide * (x - int(x)), near + high * (y - int(y)), low + deep * (z - int(z))


@brief_kernel
def _estimate(
    regions: Array,
    stretch: Array,
    centres: Array,
    cheapest: Array,
    stride: int,
    x0: float,
    y0: float,
    z0: float,
    x1: float,
    y1: float,
    z1: float,
) -> tuple[float, float, float]:
    x0, y0, z0 = x0 / stride, y0 / stride, z0 / stride
    x1, y1, z1 = x1 / stride, y1 / stride, z1 / stride
    depth, height, width = regions.shape
    inside = 0 <= x0 < width and 0 <= y0 < height and 0 <= z0 < depth
    if not (inside and 0 <= x1 < width and 0 <= y1 < height and 0 <= z1 < depth and len(centres)):
        return 0.0, 0.0, 1.0
    from_start = stretch[_region_near(regions, centres, x0, y0, z0)]
    distance = _open_distance(x1 - x0, y1 - y0, z1 - z0)
    detour = max(from_start[_region_near(regions, centres, x1, y1, z1)], 1.0)
    if detour == np.inf or distance == 0:
        return 0.0, distance, 1.0
    # Then the search runs nearly straight there. Else it must try every way that is as short.
    for diagonal_from in (0.0, 1.0, 0.5):
        if _is_open(cheapest, (x0, y0, z0), (x1, y1, z1), diagonal_from):
            return _OPEN_WIDTH * distance, distance, 1.0
    cost = distance * detour
    across = math.sqrt(cost * cost - (x1 - x0) ** 2 - (y1 - y0) ** 2 - (z1 - z0) ** 2 + 1) / 2
    (left, wide), (near, high) = _span(x0, x1, across, width), _span(y0, y1, across, height)
    low, deep = _span(z0, z1, across, depth)
    hits = 0.0
    bounds = ((left, wide), (near, high), (low, deep if depth > 1 else 0.0))
    for index in range(_POINTS):  # the last search has emptied the cache, so ask for all at once
        x, y, z = _point(bounds, index)
        prefetch(regions, (int(z) * height + int(y)) * width + int(x))
    for index in range(_POINTS):
        x, y, z = _point(bounds, index)
        region = regions[int(z), int(y), int(x)]
        if region >= 0:
            via = _open_distance(x - x0, y - y0, z - z0) * from_start[region]
            margin = 1 - (via + _open_distance(x1 - x, y1 - y, z1 - z)) / cost
            hits += min(max(0.5 + margin / _SOFTNESS, 0.0), 1.0) if via < np.inf else 0.0
    return hits / _POINTS * wide * high * deep, distance, detour


@functools.cache
def warm_up() -> None:
    """Compile the kernels, or load them, so that no request waits for that."""
    EffortMap(Planner(Grid(np.zeros((4, 4))))).estimate((0.0, 0.0), (0.1, 0.1))
