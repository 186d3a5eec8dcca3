"""What the drone should do next, once everything that it depends on is known to be sound."""

from __future__ import annotations

import math
from typing import NamedTuple

from grid_planner import GoalBlocked, PlanningError, TimedOut
from grid_planner.trajectory.spline import COLUMNS
from offload_core.codes import InvalidRequest, VehicleFault
from offload_flight.follower import Vouch
from offload_flight.goal import State
from offload_flight.guidance import LEASH
from offload_flight.navigator import Navigator
from offload_flight.polyline import Point
from offload_flight.senses import Senses
from offload_flight.vehicles.vehicle import Manoeuvre, Phase, Rates, VehicleState

DWELLING = "dwelling at"
_DOWN, _LOW = 0.05, 0.6  # metres above the ground
_SINKING_SECONDS, _STILL = 2.0, 0.05  # and m/s


class Decision(NamedTuple):
    """A state and its reason. With no vouch, the drone stops."""

    state: State
    reason: str
    vouch: Vouch | None = None
    cause: PlanningError | None = None  # that the flight fails with, if this goes on too long


def decide(
    navigator: Navigator, senses: Senses, now: float, *, may_take_off: bool, lands: bool
) -> Decision:
    """Take off, fly, dwell, land or wait. Raises a `PlanningError` if the flight cannot go on."""
    itinerary, vehicle = navigator.itinerary, senses.vehicle
    if now < itinerary.dwell_until:
        return Decision(State.WAITING, f"{DWELLING} {itinerary.name(-1)}")
    if itinerary.finished and lands and not _has_landed(navigator, senses, now):
        return _land(navigator, senses)
    if itinerary.finished:
        place = f"{'landed ' * lands}at {itinerary.name(-1)}"
        return Decision(State.ARRIVED, itinerary.shortfall() or place)
    if vehicle.phase is Phase.ON_GROUND and not may_take_off:
        raise InvalidRequest("the drone is on the ground; send `navigate` a goal with take_off")

    name, hindrance = itinerary.name(), navigator.hindrance()
    if may_take_off and vehicle.phase in (Phase.ON_GROUND, Phase.TAKING_OFF):
        if top := navigator.take_off_point():
            vouch = _vouch_at(top, Manoeuvre.TAKE_OFF, senses)
            if vehicle.phase is Phase.TAKING_OFF and not vehicle.refusal:
                return Decision(State.FLYING, "taking off", vouch)
            return _waiting_for_autopilot("arm and take off", senses, vouch)
    elif navigator.tracker.has_way_ahead():
        if not vehicle.is_obeying or vehicle.phase is not Phase.AIRBORNE:
            vouch = _vouch_at(senses.fix.position, Manoeuvre.TAKE_CONTROL, senses)
            return _waiting_for_autopilot("hand over control", senses, vouch)
        if (rows := navigator.guidance.rows()) is None:
            reason = f"stopping, since it is too fast to turn for {name}"
            return Decision(State.WAITING, reason, cause=hindrance or TimedOut(reason))
        reason = f"to {name}" + (f", as far as it is clear: {hindrance}" if hindrance else "")
        if rows[0, 11] and not rows[:, 4:7].any():
            reason += "; turning on the spot"
        return Decision(State.FLYING, reason, _vouch(rows.tolist(), senses), hindrance)
    if hindrance is None:
        slow = TimedOut("the planner gave no path")
        return Decision(State.PLANNING, f"planning the way to {name}", cause=slow)
    return Decision(State.WAITING, f"cannot go on to {name}: {hindrance}", cause=hindrance)


def _has_landed(navigator: Navigator, senses: Senses, now: float) -> bool:
    """A drone on `cmd_vel` cannot tell, but it has once it is down, or low and sinks no more."""
    if senses.vehicle.has_autopilot:
        return senses.vehicle.phase is Phase.ON_GROUND
    fix = senses.fix
    height = fix.position[2] - navigator.heights.touchdown(
        senses.map.planner.validator, fix.position
    )
    is_held_up = now - navigator.itinerary.dwell_until > _SINKING_SECONDS and fix.speed < _STILL
    return height <= _DOWN or (height <= _LOW and is_held_up)


def handing_over(decision: Decision, vehicle: VehicleState) -> Decision:
    """What comes of a flight home that has failed."""
    reason = f"there is no safe way home: {decision.reason}; "
    if not vehicle.has_autopilot:
        return decision._replace(reason=reason + "the drone hovers, and its pilot must land it")
    release = Vouch(
        "", [[0.0] * len(COLUMNS)], Rates(0, 0, 0, 0), 0, Manoeuvre.RELEASE, vehicle.epoch
    )
    return decision._replace(
        reason=reason + "it is left to the autopilot's failsafe", vouch=release
    )


def _land(navigator: Navigator, senses: Senses) -> Decision:
    state, position = senses.map, senses.fix.position
    try:
        navigator.heights.check_way_down(state.planner.validator, state.validator, position)
    except GoalBlocked as blocked:
        return Decision(State.WAITING, f"cannot land: {blocked}", cause=blocked)
    pad = navigator.itinerary.waypoints[-1].position
    pad = pad if math.dist(pad[:2], position[:2]) <= senses.settings.max_deviation else position
    vouch = _vouch_at((*pad[:2], position[2]), Manoeuvre.LAND, senses)
    if senses.vehicle.phase is Phase.LANDING or not senses.vehicle.has_autopilot:
        return Decision(State.FLYING, "landing", vouch)
    return _waiting_for_autopilot("land", senses, vouch)


def _waiting_for_autopilot(task: str, senses: Senses, vouch: Vouch) -> Decision:
    """It is only a wait once the autopilot has refused."""
    if refusal := senses.vehicle.refusal:
        reason = f"the autopilot does not {task}: {refusal}"
        return Decision(State.WAITING, reason, vouch, VehicleFault(reason))
    reason = f"asking the autopilot to {task}"
    return Decision(State.FLYING, reason, vouch, VehicleFault(reason))


def _vouch(rows: list[list[float]], senses: Senses, manoeuvre: Manoeuvre = Manoeuvre.FLY) -> Vouch:
    limits = senses.settings
    rates = Rates(limits.speed, limits.climb_rate, limits.descent_rate, limits.yaw_rate)
    leash = LEASH * limits.max_deviation
    return Vouch(senses.map.frame, rows, rates, leash, manoeuvre, senses.vehicle.epoch)


def _vouch_at(point: Point, manoeuvre: Manoeuvre, senses: Senses) -> Vouch:
    return _vouch([[0.0, *point, *[0.0] * 6, senses.fix.yaw, 0.0]], senses, manoeuvre)
