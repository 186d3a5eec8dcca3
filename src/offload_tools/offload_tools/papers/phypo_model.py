"""PHyPO's three-tier model, and its datasets. docs/papers.md marks our assumptions."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from grid_planner.compiled import Array
from offload_planner.missions.assignment import Problem, best_partition
from offload_planner.missions.partitions import partitions

LOCAL, EDGE, CLOUD = range(3)
MAX_PARTS = 4
SIZES_MB = np.append(np.arange(100, 1200, 50), np.arange(1200, 2001, 100))
RESOLUTIONS_MB = (50, 100, 200)

CYCLES_A_MB = 4e8
CAPACITANCE = 1e-27  # joules a cycle is this × frequency²
CUT_SECONDS, CUT_JOULES = 5.0, 0.5
SEND_WATTS, RECEIVE_WATTS = 0.5, 0.2
SUBCARRIER_HZ, NOISE_WATTS_A_HZ = 180e3, 4e-21
BIT_ERROR_RATE, BASE_STATION_WATTS = 1e-3, 20.0
EDGE_HZ, EDGE_MB_A_CORE, MAX_EDGE_CORES, MAX_SUBCARRIERS = 5e9, 400.0, 4, 100
ROUTER_BITS_A_SECOND, BACKHAUL_BITS_A_SECOND, CLOUD_DELAY = 144e6, 20e6, 0.2
LIGHT_SPEED, MOVEMENT_METRES = 3e8, 100.0
# A cost of 1 is the largest task on a 0.5 GHz processor, with latency and energy weighed equally.
A_SECOND = 0.5 / (2000 * CYCLES_A_MB / 5e8)
A_JOULE = 0.5 / (2000 * CYCLES_A_MB * CAPACITANCE * 5e8**2)
# Under Rayleigh fading the power gain is exponential. A part lasts through many fades.
_FADES = -np.log((np.arange(64) + 0.5) / 64)


class Task(NamedTuple):
    """A row of DS1, without its label."""

    size: float  # MB
    urgent: float
    frequency: float  # of the drone, Hz
    distance: float  # to the edge server, m
    subcarriers: float
    cores: float  # free at the edge
    resolution: float  # MB


def _rate(watts: float, metres: float, subcarriers: float) -> float:
    """Bits a second, averaged over the fading."""
    gain = 10 ** -((103.4 + 24.2 * math.log10(metres / 1000)) / 10)
    margin = -math.log(5 * BIT_ERROR_RATE) / 1.5
    band = subcarriers * SUBCARRIER_HZ
    return band * float(
        np.log2(1 + _FADES * watts * gain / (margin * NOISE_WATTS_A_HZ * band)).mean()
    )


def one_megabyte(task: Task, moved: float = 0.0) -> Problem:
    """What a megabyte of a task costs on each tier, once the user has moved that many metres."""
    metres, bits = max(task.distance + moved, 20.0), 8e6
    up, down = (bits / _rate(w, metres, task.subcarriers) for w in (SEND_WATTS, BASE_STATION_WATTS))
    wifi = bits / ROUTER_BITS_A_SECOND
    seconds = [
        CYCLES_A_MB / task.frequency,
        up + down + CYCLES_A_MB / EDGE_HZ,
        2 * (wifi + bits / BACKHAUL_BITS_A_SECOND),
    ]
    joules = [
        CYCLES_A_MB * CAPACITANCE * task.frequency**2,
        SEND_WATTS * up + RECEIVE_WATTS * down,
        (SEND_WATTS + RECEIVE_WATTS) * wifi,
    ]
    delays = np.array([0.0, 2 * metres / LIGHT_SPEED, CLOUD_DELAY])
    most = np.array([MAX_PARTS, task.cores, 0 if task.urgent else MAX_PARTS], float)
    return Problem(
        np.array([seconds]), np.array([joules]), delays, np.ones(3), most, A_SECOND, A_JOULE, False
    )


def cheapest(
    task: Task, unit: Problem, places: tuple[int, ...] | None = None
) -> tuple[Array, Array, float]:
    """The cheapest partition of a task, by PHyPO's exhaustive search.

    Algorithm 1. Given places, it keeps to that many parts at each, or costs infinity.
    """
    sizes = partitions(task.size, task.resolution, MAX_PARTS)
    if places is not None:
        unit = unit._replace(
            most_items=np.minimum(unit.most_items, np.bincount(places, minlength=3))
        )
        sizes = sizes[np.count_nonzero(sizes, axis=1) == len(places)]
        if len(sizes) == 0:
            return sizes, sizes, math.inf
    a_cut = A_SECOND * CUT_SECONDS + A_JOULE * CUT_JOULES
    return best_partition(unit, sizes, a_cut, np.array([np.inf, EDGE_MB_A_CORE, np.inf]))


def policy_label(places: Array) -> int:
    """The class that stands for an assignment of parts to tiers.

    As digits: 1 local, 2 edge, 3 cloud. Parts have no order, so 122 is also 221.
    """
    return int("".join(str(place + 1) for place in sorted(places)))


def places_of(label: int) -> tuple[int, ...]:
    """The tier of each part in a label, from 0."""
    return tuple(int(digit) - 1 for digit in str(label))


class Dataset(NamedTuple):
    """Random tasks, each labelled by exhaustive search."""

    tasks: list[Task]
    units: list[Problem]
    parts: Array  # the label of DS1
    policies: Array  # the label of DS2
    costs: Array
    sizes: list[Array]
    places: list[Array]


def dataset(count: int, seed: int) -> Dataset:
    """Draw that many tasks, and label them."""
    rng = np.random.default_rng(seed)
    columns = (
        rng.choice(SIZES_MB, count),
        rng.integers(0, 2, count),
        rng.uniform(1e8, 1e9, count),
        np.exp(rng.uniform(math.log(20), math.log(35_000), count)),
        rng.integers(MAX_SUBCARRIERS // 2, MAX_SUBCARRIERS + 1, count),
        rng.integers(0, MAX_EDGE_CORES + 1, count),
        rng.choice(RESOLUTIONS_MB, count),
    )
    tasks = [Task(*row) for row in np.column_stack(columns).tolist()]
    # The drone moves while its task runs. The classifiers are not told how far.
    units = [one_megabyte(task, rng.uniform(-MOVEMENT_METRES, MOVEMENT_METRES)) for task in tasks]
    sizes, places, costs = zip(*map(cheapest, tasks, units), strict=True)
    labels = (
        np.array([len(each) for each in places]),
        np.array([policy_label(each) for each in places]),
    )
    return Dataset(tasks, units, *labels, np.array(costs), list(sizes), list(places))


def features(task: Task) -> list[float]:
    """DS1's columns, and three that follow from them: trees cannot multiply."""
    unit = one_megabyte(task)
    local, edge, cloud = A_SECOND * unit.seconds[0] + A_JOULE * unit.joules[0]
    other = local if task.urgent else min(local, cloud)
    return [*task, cloud / local, edge / other, (other - edge) * min(task.size, EDGE_MB_A_CORE)]
