"""Writes a route for other programs to show: GeoJSON and KML, with heights above the sea."""

from __future__ import annotations

import json
from pathlib import Path

from grid_planner import InvalidSetting
from grid_planner.compiled import Array
from grid_planner.files import write_atomically

_KML = """<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://www.opengis.net/kml/2.2"><Placemark><name>route</name><LineString>
<altitudeMode>absolute</altitudeMode><coordinates>
{}
</coordinates></LineString></Placemark></kml>
"""


def export_route(geo_points: Array, file: Path) -> None:
    """Write rows of latitude, longitude and z, in the format that the file's name ends in."""
    points = [
        (round(east, 8), round(north, 8), round(z, 2)) for north, east, z in geo_points.tolist()
    ]
    line = {"type": "LineString", "coordinates": points}
    route = {"type": "Feature", "properties": {"name": "route"}, "geometry": line}
    texts = {
        ".geojson": json.dumps({"type": "FeatureCollection", "features": [route]}),
        ".kml": _KML.format("\n".join("{:.8f},{:.8f},{}".format(*point) for point in points)),
    }
    if file.suffix.lower() not in texts:
        raise InvalidSetting(f"{file}: --export writes {', '.join(texts)}, .plan and .waypoints")
    write_atomically(file, texts[file.suffix.lower()].encode(), private=False)
