"""Places an autopilot on a site, by its latitude and longitude, and reads its fence."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from grid_planner.sites.geodesy import Anchor
from offload_core.transforms import point_of
from offload_flight.mavlink.downloads import Download
from offload_flight.mavlink.frames import LocalFrame
from offload_flight.mavlink.link import Link
from offload_flight.mavlink.telemetry import Telemetry
from offload_flight.polyline import Point
from offload_flight.vehicles.vehicle import Datum, Geography

_PLACE, _RATE = "GLOBAL_POSITION_INT", 5
_PAIRED, _STALE = 0.2, 2.5  # seconds
_SMOOTHING = 0.3  # of each correction
_SETTLING = 0.6  # seconds, in which the supervisor sees the position jump
_ASK_EVERY, _PARAMETERS_EVERY = 1.0, 5.0


class Georeference:
    """Keeps `frame`, which is the `fixed` one unless there is a `datum`.

    An autopilot's local metres are on a sphere, and up to 7 m out in a kilometre. So on a site the
    frame is tied anew to each latitude and longitude, and only spans the way to the setpoint.
    """

    def __init__(
        self, link: Link, told: Telemetry, fixed: LocalFrame, now: Callable[[], float]
    ) -> None:
        self._link, self._told, self._now = link, told, now
        self.frame = self._fixed = fixed
        self.datum: Datum | None = None
        self._tied = self._first_tied = self._asked = self._asked_parameters = -math.inf
        kinds = mavlink.MAV_MISSION_TYPE_FENCE, mavlink.MAV_MISSION_TYPE_RALLY
        self._lists = [Download(link, kind, now) for kind in kinds]

    def set_datum(self, datum: Datum | None) -> None:
        """Give positions on that site from now on; with None, in the fixed frame."""
        if datum != self.datum:
            self.datum, self._tied = datum, -math.inf
            self.frame = self.frame if datum else self._fixed
            self._told.note_reset("the autopilot has been placed on the map anew")

    def ask(self) -> None:
        """Now and then, ask for what a site needs."""
        if self.datum is None or (firmware := self._link.firmware) is None:
            return
        if self._told.age(_PLACE) > 3 / _RATE and self._now() - self._asked >= _ASK_EVERY:
            self._asked = self._now()
            self._link.request(_PLACE, _RATE)
        if self._now() - self._asked_parameters >= _PARAMETERS_EVERY:
            self._asked_parameters = self._now()
            for name in firmware.fence_parameters:
                self._link.request_parameter(name)
        busy = [each for each in self._lists if each.is_busy]
        for download in busy or self._lists:  # PX4 sends one list at a time
            download.ask()
            if download.is_busy:
                break

    def add(self, message: Any) -> None:
        """Take a message that the telemetry has just taken."""
        for download in self._lists:
            download.add(message)
        local = self._told["LOCAL_POSITION_NED"]
        if self.datum is None or message.get_type() != _PLACE or local is None:
            return
        late = (message.time_boot_ms - local.time_boot_ms) / 1e3
        if abs(late) <= _PAIRED and (message.lat or message.lon):
            then = np.add(self._told.position, late * np.array([local.vx, local.vy, local.vz]))
            self._tie(point_of(then), message.lat / 1e7, message.lon / 1e7, message.alt / 1e3)

    @property
    def is_placed(self) -> bool:
        """Whether `frame` gives positions on the map."""
        return self.datum is None or self._now() - self._tied <= _STALE

    def fault(self) -> str:
        """Why it cannot be flown on its site; empty if it can, or if there is none."""
        if self.datum is None:
            return ""
        if not self.is_placed:
            return "the autopilot gives no latitude and longitude, which a site needs"
        if any(each.items is None for each in self._lists):
            return "the autopilot has not given its fence and rally points"
        return "the autopilot is being placed" * (self._now() - self._first_tied < _SETTLING)

    def home(self) -> Point | None:
        """Its home on the map, if that is known."""
        if (home := self._told["HOME_POSITION"]) is None:
            return None
        if self.datum is None:
            return self.frame.to_map((home.x, home.y, home.z))
        return self._on_site(home.latitude / 1e7, home.longitude / 1e7, home.altitude / 1e3)

    def geography(self) -> Geography:
        """What the supervisor needs to know of it on a site."""
        if self.datum is None or not self.is_placed or self._link.firmware is None:
            return Geography(self.datum)
        told, place = self._told, self._told[_PLACE]
        rows = [
            (float(item.command), item.param1, item.x / 1e7, item.y / 1e7)
            for download in self._lists
            for item in download.items or ()
        ]
        radius, ceiling = self._link.firmware.fence_cylinder(told.parameters)
        if (home := told["HOME_POSITION"]) is None:
            ceiling = math.inf
        else:  # home shifts a little at each arming, which is no reason to plan again
            centre = round(home.latitude / 1e7, 5), round(home.longitude / 1e7, 5)
            circle = float(mavlink.MAV_CMD_NAV_FENCE_CIRCLE_INCLUSION), radius, *centre
            rows += [circle] * (radius < math.inf)
            ceiling += math.floor(home.altitude / 1e3 + self.datum.offset)
        standing = () if told.is_armed else (place.lat / 1e7, place.lon / 1e7, place.alt / 1e3)
        return Geography(self.datum, standing, tuple(rows), ceiling)

    def _on_site(self, latitude: float, longitude: float, altitude: float) -> Point:
        assert self.datum is not None
        x, y = Anchor(*self.datum[:2]).to_local(latitude, longitude)
        return float(x), float(y), altitude + self.datum.offset

    def _tie(self, local: Point, latitude: float, longitude: float, altitude: float) -> None:
        here = np.array(self._on_site(latitude, longitude, altitude))
        east = self._on_site(latitude, longitude + 1e-5, altitude) - here
        turned = self.frame._replace(yaw=math.atan2(east[1], east[0]))
        share = _SMOOTHING if self.is_placed else 1.0
        if not self.is_placed:
            self._first_tied = self._now()
        origin = point_of(turned.origin + share * (here - turned.to_map(local)))
        self.frame, self._tied = turned._replace(origin=origin), self._now()
