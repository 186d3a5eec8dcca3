"""A ground station's mission, whichever file it came from. Commands are MAVLink's `MAV_CMD`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from offload_geo.geozones import GeoZone

WAYPOINT, LOITER, LOITER_TURNS, LOITER_TIME, RETURN, LAND, TAKEOFF = range(16, 23)
LOITER_TO_HEIGHT, VTOL_TAKEOFF, VTOL_LAND, JUMP, RALLY = 31, 84, 85, 177, 5100
TAKEOFFS, LANDINGS = (TAKEOFF, VTOL_TAKEOFF), (LAND, VTOL_LAND)
PLACES = WAYPOINT, LOITER, LOITER_TURNS, LOITER_TIME, LOITER_TO_HEIGHT
FENCES = range(5000, 5005)
# Those that do not change where a multicopter flies: waits, yaw, speed, cameras, gimbals, payloads.
HARMLESS = frozenset(
    (
        *(93, 112, 114, 115, 178, 181, 182, 183, 184, 189, 195, 196, 197, 198, 200, 201, 202, 203),
        *(204, 205, 206, 211, 212, 214, 216, 223, 530, 531, 532, 534, 600, 1000, 1001),
        *(2000, 2001, 2003, 2500, 2501, 3000, 42600),
    )
)
ABOVE_SEA, ABOVE_HOME, ABOVE_TERRAIN = (0, 5), (3, 6), (10, 11)  # each `MAV_FRAME`, and its _INT
_NAMES = {
    **dict.fromkeys(PLACES, "loiter"),
    **dict.fromkeys(TAKEOFFS, "take-off"),
    **dict.fromkeys(LANDINGS, "landing"),
    WAYPOINT: "waypoint",
    RETURN: "return to launch",
    JUMP: "jump",
}


class Item(NamedTuple):
    """One command. Its last three parameters are latitude, longitude and height."""

    command: int
    frame: int
    parameters: tuple[float, ...]  # seven; NaN leaves one to the autopilot
    number: int | None = None  # in its file; None for one that a repair has added
    continues: bool = True
    target: int | None = None  # the number that a jump leads to
    source: Any = None  # its JSON, in a .plan
    pattern: Any = None  # the JSON of the survey or scan that it is a part of

    @property
    def has_place(self) -> bool:
        """If not, it acts wherever the drone is."""
        place = self.parameters[4:6]
        return any(place) and all(map(math.isfinite, place))

    def __str__(self) -> str:
        pattern = self.pattern and self.pattern.get("complexItemType")
        kind = _NAMES.get(self.command, f"command {self.command}")
        kind = f"{kind} of a {pattern}" if pattern and self.command else pattern or kind
        return f"item {self.number} ({kind})" if self.number is not None else f"a new {kind}"


class Mission(NamedTuple):
    """Its items, and all that its file says besides."""

    items: Sequence[Item]
    home: Item | None = None
    fences: Sequence[GeoZone] = ()
    rally: Sequence[Item] = ()
    vehicle: str = ""  # what it is for, if that is known to be no multicopter
    document: Any = None  # the JSON of a .plan
