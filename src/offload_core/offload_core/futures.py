"""Small helpers for futures that end with a value or a `PlanningError`."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import TypeVar

from grid_planner import PlanningError
from offload_core.codes import as_planning_error

T = TypeVar("T")
U = TypeVar("U")
_POLL_SECONDS = 0.005


def settle(future: Future[T], outcome: T | BaseException) -> None:
    """End a future, unless something else got there first."""
    with contextlib.suppress(InvalidStateError):
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


def failed(error: BaseException) -> Future[T]:
    """A future that has already ended with that error."""
    future: Future[T] = Future()
    future.set_exception(as_planning_error(error))
    return future


def attempted(start: Callable[[], Future[T]]) -> Future[T]:
    """What `start` returns, or a future that has failed with what it raised."""
    try:
        return start()
    except Exception as error:
        return failed(error)


def mapped(
    future: Future[T],
    on_value: Callable[[T], U],
    on_error: Callable[[PlanningError], U] | None = None,
) -> Future[U]:
    """A future of the translated value. `on_error` also gets what `on_value` raises."""
    translated: Future[U] = Future()

    def translate(_: object) -> None:
        try:
            outcome: U | PlanningError = on_value(future.result())
        except Exception as error:
            outcome = (on_error or as_planning_error)(as_planning_error(error))
        settle(translated, outcome)

    future.add_done_callback(translate)
    return translated


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    """Whether a condition that nothing announces comes to hold within that time. It polls."""
    deadline = time.monotonic() + seconds
    while not (holds := bool(condition())) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return holds
