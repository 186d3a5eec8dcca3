"""Exact shortest paths on occupancy grids, and trajectories along them. No ROS, no network."""

from grid_planner.errors import (
    Cancelled,
    CannotTurn,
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
from grid_planner.sites.site import Site
from grid_planner.trajectory.limits import Motion, MotionSettings
from grid_planner.trajectory.planning import plan_trajectory
from grid_planner.trajectory.spline import Trajectory
from grid_planner.warming import warm_up

__all__ = [
    "Cancelled",
    "CannotTurn",
    "GoalBlocked",
    "GoalOutsideMap",
    "Grid",
    "InvalidMap",
    "InvalidSetting",
    "Motion",
    "MotionSettings",
    "NoPath",
    "Planner",
    "PlannerSettings",
    "PlanningError",
    "Route",
    "Site",
    "StartBlocked",
    "StartOutsideMap",
    "TimedOut",
    "Trajectory",
    "load_map",
    "plan_trajectory",
    "warm_up",
]
