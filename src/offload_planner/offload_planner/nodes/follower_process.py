"""The follower and its vehicle, which outlive the planner and so need a process of their own."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec

from grid_planner.settings import Settings
from map_monitor.settings import MapSettings, SensorSettings
from offload_core.ros.parameters import read_settings
from offload_core.ros.runtime import RosLogHandler, Runtime
from offload_flight.nodes.follower import FollowerNode
from offload_flight.nodes.poses import Poses
from offload_flight.settings import AutopilotSettings, PoseSettings
from offload_flight.vehicles.vehicle import Phase
from offload_planner.nodes.groups import GROUPS
from offload_planner.process import run_and_exit, wait_for_signal

if TYPE_CHECKING:
    from offload_flight.nodes.autopilot import AutopilotNode

_GONE = 30.0  # seconds without a heartbeat
_RESTART_SECONDS, _EXIT_SECONDS = 1.0, 2.5
_log = logging.getLogger(__name__)


class FollowerProcess:
    """The follower's nodes, serving until `close`. ROS parameters override the `defaults`."""

    def __init__(
        self, ros_arguments: Sequence[str] = (), defaults: Sequence[Settings] = ()
    ) -> None:
        with contextlib.ExitStack() as stack:
            runtime = stack.enter_context(contextlib.closing(Runtime(ros_arguments)))
            self.node = runtime.node("path_follower", holds_parameters=True)
            groups = read_settings(self.node, runtime.parameter_files, GROUPS, defaults)
            linking, posing = groups[AutopilotSettings], groups[PoseSettings]
            listener = runtime.node("follower_pose_listener")
            poses = Poses(
                listener, posing, groups[SensorSettings], only_odom=bool(linking.autopilot)
            )
            frame = groups[MapSettings].map_frame
            self.autopilot: AutopilotNode | None = None
            if linking.autopilot:
                linking.check()
                from offload_flight.nodes import autopilot  # late, as it needs an extra

                frame = (linking.autopilot_frame or frame).lstrip("/")
                terms = poses.clock, linking, frame, posing.base_frame
                self.autopilot = autopilot.AutopilotNode(self.node, *terms)
                stack.callback(self.autopilot.close)
                self.autopilot.start()
            vehicle = self.autopilot.vehicle if self.autopilot else None
            follower = self._follower = FollowerNode(self.node, poses, frame, vehicle)
            runtime.start()
            follower.start()
            stack.callback(follower.close)
            self.close = stack.pop_all().close

    def is_needed(self) -> bool:
        """Whether its autopilot is in the air, or a supervisor has yet to hear that it is down."""
        if self.autopilot is None or self.autopilot.vehicle.telemetry.age("HEARTBEAT") > _GONE:
            return False
        is_down = self.autopilot.vehicle.state().phase is Phase.ON_GROUND
        return not is_down or self._follower.is_supervised()


class FollowerChild:
    """Keeps a follower running beside the planner, from `start` until `close`.

    If the planner dies, the follower lives on for as long as the drone is in the air. A new
    planner then flies through that one, while its own waits on the `lock`.
    """

    def __init__(self, ros_arguments: Sequence[str], groups: Sequence[Settings], lock: str) -> None:
        settings = msgspec.json.encode([msgspec.structs.asdict(each) for each in groups]).decode()
        self._command = [sys.executable, "-m", __name__, str(os.getpid()), lock, settings]
        self._command += ros_arguments
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, daemon=True)
        self.start = self._thread.start

    def close(self) -> None:
        """End it, which leaves the drone hovering."""
        self._closed.set()
        self._thread.join(_EXIT_SECONDS)

    def _keep_running(self) -> None:
        while not self._closed.is_set():
            # In a session of its own, it is spared whatever kills the planner's process group.
            with subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, start_new_session=True
            ) as child:
                while child.poll() is None and not self._closed.wait(0.1):
                    pass
                child.terminate()
            if not self._closed.wait(_RESTART_SECONDS):
                _log.error("The follower ended with status %d; restarting it", child.returncode)


def _serve_as_child(parent: str, lock: str, settings: str, *ros_arguments: str) -> None:
    def is_orphan() -> bool:
        return os.getppid() != int(parent)

    values = msgspec.json.decode(settings)
    defaults = [kind().changed(each) for kind, each in zip(GROUPS, values, strict=True)]
    with (
        _only_one(lock, is_orphan),
        contextlib.closing(FollowerProcess(ros_arguments, defaults)) as made,
    ):
        logging.getLogger().handlers[:] = [RosLogHandler(made.node)]
        wait_for_signal(until=lambda: is_orphan() and not made.is_needed())


def _only_one(name: str, gives_up: Callable[[], bool]) -> socket.socket:
    """Wait to hold a name, which is free again as soon as its holder's process ends."""
    holder = socket.socket(socket.AF_UNIX)  # it never listens
    while not gives_up():
        with contextlib.suppress(OSError):
            holder.bind(b"\0offload-planner/" + hashlib.sha256(name.encode()).hexdigest().encode())
            return holder
        time.sleep(0.1)
    raise SystemExit(0)


if __name__ == "__main__":
    run_and_exit("follower", lambda: _serve_as_child(*sys.argv[1:]))
