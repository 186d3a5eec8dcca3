"""An AdaBoost classifier as plain arrays: scikit-learn takes milliseconds over one row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from grid_planner.compiled import Array, kernel


def adaboost(depth: int, trees: int, rate: float = 1.0) -> Any:
    """An untrained scikit-learn model."""
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    weak = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=2, max_features=0.7)
    return AdaBoostClassifier(weak, n_estimators=trees, learning_rate=rate, random_state=0)


class Boosted(NamedTuple):
    """The trees of a trained AdaBoost classifier."""

    classes: Array
    roots: Array
    weights: Array
    nodes: Array  # rows of feature (negative at a leaf), left, right and class
    thresholds: Array

    @staticmethod
    def of(model: Any) -> Boosted:
        """Copy a trained scikit-learn model."""
        trees = [estimator.tree_ for estimator in model.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        nodes = [
            np.column_stack(
                [
                    t.feature,
                    t.children_left + root,
                    t.children_right + root,
                    t.value[:, 0].argmax(1),
                ]
            )
            for t, root in zip(trees, roots, strict=True)
        ]
        thresholds = np.concatenate([tree.threshold for tree in trees])
        return Boosted(
            model.classes_, roots, model.estimator_weights_, np.vstack(nodes), thresholds
        )

    def predict(self, row: Sequence[float]) -> int:
        """The class that the trees vote for."""
        votes = np.zeros(len(self.classes))
        _vote(self, np.array(row, np.float32), votes)  # as scikit-learn rounds it
        return int(self.classes[votes.argmax()])


@kernel
def _vote(model: Boosted, row: Array, votes: Array) -> None:
    for tree in range(len(model.roots)):
        node = model.roots[tree]
        while model.nodes[node, 0] >= 0:
            node = model.nodes[
                node, 1 if row[model.nodes[node, 0]] <= model.thresholds[node] else 2
            ]
        votes[model.nodes[node, 3]] += model.weights[tree]
