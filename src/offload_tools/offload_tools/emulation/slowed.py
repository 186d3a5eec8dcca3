"""Emulates a slower computer, outside the flight code, by sleeping between slices of a search."""

from __future__ import annotations

import threading
import time
from typing import Any

from grid_planner import Cancelled, Planner
from offload_core import work_queue
from offload_core.backend import Request
from offload_core.cancellation import Cancellation

_SLEEP_OVERSHOOT = 0.0001


class SlowedCpu:
    """A `Runner` that takes `factor` times as long. The factor may be changed at any time."""

    def __init__(self, factor: float) -> None:
        self.factor = factor

    def __call__(self, planner: Planner, request: Request, cancel: Cancellation) -> Any:
        """Run a job as a slower computer would."""
        if self.factor == 1:
            return work_queue.run_job(planner, request, cancel)
        brake = _Brake(self.factor, cancel)
        try:
            result = work_queue.run_job(planner, request, brake)
        except Cancelled as cancelled:
            raise brake.cancelled(cancelled.expanded) from None
        if brake.is_set():
            raise brake.cancelled(result.expanded)
        return result


class _Brake(Cancellation):
    """The search asks its cancel token after each slice; this one sleeps before it answers."""

    def __init__(self, factor: float, cancel: Cancellation) -> None:
        super().__init__()
        self._factor, self._stop = factor, threading.Event()
        self._began = time.perf_counter()
        self._cpu_began = time.thread_time()
        self._owed = 0.0
        cancel.on_set(self._stop.set)

    def is_set(self) -> bool:
        self._owed = self._factor * (time.thread_time() - self._cpu_began)
        pause = self._began + self._owed - time.perf_counter() - _SLEEP_OVERSHOOT
        before = time.thread_time()
        stopped = self._stop.wait(pause) if pause > 0 else self._stop.is_set()
        self._cpu_began += time.thread_time() - before  # going to sleep is no part of the search
        return stopped

    def cancelled(self, expanded: int) -> Cancelled:
        """With only the progress that the slower computer would have made."""
        error = Cancelled("the search was cancelled")
        share = (time.perf_counter() - self._began) / max(self._owed, 1e-9)
        error.expanded = round(expanded * min(share, 1))
        return error
