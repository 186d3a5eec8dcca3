"""Ways of choosing where to plan."""

from __future__ import annotations

from pathlib import Path

from offload_planner.policies.classifiers import Classifier
from offload_planner.policies.fixed import Fixed
from offload_planner.policies.policy import Policy


def make_policy(name: str, state_folder: Path) -> Policy:
    if name in ("knn", "logistic"):
        return Classifier(name, state_folder)
    return Fixed(name)
