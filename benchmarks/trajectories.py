"""Trajectories on real maps: flight time, compute time and collisions, beside two packages."""

from __future__ import annotations

import itertools
import statistics
import time

import minsnap_trajectories as minsnap
import numpy as np
import toppra

from bench import Bench, Rows, run_parts
from common import median_ms

# isort: split
from grid_planner import Grid, MotionSettings, Planner, load_map, plan_trajectory
from grid_planner.route import densified
from offload_tools.emulation import generated
from support import point_clearances

MAPS = {
    "willow_garage": "rosmaps/willow_garage/willow-2010-02-18-0.10.yaml",
    "nav2_warehouse": "rosmaps/nav2_warehouse/warehouse.yaml",
    "nav2_depot": "rosmaps/nav2_depot/depot.yaml",
    "mit_stata_basement": "rosmaps/mit_stata_basement/stata_basement.yaml",
    "aws_small_warehouse": "rosmaps/aws_small_warehouse/map.yaml",
    "ipa_izs_carpark": "rosmaps/ipa_izs_carpark/map.yaml",
    "f1tenth_levine": "rosmaps/f1tenth_levine/levine.yaml",
    "f1tenth_columbia": "rosmaps/f1tenth_columbia/columbia.yaml",
}
LIMITS = MotionSettings(1.5, 1.0), MotionSettings(5.0, 2.5)
ROUTES, SEED, STEP = 30, 101, 0.02
KNOT_METRES = 2.0  # the packages get the path's corners, and a point at least this often
# TOPP-RA limits each axis, so it gets four: an octagon, which is up to 8% kinder than our circle.
AXES = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(4) * np.pi / 4]).T


def ours(planner, points, limits):
    trajectory = plan_trajectory(planner.validator, points, limits)
    return lambda: trajectory.every(STEP)[:, :3]


def knots_of(points):
    knots = densified(points, KNOT_METRES)
    return knots, np.append(0, np.cumsum(np.linalg.norm(np.diff(knots, axis=0), axis=1)))


def topp_ra(_planner, points, limits):
    knots, along = knots_of(points)
    bounds = [
        toppra.constraint.JointVelocityConstraint(np.full(4, limits.speed)),
        toppra.constraint.JointAccelerationConstraint(np.full(4, limits.acceleration)),
    ]
    path = toppra.SplineInterpolator(along, knots @ AXES, bc_type="natural")
    grid = np.linspace(0, along[-1], max(round(along[-1] / 0.1), 20))
    solver = toppra.algorithm.TOPPRA(bounds, path, grid, parametrizer="ParametrizeConstAccel")
    found = solver.compute_trajectory(0, 0)

    def rows():
        times = np.append(np.arange(0, found.duration, STEP), found.duration)
        return np.column_stack([times, found(times)[:, [0, 2]]])

    return rows


def minimum_snap(_planner, points, limits):
    """The knots are timed as on a straight line; the whole is then slowed to keep the limits."""
    knots, along = knots_of(points)
    ramp = min(limits.speed**2 / (2 * limits.acceleration), along[-1] / 2)

    def time_to(metres):
        top = np.sqrt(2 * limits.acceleration * ramp)
        return (
            np.sqrt(2 * np.minimum(metres, ramp) / limits.acceleration)
            + (metres - ramp).clip(0) / top
        )

    half, still = along[-1] / 2, {"velocity": np.zeros(2), "acceleration": np.zeros(2)}
    times = np.where(along < half, time_to(along), 2 * time_to(half) - time_to(along[-1] - along))
    stops = [
        minsnap.Waypoint(time, at, **(still if index in (0, len(knots) - 1) else {}))
        for index, (time, at) in enumerate(zip(times, knots, strict=True))
    ]
    curve = minsnap.generate_trajectory(stops, degree=7, idx_minimized_orders=4)

    def rows():
        samples = np.linspace(0, times[-1], round(times[-1] / STEP))
        places, *rates = minsnap.compute_trajectory_derivatives(curve, samples, 3)
        speed, acceleration = (np.linalg.norm(each, axis=1).max() for each in rates)
        slower = max(speed / limits.speed, np.sqrt(acceleration / limits.acceleration))
        return np.column_stack([samples * slower, places])

    return rows


def peers(bench: Bench) -> Rows:
    yield "Map", "m/s", "Method", "Flight time ÷ bound", "Compute, ms", "Too near", "Collide"
    for name, file in MAPS.items():
        planner = Planner(load_map(bench.data / file))
        requests = generated.random_requests(planner, ROUTES, SEED)
        routes = [planner.plan(*ends, shorten=True) for ends in requests]
        for limits in LIMITS:
            ramps = limits.speed / limits.acceleration
            bound = sum(route.length / limits.speed + ramps for route in routes)
            for method in (ours, topp_ra, minimum_snap):
                method(planner, routes[0].points, limits)
                seconds, flown = [], []
                for route in routes:
                    began = time.perf_counter()
                    rows = method(planner, route.points, limits)
                    seconds.append(time.perf_counter() - began)
                    flown.append(rows())
                gaps = point_clearances(planner.grid, np.vstack(flown)[:, 1:3])
                least = np.minimum.reduceat(gaps, np.cumsum([0, *map(len, flown[:-1])]))
                near = (
                    int((least < planner.settings.robot_radius - 1e-4).sum()),
                    int((least <= 0).sum()),
                )
                ratio = float(sum(rows[-1, 0] for rows in flown) / bound)
                yield (
                    name,
                    limits.speed,
                    method.__name__,
                    f"{ratio:.3f}",
                    1e3 * statistics.mean(seconds),
                    *near,
                )


def lengths(bench: Bench) -> Rows:
    yield "Map", "Length, m", *(f"ms at {limits.speed:g} m/s" for limits in LIMITS)
    grids: dict[str, Grid] = {name: load_map(bench.data / MAPS[name]) for name in list(MAPS)[:2]}
    for name, grid in (grids | {"Voxel city": generated.voxel_city(seed=SEED)}).items():
        planner = Planner(grid)
        stops = [start for start, _ in generated.random_requests(planner, 400, SEED)]
        stops = [stop for stop in stops if planner.connects(stop, stops[0])]
        legs = (planner.plan(*ends, shorten=True).points[1:] for ends in itertools.pairwise(stops))
        tour = np.vstack([stops[:1], *legs])
        along = np.append(0, np.cumsum(np.linalg.norm(np.diff(tour, axis=0), axis=1)))
        for metres in (5, 50, 500, 5000):
            paths = []
            for first in np.linspace(0, along[-1] - metres, 15 if metres < 5000 else 3):
                places = [first, *along[(along > first) & (along < first + metres)], first + metres]
                paths.append(np.column_stack([np.interp(places, along, axis) for axis in tour.T]))
            times = [
                statistics.median(
                    median_ms(
                        lambda p=path, m=limits, v=planner.validator: plan_trajectory(v, p, m), 3
                    )
                    for path in paths
                )
                for limits in LIMITS
            ]
            yield name, metres, *times


if __name__ == "__main__":
    run_parts("trajectories", __doc__, peers, lengths)
