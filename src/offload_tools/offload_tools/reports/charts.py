"""The charts of a decision log. A long log is thinned to what a chart can show."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from grid_planner.compiled import Array
from offload_planner.colours import colour_of

_MOST_POINTS = 3000
_DAY = 86400.0
_LINK_LABELS = {
    "rtt_ms": "RTT (ms)",
    "loss_percent": "loss (%)",
    "speed_mbps": "Mbit/s",
    "mos": "MOS",
}


def groups(rows: Array, key: str) -> Iterator[tuple[str, Array]]:
    """Each value of a column, with the rows that have it."""
    for value in dict.fromkeys(rows[key].tolist()):
        yield value, rows[rows[key] == value]


def times_figure(answered: Array) -> Figure:
    """Each request's time, by where it was planned."""
    figure = _timeline(1)
    axes = figure.axes[0]
    for backend, rows in groups(answered, "planned_by"):
        own = _thinned(rows, rows["total_time"])
        axes.plot(
            own["time"] / _DAY,
            1e3 * own["total_time"],
            ".",
            color=colour_of(backend),
            label=backend,
        )
    axes.set(ylabel="time (ms)", yscale="log")
    _label_plainly(axes.yaxis)
    figure.legend(loc="upper right")
    return figure


def links_figure(links: Array) -> Figure:
    """RTT, loss, speed and MOS over time."""
    figure = _timeline(len(_LINK_LABELS))
    for server, rows in groups(links, "server"):
        own = _thinned(rows, -rows["mos"])
        for axes, (key, label) in zip(figure.axes, _LINK_LABELS.items(), strict=True):
            # RTT and speed are not known while the link is down.
            is_known = (own["reachable"] > 0) | (key in ("mos", "loss_percent"))
            values = np.where(is_known, own[key], np.nan)
            axes.plot(own["time"] / _DAY, values, ".-", color=colour_of(server), label=server)
            axes.set_ylabel(label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="upper right")
    return figure


def predictions_figure(predicted: Array) -> Figure:
    """Predicted against actual time."""
    axes = (figure := Figure(figsize=(6, 5))).subplots()
    for backend, rows in groups(predicted, "planned_by"):
        own = rows[:: math.ceil(len(rows) / _MOST_POINTS)]
        times = 1e3 * own["predicted_time"], 1e3 * own["actual_time"]
        axes.loglog(*times, ".", color=colour_of(backend), label=backend)
    axes.axline((1, 1), (10, 10), color="grey", linewidth=0.8)
    axes.set(xlabel="predicted (ms, an estimate)", ylabel="actual (ms, measured)")
    _label_plainly(axes.xaxis)
    _label_plainly(axes.yaxis)
    axes.legend(loc="upper left")
    return figure


def _thinned(rows: Array, badness: Array) -> Array:
    """The first and the worst of each run of rows, so that no outage or slow request is lost."""
    run = math.ceil(len(rows) / _MOST_POINTS)
    runs = np.pad(np.nan_to_num(badness), (0, -len(rows) % run), "edge").reshape(-1, run)
    firsts = run * np.arange(len(runs))
    return rows[np.union1d(firsts, firsts + runs.argmax(axis=1))]


def _label_plainly(axis: Axis) -> None:
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def _timeline(rows: int) -> Figure:
    height = 1.3 + 1.5 * rows
    figure = Figure(figsize=(9, height))
    figure.subplots_adjust(left=0.09, right=0.86, bottom=0.55 / height, top=1 - 0.1 / height)
    axes = figure.subplots(rows, sharex=True, squeeze=False)[-1, 0]
    axes.xaxis_date()
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    return figure
