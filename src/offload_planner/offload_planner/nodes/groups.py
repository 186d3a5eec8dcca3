"""The settings that each of a drone's processes takes, so that one file serves them all."""

from grid_planner.settings import PlannerSettings, Settings
from offload_core.settings import (
    DecisionSettings,
    EnergySettings,
    FollowerSettings,
    LinkSettings,
    NodeSettings,
)

GROUPS: tuple[type[Settings], ...] = (
    PlannerSettings,
    LinkSettings,
    DecisionSettings,
    EnergySettings,
    NodeSettings,
    FollowerSettings,
)
