"""Gets the compiling done before the first request."""

from __future__ import annotations

import functools

import numpy as np

from grid_planner.maps.grid import Grid
from grid_planner.maps.sensed import Sensed, Slab
from grid_planner.planner import Planner
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.site import Site
from grid_planner.sites.zones import Level, Zone
from grid_planner.tours.neighbours import links_from
from grid_planner.tours.ordering import cheapest_order
from grid_planner.trajectory.limits import STILL
from grid_planner.trajectory.planning import plan_trajectory
from grid_planner.watching import carry_on


def warm_up() -> None:
    """Compile the search's kernels, or load them from the cache, so that no request waits."""
    start, goal = (21.5, 20.5, 0.0), (150.5, 200.0, 0.0)
    for inflation_radius in (0.0, 3.0):
        cells = np.zeros((300, 300), np.int8)
        cells[2:, 150] = 100
        planner = Planner(Grid(cells, 1.0), robot_radius=0.6, inflation_radius=inflation_radius)
        planner = planner.updated([[100]], at=(20, 20))
        planner = planner.with_sensed(Sensed.of(np.ones((1, 6))), Slab(start, goal, 0.5, False))
        points = planner.plan(start, goal, shorten=True, tolerance=5.0).points
        planner.is_safe(np.vstack([points, points[::-1]]))
    planner.sweep(points[1], points[2:], 1, carry_on)
    # Only a hard search of a graded volume goes both ways.
    graded = np.indices((24, 24, 24)).sum(axis=0) * 37 % 60
    Planner(Grid(graded, 1.0), robot_radius=0.4).plan((0.5, 0.5, 0.5), (23.5, 23.5, 23.5))


def warm_up_tables() -> None:
    """Likewise for preparing a map and following its changes, which is a server's work."""
    planner = Planner(Grid(np.full((8, 8), 50), 1.0))
    planner.prepare(threads=1)
    planner.updated([[0]], at=(4, 4)).drift()


@functools.cache
def warm_up_sites() -> None:
    """Likewise for sites, which most drones have no use for."""
    fence = Zone("", (((0.0, 0.0), (20.0, 0.0), (20.0, 20.0)),), Level(60.0), Level(70.0))
    site = Site.of_heights(np.zeros((16, 16)), 10.0, (0, 0), Anchor(0, 0), zones=[fence])
    planner = Planner(site).with_sensed(Sensed.of(np.ones((1, 6))), Slab(STILL, STILL, 0.5, False))
    points = planner.plan((25.0, 25.0, 65.0), (99.0, 120.0, 0.0), shorten=True).points
    planner.validator.clearance(plan_trajectory(planner.validator, points).points[:9], 1.0)


def warm_up_trajectories() -> None:
    """Likewise for trajectories, which a server has no use for."""
    validator = Planner(Grid(np.zeros((8, 8), np.int8), 1.0)).validator
    trajectory = plan_trajectory(validator, [(1, 1, 1), (5, 1, 1), (5, 5, 1)])
    validator.clearance(trajectory.every(1.0)[:, 1:4], 1.0)
    validator.sensed.gaps(trajectory.points, 1.0)


def warm_up_tours() -> None:
    """Load the parts of SciPy that ordering needs, which a single path has no use for."""
    planner, points = (
        Planner(Grid(np.zeros((8, 8), np.int8), 1.0)),
        np.eye(4)[:, :2].cumsum(0) + 1.5,
    )
    cheapest_order(planner, points, links_from(planner, points, 1, carry_on), 0, carry_on)
