"""The one owner of the active goal. The drone moves only while it vouches for what lies ahead.

It is always in one `State`, with a reason. Every tick works the state out afresh, in the order of
`Supervisor._decide`, and only `flying` carries a vouch. So there is no way to keep moving by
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
from offload_core.codes import NoPose, WrongFrame, as_planning_error
from offload_flight.course import Course
from offload_flight.follower import Vouch
from offload_flight.goal import Ending, Goal, Plan, State, Status, Waypoint
from offload_flight.legs import LegPlanner
from offload_flight.navigator import Navigator
from offload_flight.pose_track import Fix
from offload_flight.replanner import Replanner
from offload_flight.settings import FlightSettings

PERIOD = 0.05  # seconds between ticks
_HEADWAY = 0.1  # metres that count as moving
_STILL_SECONDS = 2.0  # without headway, after which the reason says so
_LEAST_PATIENCE = 10.0  # seconds for a drone that is told to move, and does not
_log = logging.getLogger(__name__)


class World(NamedTuple):
    """All that the supervisor knows. Each part raises a `PlanningError` when it does not know."""

    clock: Clock
    maps: MapKeeper
    sensors: Sensors
    fix: Callable[[str], Fix]  # in that frame
    plan_leg: LegPlanner


class Outputs(Protocol):
    """Where the supervisor's decisions go. It calls these from one thread at a time."""

    def vouch(self, vouch: Vouch | None) -> None:
        """The stretch that may be flown; None is stop."""

    def report(self, status: Status, plan: Callable[[], Plan | None], revision: object) -> None:
        """The state, and the path, which has only changed if `revision` has."""

    def reached(self, waypoint: Waypoint, frame: str) -> None:
        """The drone has just come to a waypoint."""


@dataclass(eq=False)
class _Flight:
    goal: Goal
    cancel: Cancellation
    replanner: Replanner
    lead_in: tuple[str, Course] | None
    held_since: float
    moved_at: float
    ended: Future[Ending] = field(default_factory=Future)
    navigator: Navigator | None = None
    flown: float = 0.0  # at `moved_at`
    paused: bool = False
    resets: int | None = None  # of the estimator, that are known to be no danger


class _Decision(NamedTuple):
    state: State
    reason: str
    vouch: Vouch | None = None
    cause: PlanningError | None = None  # that the flight fails with, if this goes on too long


class Supervisor:
    """A state machine that `tick` drives, every `PERIOD` and whenever it calls `wake`.

    Every method may be called from any thread, and none waits for the planner.
    """

    def __init__(
        self, world: World, settings: FlightSettings, outputs: Outputs, wake: Callable[[], object]
    ) -> None:
        self._world, self._settings, self._outputs, self._wake = world, settings, outputs, wake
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
                    course = last.navigator.lead_in()
                    lead_in = (last.navigator.frame, course) if course else None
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
        """Go on after a `pause` or an estimator reset. False if there is no flight."""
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
                decision = _Decision(State.FAILED, str(error), cause=error)
            except Exception as error:
                decision = self._after_fault(error)
            self._act(flight, self._with_timeouts(flight, decision, now))
            return self._flight is not None

    def _decide(self, flight: _Flight, now: float) -> _Decision:
        """Raises a `PlanningError` if the goal can never be flown."""
        planned = flight.goal.planned
        if planned and planned.done() and (error := planned.exception()):
            raise as_planning_error(error)
        if flight.paused:
            return _Decision(State.PAUSED, "paused until `resume`")
        if planned and not planned.done() and not (flight.navigator or flight.lead_in):
            return _Decision(State.PLANNING, "planning the whole route")
        try:
            state = self._world.maps.latest()
            frame = flight.navigator.frame if flight.navigator else state.frame
            fix = self._sense(flight, frame) if frame == state.frame else None
        except PlanningError as unknown:
            flight.lead_in = None
            return _Decision(State.WAITING, str(unknown), cause=unknown)
        if fix is None:
            raise WrongFrame(f"the map's frame changed from {frame!r} to {state.frame!r}")
        navigator = flight.navigator = flight.navigator or self._begin(flight, state, fix)
        for waypoint in navigator.update(state, fix, now):
            self._outputs.reached(waypoint, frame)
        return self._steer(navigator, now)

    def _sense(self, flight: _Flight, frame: str) -> Fix:
        """The drone's position. Raises unless both it and the sensors can be trusted."""
        fix = self._world.fix(frame)
        if flight.resets is None:
            flight.resets = fix.resets
        if fix.resets != flight.resets:
            raise NoPose(
                "the drone's position has jumped by more than pose_jump, as when an estimator "
                "resets; call `resume` if it is right now"
            )
        self._world.sensors.check()
        return fix

    def _begin(self, flight: _Flight, state: MapState, fix: Fix) -> Navigator:
        frame, lead_in = flight.lead_in or ("", None)
        lead_in = lead_in if frame == state.frame else None
        parts = self._settings, self._world.sensors, flight.replanner
        return Navigator(flight.goal, state, fix, lead_in, *parts)

    def _steer(self, navigator: Navigator, now: float) -> _Decision:
        itinerary = navigator.itinerary
        if now < itinerary.dwell_until:
            return _Decision(State.WAITING, f"dwelling at {itinerary.name(-1)}")
        if itinerary.finished:
            return _Decision(State.ARRIVED, itinerary.shortfall() or f"at {itinerary.name(-1)}")
        name, hindrance = itinerary.name(), navigator.hindrance()
        if vouch := navigator.vouch():
            reason = f"to {name}" + (f", as far as it is clear: {hindrance}" if hindrance else "")
            return _Decision(State.FLYING, reason, vouch, hindrance)
        if hindrance is None:
            slow = TimedOut("the planner gave no path")
            return _Decision(State.PLANNING, f"planning the way to {name}", cause=slow)
        return _Decision(State.WAITING, f"cannot go on to {name}: {hindrance}", cause=hindrance)

    def _after_fault(self, error: Exception) -> _Decision:
        if repr(error) != self._last_fault:
            self._last_fault = repr(error)
            _log.exception("The flight could not be checked, so the drone holds")
        reason = f"the flight could not be checked: {error!r}"
        return _Decision(State.WAITING, reason, cause=PlanningError(repr(error)))

    def _with_timeouts(self, flight: _Flight, decision: _Decision, now: float) -> _Decision:
        """No wait lasts for ever, nor does flying that gets nowhere."""
        state, reason, _, cause = decision
        flown = flight.navigator.tracker.flown if flight.navigator else 0.0
        is_untimed = cause is None and state is not State.FLYING
        if is_untimed or flown >= flight.flown + _HEADWAY:
            flight.flown, flight.moved_at = flown, now
        if is_untimed or state is State.FLYING:
            flight.held_since = now
        if state is State.FLYING and self.status.state is not State.FLYING:
            self._flying_since = now
        limit, still = self._settings.wait_timeout, now - flight.moved_at
        patience = _STILL_SECONDS + _HEADWAY / self._settings.speed
        self.is_stalled = state is State.FLYING and min(still, now - self._flying_since) > patience
        if self.is_stalled:
            reason += "; but the drone is not moving. Is the follower running, and obeyed?"
        if state is not State.FAILED and (
            now - flight.held_since > limit or still > limit + _LEAST_PATIENCE
        ):
            reason = f"gave up after wait_timeout ({limit:g} s): {reason}"
            return _Decision(State.FAILED, reason, cause=type(cause or TimedOut())(reason))
        return decision._replace(reason=reason)

    def _act(self, flight: _Flight, decision: _Decision) -> None:
        self._outputs.vouch(decision.vouch)
        navigator, state = flight.navigator, decision.state
        is_over = state in (State.IDLE, State.ARRIVED, State.FAILED)
        self.status = Status(state, decision.reason)
        if navigator is not None:
            index = min(navigator.itinerary.index, len(navigator.itinerary.waypoints) - 1)
            self.status = Status(state, decision.reason, index, *navigator.left())
        try:
            if navigator is not None and decision.vouch:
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
            self._act(flight, _Decision(State.IDLE, reason, cause=Cancelled(reason)))
            return True

    def _set_paused(self, paused: bool) -> bool:
        with self._lock:
            if (flight := self._flight) is None:
                return False
            flight.paused, flight.lead_in = paused, None
            flight.resets = flight.resets if paused else None
            self.tick()
            return True
