"""Finds the faults in a mission: each with its item, place and margin."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from grid_planner import Site
from grid_planner.sites.causes import place_of
from grid_planner.sites.margins import Breach, Margins
from offload_geo.missions import items as kinds
from offload_geo.missions.legs import Flight, Leg


class Kind(str, enum.Enum):
    """What is at fault."""

    LEG = "leg"  # waypoints can be put between its ends
    CORNER = "corner"
    ITEM = "item"
    UNJUDGED = "unjudged"


class Fault(NamedTuple):
    """One rule that one item breaks, or may."""

    kind: Kind
    item: int  # its index
    text: str
    breach: Breach | None = None
    leg: Leg | None = None


def faults_of(flight: Flight, margins: Margins) -> list[Fault]:
    """In the order of the items."""
    found = [
        Fault(Kind.UNJUDGED, index, f"{flight.items[index]} cannot be judged: {cause}")
        for index, cause in flight.unjudged.items()
    ]
    found += _of_legs(flight, margins)
    unsafe = {fault.item for fault in found} | {f.leg.origin for f in found if f.leg}
    for corner in (each for each in flight.corners() if each.item not in unsafe):
        for breach in margins.breaches(corner.points):
            text = f"{flight.items[corner.item]}: where the drone cuts its corner, it"
            found.append(Fault(Kind.CORNER, corner.item, _told(text, breach, margins.site), breach))
    return sorted({fault.text: fault for fault in found}.values(), key=lambda fault: fault.item)


def _of_legs(flight: Flight, margins: Margins) -> Iterator[Fault]:
    for leg in flight.legs:
        item, end = flight.items[leg.item], leg.points[-1:]
        breaches = list(margins.breaches(leg.points, is_on_pad=flight.is_on_pad(leg.points)))
        if breaches and item.command in kinds.PLACES and _is_at_item(flight, leg):
            for breach in margins.breaches(end, is_on_pad=flight.is_on_pad(end)):
                yield Fault(Kind.ITEM, leg.item, _told(f"{item}", breach, margins.site), breach)
        origin = flight.items[leg.origin] if leg.origin >= 0 else "home"
        what = f"{item}: " + ("its own flight" if leg.is_own else f"the leg from {origin}")
        for breach in breaches:
            text = _told(what, breach, margins.site)
            yield Fault(Kind.ITEM if leg.is_own else Kind.LEG, leg.item, text, breach, leg)


def _is_at_item(flight: Flight, leg: Leg) -> bool:
    is_level = np.isclose(leg.points[0, 2], leg.points[-1, 2])
    return not leg.is_own and not (
        is_level and flight.items[leg.item].command == kinds.LOITER_TO_HEIGHT
    )


def _told(what: str, breach: Breach, site: Site) -> str:
    is_near = max(map(abs, breach.point)) < 1e5
    place = f", at {place_of(site, breach.point)}" * is_near if is_near else ""
    if math.isinf(breach.margin):
        return f"{what} is outside the site, or too near where it has no data{place}"
    return f"{what} is {-breach.margin:.1f} m {breach.rule}{place}"
