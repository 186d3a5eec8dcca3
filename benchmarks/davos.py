"""Flies an autopilot's simulator over the Davos terrain, round a zone.

Start it on the ground at 46.813209, 9.847958, 1,562 m. `guided` flies it by `offload drone`, with
the zone as the autopilot's own fence. `mission` repairs a straight mission, uploads it, and leaves
it to the autopilot. The simulator's true position is judged against the raster itself.
"""

from __future__ import annotations

import contextlib
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from offload_interfaces.msg import Waypoint
from pymavlink import mavwp
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from common import Report, parser

# isort: split
from offload_core.ros import messages
from offload_flight.mavlink.address import Address
from offload_flight.mavlink.firmware import PX4
from offload_flight.mavlink.link import Link
from offload_flight.mavlink.telemetry import Telemetry
from ros_support import Pilot
from sites import OFFLOAD, beneath
from support import eventually

HOME, GOAL = (46.813209, 9.847958), (46.8300, 9.8380)
LOCAL = pyproj.Proj(proj="aeqd", lat_0=HOME[0], lon_0=HOME[1], ellps="WGS84")
CENTRE, RADIUS = (46.8200, 9.8440), 150.0  # of the zone
HEIGHT, SPEED = 80.0, 8.0
_AUTO = {"ArduPilot": mavlink.COPTER_MODE_AUTO, "PX4": 0x4040000}


class Station(contextlib.ExitStack):
    """A ground station, on a link of its own. It keeps the simulator's true track."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self.link = self.enter_context(contextlib.closing(Link(Address.parse(url))))
        self.told, self.track = Telemetry(self.link, time.monotonic), []
        self._items: list[dict[str, Any]] = []
        self.link.listeners += [self.told.add, self._on_message]
        self.link.start()
        eventually(lambda: self.told.ask() or not self.told.fault(), 120)
        self.link.request("HIL_STATE_QUATERNION" if self.link.firmware is PX4 else "SIM_STATE", 10)

    def upload(self, kind: int, items: list[tuple[Any, ...]]) -> None:
        """Rows of frame, command and seven parameters."""
        names = "frame", "command", "param1", "param2", "param3", "param4", "x", "y", "z"
        self._items = [dict(zip(names, item, strict=True), mission_type=kind) for item in items]
        last = self.told["MISSION_ACK"]
        self.link.send("mission_count", count=len(items), mission_type=kind)
        eventually(lambda: self.told["MISSION_ACK"] is not last)
        assert self.told["MISSION_ACK"].type == mavlink.MAV_MISSION_ACCEPTED

    def _on_message(self, message: Any) -> None:
        kind = message.get_type()
        if kind in ("MISSION_REQUEST", "MISSION_REQUEST_INT"):
            item = dict(self._items[message.seq], seq=message.seq, current=0, autocontinue=1)
            self.link.send("mission_item_int", **item | {n: round(item[n] * 1e7) for n in "xy"})
        elif kind == "SIM_STATE":
            self.track.append((message.lat_int / 1e7, message.lon_int / 1e7, message.alt))
        elif kind == "HIL_STATE_QUATERNION":
            self.track.append((message.lat / 1e7, message.lon / 1e7, message.alt / 1e3))

    def has_arrived(self) -> bool:
        return bool(self.track) and math.dist(LOCAL(*self.track[-1][1::-1]), LOCAL(*GOAL[::-1])) < 3


def guided(station: Station, site: Path, url: str) -> None:
    fence = 0, mavlink.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION, RADIUS, 0, 0, 0, *CENTRE, 0
    station.upload(mavlink.MAV_MISSION_TYPE_FENCE, [fence])
    with contextlib.closing(Pilot()) as user:
        limits = "--speed", SPEED, "--acceleration", 2.5, "--takeoff-height", 3
        user.start("--map", site, "--autopilot", url, *limits, "--wait-timeout", 120)
        goal = Waypoint(pose=messages.pose_stamped((*GOAL[::-1], HEIGHT), "wgs84"))
        result = user.navigate(goal, take_off=True).result(900)
        assert not result.error_code, result.error_msg


def mission(station: Station, site: Path, _url: str) -> None:
    ground = float(beneath(site.with_suffix(".tif"), *GOAL[::-1]))
    rows = (0, 16, *HOME, 1562), (3, 22, *HOME, 60), (0, 16, *GOAL, ground + HEIGHT)
    lines = [
        f"{n} 0 {frame} {command} 0 0 0 0 {' '.join(map(str, place))} 1"
        for n, (frame, command, *place) in enumerate(rows)
    ]
    (straight := site.with_name("in.waypoints")).write_text("\n".join(["QGC WPL 110", *lines]))
    repaired, habits = (
        site.with_name("out.waypoints"),
        ["--height-first"] * (station.link.firmware is PX4),
    )
    repair = "plan", site, "--waypoints", straight, "--export", repaired, *habits
    subprocess.run([*OFFLOAD, *repair], check=True, stdout=sys.stderr)
    (loader := mavwp.MAVWPLoader()).load(str(repaired))
    fields = "frame", "command", "param1", "param2", "param3", "param4", "x", "y", "z"
    items = [tuple(getattr(item, name) for name in fields) for item in loader.wpoints]
    link, firmware = station.link, station.link.firmware
    station.upload(
        mavlink.MAV_MISSION_TYPE_MISSION, items[firmware is PX4 :]
    )  # it has no home item

    def has_started() -> bool:
        if not station.told.is_armed:
            link.command(mavlink.MAV_CMD_DO_SET_MODE, *firmware.mode_parameters(firmware.hold))
            link.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
        link.command(mavlink.MAV_CMD_MISSION_START)
        time.sleep(0.5)
        return (
            station.told.is_armed and station.told["HEARTBEAT"].custom_mode == _AUTO[firmware.name]
        )

    eventually(has_started, 120)
    eventually(station.has_arrived, 900)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("part", choices=("guided", "mission"))
    flags.add_argument("--autopilot", required=True, metavar="URL")
    flags.add_argument("--pilot", required=True, metavar="URL", help="A second link to it")
    arguments = flags.parse_args()
    with tempfile.TemporaryDirectory() as folder, Station(arguments.pilot) as station:
        site, zones = Path(folder, "davos.site"), Path(folder, "zones.json")
        (terrain := site.with_suffix(".tif")).symlink_to(
            arguments.data.absolute() / "geo/terrain/davosdorf.tif"
        )
        zone = {
            "geometry": {"type": "Point", "coordinates": CENTRE[::-1]},
            "properties": {"radius": RADIUS},
        }
        zones.write_text(json.dumps([zone] * (arguments.part == "mission")))
        build = "site", site, "--terrain", terrain, "--zones", zones, "--resolution", "5"
        subprocess.run([*OFFLOAD, *build], check=True, stdout=subprocess.DEVNULL)
        {"guided": guided, "mission": mission}[arguments.part](station, site, arguments.autopilot)
        latitude, longitude, z = np.array(station.track).T
        heights, places = (
            z - beneath(terrain, longitude, latitude),
            np.array(LOCAL(longitude, latitude)).T,
        )
        away = heights[np.hypot(*places.T) > 3]
        length = np.linalg.norm(np.diff(places, axis=0), axis=1).sum()
        gap = np.linalg.norm(places - LOCAL(*CENTRE[::-1]), axis=1).min() - RADIUS
        heads = "Autopilot", "Flown, m", "Climbed, m", "Lowest, m", "Highest, m", "From the zone, m"
        row = (
            station.link.firmware.name,
            length,
            z[-1] - z[0],
            f"{away.min():.1f}",
            f"{away.max():.1f}",
            gap,
        )
        miss = math.dist(places[-1], LOCAL(*GOAL[::-1]))
        Report(arguments.out, f"davos_{arguments.part}").table(
            (*heads, "From the goal, m"), [(*row, miss)]
        )


if __name__ == "__main__":
    main()
