"""One backend's try at one request."""

from __future__ import annotations

import math
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

from grid_planner import Cancelled, PlanningError
from offload_core.backend import Answer
from offload_core.cancellation import Cancellation
from offload_core.codes import as_planning_error


@dataclass(eq=False)
class Attempt:
    """A record of the try, which the executor starts. Times are seconds on its clock."""

    backend: str
    started: float
    cancel: Cancellation = field(default_factory=Cancellation)
    ended: float = math.inf  # set last, so that whoever sees it finds the answer or the error
    has_ended: threading.Event = field(default_factory=threading.Event)
    answer: Answer | None = None
    error: PlanningError | None = None

    @property
    def seconds(self) -> float:
        """How long it ran."""
        return self.ended - self.started

    @property
    def progress(self) -> tuple[int, float]:
        """Expansions and seconds of searching, as far as they are known."""
        if self.answer:
            return self.answer.result.expanded, self.answer.search_seconds
        if isinstance(self.error, Cancelled):
            return self.error.expanded, self.error.seconds
        return 0, 0.0

    def end(self, future: Future[Answer], now: float) -> None:
        """Take the backend's answer or error."""
        if error := future.exception():
            # Its traceback would keep the search's frames, and so an old map, alive.
            self.error = as_planning_error(error).with_traceback(None)
        else:
            self.answer = future.result()
        self.ended = now
        self.has_ended.set()
