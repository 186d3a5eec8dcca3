"""Reads a mission's waypoints from CSV or YAML."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path
from typing import Any

import yaml

from offload_core.backend import MAX_WAYPOINTS
from offload_core.codes import InvalidRequest
from offload_tools.tables import read_table, read_text

_MAX_NESTING = 6
_MAX_EVENTS = 20 * MAX_WAYPOINTS  # keys, values and brackets


def read_waypoints(file: Path) -> list[tuple[float, ...]]:
    """The waypoints in a CSV or YAML file.

    In metres. CSV has the columns x, y and perhaps z. YAML is a list of those, perhaps under
    `waypoints:`, each as [x, y, z] or {x: …, y: …, z: …}.
    """
    if file.suffix.lower() in (".yaml", ".yml"):
        points = _read_yaml(file)
    else:
        rows = read_table(file, ("x", "y"), ("z",), most_rows=MAX_WAYPOINTS)
        points = [tuple(row.values()) for row in rows]
    if len({len(point) for point in points}) > 1:
        raise InvalidRequest(f"{file}: some waypoints have a z, and some have none")
    if not all(math.isfinite(value) for point in points for value in point):
        raise InvalidRequest(f"{file}: a waypoint is not a finite number")
    return points


def _read_yaml(file: Path) -> list[tuple[float, ...]]:
    text = read_text(file)
    try:
        _check_size(text)
        # Every scalar stays text until it is read as a number: YAML itself takes 010 for eight.
        content = yaml.load(text, yaml.CBaseLoader)
        listed = content.get("waypoints") if isinstance(content, dict) else content
        if not isinstance(listed, list):
            raise ValueError("expected a list of waypoints, perhaps under `waypoints:`")
        return [_point(each, index) for index, each in enumerate(listed)]
    except (yaml.YAMLError, ValueError) as error:
        raise InvalidRequest(f"{file}: {' '.join(str(error).split())}") from None


def _point(entry: Any, index: int) -> tuple[float, ...]:
    with contextlib.suppress(KeyError, TypeError, ValueError):
        if isinstance(entry, dict):
            named = {key.lower(): value for key, value in entry.items()}
            entry = [named[axis] for axis in "xyz"[: 2 + ("z" in named)]]
        if isinstance(entry, list) and len(entry) in (2, 3):
            return tuple(map(float, entry))
    raise ValueError(f"waypoint {index} must be two or three numbers, x, y and z")


def _check_size(text: str) -> None:
    depth = entries = 0
    for count, event in enumerate(yaml.parse(text, yaml.CBaseLoader)):
        opens = isinstance(event, yaml.CollectionStartEvent)
        depth += opens - isinstance(event, yaml.CollectionEndEvent)
        entries += opens or depth <= 1 or isinstance(event, yaml.AliasEvent)
        if depth > _MAX_NESTING or entries > MAX_WAYPOINTS + 100 or count > _MAX_EVENTS:
            raise yaml.YAMLError(
                f"it is past the limit of {MAX_WAYPOINTS:,} waypoints, nested {_MAX_NESTING} deep"
            )
