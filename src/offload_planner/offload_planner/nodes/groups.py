"""The settings that each of a drone's processes takes, so that one file serves them all."""

from cloud_bridge.settings import LinkSettings
from grid_planner.settings import PlannerSettings, Settings
from map_monitor.settings import MapSettings, SensorSettings
from mos_monitor.settings import MeterSettings
from offload_flight.settings import AutopilotSettings, FlightSettings, PoseSettings
from offload_planner.settings import DecisionSettings, EnergySettings, NodeSettings

GROUPS: tuple[type[Settings], ...] = (
    PlannerSettings,
    LinkSettings,
    MeterSettings,
    DecisionSettings,
    EnergySettings,
    NodeSettings,
    MapSettings,
    SensorSettings,
    PoseSettings,
    FlightSettings,
    AutopilotSettings,
)
