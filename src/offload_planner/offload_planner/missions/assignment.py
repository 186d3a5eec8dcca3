"""What it costs to give each item of a task to a backend, and the cheapest way to do so.

An item is a leg of a mission, or a part of one of PHyPO's tasks. Both use this one cost.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array, inlined, kernel

MAX_FOR_EXACT = 10
_MAX_ROUNDS = 8
_MAX_BRANCHES = 1_000_000  # enough for any ten items on four backends
_SWAP_REACH = 12  # how far apart in size two items that trade backends may be


class Problem(NamedTuple):
    """What each item would cost on each backend, and what a second and a joule are worth."""

    seconds: Array  # [item, backend], on one core; infinity where it may not go
    joules: Array  # [item, backend], of the drone's
    delay: Array  # [backend]: seconds before and after its work, if it has any
    cores: Array  # [backend]
    most_items: Array  # [backend]
    a_second: float  # what a second costs
    a_joule: float
    at_once: bool  # backends work together, so the latest finish counts; else times add up


class _Loads(NamedTuple):
    """What each backend has been given."""

    seconds: Array
    longest: Array
    joules: Array
    counts: Array


def _no_loads(backends: int) -> _Loads:
    return _Loads(*np.zeros((4, backends)))


@inlined
def _finish(problem: Problem, loads: _Loads, backend: int) -> float:
    """How long one backend takes over its part."""
    if loads.counts[backend] == 0:
        return 0.0
    if loads.counts[backend] > problem.most_items[backend]:
        return np.inf
    if not problem.at_once:
        return loads.counts[backend] * problem.delay[backend] + loads.seconds[backend]
    return problem.delay[backend] + max(
        loads.seconds[backend] / problem.cores[backend], loads.longest[backend]
    )


@inlined
def _cost(problem: Problem, loads: _Loads) -> float:
    latency = joules = 0.0
    for backend in range(len(loads.counts)):
        finish = _finish(problem, loads, backend)
        latency = max(latency, finish) if problem.at_once else latency + finish
        joules += loads.joules[backend]
    return np.inf if latency == np.inf else problem.a_second * latency + problem.a_joule * joules


@inlined
def _add(problem: Problem, loads: _Loads, item: int, backend: int) -> None:
    loads.seconds[backend] += problem.seconds[item, backend]
    loads.longest[backend] = max(loads.longest[backend], problem.seconds[item, backend])
    loads.joules[backend] += problem.joules[item, backend]
    loads.counts[backend] += 1


@inlined
def _saved(loads: _Loads, backend: int) -> tuple[float, float, float, float]:
    return (
        loads.seconds[backend],
        loads.longest[backend],
        loads.joules[backend],
        loads.counts[backend],
    )


@inlined
def _restore(loads: _Loads, backend: int, saved: tuple[float, float, float, float]) -> None:
    loads.seconds[backend], loads.longest[backend], loads.joules[backend], loads.counts[backend] = (
        saved
    )


@kernel
def _cost_of(problem: Problem, loads: _Loads, backends: Array) -> float:
    for backend in range(len(loads.counts)):
        _restore(loads, backend, (0.0, 0.0, 0.0, 0.0))
    for item in range(len(backends)):
        _add(problem, loads, item, backends[item])
    return _cost(problem, loads)


def cost_of(problem: Problem, backends: Array) -> float:
    """The weighted cost of giving each item to that backend."""
    return _cost_of(problem, _no_loads(len(problem.delay)), np.asarray(backends, np.int64))


@kernel
def _search_all(
    problem: Problem, loads: _Loads, attempt: Array, best: Array, least: float
) -> float:
    """Every assignment in turn, as on an odometer, but for those that start too dear to win."""
    backends, depth = len(loads.counts), 1
    attempt[0] = 0
    for _ in range(_MAX_BRANCHES):
        cost = _cost_of(problem, loads, attempt[:depth])
        if cost < least * (1 - 1e-12):
            if depth < len(attempt):
                attempt[depth], depth = 0, depth + 1
                continue
            least = cost
            for item in range(len(attempt)):
                best[item] = attempt[item]
        while depth and attempt[depth - 1] == backends - 1:
            depth -= 1
        if depth == 0:
            break
        attempt[depth - 1] += 1
    return least


@inlined
def _strain(problem: Problem, loads: _Loads) -> float:
    """The cost, with a little for imbalance, so that a step can gain when two backends tie."""
    squares = 0.0
    for backend in range(len(loads.counts)):
        squares += _finish(problem, loads, backend) ** 2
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
def _deal(problem: Problem, loads: _Loads, backends: Array) -> None:
    """Give out the items in order, each where it adds least."""
    for item in range(len(backends)):
        least, best = np.inf, 0
        for backend in range(len(loads.counts)):
            saved = _saved(loads, backend)
            _add(problem, loads, item, backend)
            strain = _strain(problem, loads)
            _restore(loads, backend, saved)
            if strain < least:
                least, best = strain, backend
        backends[item] = best
        _add(problem, loads, item, best)


@kernel
def _improve(problem: Problem, loads: _Loads, backends: Array) -> bool:
    """Make each move of one item, and each swap of two of like size, that pays."""
    first = least = _strain(problem, loads)
    for item in range(len(backends)):
        for option in range(-len(loads.counts), min(_SWAP_REACH, len(backends) - item)):
            other, source, target = -1, backends[item], -1 - option
            if option >= 0:
                other, target = item + option, backends[item + option]
            if source == target:
                continue
            if _strain_after(problem, loads, item, source, target, other) < least * (1 - 1e-4):
                backends[item] = target
                if other >= 0:
                    backends[other] = source
                _cost_of(problem, loads, backends)
                least = _strain(problem, loads)
    return least < first


def solve(problem: Problem) -> Array:
    """Each item's backend: the best up to MAX_FOR_EXACT items, and a balanced one beyond."""
    count, backends = problem.seconds.shape
    order = np.argsort(-problem.seconds.min(axis=1), kind="stable")
    ordered = problem._replace(seconds=problem.seconds[order], joules=problem.joules[order])
    balanced = np.zeros(count, np.int64)
    loads = _no_loads(backends)
    _deal(ordered, loads, balanced)
    for _ in range(_MAX_ROUNDS):
        if not _improve(ordered, loads, balanced):
            break
    options = [balanced, *(np.full(count, backend) for backend in range(backends))]
    best = min(options, key=lambda option: cost_of(ordered, option))
    if 0 < count <= MAX_FOR_EXACT:
        _search_all(ordered, _no_loads(backends), np.zeros_like(best), best, cost_of(ordered, best))
    return best[np.argsort(order)]


def best_partition(
    unit: Problem, sizes: Array, a_cut: float, largest: Array
) -> tuple[Array, Array, float]:
    """PHyPO's Algorithm 1: the cheapest of all partitions, each with all its assignments.

    `unit` has one item, of size 1. `sizes` has a row for each partition, padded with zeros. A cut
    costs `a_cut`, and a backend takes no part above its `largest`. Returns the parts' sizes, their
    backends and the cost.
    """
    most, count = sizes.shape[1], len(unit.delay)
    parts = unit._replace(seconds=np.empty((most, count)), joules=np.empty((most, count)))
    attempt, best = np.zeros((2, most), np.int64)
    row, cost = _best_partition(unit, parts, _no_loads(count), sizes, a_cut, largest, attempt, best)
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
    attempt: Array,
    best: Array,
) -> tuple[int, float]:
    chosen, least = 0, np.inf
    for row in range(len(sizes)):
        used = 0
        while used < sizes.shape[1] and sizes[row, used] > 0:
            for backend in range(len(largest)):
                size = sizes[row, used]
                parts.seconds[used, backend] = (
                    size * unit.seconds[0, backend] if size <= largest[backend] else np.inf
                )
                parts.joules[used, backend] = size * unit.joules[0, backend]
            used += 1
        bound = least - (used - 1) * a_cut
        cost = _search_all(parts, loads, attempt[:used], best, bound)
        if cost < bound:
            chosen, least = row, cost + (used - 1) * a_cut
    return chosen, least


def warm_up() -> None:
    """Compile the kernels, or load them from the cache."""
    ones = np.ones(2)
    solve(Problem(np.ones((2, 2)), np.ones((2, 2)), ones, ones, ones * 2, 1.0, 0.0, True))
