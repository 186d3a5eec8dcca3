"""What the supervisor knows of the world at one tick."""

from __future__ import annotations

from typing import NamedTuple

from map_monitor.keeper import MapState
from offload_flight.polyline import Point
from offload_flight.pose_track import Fix
from offload_flight.settings import FlightSettings
from offload_flight.vehicles.vehicle import VehicleState


class Senses(NamedTuple):
    """What is known at one tick, and the settings that are in effect for it."""

    map: MapState
    fix: Fix
    vehicle: VehicleState
    settings: FlightSettings
    home: Point | None = None  # the point to hover at above it
