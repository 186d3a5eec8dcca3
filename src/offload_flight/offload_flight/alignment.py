"""Tells an autopilot's link which site it is on, and by how much its altitude is out."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable

from grid_planner import Grid, PlanningError, Site
from grid_planner.sites.validator import SiteValidator
from map_monitor.keeper import MapKeeper
from offload_core.codes import InvalidRequest, VehicleFault
from offload_flight.settings import FlightSettings
from offload_flight.vehicles.vehicle import Datum, Geography, VehicleState

MOST_CORRECTED = 5.0  # metres
_WORTH_CORRECTING = 0.3  # metres, by which a barometer has drifted
_UNSET = FlightSettings().altitude_offset
_PLACING = "the autopilot is being placed on the map"
_ADVICE = "set altitude_offset to the metres that must be added to its altitude"


def altitude_offset(site: SiteValidator, told: Geography, settings: FlightSettings) -> float:
    """The metres from an autopilot's altitude to a site's z. Raises if that cannot be known."""
    if settings.altitude_offset != _UNSET:
        return settings.altitude_offset
    if not told.standing:
        if told.datum and told.datum.is_known and told.datum[:2] == site.grid.anchor:
            return told.datum.offset
        raise InvalidRequest(
            "the autopilot was armed before its altitude could be compared with the site's "
            f"surface; {_ADVICE}"
        )
    latitude, longitude, altitude = told.standing
    point = site.grid.from_geographic(latitude, longitude)
    if math.isnan(point[2]):
        raise InvalidRequest(
            f"the drone stands at ({latitude:.6f}, {longitude:.6f}), where the site has no data"
        )
    if abs(offset := site.surface_at(point) - altitude) > MOST_CORRECTED:
        raise InvalidRequest(
            f"the autopilot's altitude is {altitude:.1f} m, but the site's surface there is at "
            f"{altitude + offset:.1f} m, and at most {MOST_CORRECTED:g} m is corrected; {_ADVICE}"
        )
    return offset


def check_placed(grid: Grid, vehicle: VehicleState, settings: FlightSettings) -> None:
    """Raise `VehicleFault` unless a vehicle is fit, and gives its positions on that very map."""
    datum, anchor = vehicle.geography.datum, grid.anchor if isinstance(grid, Site) else None
    is_given = not datum or settings.altitude_offset in (_UNSET, datum.offset)
    if vehicle.fault or (
        vehicle.has_autopilot and not (is_given and (datum and datum[:2]) == anchor)
    ):
        raise VehicleFault(vehicle.fault or _PLACING)


class Alignment:
    """Follows a vehicle's reports: it sends the link its `Datum`, and lays its fence on the map."""

    def __init__(self, maps: MapKeeper, send: Callable[[Datum | None], object]) -> None:
        self._maps, self._send = maps, send
        self._fence: object = Geography()[2:]

    def check(
        self, state: VehicleState, settings: FlightSettings, *, is_flying: bool
    ) -> VehicleState:
        """That state, with a fault until its positions are on the present map."""
        told = state.geography
        if told[2:] != self._fence and not state.fault:
            self._fence = told[2:]
            self._maps.set_fence(told.stored, told.ceiling)
        try:
            validator = self._maps.latest().validator
        except PlanningError:
            return state
        wanted = None
        if isinstance(validator, SiteValidator):
            wanted = Datum(*validator.grid.anchor)
            with contextlib.suppress(InvalidRequest):  # a goal is refused with it
                kept = told._replace(standing=()) if is_flying else told
                offset = altitude_offset(validator, kept, settings)
                wanted = Datum(*validator.grid.anchor, offset, is_known=True)
        is_measured = settings.altitude_offset == _UNSET
        if _is_alike(wanted, told.datum, _WORTH_CORRECTING * is_measured):
            return state
        self._send(wanted)
        return state._replace(fault=state.fault or _PLACING)


def _is_alike(one: Datum | None, other: Datum | None, metres: float) -> bool:
    if one is None or other is None:
        return one is other
    return one._replace(offset=other.offset) == other and abs(one.offset - other.offset) <= metres
