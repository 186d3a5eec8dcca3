"""The one owner of the active goal. The drone moves only while it vouches for what lies ahead.

It is always in one `State`, with a reason. Every tick works the state out afresh, in the order of
`Supervisor._decide`, and each vouch is made anew. So there is no way to keep moving by
staying in a state: anything that goes wrong, or never runs, is a stop.
"""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from grid_planner import Cancelled, PlanningError, TimedOut
from map_monitor.keeper import MapKeeper, MapState
from map_monitor.sensors import Sensors
from offload_core.cancellation import Cancellation
from offload_core.clock import Clock
from offload_core.codes import InvalidRequest, NoPose, VehicleFault, WrongFrame, as_planning_error
from offload_flight.course_tracker import STANDOFF
from offload_flight.decision import Decision, decide
from offload_flight.follower import Vouch
from offload_flight.goal import Ending, Goal, Plan, State, Status, Waypoint
from offload_flight.legs import LegPlanner
from offload_flight.navigator import LeadIn, Navigator, Senses
from offload_flight.pose_track import Fix
from offload_flight.replanner import Replanner
from offload_flight.setpoint import Setpoint
from offload_flight.settings import FlightSettings
from offload_flight.vehicles.vehicle import Manoeuvre, Phase, VehicleState

PERIOD = 0.05  # seconds between ticks
_HEADWAY = 0.1  # metres that count as moving
_STILL_SECONDS = 2.0  # without headway, after which the reason says so
_STILL = 0.05  # m/s
_LEAST_PATIENCE = 10.0  # seconds for a drone that is told to move, and does not
_JUMPED = "the drone's position has jumped by more than pose_jump, as when an estimator resets"
_log = logging.getLogger(__name__)


class World(NamedTuple):
    """All that the supervisor knows. Each part raises a `PlanningError` when it does not know."""

    clock: Clock
    maps: MapKeeper
    sensors: Sensors
    fix: Callable[[str], Fix]  # in that frame
    plan_leg: LegPlanner
    vehicle: Callable[[], VehicleState] = VehicleState  # it never raises, but may have a fault


class Outputs(Protocol):
    """Where the supervisor's decisions go. It calls these from one thread at a time."""

    def vouch(self, vouch: Vouch | None) -> None:
        """What may be flown; None is stop."""

    def track(self, setpoint: Setpoint | None, frame: str) -> None:
        """The setpoint, whose trajectory has only changed if it is another."""

    def report(self, status: Status, plan: Callable[[], Plan | None], revision: object) -> None:
        """The state, and the path, which has only changed if `revision` has."""

    def reached(self, waypoint: Waypoint, frame: str) -> None:
        """The drone has just come to a waypoint."""


@dataclass(eq=False)
class _Flight:
    goal: Goal
    cancel: Cancellation
    replanner: Replanner
    lead_in: LeadIn | None
    held_since: float
    moved_at: float
    ended: Future[Ending] = field(default_factory=Future)
    navigator: Navigator | None = None
    flown: float = 0.0  # at `moved_at`
    pause: str = ""  # why it is paused, if it is
    # The counts that the user has consented to fly on from, by this goal or by `resume`.
    takeovers: int | None = None
    resets: tuple[int, int] | None = None
    has_flown: bool = False
    height: float = 0.0

    def headway(self) -> float:
        """A figure that changes as long as the drone gets on: it flies, turns or comes down."""
        if (navigator := self.navigator) is None:
            return 0.0
        descent = -self.height * navigator.itinerary.finished
        return navigator.tracker.flown + navigator.guidance.turned + descent


class Supervisor:
    """A state machine that `tick` drives, every `PERIOD` and whenever it calls `wake`.

    Every method may be called from any thread, and none waits for the planner.
    """

    def __init__(
        self, world: World, settings: FlightSettings, outputs: Outputs, wake: Callable[[], object]
    ) -> None:
        self._world, self._outputs, self._wake = world, outputs, wake
        self.settings = settings  # they may be replaced at any time
        self._lock = threading.RLock()
        self._flight: _Flight | None = None
        self._last_fault, self._flying_since = "", -math.inf
        self.status = Status(State.IDLE, "there is no goal")
        self.is_stalled = False  # it is told to fly, and does not

    def start(self, goal: Goal, cancel: Cancellation | None = None) -> Future[Ending]:
        """Make this the active goal, in place of any other. The future ends with the flight.

        Setting `cancel` stops the drone, and the end of the flight sets it.
        """
        with self._lock:
            now, lead_in = self._world.clock.now(), None
            if (last := self._flight) is not None:
                if self.status.state is State.FLYING and last.navigator is not None:
                    lead_in = last.navigator.lead_in()
                self._release(last, Cancelled("a newer goal took its place"))
            replanner = Replanner(self._world.plan_leg, self._wake)
            flight = self._flight = _Flight(
                goal, cancel or Cancellation(), replanner, lead_in, now, now
            )
        flight.cancel.on_set(lambda: self._stop(flight, "the goal was cancelled"))
        if goal.planned is not None:
            goal.planned.add_done_callback(lambda _: self._wake())
        self._wake()
        return flight.ended

    def pause(self) -> bool:
        """Stop the drone, and keep the goal until `resume`. False if there is no flight."""
        return self._set_paused(True)

    def resume(self) -> bool:
        """Go on after a `pause`, a takeover or an estimator reset. False if there is no flight."""
        return self._set_paused(False)

    def stop(self, reason: str = "the flight was stopped") -> bool:
        """Stop the drone, and drop the goal. False if there is no flight."""
        return self._stop(self._flight, reason)

    def tick(self) -> bool:
        """Look at everything anew, and say what the drone may do. False if there is no flight."""
        with self._lock:
            if (flight := self._flight) is None:
                return False
            now = self._world.clock.now()
            try:
                decision = self._decide(flight, now)
            except PlanningError as error:
                decision = Decision(State.FAILED, str(error), cause=error)
            except Exception as error:
                decision = self._after_fault(error)
            self._act(flight, self._with_timeouts(flight, decision, now))
            return self._flight is not None

    def _decide(self, flight: _Flight, now: float) -> Decision:
        """Raises a `PlanningError` if the goal can never be flown."""
        planned = flight.goal.planned
        if planned and planned.done() and (error := planned.exception()):
            raise as_planning_error(error)
        vehicle = self._world.vehicle()
        if flight.takeovers is None and vehicle.takeovers:
            flight.takeovers = vehicle.takeovers
        if flight.takeovers not in (None, vehicle.takeovers):
            flight.pause, flight.lead_in = f"{vehicle.takeover}; paused until `resume`", None
        if flight.pause:
            return Decision(State.PAUSED, flight.pause)
        if flight.goal.land and not vehicle.has_autopilot:
            raise InvalidRequest("land needs an autopilot, since `cmd_vel` cannot land a drone")
        if planned and not planned.done() and not (flight.navigator or flight.lead_in):
            return Decision(State.PLANNING, "planning the whole route")
        try:
            state = self._world.maps.latest()
            frame = flight.navigator.frame if flight.navigator else state.frame
            senses = self._sense(flight, state, vehicle) if frame == state.frame else None
        except PlanningError as unknown:
            flight.lead_in = None
            return Decision(State.WAITING, str(unknown), cause=unknown)
        if senses is None:
            raise WrongFrame(f"the map's frame changed from {frame!r} to {state.frame!r}")
        navigator = flight.navigator = flight.navigator or self._begin(flight, senses)
        if not navigator.itinerary.finished:
            for waypoint in navigator.update(senses, now):
                self._outputs.reached(waypoint, frame)
        flight.has_flown |= vehicle.phase is Phase.AIRBORNE
        flight.height = senses.fix.position[2]
        may_take_off = flight.goal.take_off and not flight.has_flown
        return decide(navigator, senses, now, may_take_off=may_take_off, lands=flight.goal.land)

    def _sense(self, flight: _Flight, state: MapState, vehicle: VehicleState) -> Senses:
        """What is known. Raises unless the vehicle, its position and the sensors can be trusted."""
        if vehicle.fault:
            raise VehicleFault(vehicle.fault)
        fix, sensors = self._world.fix(state.frame), self._world.sensors
        flight.resets = flight.resets or (fix.resets, vehicle.resets)
        if flight.resets != (fix.resets, vehicle.resets):
            cause = _JUMPED if flight.resets[1] == vehicle.resets else vehicle.reset
            raise NoPose(f"{cause}; call `resume` if the drone's position is right now")
        sensors.check()
        sight = max(sensors.reach() - state.planner.settings.robot_radius - STANDOFF, STANDOFF)
        settings = self.settings.in_effect(has_autopilot=vehicle.has_autopilot, sight=sight)
        return Senses(state, fix, vehicle, settings)

    def _begin(self, flight: _Flight, senses: Senses) -> Navigator:
        lead_in = flight.lead_in
        lead_in = lead_in if lead_in and lead_in.frame == senses.map.frame else None
        return Navigator(flight.goal, senses, lead_in, self._world.sensors, flight.replanner)

    def _after_fault(self, error: Exception) -> Decision:
        if repr(error) != self._last_fault:
            self._last_fault = repr(error)
            _log.exception("The flight could not be checked, so the drone holds")
        reason = f"the flight could not be checked: {error!r}"
        return Decision(State.WAITING, reason, cause=PlanningError(repr(error)))

    def _with_timeouts(self, flight: _Flight, decision: Decision, now: float) -> Decision:
        """No wait lasts for ever, nor does flying that gets nowhere."""
        state, reason, vouch, cause = decision
        flown, is_steered = flight.headway(), vouch is None or vouch.manoeuvre is Manoeuvre.FLY
        is_untimed = cause is None and state is not State.FLYING
        if is_untimed or abs(flown - flight.flown) >= _HEADWAY:
            flight.flown, flight.moved_at = flown, now
        if is_untimed or state is State.FLYING:
            flight.held_since = now
        if state is State.FLYING and self.status.state is not State.FLYING:
            self._flying_since = now
        limit, still = self.settings.wait_timeout, now - flight.moved_at
        patience = _STILL_SECONDS + _HEADWAY / self.settings.speed
        idling = min(still, now - self._flying_since)
        self.is_stalled = state is State.FLYING and is_steered and idling > patience
        self.is_stalled &= not flight.navigator or flight.navigator.tracker.fix.speed < _STILL
        if self.is_stalled:
            reason += "; but the drone is not moving. Is the follower running, and obeyed?"
        if state is not State.FAILED and (
            now - flight.held_since > limit or still > limit + _LEAST_PATIENCE
        ):
            reason = f"gave up after wait_timeout ({limit:g} s): {reason}"
            return Decision(State.FAILED, reason, cause=type(cause or TimedOut())(reason))
        return decision._replace(reason=reason)

    def _act(self, flight: _Flight, decision: Decision) -> None:
        self._outputs.vouch(decision.vouch)
        navigator, state = flight.navigator, decision.state
        is_over = state in (State.IDLE, State.ARRIVED, State.FAILED)
        self.status = Status(state, decision.reason)
        is_steered = navigator and decision.vouch and decision.vouch.manoeuvre is Manoeuvre.FLY
        setpoint = navigator.guidance.setpoint if navigator and is_steered else None
        self._outputs.track(setpoint, navigator.frame if navigator else "")
        if navigator is not None:
            index = min(navigator.itinerary.index, len(navigator.itinerary.waypoints) - 1)
            self.status = Status(state, decision.reason, index, *navigator.left())
        try:
            if navigator is not None and decision.vouch and not navigator.itinerary.finished:
                self._outputs.report(self.status, navigator.plan, navigator.revision)
            else:
                self._outputs.report(self.status, lambda: None, None)
        finally:
            if is_over:
                self._release(flight, decision.cause)

    def _release(self, flight: _Flight, error: PlanningError | None) -> None:
        self._flight, self.is_stalled = None, False
        flight.replanner.cancel()
        itinerary = flight.navigator and flight.navigator.itinerary
        remark = str(error) if error or not itinerary else itinerary.shortfall()
        flight.ended.set_result(Ending(error, remark, itinerary.skipped if itinerary else ()))
        flight.cancel.set()

    def _stop(self, flight: _Flight | None, reason: str) -> bool:
        with self._lock:
            if flight is None or flight is not self._flight:
                return False
            self._act(flight, Decision(State.IDLE, reason, cause=Cancelled(reason)))
            return True

    def _set_paused(self, paused: bool) -> bool:
        with self._lock:
            if (flight := self._flight) is None:
                return False
            flight.pause, flight.lead_in = "paused until `resume`" * paused, None
            if not paused:
                flight.resets = flight.takeovers = None
            self.tick()
            return True
