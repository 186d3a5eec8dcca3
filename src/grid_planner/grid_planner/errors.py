"""Why there is no route. Every message names the cause."""


class PlanningError(Exception):
    """The base of every error that this project raises on purpose."""


class InvalidMap(PlanningError, ValueError):
    """A grid is malformed, or past the size limit."""


class UnreadableMap(InvalidMap):
    """A map file is missing, or cannot be understood."""


class InvalidSetting(PlanningError, ValueError):
    """A setting is unknown, of the wrong type, or out of range."""


class StartOutsideMap(PlanningError):
    """The start is off the map, or outside the heights that may be flown."""


class GoalOutsideMap(PlanningError):
    """The goal is off the map, or outside the heights that may be flown."""


class StartBlocked(PlanningError):
    """The start is in an obstacle, or has no safe way out."""


class GoalBlocked(PlanningError):
    """The goal is in an obstacle, or too near to one."""


class NoPath(PlanningError):
    """No safe path joins the start to the goal."""


class CannotTurn(PlanningError):
    """A moving drone has no safe way onto a path, within its limits."""


class TimedOut(PlanningError):
    """The deadline passed before there was an answer."""


class Cancelled(PlanningError):
    """The caller no longer wants the answer.

    It tells how far the search had got, which is a measure of the machine's speed.
    """

    expanded = 0
    seconds = 0.0
