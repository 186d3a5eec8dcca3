"""The errors of the whole system, and the one mapping between them and result codes."""

from __future__ import annotations

import logging

from grid_planner import errors
from grid_planner.errors import PlanningError


class WrongFrame(PlanningError):
    """A pose is in a frame that cannot be transformed to the map's."""


class NoWaypoints(PlanningError):
    """A mission or a flight has too few waypoints."""


class ServerUnreachable(PlanningError):
    """A server does not answer, or there is none."""


class NoMap(PlanningError):
    """No usable map has arrived."""


class NoPose(PlanningError):
    """The drone's pose is missing or stale."""


class SensorFault(PlanningError):
    """Clouds are missing, or cannot be used."""


class VehicleFault(PlanningError):
    """The autopilot is silent, unhealthy, or does not do as it is told."""


class LowBattery(PlanningError):
    """The battery is down to its reserve, or would be by the time that the drone is home."""


class InvalidRequest(PlanningError, ValueError):
    """A request or a message is malformed, or past a stated limit."""


class Refused(PlanningError):
    """A limit on queues, rates or memory was reached."""


class UnknownMap(PlanningError):
    """A server does not hold the map version that a request names."""


class UnsupportedJob(PlanningError):
    """A server's release has no such kind of job."""


class BadAnswer(PlanningError):
    """A job's result failed its check."""


class LegFailed(PlanningError):
    """One leg of a mission is impossible. It has the code of its cause."""

    def __init__(self, leg: int, cause: PlanningError) -> None:
        super().__init__(f"leg {leg}, from waypoint {leg} to {leg + 1}: {cause}")
        self.leg, self.cause = leg, cause


NONE = 0
# Up to 209 these are Nav2's.
CODES: dict[type[PlanningError], int] = {
    PlanningError: 200,
    WrongFrame: 202,
    errors.StartOutsideMap: 203,
    errors.GoalOutsideMap: 204,
    errors.StartBlocked: 205,
    errors.GoalBlocked: 206,
    errors.TimedOut: 207,
    errors.NoPath: 208,
    NoWaypoints: 209,
    ServerUnreachable: 250,
    NoMap: 251,
    NoPose: 252,
    errors.InvalidMap: 253,
    errors.UnreadableMap: 254,
    errors.Cancelled: 255,
    InvalidRequest: 256,
    Refused: 257,
    UnknownMap: 258,
    SensorFault: 259,
    UnsupportedJob: 260,
    VehicleFault: 261,
    LowBattery: 262,
}
_log = logging.getLogger(__name__)
_KINDS = {code: kind for kind, code in CODES.items()}


def as_planning_error(error: BaseException) -> PlanningError:
    """The error to answer a request with. For a fault of ours, it first logs the traceback."""
    if isinstance(error, PlanningError):
        return error
    _log.error("An unexpected fault, which ends only the work in hand", exc_info=error)
    return PlanningError(repr(error))


def code_of(error: PlanningError) -> int:
    """An error's result code."""
    error = error.cause if isinstance(error, LegFailed) else error
    return next(CODES[kind] for kind in type(error).__mro__ if kind in CODES)


def error_for(code: int, message: str) -> PlanningError:
    """The error that a result code stands for."""
    return _KINDS.get(code, PlanningError)(message)
