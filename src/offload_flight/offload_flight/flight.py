"""The record of one flight, and how long it may wait or get nowhere."""

from __future__ import annotations

import math
from concurrent.futures import Future
from dataclasses import dataclass, field

from grid_planner import TimedOut
from offload_core.cancellation import Cancellation
from offload_flight.decision import Decision
from offload_flight.goal import Ending, Goal, State
from offload_flight.navigator import LeadIn, Navigator
from offload_flight.replanner import Replanner
from offload_flight.settings import FlightSettings
from offload_flight.vehicles.vehicle import Manoeuvre

_HEADWAY = 0.1  # metres that count as moving
_STILL_SECONDS = 2.0  # without headway, after which the reason says so
_STILL = 0.05  # m/s
_LEAST_PATIENCE = 10.0  # seconds for a drone that is told to move, and does not
_LONGEST_EMERGENCY_WAIT = 15.0  # seconds


@dataclass(eq=False)
class Flight:
    """One goal, from when it is taken until it ends."""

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
    flying_since: float = math.inf
    is_stalled: bool = False  # it is told to fly, and does not

    def headway(self) -> float:
        """A figure that changes as long as the drone gets on: it flies, turns or comes down."""
        if (navigator := self.navigator) is None:
            return 0.0
        descent = -self.height * navigator.itinerary.finished
        return navigator.tracker.flown + navigator.guidance.turned + descent

    def with_timeouts(self, decision: Decision, settings: FlightSettings, now: float) -> Decision:
        """No wait lasts for ever, nor does flying that gets nowhere."""
        state, reason, vouch, cause = decision
        flown, is_steered = self.headway(), vouch is None or vouch.manoeuvre is Manoeuvre.FLY
        is_untimed, is_flying = cause is None and state is not State.FLYING, state is State.FLYING
        if is_untimed or abs(flown - self.flown) >= _HEADWAY:
            self.flown, self.moved_at = flown, now
        if is_untimed or is_flying:
            self.held_since = now
        self.flying_since = min(self.flying_since, now) if is_flying else math.inf
        limit, still = settings.wait_timeout, now - self.moved_at
        limit = min(limit, _LONGEST_EMERGENCY_WAIT) if self.goal.emergency else limit
        patience = _STILL_SECONDS + _HEADWAY / settings.speed
        self.is_stalled = is_steered and min(still, now - self.flying_since) > patience
        self.is_stalled &= not self.navigator or self.navigator.tracker.fix.speed < _STILL
        if self.is_stalled:
            reason += "; but the drone is not moving. Is the follower running, and obeyed?"
        if state is not State.FAILED and (
            now - self.held_since > limit or still > limit + _LEAST_PATIENCE
        ):
            reason = f"gave up after wait_timeout ({limit:g} s): {reason}"
            return Decision(State.FAILED, reason, cause=type(cause or TimedOut())(reason))
        return decision._replace(reason=reason)
