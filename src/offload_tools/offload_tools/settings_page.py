"""Writes docs/settings.md from the settings' own declarations. Run it from the repository."""

from __future__ import annotations

from pathlib import Path

from cloud_bridge.settings import LinkSettings, ServerSettings
from grid_planner.settings import PlannerSettings, Settings
from map_monitor.settings import MapSettings, SensorSettings
from mos_monitor.settings import MeterSettings
from offload_flight.settings import AutopilotSettings, FlightSettings, PoseSettings
from offload_planner import settings

_GROUPS: dict[str, type[Settings]] = {
    "The search": PlannerSettings,
    "Servers and links": LinkSettings,
    "The link monitor": MeterSettings,
    "Deciding": settings.DecisionSettings,
    "Energy": settings.EnergySettings,
    "The map": MapSettings,
    "Sensors": SensorSettings,
    "The pose": PoseSettings,
    "Flight": FlightSettings,
    "The autopilot": AutopilotSettings,
    "Actions": settings.NodeSettings,
    "`offload serve`": ServerSettings,
}
_INTRODUCTION = """# Settings

A drone's setting is both a ROS parameter (`robot_radius`) and a flag (`--robot-radius`), and the
parameter wins. They are read at start-up, and an unknown or bad one stops it. `policy` and those
under [Flight](#flight) can also be set while it runs, on the node `offload_planner`. A list may be
written as one string, with commas between.
`python -m offload_tools.settings_page` writes this page.
"""


def page() -> str:
    """The Markdown of docs/settings.md."""
    lines = [_INTRODUCTION.rstrip()]
    for title, group in _GROUPS.items():
        lines += [
            "",
            f"## {title}",
            "",
            "| Name | Default | Meaning | Allowed |",
            "|---|---|---|---|",
        ]
        for name, _, default, description, allowed in group.declarations():
            shown = "" if default in ("", ()) else str(default).lower()
            lines.append(f"| `{name}` | {shown} | {description} | {allowed} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path("docs/settings.md").write_text(page())
