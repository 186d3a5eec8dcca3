"""One flight in Gazebo, through the real nodes, a real server and the emulated link."""

from __future__ import annotations

import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from offload_interfaces.action import PlanMission

from grid_planner import Grid, PlannerSettings, TimedOut
from grid_planner.compiled import Array
from offload_core.codes import error_for
from offload_core.ros import messages
from offload_core.settings import DecisionSettings, FollowerSettings
from offload_planner.flight import Course
from offload_planner.nodes.follower import FollowerNode
from offload_tools.emulated_link import DEAD, Conditions
from offload_tools.rig import Rig, RiggedDrone
from offload_tools.sim.gazebo import Gazebo, find_gazebo
from offload_tools.sim.solids import Solids
from offload_tools.sim.world import HULL_RADIUS, write_world

LINK = Conditions(20, 0, 50)
_OUTAGE = (0.2, 0.5)  # the stretch of the first path's length over which the link is dead
_ARRIVED, _TOUCHING = 0.3, 0.01
_GIVE_UP_SECONDS = 8.0  # of holding
_START_SECONDS = 120.0
_SIMULATED_TIME = ("-p", "use_sim_time:=true", "-r", "/clock:=clock")


class Options(NamedTuple):
    planning: PlannerSettings
    deciding: DecisionSettings
    following: FollowerSettings
    slowdown: float
    real_time_factor: float
    headless: bool
    outage: bool
    namespace: str


class Record(NamedTuple):
    track: Array  # rows of simulated time, x, y, z
    plans: list[tuple[float, Course]]
    outage: tuple[float, float]
    reached: bool
    min_clearance: float  # between the hull and any obstacle, mapped or not


class Simulation(contextlib.ExitStack):
    """The drone knows `known`, and flies in `real`."""

    def __init__(self, known: Grid, real: Grid, start: Sequence[float], options: Options) -> None:
        super().__init__()
        self._options = options
        self._solids = Solids(real, options.planning.occupied_threshold)
        self._plans: list[tuple[float, Course]] = []
        self._holding_since: float | None = None
        with contextlib.ExitStack() as stack:
            prefix = find_gazebo()
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self._rig = stack.enter_context(Rig(LINK))
            parts = (
                options.slowdown,
                options.planning,
                options.deciding,
                options.namespace,
                _SIMULATED_TIME,
            )
            self._drone = drone = stack.enter_context(RiggedDrone(self._rig.link, *parts))
            drone.drone.course_observers.append(self._on_course)
            ros = ["--ros-args", "-r", f"__ns:={drone.namespace}", *_SIMULATED_TIME]
            stack.callback(FollowerNode(ros, [options.following]).close)

            world = write_world(folder, real, self._solids, start, options.real_time_factor)
            self._gazebo = Gazebo(
                drone.client.runtime.node("gazebo"), prefix, world, headless=options.headless
            )
            stack.callback(self._gazebo.close)
            drone.client.runtime.start()
            drone.show(known)
            deadline = time.monotonic() + _START_SECONDS
            while not (
                self._gazebo.has_scanned.wait(0.1) and self._gazebo.track and self._now > 1.5
            ):
                self._gazebo.check()
                if time.monotonic() > deadline:
                    raise TimedOut("Gazebo's lidar never started; it needs EGL, as from Mesa")
                time.sleep(0.05)
            self.push(stack.pop_all())

    def fly(
        self, waypoints: Sequence[Sequence[float]], announce: Callable[[str], object]
    ) -> Record:
        """From where the drone is, through the waypoints."""
        self._send(waypoints)
        first = self._wait_for_plan()
        began = self._now
        told = 0
        length = float(np.linalg.norm(np.diff(first.points, axis=0), axis=1).sum())
        limit = began + 60 + 8 * length / self._options.following.speed
        ahead = list(waypoints)
        flown = 0.0
        last = self._position
        outage = [math.inf, math.inf]
        while ahead and self._now < min(
            limit, (self._holding_since or math.inf) + _GIVE_UP_SECONDS
        ):
            time.sleep(0.02)
            self._gazebo.check()
            flown = flown + math.dist(last, self._position)
            last = self._position
            if self._solids.distance(np.array(last)) <= HULL_RADIUS + _TOUCHING:
                announce("The drone has touched an obstacle")
                break
            while ahead and math.dist(last, ahead[0]) <= _ARRIVED * (1 if len(ahead) == 1 else 2):
                ahead.pop(0)
            for index, (conditions, state) in enumerate(((DEAD, "down"), (LINK, "back"))):
                if (
                    self._options.outage
                    and outage[index] == math.inf
                    and flown > _OUTAGE[index] * length
                ):
                    outage[index] = self._now
                    self._rig.link.set(conditions)
                    announce(f"{self._now - began:5.1f} s  the link is {state}")
            for at, course in self._plans[told:]:
                announce(
                    f"{max(at - began, 0):5.1f} s  a path from {course.planned_by}, "
                    f"in {1e3 * course.seconds:.0f} ms"
                )
                told += 1
        self._rig.link.set(LINK)
        track = np.array([row for row in list(self._gazebo.track) if row[0] >= began])
        clearance = min(self._solids.distance(point) for point in track[:, 1:]) - HULL_RADIUS
        return Record(track, list(self._plans), (outage[0], outage[1]), not ahead, clearance)

    @property
    def _now(self) -> float:
        return self._gazebo.track[-1][0]

    @property
    def _position(self) -> Sequence[float]:
        return self._gazebo.track[-1][1:]

    def _send(self, waypoints: Sequence[Sequence[float]]) -> None:
        client = self._drone.client
        result: Any
        if len(waypoints) == 1:
            result = client.send(None, waypoints[0], follow=True).result()
        else:
            poses = [messages.pose_stamped(point, "") for point in (self._position, *waypoints)]
            result = (
                client.action("plan_mission", PlanMission)
                .send(PlanMission.Goal(waypoints=poses, follow=True))
                .result()
            )
        if result.error_code:
            raise error_for(result.error_code, result.error_msg)

    def _wait_for_plan(self) -> Course:
        while not self._plans:
            time.sleep(0.01)
        return self._plans[0][1]

    def _on_course(self, course: Course | None, _orientation: object) -> None:
        self._holding_since = None if course else self._now
        if course:
            self._plans.append((self._now, course))
