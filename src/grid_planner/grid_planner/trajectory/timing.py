"""The quickest way along a chain of nodes, with each corner rounded by an arc.

Lines and arcs have constant curvature, so one pass backward and one forward find the best speeds
exactly. The acceleration jumps from piece to piece; `Window` then smooths it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel
from grid_planner.maps import lines
from grid_planner.maps.lines import Vector, dot, minus, plus, row_of

_TURNING_SHARE = 0.95  # of the acceleration, which leaves some for braking in a turn
_STRAIGHT, _REVERSED = 1e-9, 3.1  # radians
_SLACK = 1 + 1e-9

# Speeds are squared. `limit` always holds; `wish` gives way to a drone that is already faster.
PIECE = np.dtype(
    [("start", "f8", 3), ("ahead", "f8", 3), ("inward", "f8", 3)]
    + [(name, "f8") for name in ("curvature", "length", "place", "pitch", "limit", "wish")]
    + [(name, "f8") for name in ("wait", "entry", "peak", "rate", "seconds")]
)


class Chain(NamedTuple):
    """Nodes to pass, and how."""

    nodes: Array
    speeds: Array  # the most that is wished for, at each
    efforts: Array  # the share of the acceleration that may go into turning there
    stops: Array  # whether to stand there


class Dynamics(NamedTuple):
    """The limits, in metres and seconds."""

    acceleration: float
    climb_rate: float
    descent_rate: float
    first_speed: float  # along the first line
    rounding: float  # the most that an arc may cut its corner by
    wait: float  # at a stop


@inlined
def _climb_limit(dynamics: Dynamics, rise: float, fall: float) -> float:
    """The squared speed at which those shares of it make the fastest climb or descent."""
    climb, descent = dynamics.climb_rate / max(rise, 1e-9), dynamics.descent_rate / max(fall, 1e-9)
    return min(climb, descent) ** 2


@inlined
def _set(piece: Array, start: Vector, ahead: Vector, length: float, place: float) -> None:
    for axis in range(3):
        piece["start"][axis], piece["ahead"][axis] = start[axis], ahead[axis]
    piece["length"], piece["place"] = max(length, 0.0), place


@inlined
def _lay_out(chain: Chain, dynamics: Dynamics, pieces: Array) -> None:
    """Each line is followed by the arc at its end, which may have no length."""
    nodes, cut_before = chain.nodes, 0.0
    for index in range(len(nodes) - 1):
        a, b = row_of(nodes, index), row_of(nodes, index + 1)
        ahead, length = lines.unit(minus(b, a)), lines.distance(a, b)
        line, arc = pieces[2 * index], pieces[2 * index + 1]
        cut, effort = 0.0, chain.efforts[index + 1]
        _set(arc, b, ahead, 0.0, index + 1.0)
        if index + 2 < len(nodes):
            after = row_of(nodes, index + 2)
            onward = lines.unit(minus(after, b))
            turn = 2 * math.asin(min(lines.distance(ahead, onward) / 2, 1.0))
            if turn < _STRAIGHT:
                arc["limit"] = np.inf
            elif chain.stops[index + 1] or turn > _REVERSED:
                arc["wait"] = dynamics.wait * chain.stops[index + 1]
            else:
                usable = length if index == 0 and dynamics.first_speed else length / 2
                cut = min(usable, lines.distance(b, after) / 2)
                cut = min(cut, dynamics.rounding / math.tan(turn / 4))
                arc["curvature"] = curvature = math.tan(turn / 2) / cut
                _set(arc, plus(b, ahead, -cut), ahead, turn / curvature, index + 1 - cut / length)
                arc["pitch"] = (cut / length + cut / lines.distance(b, after)) / arc["length"]
                inward = lines.unit(plus(onward, ahead, -dot(onward, ahead)))
                arc["inward"][0], arc["inward"][1], arc["inward"][2] = inward
                bulge = 1 / math.cos(turn / 2)
                rise, fall = max(ahead[2], onward[2]) * bulge, -min(ahead[2], onward[2]) * bulge
                arc["limit"] = min(
                    dynamics.acceleration / curvature,
                    _climb_limit(dynamics, min(rise, 1.0), min(fall, 1.0)),
                )
        turning = effort * _TURNING_SHARE * dynamics.acceleration / arc["curvature"]
        arc["wish"] = min(chain.speeds[index + 1] ** 2, turning)
        start, left = plus(a, ahead, cut_before), length - cut_before - cut
        _set(line, start, ahead, left, index + cut_before / length)
        line["pitch"], line["limit"] = 1 / length, _climb_limit(dynamics, ahead[2], -ahead[2])
        line["wish"] = max(chain.speeds[index], chain.speeds[index + 1]) ** 2
        cut_before = cut


@inlined
def _spare(acceleration: float, piece: Array, speed: float) -> float:
    """The acceleration that is left for changing speed, at that squared speed."""
    return math.sqrt(max(acceleration**2 - (speed * piece["curvature"]) ** 2, 0.0))


@inlined
def _faster(acceleration: float, piece: Array, slower: float) -> float:
    """The most squared speed at one end of a piece, given that at the other."""
    curvature, length = piece["curvature"], piece["length"]
    bent = 1 + (2 * length * curvature) ** 2
    spare = math.sqrt(max(acceleration**2 * bent - (slower * curvature) ** 2, 0.0))
    return float(max((slower + 2 * length * spare) / bent, slower))


@kernel
def schedule(chain: Chain, dynamics: Dynamics, pieces: Array) -> float:
    """Fill in zeroed pieces, two for each line, and return their seconds.

    They are infinite if the drone is too fast to follow the nodes.
    """
    _lay_out(chain, dynamics, pieces)
    most, slowest = dynamics.acceleration, dynamics.first_speed**2
    for piece in pieces:
        if slowest > piece["limit"] * _SLACK:
            return np.inf
        piece["peak"] = min(piece["limit"], piece["wish"])
        piece["entry"] = max(piece["peak"], slowest)
        slowest = max(slowest - 2 * piece["length"] * _spare(most, piece, slowest), 0.0)
        piece["rate"] = max(piece["peak"], slowest)  # for now, the most at its exit
    speed = 0.0
    for index in range(len(pieces) - 1, -1, -1):
        piece = pieces[index]
        piece["rate"] = speed = min(speed, piece["rate"])
        speed = min(_faster(most, piece, speed), piece["entry"])
    if speed * _SLACK**1000 < dynamics.first_speed**2:
        return np.inf
    speed, seconds = dynamics.first_speed**2, 0.0
    for piece in pieces:
        entry, length = speed, piece["length"]
        speed = min(_faster(most, piece, entry), piece["rate"])
        peak = max(entry, speed)
        if not piece["curvature"]:
            peak = max(peak, min(piece["peak"], (entry + speed) / 2 + most * length))
        # An arc changes speed evenly; a line speeds up, cruises and brakes.
        rate = abs(speed - entry) / (2 * length) if piece["curvature"] else most
        rate, top = max(rate, 1e-9), math.sqrt(peak)
        piece["entry"], piece["peak"], piece["rate"] = math.sqrt(entry), top, rate
        lost = ((top - piece["entry"]) ** 2 + (top - math.sqrt(speed)) ** 2) / (2 * rate)
        piece["seconds"] = (length + lost) / top if length else 0.0
        seconds += piece["seconds"] + piece["wait"]
    return seconds


@kernel
def sample(pieces: Array, step: float, rows: Array) -> None:
    """Fill rows with x, y, z and the place in the chain, in nodes, at every `step` seconds."""
    index, began = 0, 0.0
    for row in range(len(rows)):
        piece = pieces[index]
        while index + 1 < len(pieces) and row * step - began >= piece["seconds"] + piece["wait"]:
            began, index = began + piece["seconds"] + piece["wait"], index + 1
            piece = pieces[index]
        top, rate, curvature = piece["peak"], piece["rate"], piece["curvature"]
        time, metres = row * step - began, piece["length"]
        if time < piece["seconds"]:
            rising = (top - piece["entry"]) / rate
            early = min(time, rising)
            late = max(time - piece["seconds"] + (top - pieces[index + 1]["entry"]) / rate, 0.0)
            metres = top * time - rate * (early * (rising - early / 2) + late**2 / 2)
        ahead, inward = metres, 0.0
        if curvature:
            ahead = math.sin(metres * curvature) / curvature
            inward = 2 * math.sin(metres * curvature / 2) ** 2 / curvature
        for axis in range(3):
            moved = ahead * piece["ahead"][axis] + inward * piece["inward"][axis]
            rows[row, axis] = piece["start"][axis] + moved
        rows[row, 3] = piece["place"] + metres * piece["pitch"]


def averaged(rows: Array, count: int) -> Array:
    """The mean of each run of `count` rows. Rows that are all alike give exactly themselves."""
    means = np.empty((len(rows) - count + 1, rows.shape[1]))
    _average(rows, count, means)
    return means


@kernel
def _average(rows: Array, count: int, means: Array) -> None:
    for index in range(len(means)):
        for column in range(rows.shape[1]):
            first, total = rows[index, column], 0.0
            for row in range(index + 1, index + count):
                total += rows[row, column] - first
            means[index, column] = first + total / count


def bulges(control: Array) -> Array:
    """The most that a spline strays from each line between its knots, in metres."""
    found = np.empty(len(control) - 3)
    _bulges(control, found)
    return found


@kernel
def _bulges(control: Array, found: Array) -> None:
    for line in range(len(found)):
        a, b, c = row_of(control, line), row_of(control, line + 1), row_of(control, line + 2)
        moves = minus(b, a), minus(c, b), minus(row_of(control, line + 3), c)
        way, most = lines.unit(plus(plus(moves[0], moves[1], 4.0), moves[2], 1.0)), 0.0
        for bend in (minus(moves[1], moves[0]), minus(moves[2], moves[1])):
            across = plus(bend, way, -dot(bend, way))
            most = max(most, dot(across, across))
        found[line] = math.sqrt(most) / 8
