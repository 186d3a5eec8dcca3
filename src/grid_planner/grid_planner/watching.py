"""How long work learns that it should stop: a timeout, or a cancel."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Protocol

from grid_planner import errors


class CancelToken(Protocol):
    """Tells a search to give up. `threading.Event` is one."""

    def is_set(self) -> bool:
        """Whether to give up."""


def watch(timeout: float | None, cancel: CancelToken | None) -> Callable[[], None]:
    """A function that raises once the work should stop."""
    if timeout is None and cancel is None:
        return carry_on
    deadline = time.monotonic() + (timeout or 0)

    def keep_going() -> None:
        if cancel is not None and cancel.is_set():
            raise errors.Cancelled("the search was cancelled")
        if timeout is not None and time.monotonic() >= deadline:
            raise errors.TimedOut(f"no path was found within {timeout:.3g} s")

    keep_going()
    return keep_going


def carry_on() -> None:
    """The watch of work that nothing stops."""
