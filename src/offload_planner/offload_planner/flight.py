"""The active goal, and the path to fly to it. Nothing else here moves the drone."""

from __future__ import annotations

import contextlib
import logging
import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from grid_planner import PlanningError
from grid_planner.compiled import Array
from map_monitor.keeper import MapKeeper
from offload_core.cancellation import Cancellation
from offload_core.polyline import Progress

_WATCH_SECONDS = 0.1
_log = logging.getLogger(__name__)

Position = Sequence[float]


class Course(NamedTuple):
    """A path to fly."""

    points: Array
    frame: str
    stops: Sequence[int]  # which points are waypoints; the last is the goal
    planned_by: str
    seconds: float  # that planning took


# Plans from the first point through all the others.
Replan = Callable[[Sequence[Position], Cancellation], Future[Course]]


@dataclass(eq=False)
class _Goal:
    replan: Replan
    orientation: Any
    cancel: Cancellation = field(default_factory=Cancellation)
    course: Course | None = None  # None while it is being planned


class Flight:
    """`publish` gets each course and the goal's orientation, or None when the drone must hold."""

    def __init__(
        self,
        maps: MapKeeper,
        position: Callable[[str], Position],
        publish: Callable[[Course | None, Any], None],
        goal_tolerance: float,
    ) -> None:
        self._maps, self._position, self._publish = maps, position, publish
        self._goal_tolerance = goal_tolerance
        self._lock = threading.RLock()
        self._goal: _Goal | None = None
        # An old path stays in force, and is watched, while a newer goal is being planned.
        self._flown: tuple[Course, Progress] | None = None
        self._wake, self._closed = threading.Event(), False
        maps.listen(lambda _state: self._wake.set())
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def adopt(
        self, course: Future[Course], cancel: Cancellation, replan: Replan, orientation: Any
    ) -> None:
        """Make this the active goal. The drone holds if it fails or is cancelled."""
        with self._lock:
            earlier = self._goal
            self._goal = _Goal(replan, orientation, cancel)
            goal = self._goal
        if earlier is not None and earlier.course is None:
            earlier.cancel.set()
        course.add_done_callback(lambda _: self._take(goal, course))
        cancel.on_set(lambda: self._hold(goal))

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join()
        if (goal := self._goal) is not None:
            self._hold(goal)
            goal.cancel.set()

    def _take(self, goal: _Goal, planned: Future[Course]) -> None:
        with self._lock:
            if goal is not self._goal:
                return
            if error := planned.exception():
                _log.warning("Holding: %s", error)
                self._hold(goal)
                return
            goal.course = planned.result()
            self._flown = goal.course, Progress(goal.course.points)
            self._publish(goal.course, goal.orientation)
        self._wake.set()

    def _hold(self, goal: _Goal) -> None:
        with self._lock:
            if goal is self._goal:
                self._goal = self._flown = None
                self._publish(None, None)

    def _watch(self) -> None:
        while not self._closed:
            self._wake.wait(_WATCH_SECONDS if self._goal else None)
            self._wake.clear()
            goal, flown = self._goal, self._flown
            if goal is not None and flown is not None:
                self._check(goal, *flown)

    def _check(self, goal: _Goal, course: Course, progress: Progress) -> None:
        position = None
        with contextlib.suppress(PlanningError):
            position = self._position(course.frame)
            progress.advance(position)
        try:
            state = self._maps.current()
            safe = state.frame == course.frame and state.planner.is_safe(progress.remaining())
        except PlanningError:
            safe = False
        with self._lock:
            if goal is not self._goal or self._flown is None or self._flown[0] is not course:
                return
            if safe:
                near = position and math.dist(position, course.points[-1]) <= self._goal_tolerance
                if near and goal.course and progress.left <= 2 * self._goal_tolerance:
                    self._goal = self._flown = None
                return
            self._flown = None
            self._publish(None, None)
            if goal.course is None:
                return
            goal.course, goal.cancel = None, Cancellation()
            cancel = goal.cancel
        _log.info("The map now blocks the path; planning again")
        ahead = [course.points[stop].tolist() for stop in course.stops if stop > progress.segment]
        planned = goal.replan([position or progress.point.tolist(), *ahead], cancel)
        planned.add_done_callback(lambda _: self._take(goal, planned))
