"""Paths drawn on their map."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from grid_planner import Grid, Site
from grid_planner.compiled import Array
from map_monitor.thumbnail import thumbnail
from offload_planner.colours import colour_of
from offload_tools.reports.site_pictures import draw_profile, draw_site

_MAX_PIXELS, _MOST_MARKS = 1200, 300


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


def save_paths(
    grid: Grid,
    paths: Sequence[tuple[str, Array]],
    file: Path,
    stops: Mapping[int, Sequence[float]] | None = None,
) -> None:
    """Write `paths_figure` as a PNG file, with a mission's `stops` by their numbers."""
    figure = paths_figure(grid, paths)
    if stops:
        _draw_stops(figure.axes[0], [points for _, points in paths], stops)
    figure.savefig(file, format="png", dpi=120, bbox_inches="tight")


def _draw_stops(axes: Axes, legs: list[Array], stops: Mapping[int, Sequence[float]]) -> None:
    """An arrow on each leg's longest line gives its direction, and a star the start."""
    axes.plot(*legs[0][0, :2], "*", color="limegreen", markersize=16, markeredgecolor="black")
    for points in legs[:: math.ceil(len(legs) / _MOST_MARKS)]:
        moves = np.diff(points[:, :2], axis=0)
        longest = int(np.hypot(*moves.T).argmax())
        tail, head = (points[longest, :2] + share * moves[longest] for share in (0.5, 0.51))
        axes.annotate("", head, tail, arrowprops={"arrowstyle": "-|>", "color": "black"})
    for number, (x, y, *_) in list(stops.items())[:: math.ceil(len(stops) / _MOST_MARKS)]:
        text = "start" if (x, y) == tuple(legs[0][0, :2]) else str(number)
        axes.annotate(text, (x, y), (4, 4), textcoords="offset points", fontsize=7, color="navy")
