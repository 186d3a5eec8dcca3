"""Runs an action's goals as plain blocking calls, each on a thread of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from offload_core.cancellation import Cancellation
from offload_core.codes import Refused
from offload_core.futures import failed

T = TypeVar("T")


class Workers:
    """Works on up to `most` goals at once, and refuses the rest."""

    def __init__(self, most: int, what: str) -> None:
        self._most, self._what = most, what
        self._threads = ThreadPoolExecutor(2 * most, what)  # some are still sending their result
        self._lock = threading.Lock()
        self._under_way: set[Cancellation] = set()
        self._closed = False

    def submit(self, work: Callable[[], T], cancel: Cancellation) -> Future[T]:
        """Start on a goal, which must end soon after `cancel` is set. Neither blocks nor raises."""

        def run() -> T:
            try:
                return work()
            finally:
                self._under_way.discard(cancel)

        with self._lock:
            if self._closed:
                return failed(Refused("the planner is shutting down"))
            if len(self._under_way) >= self._most:
                return failed(Refused(f"{self._most} {self._what} are already under way"))
            self._under_way.add(cancel)
            return self._threads.submit(run)

    def close(self) -> None:
        """Cancel every goal, and wait for them to end."""
        with self._lock:
            self._closed = True
        for cancel in self._under_way.copy():
            cancel.set()
        self._threads.shutdown()
