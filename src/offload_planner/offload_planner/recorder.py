"""Hands decisions to slow consumers, off the requests' path."""

from __future__ import annotations

import collections
import logging
import threading
from collections.abc import Callable, Sequence

from offload_planner.decision import Decision

# Long enough that the answer has left before this thread competes for the interpreter.
_DELAY_SECONDS = 0.02
_IDLE_SECONDS = 2.0  # consumers are called this often even with nothing, to sample the link
_MAX_WAITING = 10_000
_log = logging.getLogger(__name__)


class Recorder:
    """Passes decisions to the log and the publishers in batches, on a thread of its own."""

    def __init__(self, *consumers: Callable[[Sequence[Decision]], object]) -> None:
        self._consumers = consumers
        self._waiting: collections.deque[Decision] = collections.deque(maxlen=_MAX_WAITING)
        self._arrived, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, decision: Decision) -> None:
        """Queue a decision. It does not block."""
        self._waiting.append(decision)
        self._arrived.set()

    def close(self) -> None:
        """Pass on what is still queued, and stop."""
        self._closed.set()
        self._arrived.set()
        self._thread.join()

    def _run(self) -> None:
        while self._waiting or not self._closed.is_set():
            self._arrived.wait(_IDLE_SECONDS)
            self._closed.wait(_DELAY_SECONDS)
            self._arrived.clear()
            if self._closed.is_set():
                self._arrived.set()
            self._hand_over([self._waiting.popleft() for _ in range(len(self._waiting))])

    def _hand_over(self, batch: list[Decision]) -> None:
        for consumer in self._consumers:
            try:
                consumer(batch)
            except Exception:
                _log.exception("Decisions could not be recorded")
