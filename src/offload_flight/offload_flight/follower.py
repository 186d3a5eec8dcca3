"""Steers a vehicle along what the supervisor vouches for."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from grid_planner import Motion, PlanningError
from grid_planner.trajectory.limits import STILL
from grid_planner.trajectory.spline import motion_of
from offload_flight.pose_track import Fix
from offload_flight.vehicles.vehicle import Manoeuvre, Order, Rates, Vehicle

LEASE_SECONDS = 0.35  # for which a vouch holds
VOUCH_STEP = 0.05  # seconds between its setpoints
_PATIENCE = 2.0  # seconds
_SILENCE = "the supervisor has stopped vouching, or its clock is behind ours"


class Vouch(NamedTuple):
    """The next moments of a flight, just checked against the newest map, pose and sensor data."""

    frame: str
    setpoints: Sequence[Sequence[float]]  # rows of a trajectory's `COLUMNS`, `VOUCH_STEP` apart
    rates: Rates
    leash: float  # metres from its setpoint, beyond which the drone is stopped
    manoeuvre: Manoeuvre = Manoeuvre.FLY
    epoch: int = 0


class Follower:
    """Flies only what was last vouched for, and only for `LEASE_SECONDS`.

    It keeps no path of its own, so nothing is flown that a living supervisor is not watching.
    """

    def __init__(self, vehicle: Vehicle, fix: Callable[[str], Fix]) -> None:
        self._vehicle, self._fix = vehicle, fix
        self._lease: tuple[Vouch, float] | None = None  # and when it was made
        self._supervisor, self._heard, self._contested_until = 0, -math.inf, -math.inf

    def accept(self, vouch: Vouch | None, supervisor: int, now: float, age: float = 0.0) -> None:
        """Take a vouch that was made `age` seconds ago. While two supervisors speak, it holds."""
        if supervisor != self._supervisor and now - self._heard < LEASE_SECONDS:
            self._contested_until = now + LEASE_SECONDS
        is_sound = vouch is not None and len(vouch.setpoints) and _is_finite(vouch)
        self._supervisor, self._heard = supervisor, now
        self._lease = (vouch, now - max(age, 0.0)) if vouch and is_sound else None

    def is_supervised(self, now: float) -> bool:
        """Whether a supervisor has spoken lately, and so may be waiting for news of the vehicle."""
        return now - self._heard < _PATIENCE

    def steer(self, now: float) -> str:
        """Command the vehicle. Returns why it was stopped, if the supervisor did not ask for it."""
        order = None
        try:
            order = self._order(now)
        except PlanningError as error:
            return str(error)
        finally:
            if order is None:
                self._vehicle.stop()
            else:
                self._vehicle.obey(order)
        return ""

    def _order(self, now: float) -> Order | None:
        if (lease := self._lease) is None:
            return None
        vouch, age = lease[0], max(now - lease[1], 0.0)
        if now <= self._contested_until:
            raise PlanningError("two supervisors are flying this drone")
        if age >= LEASE_SECONDS - 1e-9:
            raise PlanningError(_SILENCE)
        if bool(vouch.epoch) != self._vehicle.state().has_autopilot:
            raise PlanningError("only one of the planner and the follower has `autopilot` set")
        if vouch.manoeuvre is Manoeuvre.RELEASE:  # which needs no pose
            return Order(vouch.manoeuvre, Motion(STILL), Fix(STILL), vouch.rates, vouch.epoch)
        index, share = divmod(age / VOUCH_STEP, 1)
        rows, last = vouch.setpoints, len(vouch.setpoints) - 1
        pairs = zip(rows[min(int(index), last)], rows[min(int(index) + 1, last)], strict=True)
        setpoint = motion_of([one + share * (other - one) for one, other in pairs])
        fix = self._fix(vouch.frame)
        apart = math.dist(fix.position, setpoint.position)
        if vouch.manoeuvre is Manoeuvre.FLY and apart > vouch.leash:
            raise PlanningError(f"the drone is {apart:.1f} m from its setpoint")
        return Order(vouch.manoeuvre, setpoint, fix, vouch.rates, vouch.epoch)


def _is_finite(vouch: Vouch) -> bool:
    return math.isfinite(sum(map(sum, vouch.setpoints)) + sum(vouch.rates) + vouch.leash)
