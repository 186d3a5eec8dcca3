"""Bends a path as little as the walls round it allow: an elastic band, solved by Newton's method.

The energy is the squared curvature, a weak tether to the path, and a penalty for each wall that a
node is too near. Each is given as the length over which it balances the bending.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel
from grid_planner.maps import lines
from grid_planner.maps.lines import Vector, dot, minus, row_of
from grid_planner.trajectory.walls import Walls, find_walls
from grid_planner.validator import Obstacles

_WIDTH = 7  # of the matrix's band: a node is tied to the two on either side
_FIRM, _GENTLE = 0.7, 2.3  # node spacings
_ROUNDS, _STEPS = 4, 5  # of looking for walls, and of Newton's method after each look
_SETTLED, _WORTH_A_LOOK = 0.003, 0.15  # of the spacing, and of the stride
_HELD = 1e15


class Band(NamedTuple):
    """A path's nodes, and what holds each. Lengths are metres."""

    path: Array  # where the nodes begin
    pinned: Array  # whether each stays there
    hinged: Array  # whether the drone stops there, so that a corner costs nothing
    needs: Array  # for each line, the gap that it must keep
    bounds: Array  # planes that hold for every node


class Tuning(NamedTuple):
    """A band's lengths, in metres."""

    spacing: float
    tether: float  # about the length over which it leaves the path for a corner
    stride: float  # the furthest that a node moves between two looks for walls
    wanted: float  # the gap that it keeps where it can


class _Work(NamedTuple):
    matrix: Array  # row i holds the columns from i − 6 to i
    force: Array
    lengths: Array
    looked_from: Array


def relaxed(obstacles: Obstacles, band: Band, tuning: Tuning) -> Array:
    """The nodes at rest. They nearly keep their gaps, so they must still be checked."""
    nodes, count = band.path.copy(), len(band.path)
    work = _Work(np.empty((3 * count, _WIDTH)), np.empty(3 * count), np.empty(count), nodes.copy())
    _relax(obstacles, band, tuning, nodes, Walls.none(count - 1), work)
    return nodes


@inlined
def _span(path: Array, line: int) -> float:
    line = min(max(line, 0), len(path) - 2)
    return lines.distance(row_of(path, line), row_of(path, line + 1))


@inlined
def _push(work: _Work, node: int, normal: Vector, short: float, weight: float) -> None:
    """Add the penalty for a node that is `short` metres on the wrong side of a plane."""
    if short > 0:
        for row in range(3):
            work.force[3 * node + row] += weight * short * normal[row]
            for column in range(row + 1):
                entry = weight * normal[row] * normal[column]
                work.matrix[3 * node + row, _WIDTH - 1 - row + column] += entry


@inlined
def _add_bending(band: Band, nodes: Array, work: _Work) -> None:
    for node in range(1, len(nodes) - 1):
        if not band.hinged[node]:
            before, after = 1 / work.lengths[node - 1], 1 / work.lengths[node]
            stencil = before, -before - after, after
            weight = 2 / (work.lengths[node - 1] + work.lengths[node])
            for axis in range(3):
                here = nodes[node, axis]
                bend = before * (nodes[node - 1, axis] - here)
                bend += after * (nodes[node + 1, axis] - here)
                for one in range(3):
                    row = 3 * (node - 1 + one) + axis
                    work.force[row] -= weight * stencil[one] * bend
                    for other in range(one + 1):
                        entry = weight * stencil[one] * stencil[other]
                        work.matrix[row, _WIDTH - 1 - 3 * (one - other)] += entry


@inlined
def _add_holds(band: Band, tuning: Tuning, nodes: Array, walls: Walls, work: _Work) -> None:
    tether = tuning.spacing / tuning.tether**4
    firm, gentle = 1 / (_FIRM**4 * tuning.spacing**3), 1 / (_GENTLE**4 * tuning.spacing**3)
    for node in range(len(nodes)):
        here = row_of(nodes, node)
        for axis in range(3):
            work.matrix[3 * node + axis, _WIDTH - 1] += _HELD if band.pinned[node] else tether
            work.force[3 * node + axis] += tether * (band.path[node, axis] - here[axis])
        back = minus(row_of(work.looked_from, node), here)
        if dot(back, back) > tuning.stride**2:
            _push(work, node, lines.unit(back), np.sqrt(dot(back, back)) - tuning.stride, gentle)
        for plane in range(len(band.bounds)):
            normal = row_of(band.bounds, plane)
            _push(work, node, normal, band.bounds[plane, 3] - dot(normal, here), firm)
        for line in range(max(node - 1, 0), min(node + 1, len(band.needs))):
            for wall in range(walls.counts[line]):
                plane = walls.planes[line, wall]
                normal = plane[0], plane[1], plane[2]
                gap = dot(normal, here) - plane[3]
                _push(work, node, normal, tuning.wanted - gap, gentle)
                _push(work, node, normal, band.needs[line] - gap, firm)


@inlined
def _solve(matrix: Array, force: Array) -> None:
    """Overwrite `force` with the solution, by the matrix's factors L D Lᵀ."""
    last = _WIDTH - 1
    for row in range(len(force)):
        first = max(last - row, 0)
        pivot, value = matrix[row, last], force[row]
        for column in range(first, last):
            other, entry = row - last + column, matrix[row, column]
            for inner in range(first, column):
                entry -= matrix[row, inner] * matrix[other, inner + last - column]
            matrix[row, column] = entry
        for column in range(first, last):
            other, entry = row - last + column, matrix[row, column]
            matrix[row, column] = factor = entry * matrix[other, last]
            pivot, value = pivot - entry * factor, value - factor * force[other]
        matrix[row, last], force[row] = 1 / pivot, value
    for row in range(len(force) - 1, -1, -1):
        value = force[row] * matrix[row, last]
        for below in range(1, min(_WIDTH, len(force) - row)):
            value -= matrix[row + below, last - below] * force[row + below]
        force[row] = value


@kernel
def _step(band: Band, tuning: Tuning, nodes: Array, walls: Walls, work: _Work) -> float:
    """Take one step of Newton's method. Returns the most that a coordinate changed."""
    work.matrix[:] = 0
    work.force[:] = 0
    _add_bending(band, nodes, work)
    _add_holds(band, tuning, nodes, walls, work)
    _solve(work.matrix, work.force)
    most = 0.0
    for node in range(len(nodes)):
        for axis in range(0 if band.pinned[node] else 3):
            nodes[node, axis] += work.force[3 * node + axis]
            most = max(most, abs(work.force[3 * node + axis]))
    return most


@kernel
def _relax(
    obstacles: Obstacles, band: Band, tuning: Tuning, nodes: Array, walls: Walls, work: _Work
) -> None:
    path, reach = band.path, tuning.wanted + tuning.stride
    # Evened-out lengths let the nodes slide apart where the path's corners crowd them.
    for line in range(len(path) - 1):
        around = _span(path, line - 1) + 2 * _span(path, line) + _span(path, line + 1)
        work.lengths[line] = max(around / 4, tuning.spacing / 100)
    for round_number in range(_ROUNDS):
        has_moved, looks = round_number == 0, 0
        for node in range(len(nodes)):
            here, had_moved = row_of(nodes, node), has_moved
            moved = lines.distance(here, row_of(work.looked_from, node))
            has_moved = round_number == 0 or moved > _WORTH_A_LOOK * tuning.stride
            if has_moved:
                work.looked_from[node, 0], work.looked_from[node, 1] = here[0], here[1]
                work.looked_from[node, 2] = here[2]
            if node and (has_moved or had_moved):
                find_walls(obstacles, row_of(nodes, node - 1), here, reach, walls, node - 1)
                looks += 1
        for _ in range(_STEPS if looks else 0):
            if _step(band, tuning, nodes, walls, work) < _SETTLED * tuning.spacing:
                break
