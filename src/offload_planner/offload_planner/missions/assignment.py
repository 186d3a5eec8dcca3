"""What it costs to give each item of a task to a place, and the cheapest way to do so.

An item is a leg of a mission, or a part of one of PHyPO's tasks. Both use this one cost.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel

MOST_FOR_EXACT = 10
_MOST_ROUNDS = 8
_MOST_BRANCHES = 1_000_000  # enough for any ten items on four places
_SWAP_REACH = 12  # how far apart in size two items that trade places may be


class Problem(NamedTuple):
    seconds: Array  # [item, place], on one core; infinity where it may not go
    joules: Array  # [item, place], of the drone's
    delay: Array  # [place]: seconds before and after its work, if it has any
    cores: Array  # [place]
    most_items: Array  # [place]
    a_second: float  # what a second costs
    a_joule: float
    at_once: bool  # places work together, so the latest finish counts; else times add up


class _Loads(NamedTuple):
    """What each place has been given."""

    seconds: Array
    longest: Array
    joules: Array
    counts: Array


def _no_loads(places: int) -> _Loads:
    return _Loads(*np.zeros((4, places)))


@inlined
def _finish(problem: Problem, loads: _Loads, place: int) -> float:
    """How long one place takes over its part."""
    if loads.counts[place] == 0:
        return 0.0
    if loads.counts[place] > problem.most_items[place]:
        return np.inf
    if not problem.at_once:
        return loads.counts[place] * problem.delay[place] + loads.seconds[place]
    return problem.delay[place] + max(
        loads.seconds[place] / problem.cores[place], loads.longest[place]
    )


@inlined
def _cost(problem: Problem, loads: _Loads) -> float:
    latency = joules = 0.0
    for place in range(len(loads.counts)):
        finish = _finish(problem, loads, place)
        latency = max(latency, finish) if problem.at_once else latency + finish
        joules += loads.joules[place]
    return np.inf if latency == np.inf else problem.a_second * latency + problem.a_joule * joules


@inlined
def _add(problem: Problem, loads: _Loads, item: int, place: int) -> None:
    loads.seconds[place] += problem.seconds[item, place]
    loads.longest[place] = max(loads.longest[place], problem.seconds[item, place])
    loads.joules[place] += problem.joules[item, place]
    loads.counts[place] += 1


@inlined
def _saved(loads: _Loads, place: int) -> tuple[float, float, float, float]:
    return loads.seconds[place], loads.longest[place], loads.joules[place], loads.counts[place]


@inlined
def _restore(loads: _Loads, place: int, saved: tuple[float, float, float, float]) -> None:
    loads.seconds[place], loads.longest[place], loads.joules[place], loads.counts[place] = saved


@kernel
def _cost_of(problem: Problem, loads: _Loads, places: Array) -> float:
    for place in range(len(loads.counts)):
        _restore(loads, place, (0.0, 0.0, 0.0, 0.0))
    for item in range(len(places)):
        _add(problem, loads, item, places[item])
    return _cost(problem, loads)


def cost_of(problem: Problem, places: Array) -> float:
    return _cost_of(problem, _no_loads(len(problem.delay)), np.asarray(places, np.int64))


@kernel
def _search_all(problem: Problem, loads: _Loads, trial: Array, best: Array, least: float) -> float:
    """Every assignment in turn, as on an odometer, but for those that start too dear to win."""
    places, depth = len(loads.counts), 1
    trial[0] = 0
    for _ in range(_MOST_BRANCHES):
        cost = _cost_of(problem, loads, trial[:depth])
        if cost < least * (1 - 1e-12):
            if depth < len(trial):
                trial[depth], depth = 0, depth + 1
                continue
            least = cost
            for item in range(len(trial)):
                best[item] = trial[item]
        while depth and trial[depth - 1] == places - 1:
            depth -= 1
        if depth == 0:
            break
        trial[depth - 1] += 1
    return least


@inlined
def _strain(problem: Problem, loads: _Loads) -> float:
    """The cost, with a little for imbalance, so that a step can gain when two places tie."""
    squares = 0.0
    for place in range(len(loads.counts)):
        squares += _finish(problem, loads, place) ** 2
    return _cost(problem, loads) + 1e-3 * problem.a_second * np.sqrt(squares)


@inlined
def _strain_after(
    problem: Problem, loads: _Loads, item: int, source: int, target: int, other: int
) -> float:
    """If `item` moved to the target, and `other`, unless it is -1, moved the other way."""
    one, two = _saved(loads, source), _saved(loads, target)
    for moved, away, to in ((item, source, target), (other, target, source)):
        if moved >= 0:
            loads.seconds[away] -= problem.seconds[moved, away]
            loads.joules[away] -= problem.joules[moved, away]
            loads.counts[away] -= 1
            _add(problem, loads, moved, to)
    strain = _strain(problem, loads)
    _restore(loads, source, one)
    _restore(loads, target, two)
    return strain


@kernel
def _deal(problem: Problem, loads: _Loads, places: Array) -> None:
    """Give out the items in order, each where it adds least."""
    for item in range(len(places)):
        least, best = np.inf, 0
        for place in range(len(loads.counts)):
            saved = _saved(loads, place)
            _add(problem, loads, item, place)
            strain = _strain(problem, loads)
            _restore(loads, place, saved)
            if strain < least:
                least, best = strain, place
        places[item] = best
        _add(problem, loads, item, best)


@kernel
def _improve(problem: Problem, loads: _Loads, places: Array) -> bool:
    """Make each move of one item, and each swap of two of like size, that pays."""
    first = least = _strain(problem, loads)
    for item in range(len(places)):
        for option in range(-len(loads.counts), min(_SWAP_REACH, len(places) - item)):
            other, source, target = -1, places[item], -1 - option
            if option >= 0:
                other, target = item + option, places[item + option]
            if source == target:
                continue
            if _strain_after(problem, loads, item, source, target, other) < least * (1 - 1e-4):
                places[item] = target
                if other >= 0:
                    places[other] = source
                _cost_of(problem, loads, places)
                least = _strain(problem, loads)
    return least < first


def solve(problem: Problem) -> Array:
    """Each item's place: the best up to MOST_FOR_EXACT items, and a balanced one beyond."""
    count, places = problem.seconds.shape
    order = np.argsort(-problem.seconds.min(axis=1), kind="stable")
    ordered = problem._replace(seconds=problem.seconds[order], joules=problem.joules[order])
    balanced = np.zeros(count, np.int64)
    loads = _no_loads(places)
    _deal(ordered, loads, balanced)
    for _ in range(_MOST_ROUNDS):
        if not _improve(ordered, loads, balanced):
            break
    options = [balanced, *(np.full(count, place) for place in range(places))]
    best = min(options, key=lambda option: cost_of(ordered, option))
    if 0 < count <= MOST_FOR_EXACT:
        _search_all(ordered, _no_loads(places), np.zeros_like(best), best, cost_of(ordered, best))
    return best[np.argsort(order)]


def best_partition(
    unit: Problem, sizes: Array, a_cut: float, largest: Array
) -> tuple[Array, Array, float]:
    """PHyPO's Algorithm 1: the cheapest of all partitions, each with all its assignments.

    `unit` has one item, of size 1. `sizes` has a row for each partition, padded with zeros. A cut
    costs `a_cut`, and a place takes no part above its `largest`. Returns sizes, places and cost.
    """
    most, count = sizes.shape[1], len(unit.delay)
    parts = unit._replace(seconds=np.empty((most, count)), joules=np.empty((most, count)))
    trial, best = np.zeros((2, most), np.int64)
    row, cost = _best_partition(unit, parts, _no_loads(count), sizes, a_cut, largest, trial, best)
    used = np.count_nonzero(sizes[row])
    return sizes[row, :used], best[:used], cost


@kernel
def _best_partition(
    unit: Problem,
    parts: Problem,
    loads: _Loads,
    sizes: Array,
    a_cut: float,
    largest: Array,
    trial: Array,
    best: Array,
) -> tuple[int, float]:
    chosen, least = 0, np.inf
    for row in range(len(sizes)):
        used = 0
        while used < sizes.shape[1] and sizes[row, used] > 0:
            for place in range(len(largest)):
                size = sizes[row, used]
                parts.seconds[used, place] = (
                    size * unit.seconds[0, place] if size <= largest[place] else np.inf
                )
                parts.joules[used, place] = size * unit.joules[0, place]
            used += 1
        bound = least - (used - 1) * a_cut
        cost = _search_all(parts, loads, trial[:used], best, bound)
        if cost < bound:
            chosen, least = row, cost + (used - 1) * a_cut
    return chosen, least


def warm_up() -> None:
    ones = np.ones(2)
    solve(Problem(np.ones((2, 2)), np.ones((2, 2)), ones, ones, ones * 2, 1.0, 0.0, True))
