"""Reads a mission's waypoints from CSV or YAML."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from offload_core.backend import MAX_WAYPOINTS
from offload_core.codes import InvalidRequest
from offload_flight.itinerary import LONGEST_DWELL
from offload_planner.missions.visits import Visit
from offload_tools.tables import Sheet, listed, read_sheet, read_text

_MAX_NESTING = 6
_MAX_EVENTS = 20 * MAX_WAYPOINTS  # keys, values and brackets
_ALIASES = {"lat": "latitude", "lon": "longitude", "lng": "longitude", "long": "longitude"}
_ALIASES |= {"alt": "altitude"}
_PLACES = ("x", "y"), ("latitude", "longitude")
_ANGLES = {"deg": math.pi / 180, "degrees": math.pi / 180, "°": math.pi / 180, "rad": 1.0}
_UNITS = {
    **dict.fromkeys(("x", "y", "z", "height", "altitude"), ("m",)),
    **dict.fromkeys(("latitude", "longitude", "heading"), ("deg", "degrees", "°")),
    **dict.fromkeys(("name", "altitudemode"), ()),
    "yaw": tuple(_ANGLES),
    "dwell": ("s", "sec", "seconds"),
}
_log = logging.getLogger(__name__)


class Waypoints(NamedTuple):
    """Each point is x, y and perhaps z; or latitude, longitude, and a height above `datum`."""

    visits: list[Visit]
    datum: Literal["ground", "sea"] | None


def read_waypoints(file: Path) -> Waypoints:
    """The waypoints in a CSV or YAML file. Raises `InvalidRequest`, naming every bad row."""
    if file.suffix.lower() in (".yaml", ".yml"):
        sheet = _read_yaml(file)
    else:
        sheet = read_sheet(file, _PLACES, _UNITS, _ALIASES, most_rows=MAX_WAYPOINTS)
    try:
        reader = _Rows(sheet)
    except ValueError as error:
        raise InvalidRequest(f"{file}: {error}") from None
    visits = [reader.visit(row, cells) for row, cells in sheet.rows.items()]
    if sheet.faults:
        raise InvalidRequest(f"{file}: {sheet.complaint()}")
    if len({len(visit.point) for visit in visits}) > 1:
        raise InvalidRequest(f"{file}: some waypoints have a z, and some have none")
    if unused := [head for head in sheet.units if head and head not in reader.used]:
        _log.warning("%s: these columns are not used: %s", file, listed(unused, ", "))
    return Waypoints(visits, reader.datum)


class _Rows:
    """Settles what a sheet's columns mean, and notes the faults in each row on it."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, heads = sheet, sheet.units.keys()
        self.datum: Literal["ground", "sea"] | None = None
        self._axes = ["x", "y", *{"z"} & heads]
        if heads >= set(_PLACES[1]) and not heads >= set(_PLACES[0]):
            self._axes = [*_PLACES[1], self._vertical()]
            self.datum = "sea" if "z" in self._axes else "ground"
        self._facing = "heading" if self.datum and "yaw" not in heads else "yaw"
        self._radians = _ANGLES.get(sheet.units.get(self._facing, "")) or self._bare_angle()
        self.used = {*self._axes, self._facing, "name", "dwell"}
        self.used |= {"altitudemode"} if "altitude" in self._axes else set()

    def visit(self, row: int, cells: dict[str, str]) -> Visit:
        sheet, yaw = self._sheet, None
        point = tuple(sheet.number(row, axis) for axis in self._axes if axis in cells)
        if self.datum and len(point) == 3 and (abs(point[0]) > 90 or abs(point[1]) > 180):
            sheet.fault(row, "latitude must be within ±90°, and longitude within ±180°")
        if len(point) < 2 + bool(self.datum) or not cells.keys() >= {*self._axes[:2]}:
            sheet.fault(row, f"it must have {', '.join(self._axes)}")
        if "altitude" in self._axes and cells.get("altitudemode") != "1":
            sheet.fault(row, "its altitude is above the take-off point, which the file lacks")
        if cells.get(self._facing):
            yaw = self._radians * sheet.number(row, self._facing)
            yaw = math.pi / 2 - yaw if self._facing == "heading" else yaw
        dwell = sheet.number(row, "dwell") if cells.get("dwell") else 0.0
        if dwell < 0 or dwell > LONGEST_DWELL:
            sheet.fault(row, f"dwell must be from 0 to {LONGEST_DWELL:g} s")
        return Visit(point, cells.get("name", ""), yaw, dwell, f"{sheet.row_word} {row}")

    def _vertical(self) -> str:
        """Litchi's `altitudemode` says what its `altitude` is above. A bare one could be any."""
        heads = self._sheet.units
        given = [*({"height", "z"} & heads.keys())] or ["altitude"] * ("altitudemode" in heads)
        if len(given) != 1:
            raise ValueError(
                "beside latitude and longitude, give one column of either `height`, above the "
                "ground, or `z`, above the sea"
            )
        return given[0]

    def _bare_angle(self) -> float:
        """Degrees, unless every yaw is within a turn of radians, and not all are whole."""
        texts = [cells.get("yaw", "") for cells in self._sheet.rows.values()]
        values = [value for text in texts if math.isfinite(value := self._sheet.value(text))]
        if all(abs(value) <= 6.3 for value in values) and any(value % 1 for value in values):
            _log.warning("yaw is taken to be in radians; name it `yaw (deg)` if it is not")
            return 1.0
        return _ANGLES["deg"]


def _read_yaml(file: Path) -> Sheet:
    text = read_text(file)
    try:
        _check_size(text)
        # Every scalar stays text until it is read as a number: YAML itself takes 010 for eight.
        content = yaml.load(text, yaml.CBaseLoader)
        entries = content.get("waypoints") if isinstance(content, dict) else content
        if not isinstance(entries, list):
            raise ValueError("expected a list of waypoints, perhaps under `waypoints:`")
        return Sheet.of_records(map(_record, entries), "waypoint", _UNITS, _ALIASES)
    except (yaml.YAMLError, ValueError) as error:
        raise InvalidRequest(f"{file}: {' '.join(str(error).split())}") from None


def _record(entry: Any) -> dict[str, str]:
    if isinstance(entry, list) and len(entry) <= 3:
        entry = dict(zip("xyz", entry, strict=False))
    pairs = entry.items() if isinstance(entry, dict) else ()
    return {key: value if isinstance(value, str) else "a list" for key, value in pairs}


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
