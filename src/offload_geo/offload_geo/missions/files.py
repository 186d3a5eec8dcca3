"""Reads and writes QGroundControl's `.plan`, and Mission Planner's `QGC WPL 110`."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from grid_planner import InvalidSetting
from grid_planner.files import read_at_most, write_atomically
from offload_geo.missions import items as kinds
from offload_geo.missions.items import Item, Mission
from offload_geo.zone_files import MALFORMED, fence_zones, plan_fence

SUFFIXES = ".plan", ".waypoints", ".txt", ".mission"
LARGEST_BYTES, MOST_ITEMS = 16 << 20, 20_000
HEADER = "QGC WPL"
_VEHICLES = {1: "a fixed wing", 10: "a rover", 11: "a boat", 12: "a submarine"}
_VEHICLES |= dict.fromkeys(range(19, 26), "a VTOL")
_QUADROTOR, _YAW = 2, 3
_DISPLAYED = {0: 2, 3: 1}  # QGroundControl's AltitudeMode for a frame


def read_mission(file: Path) -> Mission:
    """The mission, fence or rally points in a file. Raises `InvalidSetting`, with the cause."""
    try:
        text = read_at_most(file, LARGEST_BYTES).decode("utf-8-sig").lstrip()
        if not text.startswith((HEADER, "{")):
            raise ValueError(f"it is neither QGroundControl's JSON nor `{HEADER} 110`")
        mission = _of_rows(text, file.stem) if text[0] != "{" else _of_plan(json.loads(text))
        if len(mission.items) > MOST_ITEMS:
            raise ValueError(f"it is past the limit of {MOST_ITEMS:,} items")
    except KeyError as error:
        raise InvalidSetting(f"{file}: {error} is missing") from None
    except (*MALFORMED, OverflowError) as error:
        raise InvalidSetting(f"{file}: {error}") from None
    is_vtol = any(item.command in (kinds.VTOL_TAKEOFF, kinds.VTOL_LAND) for item in mission.items)
    return mission._replace(vehicle=mission.vehicle or "a VTOL" * is_vtol)


def write_mission(mission: Mission, file: Path) -> None:
    """Write it in the format that the file's name ends in. Rows hold no fence or rally point."""
    if file.suffix.lower() not in SUFFIXES:
        raise InvalidSetting(f"{file}: a mission is written as {', '.join(SUFFIXES)}")
    is_plan = file.suffix.lower() == ".plan"
    text = json.dumps(_as_plan(mission), indent=4) if is_plan else "\n".join(_as_rows(mission))
    write_atomically(file, f"{text}\n".encode(), private=False)


def _of_rows(text: str, name: str) -> Mission:
    (header, *lines), rows = text.splitlines(), list[Item]()
    if header.split()[2:3] != ["110"]:
        raise ValueError(f"only `{HEADER} 110` can be read, not {header[:20]!r}")
    for line_number, line in enumerate(lines, 2):
        if not (cells := line.split()) or cells[0].startswith("#"):
            continue
        try:  # some locales write decimal commas
            number, _, frame, command, *values, continues = (
                float(cell.replace(",", ".")) for cell in cells
            )
            if len(values) != 7 or number != len(rows):
                raise ValueError
            target = int(values[0]) if command == kinds.JUMP else None
            rows.append(
                Item(int(command), int(frame), tuple(values), len(rows), bool(continues), target)
            )
        except ValueError:
            raise ValueError(
                f"line {line_number} must be 12 numbers, of which the first is {len(rows)}"
            ) from None
    fence = [(r.command, r.parameters[0], *r.parameters[4:6]) for r in rows if _is_fence(r)]
    rally = [row for row in rows if row.command == kinds.RALLY]
    items = [row for row in rows if row.command != kinds.RALLY and not _is_fence(row)]
    home = items.pop(0) if items and items[0].command == kinds.WAYPOINT else None
    return Mission(items, home, list(fence_zones(fence, name)), rally)


def _is_fence(item: Item) -> bool:
    return item.command in kinds.FENCES


def _of_plan(document: dict[str, Any]) -> Mission:
    plan, items = document["mission"], list[Item]()
    for entry in plan["items"]:
        parts = entry.get("TransectStyleComplexItem", {}).get("Items")
        if entry["type"] == "SimpleItem":
            items.append(_of_entry(entry, len(items) + 1))
        elif entry["type"] != "ComplexItem":
            raise ValueError(f"item {len(items) + 1} has the unknown type {entry['type']!r}"[:200])
        elif parts:
            first = len(items) + 1
            items += [_of_entry(each, n, entry) for n, each in enumerate(parts, first)]
        else:  # the ground station works its waypoints out anew, so the file has none
            items.append(Item(0, 2, (math.nan,) * 7, len(items) + 1, pattern=entry))
    numbers = {item.source.get("doJumpId"): item.number for item in items if item.source}
    items = [
        item._replace(target=numbers.get(item.parameters[0], -1))
        if item.command == kinds.JUMP
        else item
        for item in items
    ]
    home = plan.get("plannedHomePosition")
    rally = document.get("rallyPoints", {}).get("points", ())
    return Mission(
        items,
        home and Item(kinds.WAYPOINT, 0, _numbers([0] * 4 + home), 0),
        list(plan_fence(document.get("geoFence", {}))),
        [Item(kinds.RALLY, 3, _numbers([0] * 4 + point)) for point in rally],
        _VEHICLES.get(plan.get("vehicleType"), ""),
        document,
    )


def _of_entry(entry: dict[str, Any], number: int, pattern: Any = None) -> Item:
    parameters = _numbers([*entry["params"], *entry.get("coordinate", ())])
    terms = number, bool(entry.get("autoContinue", True)), None, entry, pattern
    return Item(int(entry["command"]), int(entry["frame"]), parameters, *terms)


def _numbers(values: Sequence[Any]) -> tuple[float, ...]:
    if len(values) != 7:
        raise ValueError(f"an item or a place has too few or too many numbers: {values}"[:200])
    return tuple(math.nan if value is None else float(value) for value in values)


def _renumbered(items: Sequence[Item]) -> Iterator[tuple[int, Item]]:
    numbers = {item.number: number for number, item in enumerate(items, 1)}
    for number, item in enumerate(items, 1):
        if item.command == kinds.JUMP:
            item = item._replace(parameters=(numbers[item.target], *item.parameters[1:]))
        yield number, item


def _as_rows(mission: Mission) -> Iterator[str]:
    assert mission.home is not None
    yield f"{HEADER} 110"
    for number, item in ((0, mission.home), *_renumbered(mission.items)):
        # ArduPilot refuses NaN in all but a yaw, for which PX4 would take 0 to mean north.
        values = (
            0.0 if math.isnan(value) and not (index == _YAW and item.command < 100) else value
            for index, value in enumerate(item.parameters)
        )
        cells = number, int(not number), item.frame, item.command
        yield "\t".join([*map(str, cells), *map("{:.12g}".format, values), f"{item.continues:d}"])


def _as_plan(mission: Mission) -> dict[str, Any]:
    """A survey stays one item, unless a repair has had to go between its waypoints."""
    assert mission.home is not None
    entries: list[dict[str, Any]] = []
    for _, group in itertools.groupby(_renumbered(mission.items), lambda each: id(each[1].pattern)):
        numbered = list(group)
        parts, pattern = [_as_entry(*each) for each in numbered], numbered[0][1].pattern
        transects = pattern and pattern["TransectStyleComplexItem"]
        if transects and len(transects["Items"]) == len(parts):
            parts = [pattern | {"TransectStyleComplexItem": transects | {"Items": parts}}]
        entries += parts
    document = mission.document or {
        "fileType": "Plan",
        "groundStation": "offload-planner",
        "version": 1,
        "mission": {"firmwareType": 0, "vehicleType": _QUADROTOR, "version": 2},
        "geoFence": {
            "circles": [],
            "polygons": [_as_polygon(z) for z in mission.fences],
            "version": 2,
        },
        "rallyPoints": {"points": [each.parameters[4:] for each in mission.rally], "version": 2},
    }
    route = {"items": entries, "plannedHomePosition": mission.home.parameters[4:]}
    return document | {"mission": document["mission"] | route}


def _as_polygon(fence: Any) -> dict[str, Any]:
    corners = fence.rings[0][:-1, ::-1].tolist()
    return {"inclusion": fence.is_inclusion, "polygon": corners, "version": 1}


def _as_entry(number: int, item: Item) -> dict[str, Any]:
    values = [None if math.isnan(value) else value for value in item.parameters]
    entry = item.source or {"autoContinue": item.continues, "type": "SimpleItem"}
    if not item.source and item.command < 100 and item.frame in _DISPLAYED:
        entry["AltitudeMode"], entry["Altitude"] = _DISPLAYED[item.frame], values[6]
        entry["AMSLAltAboveTerrain"] = None
    values = values[:4] if "coordinate" in entry else values
    return entry | {
        "command": item.command,
        "frame": item.frame,
        "params": values,
        "doJumpId": number,
    }
