"""The job of finding a run of paths, each too short to be worth a job of its own."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple

import msgspec

from grid_planner import Planner, Route
from grid_planner.route import joined
from grid_planner.validator import Validator
from grid_planner.watching import CancelToken
from offload_core.codes import BadAnswer
from offload_core.jobs.job import Effort, Estimate, Job
from offload_core.jobs.path import PathJob

MOST_PATHS = 128


class Routes(NamedTuple):
    """One for each path, and the cells that they all expanded."""

    routes: list[Route]
    expanded: int


class ShortPathsJob(Job, frozen=True):
    """Paths that follow one another, at the same heights."""

    kind: ClassVar[str] = "short_paths"
    result_type: ClassVar[type] = Routes

    paths: Annotated[tuple[PathJob, ...], msgspec.Meta(min_length=1, max_length=MOST_PATHS)]

    @property
    def ends(self) -> tuple[Sequence[float], Sequence[float]]:
        """The first start and the last goal."""
        return self.paths[0].start, self.paths[-1].goal

    def run(self, planner: Planner, timeout: float, cancel: CancelToken) -> Routes:
        """Search for each in turn."""
        deadline = time.monotonic() + timeout
        routes = [path.run(planner, deadline - time.monotonic(), cancel) for path in self.paths]
        return Routes(routes, sum(route.expanded for route in routes))

    def check(self, result: Routes, validator: Validator) -> None:
        """Raise `BadAnswer` unless every path is right."""
        if len(result.routes) != len(self.paths):
            raise BadAnswer("the paths that came back are not as many as were asked for")
        for path, route in zip(self.paths, result.routes, strict=True):
            path.check(route, validator)

    def effort(self, estimate: Estimate) -> Effort:
        """None to speak of, so it stays on the drone."""
        return Effort(0.0, 0.0, 1.0, is_search=False)

    def route_of(self, result: Routes) -> Route:
        """All of them as one."""
        return joined(result.routes)
