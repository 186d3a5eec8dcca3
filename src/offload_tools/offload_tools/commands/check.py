from __future__ import annotations

import argparse
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from grid_planner import PlannerSettings
from offload_geo.missions.checking import Fault
from offload_geo.missions.legs import WPNAV_RADIUS
from offload_geo.missions.repair import Inspector
from offload_tools import ground_stations
from offload_tools.flags import add_settings

_RULES = "clearance", "bare_clearance", "max_height", "zone_margin", "floor", "ceiling"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("map", metavar="SITE")
    parser.add_argument("mission", metavar="MISSION", type=Path, help="A .plan, or QGC WPL 110")
    parser.add_argument("--json", action="store_true", help="Print the faults as JSON")
    ground_stations.add_arguments(parser)
    add_settings(parser, PlannerSettings(), only=_RULES)


def run(arguments: argparse.Namespace) -> int:
    """List a mission's faults. The exit status is 1 if it has any."""
    inspector = ground_stations.inspector_for(arguments, arguments.mission)
    faults, count = inspector.faults(), len(inspector.mission.items)
    if arguments.json:
        print(json.dumps({"items": count, "faults": [_record(each, inspector) for each in faults]}))
    else:
        print(*(fault.text for fault in faults), sep="\n", end="\n" * bool(faults))
        verdict = f"{len(faults)} at fault" if faults else "every leg is safe"
        print(f"{count} items: {verdict}, with WPNAV_RADIUS up to {100 * WPNAV_RADIUS:g} cm")
    return int(bool(faults))


def _record(fault: Fault, inspector: Inspector) -> dict[str, Any]:
    number, breach = inspector.mission.items[fault.item].number, fault.breach
    record = {"item": number, "kind": fault.kind.value, "text": fault.text}
    if breach is None or math.isinf(breach.margin):
        return record | {"margin": None, "place": None}
    place = inspector.site.to_geographic(np.array([breach.point]))[0].tolist()
    return record | {"margin": breach.margin, "place": place}
