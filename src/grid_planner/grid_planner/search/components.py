"""Which free cells can reach each other. Moves cut no corner, so faces decide it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, brief_kernel, inlined, kernel, signed
from grid_planner.maps import lines
from grid_planner.maps.clearance import BLOCKED
from grid_planner.maps.lines import Vector, Voxel


class Components(NamedTuple):
    """The connected regions of a map's free cells.

    Free cells from `starts[i]` up to `starts[i + 1]` are in component `labels[i]`.
    """

    starts: Array
    labels: Array

    @staticmethod
    def of(terrain: Array, stride: int, plane: int) -> Components:
        """Label the free cells of a bordered terrain."""
        runs = _count_runs(terrain)
        starts, ends, labels = (np.empty(runs + 1, np.int32) for _ in range(3))
        changes = _label_runs(terrain, stride, plane * stride, starts, ends, labels)
        return Components(starts[:changes].copy(), labels[:changes].copy())


@inlined
def label_of(components: Components, cell: int) -> int:
    """The component of a free cell."""
    low, high = 0, len(components.starts)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if components.starts[middle] <= cell else (low, middle)
    return signed(components.labels[low])


@brief_kernel
def joined(starts: Array, labels: Array, one: int, other: int) -> bool:
    """Whether a path leads from one free cell to another."""
    components = Components(starts, labels)
    return label_of(components, one) == label_of(components, other)


@kernel
def nearest_joined(
    terrain: Array, components: Components, cell: int, point: Vector, reach: float
) -> tuple[float, Voxel]:
    """The distance and indices of the centre nearest to a point, among those joined to a cell.

    `terrain` is [z, y, x] with its border, which the indices and the point count too. The distance
    is infinite if none is within `reach`.
    """
    label = label_of(components, cell)
    depth, height, width = terrain.shape
    best, found = reach, (-1, -1, -1)
    for z in lines.cells_near(point[2], point[2], reach, depth):
        for y in lines.cells_near(point[1], point[1], reach, height):
            for x in lines.cells_near(point[0], point[0], best, width):
                apart = lines.distance(point, (x + 0.5, y + 0.5, z + 0.5))
                is_nearer = apart < best and terrain[z, y, x] != BLOCKED
                if is_nearer and label_of(components, (z * height + y) * width + x) == label:
                    best, found = apart, (x, y, z)
    return best if found[0] >= 0 else np.inf, found


@kernel
def _count_runs(terrain: Array) -> int:
    runs, following = 0, terrain[1:]
    for cell in range(len(following)):
        runs += (terrain[cell] == BLOCKED) & (following[cell] != BLOCKED)
    return runs


@inlined
def root_of(parents: Array, run: int) -> int:
    """The first of the set that a run has been united with."""
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@inlined
def _unite(starts: Array, ends: Array, parents: Array, run: int, first: int, back: int) -> int:
    """With each run that touches it `back` cells earlier. Returns where to look from next time."""
    while ends[first] <= starts[run] - back:
        first += 1
    touching = first
    while starts[touching] < ends[run] - back:
        one, other = root_of(parents, touching), root_of(parents, run)
        parents[max(one, other)] = min(one, other)
        touching += 1
    return first


@kernel
def _label_runs(
    terrain: Array, stride: int, area: int, starts: Array, ends: Array, parents: Array
) -> int:
    """Unite the runs of free cells that touch, then keep only those where the label changes."""
    runs = behind = below = 0
    inside = False
    for cell in range(len(terrain)):
        if (terrain[cell] != BLOCKED) == inside:
            continue
        inside = not inside
        if inside:
            starts[runs], parents[runs] = cell, runs
            continue
        ends[runs] = cell
        behind = _unite(starts, ends, parents, runs, behind, stride)
        if area:
            below = _unite(starts, ends, parents, runs, below, area)
        runs += 1

    labels, components = ends, 0
    for run in range(runs):
        if parents[run] == run:
            labels[run], components = components, components + 1
        else:
            labels[run] = labels[parents[run]]
    changes = 0
    for run in range(runs):
        if changes == 0 or labels[run] != parents[changes - 1]:
            starts[changes], parents[changes] = starts[run], labels[run]
            changes += 1
    return changes
