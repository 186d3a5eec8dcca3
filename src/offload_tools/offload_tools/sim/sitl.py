"""A running autopilot simulator, placed on a map: its true position, its clock, and a lidar."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2

from grid_planner import Site
from grid_planner.compiled import Array
from grid_planner.sites.geodesy import Anchor
from offload_core.codes import VehicleFault
from offload_core.futures import wait_until
from offload_core.ros import messages
from offload_core.transforms import mount_of
from offload_flight.mavlink.frames import LocalFrame
from offload_flight.nodes.autopilot import AutopilotNode
from offload_tools.sim import lidar
from offload_tools.sim.solids import Solids
from offload_tools.sim.world import LIDAR_FRAME, LIDAR_POSE, WALKER_HEIGHT, WALKER_RADIUS

_TRUTHS = "SIM_STATE", "HIL_STATE_QUATERNION"  # ArduPilot's and PX4's; no real vehicle sends them
_RATE, _SCAN_PERIOD = 50, 0.1
_CONNECT_SECONDS, _PROOF_SECONDS, _READY_SECONDS, _LOST_SECONDS = 10.0, 4.0, 120.0, 10.0
_AT_START = 3.0  # metres
_MOUNT = mount_of(LIDAR_POSE)


class Sitl:
    """Publishes `clock` and `obstacles` for a simulated autopilot, whose link the follower holds.

    Raises `VehicleFault`, having commanded nothing, unless the vehicle shows that it is simulated.
    """

    def __init__(
        self,
        node: Node,
        autopilot: AutopilotNode,
        solids: Solids,
        start: Sequence[float],
        walker: Sequence[float] | None,
        site: Site | None,
    ) -> None:
        self.track: list[tuple[float, ...]] = []  # simulated time, x, y, z
        self.walker_track: list[tuple[float, ...]] = []
        self.has_scanned = threading.Event()
        self._autopilot, self._solids, self._start = autopilot, solids, np.array(start, float)
        self._walker, self._walking = walker and np.array(walker), np.zeros(3)
        self._clock = node.create_publisher(Clock, "clock", 1)
        self._obstacles = node.create_publisher(PointCloud2, "obstacles", 5)
        self._seconds, self._scanned, self._heard = 0.0, -math.inf, -math.inf
        self._truth: tuple[Array, Rotation] | None = None
        self._anchor: Array | None = None
        self._site, self.yaw = site, 0.0
        lidar.scan(solids.boxes, self._start, Rotation.identity())  # it may have to compile
        autopilot.link.listeners.insert(0, self._on_message)
        self._wait_until_ready()

    def check(self) -> None:
        """Raise if the simulator has stopped."""
        if time.monotonic() - self._heard > _LOST_SECONDS:
            raise VehicleFault("the autopilot's simulator has stopped")

    def close(self) -> None:
        """Publish no more. The simulator runs on."""
        self._autopilot.link.listeners.remove(self._on_message)

    def walk(self, velocity: Sequence[float]) -> None:
        """Set the walker's velocity, in the map's frame."""
        self._walking = np.array(velocity)

    def _wait_until_ready(self) -> None:
        link, vehicle = self._autopilot.link, self._autopilot.vehicle
        if not wait_until(lambda: link.firmware, _CONNECT_SECONDS):
            raise VehicleFault(link.silence())
        for _ in range(round(_PROOF_SECONDS / 0.5)):
            for kind in _TRUTHS if self._truth is None else ():
                link.request(kind, _RATE)
                wait_until(lambda: self._truth, 0.25)
        if self._truth is None:
            raise VehicleFault(
                f"the vehicle at {link.address} sends no {' or '.join(_TRUTHS)}, so it may be a "
                "real one; `offload fly` flies only simulators"
            )
        if not wait_until(lambda: not vehicle.state().fault, _READY_SECONDS):
            raise VehicleFault(vehicle.state().fault)
        if vehicle.telemetry.is_armed:
            raise VehicleFault("the simulated vehicle is armed; land it first, or restart it")
        link.request("ATTITUDE", _RATE)  # it drives the clock
        self._scanned = self._seconds + 1.0  # by then the drone believes its new place
        if self._site is None:
            x, y, z = (self._start - LocalFrame().to_map(vehicle.telemetry.position)).tolist()
            vehicle.georeference.frame = LocalFrame((x, y, z))
        else:
            self._stand_on(self._site, *self._truth[0][:2])
        self._anchor = self._truth[0]

    def _stand_on(self, site: Site, latitude: float, longitude: float) -> None:
        """A site has a place on Earth, so the simulator must have been started there."""
        here = site.from_geographic(latitude, longitude)
        if not math.dist(here[:2], self._start[:2]) <= _AT_START:
            wanted = site.to_geographic(np.array([self._start]))[0]
            raise VehicleFault(
                f"the simulated vehicle stands at {latitude:.6f}, {longitude:.6f}; start it where "
                "the route does, at {:.6f}, {:.6f}, {:.1f} m".format(*wanted)
            )
        self._start = here

    def _on_message(self, message: Any) -> None:
        kind = message.get_type()
        if kind == "ATTITUDE":
            self._seconds = message.time_boot_ms / 1e3
            self._clock.publish(Clock(clock=messages.header("", self._seconds).stamp))
        elif kind in _TRUTHS:
            self._truth, self._heard = _truth_of(message), time.monotonic()
            if self._anchor is not None:
                self._move(self._placed(self._anchor, self._truth[0]), self._truth[1])

    def _placed(self, first: Array, place: Array) -> Array:
        """The point on the map for a latitude, longitude and altitude, given those at the start."""
        anchor = self._site.anchor if self._site else Anchor(*first[:2])
        across = np.subtract(anchor.to_local(*place[:2]), anchor.to_local(*first[:2]))
        return self._start + np.append(across, place[2] - first[2])

    def _move(self, position: Array, attitude: Rotation) -> None:
        self.yaw = float(attitude.as_euler("xyz")[2])
        seconds = self._seconds - self.track[-1][0] if self.track else 0.0
        self.track.append((self._seconds, *position.tolist()))
        if self._walker is not None:
            self._walker = self._walker + seconds * self._walking
            self.walker_track.append((self._seconds, *self._walker.tolist()))
        if self._seconds - self._scanned >= _SCAN_PERIOD - 1e-6:
            self._scanned = self._seconds
            self._scan(position, attitude)

    def _scan(self, position: Array, attitude: Rotation) -> None:
        solids, eye = self._solids, position + attitude.apply(_MOUNT[:3, 3])
        ground = solids.local(self._start)[2]
        boxes = [solids.boxes, [[(-1e6, -1e6, ground - 1), (1e6, 1e6, ground)]]]
        if self._walker is not None:
            half = np.array([*[WALKER_RADIUS / math.sqrt(2)] * 2, WALKER_HEIGHT / 2])
            boxes.append([[solids.local(self._walker) + way * half for way in (-1, 1)]])
        turn = (
            Rotation.from_euler("z", -solids.yaw) * attitude * Rotation.from_matrix(_MOUNT[:3, :3])
        )
        points = lidar.scan(np.concatenate(boxes), solids.local(eye), turn)
        self._obstacles.publish(messages.cloud(points, messages.header(LIDAR_FRAME, self._seconds)))
        self.has_scanned.set()


def _truth_of(message: Any) -> tuple[Array, Rotation]:
    """Latitude and longitude in degrees, and height; and the attitude, with x east and z up."""
    if message.get_type() == "SIM_STATE":
        degrees, height = (message.lat_int / 1e7, message.lon_int / 1e7), message.alt
        angles = message.roll, message.pitch, message.yaw
    else:
        degrees, height = (message.lat / 1e7, message.lon / 1e7), message.alt / 1e3
        angles = Rotation.from_quat(np.roll(message.attitude_quaternion, -1)).as_euler("xyz")
    return np.array([*degrees, height]), LocalFrame().attitude(*angles)
