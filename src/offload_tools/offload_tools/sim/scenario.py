"""Where a simulated flight goes, and the obstacles on its way that the map lacks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from grid_planner import Grid, NoPath, Planner, Site
from grid_planner.compiled import Array
from grid_planner.route import densified
from offload_tools.emulation import generated

_SURPRISE_SIDE, _SURPRISE_GAP = 1.0, 3.0  # metres across, and from any waypoint
_LONGEST_WALK, _ROOMY_WALK = 2.5, 1.5  # metres, either side of the path
_OVER_SITE = 100.0  # metres
_LONGEST_DRAWN, _SPARE_ROOM = 30.0, 0.1


def drawn_waypoints(planner: Planner, seed: int) -> list[Sequence[float]]:
    """A start and a goal in the open, about as far apart as a short flight."""
    grid = planner.grid
    if isinstance(grid, Site):
        return list(generated.random_requests(planner, 1, seed, _OVER_SITE / 2, _OVER_SITE)[0])
    roomy = planner.settings.changed({"robot_radius": 2 * planner.settings.robot_radius + 0.1})
    far = min(_LONGEST_DRAWN, 0.7 * grid.resolution * max(grid.width, grid.height))
    if not grid.flat:
        roomy = roomy.changed({"floor": max(grid.origin[2] + 1, roomy.floor)})
    requests = generated.random_requests(Planner(grid, roomy), 20, seed, 0.6 * far, far)
    if not grid.flat:  # near the ground there is more to fly over
        requests.sort(key=lambda ends: max(end[2] for end in ends))
    return list(
        next((ends for ends in requests if planner.plan(*ends).length < 1.6 * far), requests[0])
    )


def at_height(
    grid: Grid, waypoints: Sequence[Sequence[float]], height: float
) -> list[tuple[float, ...]]:
    """The waypoints, that high above the map's origin if they have no z, or a site at least."""
    if not isinstance(grid, Site):
        return [(*point, grid.origin[2] + height)[:3] for point in waypoints]
    columns = [grid.cell_under((*point[:2], grid.origin[2])) for point in waypoints]
    tops = [float(grid.surface(cell[::-1])) if cell else -math.inf for cell in columns]
    return [
        (*point[:2], max((*point[2:], top + height)))
        for point, top in zip(waypoints, tops, strict=True)
    ]


def with_surprise(planner: Planner, waypoints: Sequence[Sequence[float]]) -> Grid:
    """The map with a pillar across the path, near its middle, where a way round remains."""
    grid = planner.grid
    path = path_through(planner, waypoints)
    # Lidar hits can thicken a wall by a cell, which would close a way that only just fits.
    radius = planner.settings.robot_radius + _SPARE_ROOM
    roomy = Planner(grid, planner.settings, robot_radius=radius)
    planner = roomy if all(roomy.connects(*leg) for leg in pairwise(waypoints)) else planner
    for index in np.argsort(np.abs(np.arange(len(path)) - 0.55 * len(path))):
        if min(math.dist(path[index, :2], point[:2]) for point in waypoints) > _SURPRISE_GAP:
            changed = planner.for_grid(grid.with_obstacles(_pillar(grid, path[index])))
            if all(changed.connects(*leg) for leg in pairwise(waypoints)):
                return changed.grid
    raise NoPath("there is no room on this route for an unmapped obstacle: use --no-obstacle")


def walk_across(
    planner: Planner, waypoints: Sequence[Sequence[float]]
) -> tuple[Array, Array] | None:
    """The two ends of a walk that crosses the path, early on; None if the route is too short."""
    path = path_through(planner, waypoints)
    ends = np.array([point[:2] for point in waypoints])
    options = []
    for index in range(len(path) - 1):
        here, ahead = path[index], path[index + 1] - path[index]
        if np.linalg.norm(ends - here[:2], axis=1).min() > _SURPRISE_GAP and ahead[:2].any():
            side = np.array([-ahead[1], ahead[0], 0]) / math.hypot(*ahead[:2])
            reach = [
                min(
                    planner.validator.safe_length([here, here + way * _LONGEST_WALK]), _LONGEST_WALK
                )
                for way in (side, -side)
            ]
            lateness = abs(index / len(path) - 0.3)
            walk = here - side * reach[1], here + side * reach[0]
            options.append((min(*reach, _ROOMY_WALK) - lateness, walk))
    return max(options, key=lambda option: option[0])[1] if options else None


def path_through(planner: Planner, waypoints: Sequence[Sequence[float]]) -> Array:
    """Points along the path that the drone is expected to take."""
    legs = (planner.plan(*leg, shorten=True).points for leg in pairwise(waypoints))
    return np.vstack([densified(points, 0.5) for points in legs])


def _pillar(grid: Grid, centre: Array) -> Array:
    step = grid.resolution / 2
    across = np.arange(-_SURPRISE_SIDE / 2, _SURPRISE_SIDE / 2, step)
    heights = [0.0] if grid.flat else np.arange(grid.origin[2], centre[2] + _SURPRISE_SIDE, step)
    return np.stack(np.meshgrid(centre[0] + across, centre[1] + across, heights), axis=-1).reshape(
        -1, 3
    )
