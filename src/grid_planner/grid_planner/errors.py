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
    pass


class GoalOutsideMap(PlanningError):
    pass


class StartBlocked(PlanningError):
    pass


class GoalBlocked(PlanningError):
    pass


class NoPath(PlanningError):
    pass


class TimedOut(PlanningError):
    pass


class Cancelled(PlanningError):
    """It tells how far the search had got, which is a measure of the machine's speed."""

    expanded = 0
    seconds = 0.0
