"""One self-contained HTML page of a decision log."""

from __future__ import annotations

import base64
import collections
import html
import io
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib import dates, rc_context
from matplotlib.figure import Figure

from offload_core.backend import LOCAL
from offload_planner.colours import colour_of
from offload_tools.reports.logged import LogContents, Row, moment
from offload_tools.reports.pictures import paths_figure

_MAX_PATHS, _MAX_ROWS = 150, 30
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: #fff }
img { max-width: 100% } div { overflow-x: auto } table { border-collapse: collapse }
th, td { padding: .25rem .8rem; border-bottom: 1px solid #ddd; text-align: left }
"""


def page(log: LogContents) -> str:
    """The report's HTML."""
    answered = [row for row in log.decisions if row["planned_by"]]
    with rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}):
        sections = {
            "Time saved": _time_saved(answered),
            "Choices": _choices(log.decisions, answered),
            "The link": _image(_links(log.links), "RTT, loss, speed and MOS over time")
            if log.links
            else "",
            "Predicted against actual time": _predictions(answered),
            "Paths": _paths(log, answered),
            "Latest requests": _latest(log.decisions),
        }
    body = "".join(
        f"<h2>{t}</h2>{s or '<p>Nothing was logged for this.</p>'}" for t, s in sections.items()
    )
    times = [row["time"] for row in log.decisions]
    span = f", from {_when(min(times))} to {_when(max(times))} UTC" if times else ""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Offloading report</title>'
        '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"<style>{_STYLE}</style><h1>Offloading report</h1>"
        f"<p>{len(log.decisions):,} requests, of which {len(answered):,} got a path{span}."
        f"</p>{body}</html>"
    )


def _when(seconds: float) -> str:
    return f"{moment(seconds):%Y-%m-%d %H:%M:%S}"


def _ms(seconds: float | None) -> str:
    return "" if seconds is None else f"{1e3 * seconds:,.1f}"


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(str(c))}</{tag}>" for c in cells) + "</tr>"

    return (
        f"<div><table>{line('th', heads)}{''.join(line('td', row) for row in rows)}</table></div>"
    )


def _image(figure: Figure, description: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110, bbox_inches="tight")
    encoded = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/png;base64,{encoded}">'


def _by(rows: Sequence[Row], key: str) -> dict[str, list[Row]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[str(row[key])].append(row)
    return groups


def _timeline(rows: int) -> Figure:
    figure = Figure(figsize=(9, 1.3 + 1.5 * rows), layout="constrained")
    axes = figure.subplots(rows, sharex=True, squeeze=False)[-1, 0]
    axes.xaxis_date()
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    return figure


def _days(rows: Sequence[Row]) -> list[float]:
    return [row["time"] / 86400 for row in rows]


def _time_saved(answered: list[Row]) -> str:
    remote = [row for row in answered if row["planned_by"] != LOCAL]
    known = [row for row in remote if row["predicted_local_time"] is not None]
    saved = sum(row["predicted_local_time"] - row["total_time"] for row in known)
    spent = sum(row["total_time"] for row in answered)
    text = f"<p>Planning took {spent:,.2f} s (measured). {len(remote):,} requests were offloaded."
    if known:
        text += (
            f" <strong>An estimated {saved:,.2f} s was saved</strong> on {len(known):,} of them. "
            "The estimate sets their measured time against the time predicted for the drone."
        )
    if len(known) < len(remote):
        text += (
            f" For {len(remote) - len(known):,} there is no estimate: only adaptive predicts times."
        )
    return text + "</p>"


def _choices(decisions: list[Row], answered: list[Row]) -> str:
    if not answered:
        return ""
    figure, rows = _timeline(1), []
    for backend, own in _by(answered, "planned_by").items():
        times = [row["total_time"] for row in own]
        figure.axes[0].plot(
            _days(own), np.multiply(times, 1e3), ".", color=colour_of(backend), label=backend
        )
        chosen = sum(row["choice"] == backend for row in decisions)
        rows.append((backend, chosen, len(own), *map(_ms, np.percentile(times, [50, 99]))))
    figure.axes[0].set(ylabel="time (ms)", yscale="log")
    figure.axes[0].yaxis.set_major_formatter("{x:g}")
    figure.axes[0].yaxis.set_minor_formatter("")
    figure.legend(loc="outside right upper")
    heads = "Planned by", "Chosen", "Answered", "Median, ms", "p99, ms"
    return _table(heads, rows) + _image(figure, "Each request's time, by where it was planned")


def _links(links: list[Row]) -> Figure:
    labels = {
        "rtt_ms": "RTT (ms)",
        "loss_percent": "loss (%)",
        "speed_mbps": "Mbit/s",
        "mos": "MOS",
    }
    figure = _timeline(len(labels))
    for server, own in _by(links, "server").items():
        for axes, (key, label) in zip(figure.axes, labels.items(), strict=True):
            # RTT and speed are not known while the link is down.
            values = [
                r[key] if r["reachable"] or key in ("mos", "loss_percent") else None for r in own
            ]
            axes.plot(
                _days(own), np.array(values, float), ".-", color=colour_of(server), label=server
            )
            axes.set_ylabel(label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    return figure


def _predictions(answered: list[Row]) -> str:
    rows = [row for row in answered if row["predicted_time"] and row["actual_time"]]
    if not rows:
        return ""
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.subplots()
    for backend, own in _by(rows, "planned_by").items():
        times = 1e3 * np.array([(row["predicted_time"], row["actual_time"]) for row in own])
        axes.loglog(*times.T, ".", color=colour_of(backend), label=backend)
    axes.axline((1, 1), (10, 10), color="grey", linewidth=0.8)
    axes.set(xlabel="predicted (ms, an estimate)", ylabel="actual (ms, measured)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    axes.legend()
    error = np.median([abs(row["predicted_time"] / row["actual_time"] - 1) for row in rows])
    return f"<p>The median error is {error:.0%}.</p>" + _image(
        figure, "Predicted against actual time"
    )


def _paths(log: LogContents, answered: list[Row]) -> str:
    rows = [row for row in answered if row["on_newest_map"]][-_MAX_PATHS:]
    if log.newest_map is None or not rows:
        return ""
    paths = [(row["planned_by"], np.frombuffer(row["path"], "<f8").reshape(-1, 2)) for row in rows]
    picture = _image(paths_figure(log.newest_map, paths), "Paths on the map")
    return f"<p>The last {len(rows)} paths, on the newest map that was logged.</p>{picture}"


def _latest(decisions: list[Row]) -> str:
    heads = "UTC", "Policy", "Choice", "Planned by", "Measured, ms", "Predicted, ms", "Error"
    rows = (
        (
            _when(r["time"]),
            r["policy"],
            r["choice"],
            r["planned_by"],
            _ms(r["total_time"]),
            _ms(r["predicted_time"]),
            r["error_msg"],
        )
        for r in decisions[: -_MAX_ROWS - 1 : -1]
    )
    return _table(heads, rows) if decisions else ""
