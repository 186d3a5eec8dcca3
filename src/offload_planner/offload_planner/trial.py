"""One place's attempt at one request."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from concurrent.futures import Future

from grid_planner import Cancelled, Planner, PlanningError
from offload_core.cancellation import Cancellation
from offload_core.codes import as_planning_error
from offload_core.futures import attempted
from offload_core.place import Answer, Place, Request


class Trial:
    """Starts at once. Times are by time.monotonic()."""

    def __init__(
        self,
        name: str,
        place: Callable[[], Place],
        planner: Planner,
        request: Request,
        on_end: Callable[[Trial], object],
    ) -> None:
        self.place = name
        self.cancel = Cancellation()
        self._on_end = on_end
        self.started = time.monotonic()
        self.ended = math.inf
        self.answer: Answer | None = None
        self.error: PlanningError | None = None
        attempted(lambda: place().submit(planner, request, self.cancel)).add_done_callback(
            self._end
        )

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    @property
    def progress(self) -> tuple[int, float]:
        """Expansions and seconds of searching, as far as they are known."""
        if self.answer:
            return self.answer.route.expanded, self.answer.search_seconds
        return (
            (self.error.expanded, self.error.seconds)
            if isinstance(self.error, Cancelled)
            else (0, 0.0)
        )

    def _end(self, future: Future[Answer]) -> None:
        if error := future.exception():
            # Its traceback would keep the search's frames, and so an old map, alive.
            self.error = as_planning_error(error).with_traceback(None)
        else:
            self.answer = future.result()
        self.ended = time.monotonic()
        self._on_end(self)
