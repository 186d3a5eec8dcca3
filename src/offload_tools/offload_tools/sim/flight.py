"""One simulated flight, through the real nodes, a real server and the emulated link."""

from __future__ import annotations

import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from offload_interfaces.action import Navigate
from offload_interfaces.msg import Waypoint

from grid_planner import Grid, PlannerSettings, Site, TimedOut
from grid_planner.compiled import Array
from grid_planner.trajectory.yaw import wrapped
from map_monitor.settings import SensorSettings
from offload_core.codes import error_for
from offload_core.ros import messages
from offload_core.transforms import point_of, yaw_of
from offload_flight.goal import Leg, Plan, State, Status
from offload_flight.settings import AutopilotSettings, FlightSettings
from offload_planner.missions.visits import Visit
from offload_planner.nodes.follower_process import FollowerProcess
from offload_planner.settings import DecisionSettings
from offload_tools.emulation.emulated_link import DEAD, Conditions
from offload_tools.emulation.rig import Rig, RiggedDrone
from offload_tools.sim.battery import DrainingBattery
from offload_tools.sim.gazebo import Gazebo, find_gazebo
from offload_tools.sim.simulator import Simulator
from offload_tools.sim.solids import Solids
from offload_tools.sim.walker import Walker
from offload_tools.sim.world import HULL_RADIUS, LIDAR_FRAME, LIDAR_POSE, write_world

LINK = Conditions(20, 0, 50)
_OUTAGE = (0.2, 0.5)  # the stretch of the flight's length over which the link is dead
_UNDER_WAY = State.PLANNING, State.FLYING, State.WAITING
_TOUCHING = 0.01
_LIDAR = SensorSettings(sensor_frame=LIDAR_FRAME, sensor_pose=LIDAR_POSE, require_sensor=True)
_START_SECONDS = 120.0
_SIMULATED_TIME = ("-p", "use_sim_time:=true", "-r", "/clock:=clock")


class Options(NamedTuple):
    """The drone's settings, and how the simulation is run."""

    planning: PlannerSettings
    deciding: DecisionSettings
    flying: FlightSettings
    linking: AutopilotSettings
    slowdown: float
    real_time_factor: float
    headless: bool
    outage: bool
    namespace: str
    reorder: bool
    endurance: float  # minutes that a full battery lasts; 0 is no battery


class Arrival(NamedTuple):
    """How far the drone truly was from a waypoint that it said it had reached."""

    name: str
    metres: float
    degrees: float | None  # from the yaw, if it has one


class Record(NamedTuple):
    """What happened in one simulated flight."""

    track: Array  # rows of simulated time, x, y, z
    walker: Array  # likewise
    legs: list[tuple[float, Leg]]  # each, and when the drone began to fly it
    outage: tuple[float, float]
    reached: bool
    reason: str
    min_clearance: float  # between the hull and any obstacle, mapped or not
    strays: list[float]  # metres from the true position to the trajectory, now and then
    stops: list[Arrival]
    charge: float  # of the simulated battery at the end; NaN if there is none


class Simulation(contextlib.ExitStack):
    """One drone, in Gazebo or its autopilot's simulator, with its server and link.

    The drone knows `known`, and flies in `real`, where someone takes the `walk`. It begins where
    the `route` does, which is the one that it is expected to take.
    """

    def __init__(
        self,
        known: Grid,
        real: Grid,
        route: Array,
        walk: tuple[Array, Array] | None,
        options: Options,
    ) -> None:
        super().__init__()
        self._options = options
        self._solids, start = (
            Solids(real, options.planning.occupied_threshold, route),
            route[0].tolist(),
        )
        self._legs: list[tuple[float, Leg]] = []
        self._outage: list[float] = []
        self._strays: list[float] = []
        self._stops: list[Arrival] = []
        self._ground = -math.inf  # that an autopilot takes off from, and that is no obstacle
        with contextlib.ExitStack() as stack:
            self._rig = stack.enter_context(Rig(LINK))
            parts = options.slowdown, options.planning, options.deciding, options.namespace
            others = options.flying, _LIDAR, options.linking
            self._drone = drone = stack.enter_context(
                RiggedDrone(self._rig.link, *parts, _SIMULATED_TIME, others)
            )
            self._supervisor = drone.drone.flight.supervisor
            drone.drone.flight.outputs.observers.append(self._on_plan)
            ros = ["--ros-args", "-r", f"__ns:={drone.namespace}", *_SIMULATED_TIME]
            follower = FollowerProcess(ros, [options.linking])
            stack.callback(follower.close)

            node, walker = drone.client.runtime.node("simulator"), walk and walk[0].tolist()
            self._simulator: Simulator
            if follower.autopilot is None:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                pace = options.real_time_factor
                world = write_world(folder, real, self._solids, start, walker, pace)
                self._simulator = Gazebo(node, find_gazebo(), world, headless=options.headless)
            else:
                from offload_tools.sim.sitl import Sitl  # late, as it needs an extra

                self._ground = self._solids.ground_under(start)
                pad, site = (*start[:2], self._ground), real if isinstance(real, Site) else None
                self._simulator = Sitl(node, follower.autopilot, self._solids, pad, walker, site)
            stack.callback(self._simulator.close)
            self._battery = DrainingBattery(node, 60 * options.endurance * (not follower.autopilot))
            node.create_subscription(Waypoint, "waypoint_reached", self._on_reached, 256)
            flying = options.flying.in_effect(
                has_autopilot=bool(follower.autopilot), sight=math.inf
            )
            self._walker = Walker(self._simulator, walk, flying)
            drone.client.runtime.start()
            drone.show(known)
            deadline = time.monotonic() + _START_SECONDS
            while not self._is_ready():
                self._simulator.check()
                if time.monotonic() > deadline:
                    raise TimedOut("Gazebo's lidar never started; it needs EGL, as from Mesa")
                time.sleep(0.05)
            self.push(stack.pop_all())

    def fly(self, visits: Sequence[Visit], announce: Callable[[str], object]) -> Record:
        """Fly from where the drone is, through the waypoints, and return the record."""
        poses, waypoints = list(map(_waypoint, visits)), [visit.point for visit in visits]
        # An autopilot's simulator has level ground, so it can only land at the height it left.
        lands = math.isclose(self._solids.ground_under(waypoints[-1]), self._ground, abs_tol=0.01)
        goal = Navigate.Goal(
            waypoints=poses, take_off=True, land=lands, reorder=self._options.reorder
        )
        ended = self._drone.client.action("navigate", Navigate).send(goal)
        began, news = self._now, self._news()
        # A flight that the battery ends is followed by the one home.
        while (not ended.done() or self._supervisor.status.state in _UNDER_WAY) and self._clearance(
            self._simulator.track[-1]
        ) > _TOUCHING:
            time.sleep(0.02)
            self._simulator.check()
            if (
                status := self._supervisor.status
            ).state is State.PAUSED and self._ground > -math.inf:
                self._supervisor.stop(status.reason.partition(";")[0])  # nobody is here to resume
            self._walker.step(self._position)
            self._battery.drain(self._now - began)
            if setpoint := self._drone.drone.flight.outputs.trajectories.setpoint:
                self._strays.append(setpoint.errors(point_of(self._position))[1])
            for text in next(news):
                announce(f"{self._now - began:5.1f} s  {text}")
        self._rig.link.set(LINK)
        result = ended.result() if ended.done() else None
        if result and result.error_code and not self._legs:
            raise error_for(result.error_code, result.error_msg)
        reason = self._supervisor.status.reason if result else "the drone touched an obstacle"
        self._supervisor.stop()
        track, walker = (
            np.array([row for row in list(rows) if row[0] >= began]).reshape(-1, 4)
            for rows in (self._simulator.track, self._simulator.walker_track)
        )
        down, back = (*self._outage, math.inf, math.inf)[:2]
        ending = (
            bool(result and not result.error_code),
            reason,
            min(map(self._clearance, track.tolist())),
        )
        return Record(
            track,
            walker,
            list(self._legs),
            (down, back),
            *ending,
            self._strays or [0.0],
            self._stops,
            self._battery.charge,
        )

    def _is_ready(self) -> bool:
        track = self._simulator.track
        return (
            self._simulator.has_scanned.is_set() and bool(track) and self._now > track[0][0] + 1.5
        )

    @property
    def _now(self) -> float:
        return self._simulator.track[-1][0]

    @property
    def _position(self) -> Sequence[float]:
        return self._simulator.track[-1][1:]

    def _clearance(self, row: Sequence[float]) -> float:
        gap = min(
            self._solids.distance(np.array(row[1:]), self._ground), self._walker.distance(row)
        )
        return gap - HULL_RADIUS

    def _news(self) -> Iterator[list[str]]:
        """Each time, what has happened since the last. It cuts and restores the link when due."""
        last, flown, told, state = self._position, 0.0, 0, ""
        while True:
            status, legs = self._supervisor.status, self._legs[told:]
            news = [f"a path from {g.planned_by}, in {1e3 * g.seconds:.0f} ms" for _, g in legs]
            news += [f"{status.state.value}: {status.reason}"] * (_gist(status) != state)
            flown, told = flown + math.dist(last, self._position), told + len(legs)
            last, state, step = self._position, _gist(status), len(self._outage)
            is_due = step < 2 and flown > _OUTAGE[step] * (flown + status.distance_left)
            if self._options.outage and status.state is State.FLYING and is_due:
                self._outage.append(self._now)
                self._rig.link.set(LINK if step else DEAD)
                news.append(f"the link is {'back' if step else 'down'}")
            yield news

    def _on_reached(self, reached: Waypoint) -> None:
        pose, degrees = reached.pose.pose, None
        if reached.use_yaw:
            wanted = yaw_of(messages.quaternion_of(pose.orientation))
            degrees = math.degrees(abs(wrapped(wanted - self._simulator.yaw)))
        apart = math.dist(messages.point_of(pose), self._position)
        self._stops.append(Arrival(reached.name, apart, degrees))

    def _on_plan(self, plan: Plan | None) -> None:
        if plan and plan.leg and not (self._legs and self._legs[-1][1] is plan.leg):
            self._legs.append((self._now, plan.leg))


def _waypoint(visit: Visit) -> Waypoint:
    pose, half = messages.pose_stamped(visit.point, ""), (visit.yaw or 0.0) / 2
    pose.pose.orientation = messages.quaternion((0.0, 0.0, math.sin(half), math.cos(half)))
    return Waypoint(pose=pose, use_yaw=visit.yaw is not None, dwell=visit.dwell, name=visit.name)


def _gist(status: Status) -> str:
    """What is news when it changes: the state and, in flight, the manoeuvre."""
    return status.state.value + status.reason.split()[0] * (status.state is State.FLYING)
