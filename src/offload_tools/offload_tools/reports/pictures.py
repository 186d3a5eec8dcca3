"""Paths drawn on their map."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from grid_planner import Grid, Site
from grid_planner.compiled import Array
from map_monitor.thumbnail import thumbnail
from offload_planner.colours import colour_of
from offload_tools.reports.site_pictures import draw_profile, draw_site

_MAX_PIXELS = 1200


def draw_map(axes: Axes, grid: Grid) -> None:
    """Draw a map from above, in metres."""
    grid = thumbnail(grid, _MAX_PIXELS)
    shades = grid.cells
    placed = Affine2D().scale(grid.resolution).rotate(grid.yaw).translate(*grid.origin[:2])
    image = axes.imshow(
        shades, "Greys", vmin=0, vmax=115, origin="lower", extent=(0, grid.width, 0, grid.height)
    )
    image.set_transform(placed + axes.transData)
    corners = placed.transform([(x, y) for x in (0, grid.width) for y in (0, grid.height)])
    left, bottom = corners.min(axis=0)
    right, top = corners.max(axis=0)
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="x (m)", ylabel="y (m)")


def paths_figure(grid: Grid, paths: Sequence[tuple[str, Array]]) -> Figure:
    """A figure of paths on their map, each in the colour of the backend that planned it."""
    figure = Figure(figsize=(8, 10 if isinstance(grid, Site) else 8), layout="constrained")
    if isinstance(grid, Site):
        axes, beneath = figure.subplots(2, height_ratios=(4, 1))
        draw_site(axes, grid)
        draw_profile(beneath, grid, [(points, colour_of(backend)) for backend, points in paths])
    else:
        draw_map(axes := figure.subplots(), grid)
    lines = {}
    for backend, points in paths:
        (lines[backend],) = axes.plot(
            *points.T[:2], "o-", color=colour_of(backend), markevery=[0, -1], markersize=4
        )
    axes.legend(lines.values(), lines, title="Planned by", loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def save_paths(grid: Grid, paths: Sequence[tuple[str, Array]], file: Path) -> None:
    """Write `paths_figure` as a PNG file."""
    paths_figure(grid, paths).savefig(file, format="png", dpi=120, bbox_inches="tight")
