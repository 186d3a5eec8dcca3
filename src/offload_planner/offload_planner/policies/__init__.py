"""Ways of choosing where to plan."""

from __future__ import annotations

from pathlib import Path

from offload_planner.policies.adaptive import Adaptive
from offload_planner.policies.classifiers import Classifier
from offload_planner.policies.fixed import Fixed
from offload_planner.policies.policy import Policy
from offload_planner.prediction.predictor import Predictor


def make_policy(name: str, predictor: Predictor, state_folder: Path) -> Policy:
    """The policy that the `policy` setting names."""
    if name == Adaptive.name:
        return Adaptive(predictor)
    if name in ("knn", "logistic"):
        return Classifier(name, state_folder)
    return Fixed(name)
