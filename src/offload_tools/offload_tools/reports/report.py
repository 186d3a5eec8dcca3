"""One self-contained HTML page of a decision log."""

from __future__ import annotations

import html

import numpy as np
from matplotlib import rc_context

from grid_planner.compiled import Array
from offload_core.backend import LOCAL
from offload_planner.decision import MISSION
from offload_tools.reports import charts
from offload_tools.reports.logged import LogContents
from offload_tools.reports.markup import folded, image, ms, paragraph, table, when
from offload_tools.reports.pictures import paths_figure

_MAX_ROWS, _MAX_FLIGHTS, _MAX_STATES = 30, 50, 200
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: #fff }
img { max-width: 100% } div { overflow-x: auto } table { border-collapse: collapse }
th, td { padding: .25rem .8rem; border-bottom: 1px solid #ddd; text-align: left }
"""


def page(log: LogContents) -> str:
    """The report's HTML."""
    decisions, answered = log.decisions, log.decisions[log.decisions["planned_by"] != ""]
    with rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}):
        sections = {
            "Flights": _flights(log.states),
            "Time saved": _time_saved(answered),
            "Choices": _choices(decisions, answered),
            "The link": _links(log.links),
            "Predicted against actual time": _predictions(answered),
            "Paths": _paths(log),
            "Latest requests": _latest(decisions),
        }
    nothing, times = paragraph("Nothing was logged for this."), decisions["time"]
    body = "".join(f"<h2>{name}</h2>{text or nothing}" for name, text in sections.items())
    span = f", from {when(times.min())} to {when(times.max())} UTC" if len(times) else ""
    title = html.escape(f"Offloading report: {log.drone}" if log.drone else "Offloading report")
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">'
        f"<style>{_STYLE}</style><h1>{title}</h1>"
        f"<p>{len(decisions):,} requests, of which {len(answered):,} got a path{span}."
        f"</p>{body}</html>"
    )


def _flights(states: Array) -> str:
    if not len(states):
        return ""
    flights = np.split(states, np.flatnonzero(np.diff(states["flight"])) + 1)
    shown = flights[: -_MAX_FLIGHTS - 1 : -1]
    count = paragraph(f"The last {len(shown)} of {len(flights):,}, the newest first.")
    return count + "".join(map(_flight, shown))


def _flight(states: Array) -> str:
    began, last = states["time"][0], states[-1]
    ending = f"{last['state']}: {last['reason']}"
    if last["state"] not in ("arrived", "failed", "idle"):
        ending = f"last {ending}; it was replaced, cut off, or is still under way"
    rows = [(f"{row['time'] - began:.1f}", row["state"], row["reason"]) for row in states]
    if (hidden := len(rows) - _MAX_STATES) > 0:
        rows[_MAX_STATES // 2 : -_MAX_STATES // 2] = [("", "", f"{hidden:,} more")]
    summary = f"{when(began)} UTC, {last['time'] - began:,.0f} s, {ending}"
    return folded(summary, table(("After, s", "State", "Reason"), rows))


def _waited(rows: Array) -> float:
    """The seconds in which any of those requests was under way."""
    rows = rows[np.argsort(rows["time"] - rows["total_time"])]
    covered = np.maximum.accumulate(np.append(-np.inf, rows["time"]))
    return float((covered[1:] - np.maximum(covered[:-1], rows["time"] - rows["total_time"])).sum())


def _time_saved(answered: Array) -> str:
    is_leg, is_remote = answered["policy"] == MISSION, answered["planned_by"] != LOCAL
    remote = answered[is_remote & ~is_leg]
    is_known = ~np.isnan(remote["predicted_local_time"])
    text = (
        f"The drone waited {_waited(answered):,.2f} s for paths (measured; requests that ran at "
        f"once count once). {len(remote):,} single requests were offloaded."
    )
    if is_known.any():
        saved = np.nansum(remote["predicted_local_time"] - remote["total_time"])
        text += (
            f" An estimated {saved:,.2f} s was saved on {is_known.sum():,} of them. "
            "The estimate sets their measured time against the time predicted for the drone."
        )
    if not is_known.all():
        policies = ", ".join(sorted(set(remote["policy"][~is_known])))
        text += (
            f" For {(~is_known).sum():,} there is no estimate, as they were sent by a policy or "
            f"action that predicts no times: {policies}."
        )
    if is_leg.any():
        text += (
            f" Missions took {_waited(answered[is_leg]):,.2f} s of that wait. Of their "
            f"{is_leg.sum():,} legs and other jobs, {(is_leg & is_remote).sum():,} were offloaded."
        )
    return paragraph(text)


def _choices(decisions: Array, answered: Array) -> str:
    if not len(answered):
        return ""
    rows = (
        (
            backend,
            (decisions["choice"] == backend).sum(),
            len(own),
            *map(ms, np.percentile(own["total_time"], [50, 99])),
        )
        for backend, own in charts.groups(answered, "planned_by")
    )
    chart = image(charts.times_figure(answered), "Each request's time, by where it was planned")
    return table(("Planned by", "Chosen", "Answered", "Median, ms", "p99, ms"), rows) + chart


def _links(links: Array) -> str:
    if not len(links):
        return ""
    chart = image(charts.links_figure(links), "RTT, loss, speed and MOS over time")
    if "sent" not in (links.dtype.names or ()):
        return chart
    rows = (
        (server, *(f"{np.nansum(own[way]) / 1e6:,.2f}" for way in ("sent", "received")))
        for server, own in charts.groups(links, "server")
    )
    note = paragraph("The data used: maps, requests and probes, with an allowance for headers.")
    return note + table(("Server", "Sent, MB", "Received, MB"), rows) + chart


def _predictions(answered: Array) -> str:
    rows = answered[(answered["predicted_time"] > 0) & (answered["actual_time"] > 0)]
    if not len(rows):
        return ""
    error = np.median(abs(rows["predicted_time"] / rows["actual_time"] - 1))
    chart = image(charts.predictions_figure(rows), "Predicted against actual time")
    return paragraph(f"The median error is {error:.0%}.") + chart


def _paths(log: LogContents) -> str:
    if log.newest_map is None or not log.paths:
        return ""
    picture = image(paths_figure(log.newest_map, log.paths), "Paths on the map")
    count = paragraph(f"The last {len(log.paths)} paths, on the newest map that was logged.")
    return count + picture


def _latest(decisions: Array) -> str:
    heads = "UTC", "Policy", "Choice", "Planned by", "Measured, ms", "Predicted, ms", "Error"
    rows = (
        (
            when(row["time"]),
            *(row[key] for key in ("policy", "choice", "planned_by")),
            *(ms(row[key]) for key in ("total_time", "predicted_time")),
            row["error_msg"],
        )
        for row in decisions[: -_MAX_ROWS - 1 : -1]
    )
    return table(heads, rows) if len(decisions) else ""
