"""The real supervisor, follower, map and planner, round a simulated drone and a driven clock.

The world is a list of boxes. Its lidar and its judgement of contact share no code with the product.
"""

import collections
import math
from concurrent.futures import Future
from dataclasses import dataclass, field

import numba
import numpy as np

from grid_planner import Grid, PlannerSettings, PlanningError
from map_monitor.keeper import MapKeeper
from map_monitor.sensed_layer import Scan
from map_monitor.sensors import Sensors
from map_monitor.settings import SensorSettings
from offload_core.cancellation import Cancellation
from offload_flight.follower import Follower
from offload_flight.goal import Goal, Leg, Waypoint
from offload_flight.homing import Homing
from offload_flight.legs import plan_leg
from offload_flight.pose_track import PoseTrack
from offload_flight.settings import FlightSettings, PoseSettings
from offload_flight.supervisor import Supervisor, World
from offload_flight.vehicles.vehicle import VehicleState
from offload_flight.vehicles.velocity import VelocityVehicle

STEP, HULL, RANGE = 0.05, 0.15, 8.0
STOP, LEVEL = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0)


def beams(bearings=np.arange(0, 360, 2.0), elevations=(-12, -6, 0, 6, 12)):  # noqa: B008
    bearing, elevation = np.radians(np.meshgrid(bearings, elevations)).reshape(2, -1)
    level = np.cos(elevation)
    return np.column_stack([np.cos(bearing) * level, np.sin(bearing) * level, np.sin(elevation)])


@numba.njit(nogil=True, error_model="numpy")
def ranges(eye, rays, boxes):
    """Metres along each ray to the first box; infinite if there is none."""
    found = np.full(len(rays), np.inf)
    for ray in range(len(rays)):
        for box in boxes:
            near, far = 0.0, np.inf
            for axis in range(3):
                one = (box[axis] - eye[axis]) / rays[ray, axis]
                other = (box[axis + 3] - eye[axis]) / rays[ray, axis]
                near, far = max(near, min(one, other)), min(far, max(one, other))
            if 0 < near <= far:
                found[ray] = min(found[ray], near)
    return found


@dataclass(eq=False)
class Box:
    low: tuple
    high: tuple
    mapped: bool = True
    velocity: tuple = STOP
    since: float = -math.inf  # when it appeared

    def offset(self, point, seconds_ago=0.0):
        """From a point to the nearest part of it."""
        return [
            min(max(at, low - speed * seconds_ago), high - speed * seconds_ago) - at
            for at, low, high, speed in zip(point, self.low, self.high, self.velocity, strict=True)
        ]

    def gap(self, point):
        return math.hypot(*self.offset(point))


def wall(x0, y0, x1, y1, **options):
    return Box((x0, y0, 0.0), (x1, y1, 4.0), **options)


class DrivenClock:
    name = "driven time"

    def __init__(self):
        self.time, self.offset = 0.0, 1.8e9

    def now(self):
        return self.time

    def ros_time(self):
        return self.time + self.offset


@dataclass
class Heard:
    """The supervisor's `Outputs`."""

    on_vouch: object
    statuses: list = field(default_factory=list)
    plans: list = field(default_factory=list)
    trajectories: list = field(default_factory=list)
    arrivals: list = field(default_factory=list)
    revision: object = None

    def vouch(self, vouch):
        self.on_vouch(vouch)

    def track(self, setpoint, frame):
        if setpoint and (not self.trajectories or setpoint.trajectory is not self.trajectories[-1]):
            self.trajectories.append(setpoint.trajectory)

    def report(self, status, plan, revision):
        if not self.statuses or status[:2] != self.statuses[-1][:2]:
            self.statuses.append(status)
        if revision != self.revision:
            self.revision = revision
            self.plans.append(plan())

    def reached(self, waypoint, frame):
        self.arrivals.append(waypoint)


class Sim:
    """Set its attributes to make things go wrong."""

    def __init__(
        self, boxes=(), start=(1, 4, 1.5), size=(12, 8), resolution=0.1, lidar=None, **settings
    ):
        groups = [PlannerSettings(), FlightSettings(), PoseSettings(), SensorSettings()]
        planning, self.settings, posing, sensing = (
            group.changed({n: settings.pop(n) for n in group.__struct_fields__ if n in settings})
            for group in groups
        )
        assert not settings
        self.boxes, self.size, self.resolution, self.lidar = list(boxes), size, resolution, lidar
        self.position, self.velocity, self.command = tuple(map(float, start)), STOP, STOP
        self.yaw, self.turning = 0.0, 0.0
        self.lag, self.scan_every, self.frame = 0.25, 2, "map"
        self.dead_time, self._commands = 0.0, collections.deque([(STOP, 0.0)], maxlen=40)
        self.runs_every = 1  # steps, as when its computer is starved
        self.pose_error, self.poses_come, self.frozen = STOP, True, False
        self.planning_seconds, self.sabotage = 0.0, lambda leg: leg
        self.track, self.requests, self.endurance = [], [], 0.0
        self.clock, self.maps = DrivenClock(), MapKeeper(planning)
        self.sensors = Sensors(self.maps, sensing, self.clock)
        self.sensors.change_frame("map", None)
        self.poses = PoseTrack("the pose", posing, self.clock)
        self.follower = Follower(VelocityVehicle(self._on_command), lambda _: self.poses.fix())
        self._jobs, self._steps = [], 0
        self.restart()
        self.publish_map()
        self.run(0.2)

    def restart(self):
        """Make a new supervisor, as when the planner's process starts."""
        name = self._steps + 1
        self.heard = Heard(lambda vouch: self.follower.accept(vouch, name, self.clock.time))
        known = self.clock, self.maps, self.sensors, lambda _: self.poses.fix()
        world = World(*known, self._submit, self.vehicle)
        self.supervisor = Supervisor(world, self.settings, self.heard, lambda: None)
        self.homing = Homing(self.supervisor, world, _at_once)

    def vehicle(self):
        return VehicleState()

    @property
    def state(self):
        return self.supervisor.status.state.value

    @property
    def reason(self):
        return self.supervisor.status.reason

    @property
    def speed(self):
        return math.hypot(*self.command)

    @property
    def charge(self):
        return 1 - self.clock.time / self.endurance

    def publish_map(self):
        cells = np.zeros([round(side / self.resolution) for side in self.size[::-1]], np.int8)
        for box in (box for box in self.boxes if box.mapped):
            spans = (
                slice(
                    max(math.floor(low / self.resolution + 1e-9), 0),
                    math.ceil(high / self.resolution - 1e-9),
                )
                for low, high in zip(box.low, box.high, strict=True)
            )
            cells[tuple(spans)[: cells.ndim][::-1]] = 100
        self.maps.set(Grid(cells, self.resolution), self.frame)

    def add(self, box):
        box.since = self.clock.time
        self.boxes.append(box)
        self.publish_map()
        return box

    def remove(self, box):
        self.boxes.remove(box)
        self.publish_map()

    def go(self, *points, **options):
        """Send a goal. Returns the future of its ending."""
        waypoints = [
            p if isinstance(p, Waypoint) else Waypoint(tuple(map(float, p))) for p in points
        ]
        self.cancel = Cancellation()
        self.ending = self.supervisor.start(Goal(lambda _: waypoints, **options), self.cancel)
        return self.ending

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.step()

    def until(self, condition, seconds=90.0):
        """Step until it holds. Returns the seconds that took."""
        began = self.clock.time
        while not condition():
            assert self.clock.time - began < seconds, (self.supervisor.status, self.position)
            self.step()
        return self.clock.time - began

    def finish(self, seconds=120.0):
        self.until(self.ending.done, seconds)
        return self.ending.result()

    def least_gap(self, *boxes):
        return min(box.gap(point) for box in boxes or self.boxes for point in self.track)

    def step(self):
        self._move()
        self.clock.time += STEP
        self._steps += 1
        if self.poses_come:
            reported = tuple(a + b for a, b in zip(self.position, self.pose_error, strict=True))
            facing = 0.0, 0.0, math.sin(self.yaw / 2), math.cos(self.yaw / 2)
            self.poses.add("map", self.clock.ros_time(), reported, facing)
        if not self.frozen and self.lidar is not None and self._steps % self.scan_every == 0:
            self._scan()
        if self._steps % self.runs_every:
            return
        if not self.frozen:
            self._finish_jobs()
            if self.endurance and self._steps % 10 == 0:
                self.homing.battery.add(round(self.charge, 2), self.clock.time)
            self.homing.tick()
            self.supervisor.tick()
        self.follower.steer(self.clock.time)

    def _on_command(self, velocity, yaw_rate):
        self.command, self.turning = velocity, yaw_rate

    def _move(self):
        self._commands.appendleft((self.command, self.turning))
        late = min(round(self.dead_time / STEP), len(self._commands) - 1)
        command, turning = self._commands[late]
        change = [(c - v) / self.lag for c, v in zip(command, self.velocity, strict=True)]
        scale = STEP * min(1.0, 4.0 / (math.hypot(*change) or 1.0))  # 4 m/s² at most
        self.velocity = tuple(v + a * scale for v, a in zip(self.velocity, change, strict=True))
        self.position = _moved(self.position, self.velocity)
        self.yaw += turning * STEP
        self.track.append(self.position)
        for box in self.boxes:
            if box.velocity != STOP:
                box.low, box.high = _moved(box.low, box.velocity), _moved(box.high, box.velocity)

    def _scan(self):
        boxes = np.array([(*box.low, *box.high) for box in self.boxes], float).reshape(-1, 6)
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        turn = np.array([(cos, sin, 0), (-sin, cos, 0), (0, 0, 1)])
        metres = ranges(np.array(self.position), self.lidar @ turn, boxes)
        points = self.lidar[metres < RANGE] * metres[metres < RANGE, None]
        try:
            pose = self.poses.at(self.clock.ros_time())
        except PlanningError as error:
            self.sensors.reject("lidar", str(error))
        else:
            self.sensors.add(Scan(points, pose, pose, tuple(pose[:3, 3]), "lidar"))

    def _submit(self, request):
        """It plans on the map of this moment, and answers after `planning_seconds`."""
        self.requests.append(request)
        try:
            outcome = self.sabotage(plan_leg(self._find, request))
        except Exception as error:
            outcome = error
        self._jobs.append((self.clock.time + self.planning_seconds, future := Future(), outcome))
        return future

    def _finish_jobs(self):
        for job in [job for job in self._jobs if job[0] <= self.clock.time]:
            self._jobs.remove(job)
            _, future, outcome = job
            (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)

    def _find(self, start, goal, request):
        state = request.map
        for cautious in (False, True):
            slab = state.slab(start, goal, cautious=cautious)
            planner = self.maps.for_route(state, slab).planner
            points = planner.plan(start, goal, shorten=True, tolerance=request.tolerance).points
            if state.validator.is_safe(points):
                break
        return Leg(list(map(tuple, points.tolist())), "local", self.planning_seconds)


def _at_once(work):
    future = Future()
    try:
        future.set_result(work())
    except PlanningError as error:
        future.set_exception(error)
    return future


def _moved(point, velocity):
    return tuple(at + speed * STEP for at, speed in zip(point, velocity, strict=True))
