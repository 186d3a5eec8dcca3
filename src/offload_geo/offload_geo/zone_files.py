"""Reads zones: GeoJSON, ED-269, ED-318, KML, KMZ, and the fence in a ground station's file."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from grid_planner import InvalidMap, Site
from grid_planner.files import read_at_most
from grid_planner.sites.zones import SKY, Level
from offload_geo.geozones import GeoZone, circle, ring_of

LARGEST_BYTES = 64 << 20
_UNITS = {"m": 1.0, "ft": 0.3048}
_ABOVE_GROUND = {"AGL": True, "SFC": True, "GND": True, "AMSL": False, "MSL": False}
_AROUND_ANY_SITE = 300_000.0  # metres
_FREE = "NO_RESTRICTION"
_FENCE_POLYGONS, _FENCE_CIRCLES = {5001: True, 5002: False}, {5003: True, 5004: False}
MALFORMED = ValueError, TypeError, AttributeError, IndexError, RecursionError, SyntaxError


def read_zones(file: Path) -> list[GeoZone]:
    """The restricted zones and fences in a file. Raises `InvalidMap` if any cannot be read."""
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                parts = [p for p in archive.infolist() if p.filename.lower().endswith(".kml")]
                if not parts or sum(part.file_size for part in parts) > LARGEST_BYTES:
                    raise ValueError(f"it holds no KML, or more than {LARGEST_BYTES >> 20} MB")
                return [zone for part in parts for zone in _kml(archive.read(part))]
        data = read_at_most(file, LARGEST_BYTES)
        if file.suffix.lower() == ".kml":
            return list(_kml(data))
        text = data.decode("utf-8-sig").lstrip()
        return list(_fence_items(text, file.stem)) if text.startswith("QGC WPL") else zones_in(text)
    except (*MALFORMED, zipfile.BadZipFile) as error:
        raise InvalidMap(f"{file}: {error}") from None


def zones_in(text: str) -> list[GeoZone]:
    """The zones in JSON text of any of those kinds. Raises `InvalidMap` if any cannot be read."""
    where = "the zones"
    try:
        if len(text) > LARGEST_BYTES:
            raise ValueError(f"they are past the limit of {LARGEST_BYTES >> 20} MB")
        content, zones = json.loads(text), list[GeoZone]()
        if "geoFence" in content:
            return list(plan_fence(content["geoFence"]))
        if not isinstance(content, list):
            system = str(content.get("crs", {}).get("properties", {}).get("name", "CRS84"))
            if not system.endswith(("CRS84", "4326", "4258")):
                raise ValueError(f"they are in {system}; save them in WGS 84, as GeoJSON has it")
            content = content.get("features", content.get("UASZoneList", [content]))
        for number, feature in enumerate(content):
            names = _names(feature) or (f"number {number}",)
            where = f"the zone {names[0]!r}"
            zones += _feature(feature, names)
        return zones
    except json.JSONDecodeError as error:
        raise InvalidMap(f"the zones are not valid JSON: {error}") from None
    except KeyError as error:
        raise InvalidMap(f"{where}: {error} is missing") from None
    except MALFORMED as error:
        raise InvalidMap(f"{where}: {error}") from None


def _names(feature: dict[str, Any]) -> tuple[str, ...]:
    fields = feature | (feature.get("properties") or {})
    fields = {key.lower(): value for key, value in fields.items()}
    name = fields.get("name")
    names = [each["text"] for each in name] if isinstance(name, list) else [name]
    found = (*names, fields.get("identifier"), fields.get("id"))
    return tuple(str(each) for each in found if each not in (None, ""))


def _feature(feature: dict[str, Any], names: tuple[str, ...]) -> Iterator[GeoZone]:
    properties, geometry = feature.get("properties") or {}, feature.get("geometry", feature)
    if _FREE in (feature.get("restriction"), properties.get("restriction"), properties.get("type")):
        return
    is_fence = properties.get("inclusion") is True
    if not isinstance(geometry, list):
        yield from _shapes(geometry, GeoZone(names, (), is_inclusion=is_fence), properties)
        return
    for volume in geometry:  # ED-269
        yield from _shapes(volume["horizontalProjection"], GeoZone(names, ()), volume)


def _shapes(shape: dict[str, Any], zone: GeoZone, limits: dict[str, Any]) -> Iterator[GeoZone]:
    if shape is None:
        raise ValueError("it has no geometry")
    kind, limits = shape["type"], shape.get("layer") or limits.get("layer") or limits
    if kind == "GeometryCollection":
        for each in shape["geometries"]:
            yield from _shapes(each, zone, limits)
        return
    unit = str(limits.get("uom") or limits.get("uomDimensions") or "m").lower()
    if unit not in _UNITS:
        raise ValueError(f"its heights are in {unit!r}, not m or ft")
    floor, ceiling = (_level(limits, side, _UNITS[unit]) for side in ("lower", "upper"))
    if floor.above_ground == ceiling.above_ground and floor.metres > ceiling.metres:
        raise ValueError("its lower limit is above its upper one")
    if kind in ("Polygon", "MultiPolygon"):
        listed = [shape["coordinates"]] if kind == "Polygon" else shape["coordinates"]
        polygons = [tuple(map(ring_of, rings)) for rings in listed]
    elif kind == "Circle":  # ED-269 gives its radius in the unit of its heights
        polygons = [(circle(shape["center"], float(shape["radius"]) * _UNITS[unit]),)]
    elif kind == "Point" and (radius := shape.get("extent", limits).get("radius")) is not None:
        polygons = [(circle(shape["coordinates"], float(radius)),)]
    else:
        raise ValueError(f"it is a {kind}, which has no area; give a polygon, or a radius")
    if not polygons or not all(polygons):
        raise ValueError("its polygon has no ring")
    for rings in polygons:
        yield zone._replace(rings=rings, floor=floor, ceiling=ceiling)


def _level(limits: dict[str, Any], side: str, unit: float) -> Level:
    value = limits.get(side, limits.get(f"{side}Limit"))
    if value in (None, ""):
        return Level(SKY * (side == "upper"))
    reference = str(
        limits.get(f"{side}Reference") or limits.get(f"{side}VerticalReference")
    ).upper()
    if reference not in _ABOVE_GROUND:
        raise ValueError(f"its {side} limit must be AGL or AMSL, not {reference}")
    if not math.isfinite(metres := float(value) * unit):
        raise ValueError(f"its {side} limit is {value}")
    return Level(min(max(metres, -SKY), SKY), _ABOVE_GROUND[reference])


def plan_fence(fence: dict[str, Any]) -> Iterator[GeoZone]:
    """QGroundControl's, whose points are latitude first. Its first version had one polygon."""
    shapes = [*fence.get("polygons", ()), *fence.get("circles", ())]
    shapes += [{"polygon": fence["polygon"], "inclusion": True}] if fence.get("polygon") else []
    for number, shape in enumerate(shapes):
        if "circle" in shape:
            ring = circle(shape["circle"]["center"][1::-1], shape["circle"]["radius"])
        else:
            ring = ring_of([point[1::-1] for point in shape["polygon"]])
        yield GeoZone((f"fence {number}",), (ring,), is_inclusion=bool(shape["inclusion"]))


def _fence_items(text: str, name: str) -> Iterator[GeoZone]:
    rows = [line.split() for line in text.splitlines()[1:]]
    items = [list(map(float, row)) for row in rows if row and not row[0].startswith("#")]
    return fence_zones([(item[3], item[4], item[8], item[9]) for item in items], name)


def fence_zones(items: Sequence[Sequence[float]], name: str) -> Iterator[GeoZone]:
    """The zones in rows of MAV_CMD, param1, latitude and longitude. Raises `ValueError`."""
    total = len(items)
    while items:
        number, (command, size, *_) = total - len(items), items[0]
        count = int(size) if command in _FENCE_POLYGONS else 1
        shape, items = items[:count], items[max(count, 1) :]
        names = (f"{name} item {number:g}",)
        if command in _FENCE_CIRCLES:
            ring = circle((shape[0][3], shape[0][2]), size)
            yield GeoZone(names, (ring,), is_inclusion=_FENCE_CIRCLES[int(command)])
        elif command in _FENCE_POLYGONS:
            if len(shape) != count or any(item[0] != command for item in shape):
                raise ValueError(f"the polygon at item {number:g} lacks some of its {count} points")
            ring = ring_of([(item[3], item[2]) for item in shape])
            yield GeoZone(names, (ring,), is_inclusion=_FENCE_POLYGONS[int(command)])


def autopilot_fence(site: Site, items: Sequence[Sequence[float]], ceiling: float) -> list[GeoZone]:
    """The zones of the fence that an autopilot holds, whose highest z is `ceiling`."""
    try:
        zones = list(fence_zones(items, "autopilot"))
    except ValueError as error:
        raise InvalidMap(f"the autopilot's fence cannot be used: {error}") from None
    if ceiling < math.inf:
        everywhere = circle(site.anchor[::-1], _AROUND_ANY_SITE)
        zones.append(GeoZone(("autopilot's ceiling",), (everywhere,), Level(ceiling, False)))
    return zones


def _kml(data: bytes) -> Iterator[GeoZone]:
    """A KML height is that of a drawing, not of a rule, so each polygon reaches to the sky."""
    root = ElementTree.fromstring(data)
    if root.find(".//{*}NetworkLink") is not None:
        raise ValueError("it links to other files, whose zones cannot be read; save them in it")
    for number, mark in enumerate(root.iterfind(".//{*}Placemark")):
        names = ((mark.findtext("{*}name") or "").strip() or f"number {number}",)
        polygons = mark.findall(".//{*}Polygon")
        lines = mark.findall(".//{*}LineString") + mark.findall("{*}LinearRing")
        for shape in polygons or lines:  # people also draw a zone as a path round it
            parts = sorted(shape, key=lambda part: not part.tag.endswith("outerBoundaryIs"))
            texts = (
                c.text or "" for part in parts for c in part.iter() if c.tag.endswith("coordinates")
            )
            points = (text.replace(", ", ",").split() for text in texts)
            if not (rings := tuple(ring_of([p.split(",") for p in ring]) for ring in points)):
                raise ValueError(f"the zone {names[0]!r} has no coordinates")
            yield GeoZone(names, rings)
