"""How the drone decides where to plan, and how it serves its actions."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Literal

from grid_planner.settings import Settings, about
from offload_core.backend import LONGEST_TIMEOUT


class DecisionSettings(Settings, frozen=True):
    """How requests and missions choose their backends, and where what is learned is kept."""

    policy: Annotated[
        Literal["adaptive", "local", "cloud", "race", "knn", "logistic"],
        about("How to choose where to plan"),
    ] = "adaptive"
    timeout: Annotated[
        float, about("For a request that gives none", "s", 0.001, LONGEST_TIMEOUT)
    ] = 10.0
    mission_policy: Annotated[
        Literal["solver", "phypo", "local"], about("How to share a mission's legs out")
    ] = "solver"
    mission_timeout: Annotated[
        float, about("For a mission that gives none", "s", 0.001, LONGEST_TIMEOUT)
    ] = 300.0
    patience: Annotated[
        float,
        about("Longest wait for a server before planning locally too", "s", 0, LONGEST_TIMEOUT),
    ] = 2.0
    shorten: Annotated[bool, about("Straighten paths by line of sight")] = True
    local_workers: Annotated[int, about("Searches that the drone runs at once", "", 1, 64)] = 2
    state_dir: Annotated[
        str, about("For what is learned and logged; by default under $XDG_STATE_HOME")
    ] = ""
    log_size: Annotated[float, about("Bound on the decision log; 0 keeps none", "MB", 0, 1e5)] = (
        64.0
    )

    def state_folder(self, namespace: str = "") -> Path:
        """The folder of one drone's log and learned models."""
        if self.state_dir:
            return Path(self.state_dir).expanduser()
        root = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
        return Path(root, "offload-planner", namespace.strip("/"))


class EnergySettings(Settings, frozen=True):
    """The drone's power draw, and how much energy counts beside latency."""

    cpu_power: Annotated[float, about("What one searching core draws", "W", 0.001, 1000)] = 2.0
    radio_power: Annotated[float, about("What the radio adds while in use", "W", 0, 1000)] = 1.2
    energy_weight_full: Annotated[
        float, about("Weight of energy, against latency, on a full battery", "", 0, 1)
    ] = 0.1
    energy_weight_empty: Annotated[float, about("The same on an empty one", "", 0, 1)] = 0.9


class NodeSettings(Settings, frozen=True):
    """How the decision node serves its actions."""

    serve_nav2: Annotated[bool, about("Serve Nav2's actions, if nav2_msgs is installed")] = True
    nav2_tolerance: Annotated[
        float, about("How far from a blocked goal of Nav2's the path may end", "m", 0, 1000)
    ] = 0.5
    result_timeout: Annotated[
        int, about("How long an action keeps a result to be fetched", "s", 1, 3600)
    ] = 10
