"""The `phypo` mission policy: AMP says how many parts, and AMO which tiers take them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from grid_planner.compiled import Array
from offload_core.backend import LOCAL, TIERS
from offload_planner.missions.assignment import Problem, best_partition, cost_of
from offload_planner.missions.boosted import Boosted, adaboost
from offload_planner.missions.partitions import partitions

ALL_TIERS = (LOCAL, *TIERS)
_RESOLUTION = 1 / 12
_ABSENT = 1e6  # the relative time of a tier that cannot be used
_TRAINING_MISSIONS = 3000


def _whole_mission(features: Array) -> Problem:
    """The mission as one item. Times and energies are relative to the drone's own."""
    seconds, delays, joules = (
        np.array([own, *features[i : i + 2]]) for own, i in ((1, 0), (0, 2), (1, 4))
    )
    ones = np.ones(len(ALL_TIERS))
    weight = float(features[6])
    return Problem(seconds[None], joules[None], delays, ones, ones, 1 - weight, weight, True)


def _best(features: Array) -> tuple[Array, Array, float]:
    sizes = partitions(1.0, _RESOLUTION, len(ALL_TIERS))
    return best_partition(_whole_mission(features), sizes, 0.0, np.ones(len(ALL_TIERS)))


def dataset(count: int, seed: int) -> tuple[Array, Array, Array]:
    """Mission features, labelled by exhaustive search: how many parts, and a bit for each tier."""
    rng = np.random.default_rng(seed)
    seconds = np.where(
        rng.random((count, 2)) < 0.2, _ABSENT, np.exp(rng.uniform(-4, 1.5, (count, 2)))
    )
    delays, joules = np.exp(rng.uniform(-6, 2, (2, count, 2)))
    features = np.column_stack(
        [seconds, delays, joules, rng.random(count) * (rng.random(count) < 0.5)]
    )
    tiers = [_best(row)[1] for row in features]
    return (
        features,
        np.array([len(each) for each in tiers]),
        np.array([(1 << each).sum() for each in tiers]),
    )


class Phypo:
    """Assigns legs by PHyPO's learned classifiers.

    Its models are trained when it is made, which takes a few seconds.
    """

    def __init__(self) -> None:
        features, parts, tiers = dataset(_TRAINING_MISSIONS, seed=0)
        self.amp = Boosted.of(adaboost(6, 40).fit(features, parts))
        self.amo = Boosted.of(adaboost(6, 40).fit(np.column_stack([features, parts]), tiers))
        self.amp.predict(features[0])  # loads its kernel

    def assign(self, problem: Problem, tiers: Sequence[str]) -> Array:
        """Each leg's backend, where 0 is the drone. A tier's quickest server stands for it."""
        alone = problem.seconds.sum(axis=0) / problem.cores
        ranked = np.argsort(alone + problem.delay).tolist()
        backends = [next((p for p in ranked if tiers[p] == tier), None) for tier in ALL_TIERS]
        relative = (
            alone / alone[0],
            problem.delay / alone[0],
            problem.joules.sum(axis=0) / (problem.joules[:, 0].sum() or 1.0),
        )
        features = [
            _ABSENT if backend is None else each[backend]
            for each in relative
            for backend in backends[1:]
        ]
        features.append(1 - problem.a_second)
        bits = self.amo.predict([*features, self.amp.predict(features)])
        chosen = [p for bit, p in enumerate(backends) if bits >> bit & 1 and p is not None] or [0]

        # The models do not give the parts' sizes: take the cheapest partition, into runs of legs.
        done = np.cumsum(problem.seconds[:, 0]) - problem.seconds[:, 0] / 2
        options = (
            np.array(order)[
                np.searchsorted(np.cumsum(sizes[:-1]), done / problem.seconds[:, 0].sum())
            ]
            for sizes in partitions(1.0, _RESOLUTION, len(chosen))
            for order in itertools.permutations(chosen)
        )
        return min(options, key=lambda option: cost_of(problem, option))
