"""The settings that each of a drone's processes takes, so that one file serves them all."""

from grid_planner.settings import PlannerSettings, Settings
from map_monitor.settings import MapSettings, SensorSettings
from offload_core.settings import (
    DecisionSettings,
    EnergySettings,
    LinkSettings,
    NodeSettings,
)
from offload_flight.settings import FlightSettings, PoseSettings

GROUPS: tuple[type[Settings], ...] = (
    PlannerSettings,
    LinkSettings,
    DecisionSettings,
    EnergySettings,
    NodeSettings,
    MapSettings,
    SensorSettings,
    PoseSettings,
    FlightSettings,
)
