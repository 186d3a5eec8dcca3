"""Exact shortest paths on occupancy grids. No ROS, no network."""

from grid_planner.errors import (
    Cancelled,
    GoalBlocked,
    GoalOutsideMap,
    InvalidMap,
    InvalidSetting,
    NoPath,
    PlanningError,
    StartBlocked,
    StartOutsideMap,
    TimedOut,
)
from grid_planner.maps.grid import Grid
from grid_planner.maps.map_files import load_map
from grid_planner.planner import Planner
from grid_planner.route import Route
from grid_planner.settings import PlannerSettings
from grid_planner.warming import warm_up

__all__ = [
    "Cancelled",
    "GoalBlocked",
    "GoalOutsideMap",
    "Grid",
    "InvalidMap",
    "InvalidSetting",
    "NoPath",
    "Planner",
    "PlannerSettings",
    "PlanningError",
    "Route",
    "StartBlocked",
    "StartOutsideMap",
    "TimedOut",
    "load_map",
    "warm_up",
]
