"""A running Gazebo, and its drone as ROS topics."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from grid_planner import PlanningError
from offload_core.ros import messages
from offload_core.transforms import yaw_of
from offload_tools.sim.world import LIDAR_FRAME

DEFAULT_PREFIX = "~/.local/share/offload-planner/gazebo"
_PACKAGES = "gz-sim9 gz-transport14-python gz-msgs11-python"
INSTALL = f"micromamba create -y -p {DEFAULT_PREFIX} -c conda-forge {_PACKAGES}"
_ACTIVATE = (
    'for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$script"; done >&2; exec "$@"'
)
_GZ_SIDE = str(Path(__file__).with_name("gz_side.py"))
_OWN_NETWORK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def find_gazebo() -> Path:
    """The conda environment that holds it: $OFFLOAD_GAZEBO, the usual place, or that of `gz`."""
    on_path = Path(shutil.which("gz") or "/").parent.parent
    named = os.environ.get("OFFLOAD_GAZEBO")
    for prefix in [Path(named)] if named else [Path(DEFAULT_PREFIX).expanduser(), on_path]:
        if (prefix / "bin" / "gz").exists() and any(
            prefix.glob("lib/python3*/site-packages/gz/transport14")
        ):
            return prefix.absolute()
    raise PlanningError(f"Gazebo is not installed. Install it (3 GB) with:\n  {INSTALL}")


def _isolation() -> list[str]:
    """Gazebo's discovery binds every interface, so it gets a network of its own where it may."""
    screen_is_remote = not os.environ.get("DISPLAY", ":").startswith(":")
    refused = subprocess.run([*_OWN_NETWORK, "true"], capture_output=True, check=False).returncode
    return [] if refused or screen_is_remote else _OWN_NETWORK


class Gazebo:
    """Publishes `clock`, `odom` and `obstacles`, and takes `cmd_vel`, as an autopilot would."""

    def __init__(self, node: Node, prefix: Path, world: Path, *, headless: bool) -> None:
        self.track: list[tuple[float, ...]] = []  # simulated time, x, y, z
        self.walker_track: list[tuple[float, ...]] = []
        self.has_scanned = threading.Event()
        self.yaw = 0.0
        self.log = world.with_suffix(".log")
        self._clock = node.create_publisher(Clock, "clock", 1)
        self._odometry = node.create_publisher(Odometry, "odom", qos_profile_sensor_data)
        self._obstacles = node.create_publisher(PointCloud2, "obstacles", 5)
        environment = {
            k: v for k, v in os.environ.items() if k not in ("LD_LIBRARY_PATH", "PYTHONPATH")
        }
        environment |= {
            "CONDA_PREFIX": str(prefix),
            "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}",
        }
        environment |= {"GZ_IP": "127.0.0.1", "GZ_PARTITION": secrets.token_hex(8)}
        command = [
            *_isolation(),
            "bash",
            "-c",
            _ACTIVATE,
            "bash",
            "python",
            "-I",
            _GZ_SIDE,
            str(world),
        ]
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                command + ["--headless"] * headless,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                cwd=world.parent,
                start_new_session=True,
                bufsize=1,
                text=True,
            )
        node.create_subscription(TwistStamped, "cmd_vel", self._on_setpoint, 1)
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raise, with the end of its log, if Gazebo has stopped."""
        if not self._thread.is_alive():
            last_words = "\n".join(self.log.read_text(errors="replace").splitlines()[-8:])
            raise PlanningError(
                f"Gazebo has stopped. With no screen, use --headless.\n{last_words}"
            )

    def close(self) -> None:
        """End Gazebo's processes."""
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._thread.join()
        self._process.wait()

    def walk(self, velocity: Sequence[float]) -> None:
        """Set the walker's velocity, in the map's frame."""
        self._command("walker", [*velocity, 0.0])

    def _on_setpoint(self, setpoint: TwistStamped) -> None:
        linear = setpoint.twist.linear
        self._command("drone", [linear.x, linear.y, linear.z, setpoint.twist.angular.z])

    def _command(self, model: str, velocity: Sequence[float]) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # it has stopped
            self._process.stdin.write(json.dumps([model, *velocity]) + "\n")

    def _listen(self) -> None:
        for line in self._process.stdout or ():
            if not line.endswith("\n"):
                return  # Gazebo was ended in the middle of a scan
            kind, seconds, *fields = json.loads(line)
            header = messages.header("map", seconds)
            if kind == "scan":
                if self.track:
                    self._publish_scan(header.stamp, *fields)
                continue
            position, turn = fields
            if kind == "walker":
                self.walker_track.append((seconds, *position))
                continue
            self.yaw = yaw_of(turn)
            self.track.append((seconds, *position))
            odometry = Odometry(header=header, child_frame_id="base_link")
            odometry.pose.pose.position = messages.point(position)
            odometry.pose.pose.orientation = messages.quaternion(turn)
            self._clock.publish(Clock(clock=header.stamp))
            self._odometry.publish(odometry)

    def _publish_scan(self, stamp: Time, *scan: Any) -> None:
        bearing, elevation = np.meshgrid(np.linspace(*scan[0]), np.linspace(*scan[1]))
        rays = (
            np.dstack([np.cos(bearing), np.sin(bearing), np.tan(elevation)])
            * np.cos(elevation)[..., None]
        )
        ranges = np.reshape(scan[2], bearing.shape)
        hit = np.isfinite(ranges)
        header = Header(frame_id=LIDAR_FRAME, stamp=stamp)
        self._obstacles.publish(messages.cloud(rays[hit] * ranges[hit, None], header))
        self.has_scanned.set()
