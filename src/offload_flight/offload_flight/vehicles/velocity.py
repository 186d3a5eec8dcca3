"""A drone that takes only a velocity and a yaw rate, so that we close its position loop."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from grid_planner.trajectory.limits import STILL
from grid_planner.trajectory.yaw import wrapped
from offload_flight.polyline import Point
from offload_flight.pose_track import as_measured
from offload_flight.settings import LAG_SECONDS
from offload_flight.vehicles.vehicle import LANDING_SPEED, Manoeuvre, Order, VehicleState

# These keep the loop stable when commands act half a second late, as on a starved computer or
# over a radio. At twice the pull, the drone then swings ever wider.
_PULL = 1.1  # m/s toward the setpoint, for each metre off it; likewise in radians
_DAMPING = 0.4  # of the error in velocity


class VelocityVehicle:
    """Hands each command to `send`. It cannot be armed, disarmed or taken over."""

    def __init__(self, send: Callable[[Point, float], object]) -> None:
        self._send = send

    def state(self) -> VehicleState:
        """It tells nothing, so it is taken to be in the air and to obey."""
        return VehicleState()

    def obey(self, order: Order) -> None:
        """Lead the setpoint's velocity by the drone's lag, and pull toward its motion."""
        manoeuvre, setpoint, fix, rates, _ = order
        if manoeuvre is Manoeuvre.LAND:
            setpoint = setpoint._replace(velocity=(0.0, 0.0, -min(LANDING_SPEED, rates.descent)))
        elif manoeuvre is not Manoeuvre.FLY:
            self.stop()
            return
        position, velocity, acceleration = np.array(setpoint[:3])
        pull = _PULL * (position - fix.position) + _DAMPING * (as_measured(setpoint) - fix.velocity)
        x, y, z = (velocity + LAG_SECONDS * acceleration + pull).tolist()
        # A limit that has just been lowered is braked down to.
        top, rise = max(rates.speed, math.hypot(*setpoint.velocity)), setpoint.velocity[2]
        z = min(max(z, min(-rates.descent, rise)), max(rates.climb, rise))
        scale = min(1.0, top / (math.hypot(x, y, z) or 1.0))
        turn = setpoint.yaw_rate + _PULL * wrapped((setpoint.yaw or 0.0) - fix.yaw)
        self._send((x * scale, y * scale, z * scale), min(max(turn, -rates.yaw), rates.yaw))

    def stop(self) -> None:
        """Send zeros. An autopilot behind `cmd_vel` would leave its offboard mode without them."""
        self._send(STILL, 0.0)

    close = stop
