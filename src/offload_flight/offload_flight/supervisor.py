"""The one owner of the active goal. The drone moves only while it vouches for what lies ahead.

It is always in one `State`, with a reason. Every tick works the state out afresh, in the order of
`Supervisor._decide`, and each vouch is made anew. So there is no way to keep moving by
staying in a state: anything that goes wrong, or never runs, is a stop.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from grid_planner import Cancelled, PlanningError
from map_monitor.keeper import MapKeeper, MapState
from map_monitor.sensors import Sensors
from offload_core.cancellation import Cancellation
from offload_core.clock import Clock
from offload_core.codes import InvalidRequest, NoPose, WrongFrame, as_planning_error
from offload_flight.alignment import check_placed
from offload_flight.course_tracker import STANDOFF
from offload_flight.decision import Decision, decide, handing_over
from offload_flight.flight import Flight
from offload_flight.follower import Vouch
from offload_flight.goal import Ending, Goal, Plan, State, Status, Waypoint
from offload_flight.heights import over_pad
from offload_flight.legs import LegPlanner
from offload_flight.navigator import Navigator
from offload_flight.polyline import Point
from offload_flight.pose_track import Fix
from offload_flight.reordering import OrderPlanner, best_order
from offload_flight.replanner import Replanner
from offload_flight.senses import Senses
from offload_flight.setpoint import Setpoint
from offload_flight.settings import FlightSettings
from offload_flight.vehicles.vehicle import Manoeuvre, Phase, VehicleState

PERIOD = 0.05  # seconds between ticks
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
    home: Callable[[str], Point | None] = lambda _frame: None  # on the ground; nor does this
    plan_order: OrderPlanner | None = None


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
        self._flight: Flight | None = None
        self._last: Flight | None = None
        self._last_fault = ""
        self._began_at: tuple[str, Point] | None = None  # the frame, and the point to hover at
        self.status = Status(State.IDLE, "there is no goal")
        self.has_ever_flown, self.flights = False, 0

    @property
    def is_stalled(self) -> bool:
        """Whether the drone is told to fly, and does not."""
        return bool((flight := self._flight) and flight.is_stalled)

    @property
    def has_far_to_go(self) -> bool:
        """Whether there is a flight that has waypoints left."""
        flight = self._flight
        return bool(flight and not (flight.navigator and flight.navigator.itinerary.finished))

    @property
    def has_set_off(self) -> bool:
        """Whether there is a flight that goes by the drone's position already."""
        return bool((flight := self._flight) and flight.navigator)

    def start(self, goal: Goal, cancel: Cancellation | None = None) -> Future[Ending]:
        """Make this the active goal, in place of any other. The future ends with the flight.

        Setting `cancel` stops the drone, and the end of the flight sets it.
        """
        with self._lock:
            now, lead_in = self._world.clock.now(), None
            if (last := self._flight) is not None:
                if self.status.state is State.FLYING and last.navigator is not None:
                    lead_in = last.navigator.lead_in()
                self._release(last, goal.emergency or Cancelled("a newer goal took its place"))
            self.flights += 1
            replanner = Replanner(self._world.plan_leg, self._wake)
            flight = self._flight = Flight(
                goal, cancel or Cancellation(), replanner, lead_in, now, now
            )
            if goal.emergency and self._last:  # nobody has consented to anything new
                flight.takeovers, flight.resets = self._last.takeovers, self._last.resets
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

    def fail(self, error: PlanningError) -> None:
        """Stop the drone, and end any flight with that error."""
        with self._lock:
            if self._flight is not None:
                self._act(self._flight, Decision(State.FAILED, str(error), cause=error))

    def look(self, state: MapState | None = None, vehicle: VehicleState | None = None) -> Senses:
        """What is known now. Raises unless the map, the vehicle and its position can be trusted."""
        world = self._world
        state, vehicle = state or world.maps.latest(), vehicle or world.vehicle()
        check_placed(state.planner.grid, vehicle, self.settings)
        fix, radius = world.fix(state.frame), state.planner.settings.robot_radius
        sight = max(world.sensors.reach() - radius - STANDOFF, STANDOFF)
        settings = self.settings.in_effect(has_autopilot=vehicle.has_autopilot, sight=sight)
        home = self._began_at[1] if self._began_at and self._began_at[0] == state.frame else None
        if pad := world.home(state.frame):
            home = over_pad(state.validator, pad, settings.takeoff_height)
        return Senses(state, fix, vehicle, settings, home)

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
            decision = flight.with_timeouts(decision, self.settings, now)
            if (cause := flight.goal.emergency) and decision.state is State.FAILED:
                decision = handing_over(decision, self._world.vehicle())
            self._act(
                flight, decision._replace(reason=decision.reason + f"; {cause}" * bool(cause))
            )
            return self._flight is not None

    def _decide(self, flight: Flight, now: float) -> Decision:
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
        if flight.goal.land and not (vehicle.has_autopilot or flight.goal.emergency):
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
        if not self._is_ordered(flight, senses):
            return Decision(State.PLANNING, "finding the best order")
        navigator = flight.navigator = flight.navigator or self._begin(flight, senses)
        if not navigator.itinerary.finished:
            for waypoint in navigator.update(senses, now):
                self._outputs.reached(waypoint, frame)
        flight.has_flown |= vehicle.phase is Phase.AIRBORNE
        flight.height = senses.fix.position[2]
        may_take_off = flight.goal.take_off and not flight.has_flown
        return decide(navigator, senses, now, may_take_off=may_take_off, lands=flight.goal.land)

    def _sense(self, flight: Flight, state: MapState, vehicle: VehicleState) -> Senses:
        """As `look`, and it raises too after a reset, or if the sensors cannot be trusted."""
        senses = self.look(state, vehicle)
        resets = senses.fix.resets, vehicle.resets
        flight.resets = flight.resets or resets
        if flight.resets != resets:
            cause = _JUMPED if flight.resets[1] == vehicle.resets else vehicle.reset
            raise NoPose(f"{cause}; call `resume` if the drone's position is right now")
        self._world.sensors.check()
        return senses

    def _is_ordered(self, flight: Flight, senses: Senses) -> bool:
        if flight.goal.reorder and flight.goal.ordered is None and self._world.plan_order:
            found = best_order(flight.goal, senses, self._world.plan_order, flight.cancel)
            flight.goal = flight.goal._replace(ordered=found)
        if flight.goal.ordered is None or flight.goal.ordered.done():
            return True
        flight.lead_in = None
        return False

    def _begin(self, flight: Flight, senses: Senses) -> Navigator:
        """Home is where the first flight began, or the last that began on the ground."""
        (state, fix, *_), lead_in = senses, flight.lead_in
        lead_in = lead_in if lead_in and lead_in.frame == state.frame else None
        made = Navigator(flight.goal, senses, lead_in, self._world.sensors, flight.replanner)
        if made.heights.is_on_ground(state.validator, fix.position) or senses.home is None:
            height = made.heights.cruise(state.validator, fix.position)
            self._began_at = state.frame, (*fix.position[:2], height)
        return made

    def _after_fault(self, error: Exception) -> Decision:
        if repr(error) != self._last_fault:
            self._last_fault = repr(error)
            _log.exception("The flight could not be checked, so the drone holds")
        reason = f"the flight could not be checked: {error!r}"
        return Decision(State.WAITING, reason, cause=PlanningError(repr(error)))

    def _act(self, flight: Flight, decision: Decision) -> None:
        self._outputs.vouch(decision.vouch)
        navigator, state = flight.navigator, decision.state
        self.has_ever_flown |= state is State.FLYING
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

    def _release(self, flight: Flight, error: PlanningError | None) -> None:
        self._flight = None
        self._last = flight if flight.resets else self._last
        flight.replanner.cancel()
        itinerary = flight.navigator and flight.navigator.itinerary
        remark = str(error) if error or not itinerary else itinerary.shortfall()
        flight.ended.set_result(Ending(error, remark, itinerary.skipped if itinerary else ()))
        flight.cancel.set()

    def _stop(self, flight: Flight | None, reason: str) -> bool:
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
