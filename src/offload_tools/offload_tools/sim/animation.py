"""A flight from above, as an animated GIF of the track that Gazebo reported."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure

from grid_planner import Grid, Site
from offload_planner.colours import colour_of
from offload_tools.reports.pictures import draw_map
from offload_tools.sim.flight import Record

_FRAMES, _FRAMES_A_SECOND, _MARGIN = 70, 10, 4.0


def save_animation(record: Record, known: Grid, real: Grid, file: Path) -> None:
    """Write a flight as a GIF, showing what the `real` map has that the `known` one lacks."""
    figure = Figure(figsize=(6, 4.4), layout="constrained")
    track = record.track
    axes = figure.subplots()
    draw_map(axes, known)
    if isinstance(real, Site):
        columns, rows, _ = real.occupied.T
    else:
        *_, rows, columns = np.nonzero(known.cells != real.cells)
    if len(rows):
        unmapped = np.transpose(
            [known.to_metres(x + 0.5, y + 0.5) for x, y in set(zip(columns, rows, strict=True))]
        )
        axes.plot(*unmapped, "s", color="crimson", markersize=2, label="not on the map")
    backends = {course.planned_by for _, course in record.legs}
    paths = {
        p: axes.plot([], [], color=colour_of(p), linewidth=2.5, label=f"path from {p}")[0]
        for p in sorted(backends)
    }
    (flown,) = axes.plot([], [], "k-o", linewidth=1, markevery=[-1], label="drone")
    label = "someone walking" if len(record.walker) else "_"
    (walker,) = axes.plot([], [], "o", color="goldenrod", markersize=6, label=label)
    centre = (track[:, 1:3].min(0) + track[:, 1:3].max(0)) / 2
    span = np.ptp(track[:, 1:3], axis=0)
    half = (max(span / (1.5, 1)) / 2 + _MARGIN) * np.array([1.5, 1])
    axes.set(
        xlim=(centre[0] - half[0], centre[0] + half[0]),
        ylim=(centre[1] - half[1], centre[1] + half[1]),
    )
    figure.legend(loc="outside lower center", ncols=3, fontsize="small", frameon=False)

    writer = PillowWriter(fps=_FRAMES_A_SECOND)
    with writer.saving(figure, file, dpi=90):
        for index in np.linspace(0, len(track) - 1, _FRAMES).astype(int):
            now = track[index, 0]
            course = ([c for at, c in record.legs if at <= now] or [record.legs[0][1]])[-1]
            for backend, line in paths.items():
                shown = len(course.points) * (backend == course.planned_by)
                line.set_data(np.array(course.points)[:shown, :2].T)
            walker.set_data(record.walker[record.walker[:, 0] <= now][-1:, 1:3].T)
            flown.set_data(track[: index + 1, 1:3].T)
            link = "link down" if record.outage[0] <= now < record.outage[1] else "link up"
            axes.set_title(
                f"{now - track[0, 0]:4.1f} s   {track[index, 3]:.1f} m high   {link}",
                family="monospace",
            )
            writer.grab_frame()
