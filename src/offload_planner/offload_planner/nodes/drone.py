"""Puts the drone's nodes together: all in one process, or one role in each of three."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import logging
import math
import socket
from collections.abc import Sequence
from typing import Literal, cast, get_args

from offload_interfaces.action import PlanMission, PlanPath
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import BatteryState

from cloud_bridge.settings import LinkSettings
from grid_planner import PlannerSettings, warm_up
from grid_planner.settings import Settings
from grid_planner.warming import warm_up_trajectories
from map_monitor import effort, sensed_layer
from map_monitor.nodes.clouds import CloudListener
from map_monitor.nodes.maps import MapListener, MapMonitor
from map_monitor.sensors import Sensors
from map_monitor.settings import MapSettings, SensorSettings
from mos_monitor.node import MosMonitor
from mos_monitor.settings import MeterSettings
from offload_core import work_queue
from offload_core.backend import LOCAL, TIERS
from offload_core.ros.action_server import FutureActionServer
from offload_core.ros.parameters import Groups, read_settings, watch_settings
from offload_core.ros.runtime import RosLogHandler, Runtime
from offload_flight.nodes.poses import Poses
from offload_flight.nodes.supervisor import SupervisorNode
from offload_flight.nodes.vehicle_state import VehicleListener
from offload_flight.settings import AutopilotSettings, FlightSettings, PoseSettings
from offload_flight.supervisor import World
from offload_planner.assembly import Assembly
from offload_planner.decision_log import DecisionLog
from offload_planner.flight_paths import FlightPaths
from offload_planner.nodes.diagnostics import Diagnostics
from offload_planner.nodes.display import Display
from offload_planner.nodes.follower_process import FollowerChild, FollowerProcess
from offload_planner.nodes.groups import GROUPS
from offload_planner.nodes.missions import MissionAction
from offload_planner.nodes.other_processes import BridgedServers, JobServer, OtherProcess
from offload_planner.nodes.outputs import DecisionPublisher
from offload_planner.nodes.requests import PathActions
from offload_planner.objective import Objective
from offload_planner.process import wait_for_signal
from offload_planner.recorder import Recorder
from offload_planner.settings import DecisionSettings, EnergySettings, NodeSettings

Role = Literal["all", "decision", "local", "bridge"]
ROLES = (*get_args(Role), "follower")
_LIVE = ("policy", *FlightSettings.__struct_fields__)
_PEER_START_SECONDS = 60.0  # the local planner may have to compile
_log = logging.getLogger(__name__)


class Drone:
    """The nodes of one role, serving until `close`. ROS parameters override the `defaults`.

    If it `has_follower`, it starts the process that holds the link to its autopilot, if it has one.
    """

    def __init__(
        self,
        ros_arguments: Sequence[str] = (),
        role: Role = "all",
        defaults: Sequence[Settings] = (),
        run: work_queue.Runner = work_queue.run_job,
        *,
        has_follower: bool = False,
    ) -> None:
        with contextlib.ExitStack() as self._stack:
            self._role, self._decides = role, role in ("all", "decision")
            self._runtime = self._stack.enter_context(contextlib.closing(Runtime(ros_arguments)))
            name = "offload_planner" if self._decides else f"offload_{role}"
            self.node = self._runtime.node(name, holds_parameters=True)
            files, live = self._runtime.parameter_files, _LIVE * self._decides
            self._settings = read_settings(self.node, files, GROUPS, defaults, live)
            self._linking = self._settings[AutopilotSettings]
            if self._linking.autopilot and self._decides and has_follower:
                self._start_follower(ros_arguments)
            self._keep = self._settings[NodeSettings].result_timeout
            self._folder = self._settings[DecisionSettings].state_folder(self.node.get_namespace())
            for compile_kernels in (warm_up, effort.warm_up, sensed_layer.warm_up):
                compile_kernels()
            # The log must outlast the executor, which may still be learning when the nodes close.
            self._reports = self._stack.enter_context(contextlib.ExitStack())
            self.assembly = self._stack.enter_context(self._assemble(run))
            self._serve(*self._listen())
            self._runtime.start()
            self._stack.callback(self._runtime.stop)
            self.close = self._stack.pop_all().close

    def _start_follower(self, ros_arguments: Sequence[str]) -> None:
        self._linking.check()
        groups = [self._settings[kind] for kind in GROUPS]
        child = FollowerChild(ros_arguments, groups, lock=self._linking.autopilot)
        child.start()
        self._stack.callback(child.close)

    def _assemble(self, run: work_queue.Runner) -> Assembly:
        settings, local, servers = self._settings, None, None
        if self._role == "decision":
            local = OtherProcess(self._node("local_client"), LOCAL)
            local.client.ready(_PEER_START_SECONDS)
            servers = BridgedServers(self._node("bridge_client"), self.node)
        deciding = settings[DecisionSettings].changed({} if self._decides else {"policy": LOCAL})
        link = LinkSettings() if self._role == LOCAL else settings[LinkSettings]
        return Assembly(
            *(settings[PlannerSettings], link, deciding, run),
            folder=self._folder,
            metering=settings[MeterSettings],
            local=local,
            servers=servers,
        )

    def _listen(self) -> tuple[Poses, CloudListener]:
        maps, mapping = self.assembly.maps, self._settings[MapSettings]
        sensing, map_node = self._settings[SensorSettings], self._node("map_monitor", shared=True)
        MapListener(map_node, maps, mapping).load(publishes=self._decides)
        if self._decides:
            self._monitor = MapMonitor(map_node, maps)
            maps.listen(lambda state: self.assembly.predictor.efforts.follow(state.planner))
        if self.assembly.pool.statuses():
            MosMonitor(self._node("mos_monitor"), self.assembly.pool)
        node, posing = self._node("pose_listener", shared=True), self._settings[PoseSettings]
        poses = Poses(node, posing, sensing, only_odom=bool(self._linking.autopilot))
        poses.map = lambda: maps.latest().planner.grid
        sensors = Sensors(maps, sensing, poses.clock)
        node = self._node("cloud_listener", shared=True)
        terms = poses.clock, mapping.map_frame, sensing.sensor_timeout
        return poses, CloudListener(node, maps, sensors, poses, *terms)

    def _serve(self, poses: Poses, clouds: CloudListener) -> None:
        assembly, role = self.assembly, self._role
        flight = self._fly(poses, clouds) if self._decides else None
        paths = PathActions(assembly.dispatcher, poses, flight, self._settings[DecisionSettings])
        self._stack.callback(paths.workers.close)
        served = {"decision": ("",), LOCAL: (LOCAL,), "bridge": TIERS}
        for part, name in zip(served, ("decision", "local_planner", "cloud_bridge"), strict=True):
            node = self._node(name) if role in ("all", part) else None
            for tier in served[part] if node else ():
                begin = functools.partial(paths.begin, tier)
                FutureActionServer(
                    node, PlanPath, f"{tier}/plan_path".lstrip("/"), begin, self._keep
                )
        if not self._decides:
            node = self._node("jobs", shared=True)
            jobs = JobServer(node, role, assembly.maps, assembly.executor.backend, self._keep)
            self._stack.callback(jobs.workers.close)
            return
        missions = MissionAction(paths, assembly.missions)
        self._stack.callback(missions.workers.close)
        FutureActionServer(
            self._node("missions"), PlanMission, "plan_mission", missions.begin, self._keep
        )
        if self._settings[NodeSettings].serve_nav2 and importlib.util.find_spec("nav2_msgs"):
            from offload_planner.nodes.nav2 import Nav2Servers

            Nav2Servers(self._node("nav2_planner"), paths, missions, self._settings[NodeSettings])
        self.node.create_subscription(
            BatteryState, "battery_state", self._on_battery, qos_profile_sensor_data
        )

    def _fly(self, poses: Poses, clouds: CloudListener) -> SupervisorNode:
        assembly, deciding = self.assembly, self._settings[DecisionSettings]
        paths = FlightPaths(assembly.dispatcher, assembly.missions, deciding)
        self._stack.callback(paths.close)
        warm_up_trajectories()
        world = World(
            poses.clock, assembly.maps, clouds.sensors, poses.fix, paths, plan_order=paths.order
        )
        node = self._node("supervisor")
        vehicle = self._linking.autopilot and VehicleListener(node, poses.clock, assembly.maps)
        world = world._replace(vehicle=vehicle) if vehicle else world
        terms = self._settings[FlightSettings], self._settings[MapSettings].map_frame, self._keep
        self.flight = flight = SupervisorNode(node, world, poses, *terms)
        if vehicle:
            vehicle.listen(flight.supervisor, flight.wake)
        flight.start()
        self._stack.callback(flight.close)
        watch_settings(self.node, self._settings, self._apply)

        Display(self.node, assembly.dispatcher, poses, flight)
        diagnostics = Diagnostics(self.node, assembly.dispatcher, flight.supervisor, clouds)
        name = (
            assembly.pool.certified_name
            or self.node.get_namespace().strip("/")
            or socket.gethostname()
        )
        log = DecisionLog(self._folder, deciding.log_size, assembly.executor.servers.statuses, name)
        flight.outputs.on_news = lambda *news: log.note_state(flight.supervisor.flights, *news)
        self._reports.callback(log.close)
        publisher = DecisionPublisher(self.node, self._monitor)
        recorder = Recorder(publisher.publish, diagnostics.count, log.write)
        self._reports.callback(recorder.close)
        assembly.executor.observers.append(recorder.add)
        return flight

    def _apply(self, changed: Groups) -> None:
        if DecisionSettings in changed:
            self.assembly.set_policy(changed[DecisionSettings].policy)
        if FlightSettings in changed:
            self.flight.supervisor.settings = changed[FlightSettings]

    def _on_battery(self, battery: BatteryState) -> None:
        # MAVROS reports a charge that it does not know as negative.
        charge = battery.percentage if battery.percentage >= 0 else math.nan
        self.assembly.dispatcher.objective = Objective.at(self._settings[EnergySettings], charge)

    def _node(self, name: str, *, shared: bool = False) -> Node:
        """A new node. Every role has the `shared` ones, which bear its name lest they clash."""
        apart = shared and not self._decides
        return self._runtime.node(f"{self._role}_{name}" if apart else name)


def run(role: str, ros_arguments: Sequence[str], defaults: Sequence[Settings] = ()) -> None:
    """Serve in one of the ROLES until a signal comes."""
    if role == "follower":
        made: Drone | FollowerProcess = FollowerProcess(ros_arguments, defaults)
    else:
        made = Drone(ros_arguments, cast(Role, role), defaults, has_follower=True)
    with contextlib.closing(made):
        logging.getLogger().handlers[:] = [RosLogHandler(made.node)]
        _log.info("Ready")
        wait_for_signal()
