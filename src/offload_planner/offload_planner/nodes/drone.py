"""Puts the drone's nodes together: all in one process, or one role in each of three."""

from __future__ import annotations

import contextlib
import importlib.util
import logging
import math
from collections.abc import Sequence
from typing import Literal, cast, get_args

from offload_interfaces.action import PlanMission, PlanPath
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import BatteryState

from grid_planner import PlannerSettings, warm_up
from grid_planner.settings import Settings
from map_monitor import depth, effort, sensed_layer
from map_monitor.keeper import MapKeeper
from map_monitor.live_view import LiveView
from map_monitor.nodes.clouds import CloudListener
from map_monitor.nodes.maps import MapListener, MapMonitor
from map_monitor.sensors import Sensors
from map_monitor.settings import MapSettings, SensorSettings
from mos_monitor.fleet import Fleet
from mos_monitor.node import MosMonitor
from offload_core import stored, work_queue
from offload_core.place import LOCAL, TIERS, Place, Servers
from offload_core.process import wait_for_signal
from offload_core.ros.action_client import FutureActionClient
from offload_core.ros.action_server import FutureActionServer
from offload_core.ros.parameters import read_settings
from offload_core.ros.runtime import RosLogHandler, Runtime
from offload_core.settings import DecisionSettings, EnergySettings, LinkSettings, NodeSettings
from offload_flight.nodes.follower import FollowerNode
from offload_flight.nodes.poses import Poses
from offload_flight.nodes.supervisor import SupervisorNode
from offload_flight.settings import FlightSettings, PoseSettings
from offload_flight.supervisor import World
from offload_planner.decision_log import DecisionLog
from offload_planner.dispatcher import Dispatcher
from offload_planner.flight_paths import FlightPaths
from offload_planner.missions.planner import MissionPlanner
from offload_planner.nodes.action_places import ActionPlace, ActionServers
from offload_planner.nodes.diagnostics import Diagnostics
from offload_planner.nodes.display import Display
from offload_planner.nodes.groups import GROUPS
from offload_planner.nodes.missions import plan_mission
from offload_planner.nodes.outputs import DecisionPublisher
from offload_planner.nodes.requests import Planning, plan_path
from offload_planner.objective import Objective
from offload_planner.policies import make_policy
from offload_planner.prediction.predictor import Predictor
from offload_planner.recorder import Recorder

Role = Literal["all", "decision", "local", "bridge"]
ROLES = (*get_args(Role), "follower")
_PEER_START_SECONDS = 60.0  # the local planner may have to compile
_log = logging.getLogger(__name__)


class Drone:
    """Ready to plan once it is made. `defaults` are settings that ROS parameters override."""

    def __init__(
        self,
        ros_arguments: Sequence[str] = (),
        role: Role = "all",
        defaults: Sequence[Settings] = (),
        search: work_queue.Search = work_queue.search,
    ) -> None:
        with contextlib.ExitStack() as self._stack:
            self._role = role
            self._runtime = Runtime(ros_arguments)
            self._stack.callback(self._runtime.close)
            self._read_settings(defaults)
            warm_up()
            effort.warm_up()
            sensed_layer.warm_up()
            self._assemble(search)
            self._runtime.start()
            self._stack.callback(self._runtime.stop)
            self.close = self._stack.pop_all().close

    def _read_settings(self, defaults: Sequence[Settings]) -> None:
        name = "offload_planner" if self._role in ("all", "decision") else f"offload_{self._role}"
        self.node = self._runtime.node(name, holds_parameters=True)
        groups = read_settings(self.node, self._runtime.parameter_files, GROUPS, defaults)
        self._planner, self._link = groups[PlannerSettings], groups[LinkSettings]
        self._deciding, self._energy = groups[DecisionSettings], groups[EnergySettings]
        self._ros, self._map = groups[NodeSettings], groups[MapSettings]
        self._sensing, self._posing = groups[SensorSettings], groups[PoseSettings]
        self._flying = groups[FlightSettings]
        self._folder = self._deciding.state_folder(self.node.get_namespace())

    def _assemble(self, search: work_queue.Search) -> None:
        decides, role = self._role in ("all", "decision"), self._role
        maps = MapKeeper(
            self._planner, stored.load(self._folder / depth.FILE_NAME, depth.DepthModel)
        )
        map_node = self._node("map_monitor", shared=True)
        MapListener(map_node, maps, self._map).load(publishes=decides)
        poses = Poses(self._node("pose_listener", shared=True), self._posing, self._sensing)
        sensors = Sensors(maps, self._sensing, poses.clock)
        cloud_node = self._node("cloud_listener", shared=True)
        terms = self._map.map_frame, self._sensing.sensor_timeout
        clouds = CloudListener(cloud_node, maps, sensors, poses, poses.clock, *terms)

        self.predictor = self._stack.enter_context(contextlib.closing(Predictor(self._folder)))
        if decides:
            maps.listen(lambda state: self.predictor.efforts.follow(state.planner))
        policy = make_policy(
            self._deciding.policy if decides else LOCAL, self.predictor, self._folder
        )
        places = self._local(search), self._servers(maps, sensors)
        self.dispatcher = Dispatcher(maps, *places, policy, self._deciding.patience)
        supervisor = None
        if decides:
            self.flight = self._flight(maps, poses, sensors)
            self._report(MapMonitor(map_node, maps), poses, clouds)
            supervisor = self.flight.supervisor
        self._stack.callback(self.dispatcher.close)
        if decides:
            self.flight.start()
            self._stack.callback(self.flight.close)

        flying = supervisor, self._flying.takeoff_height
        planning = Planning(self.dispatcher, poses, *flying, self._deciding, self.node.get_clock())
        if role in ("all", "local"):
            self._serve(self._node("local_planner"), planning, LOCAL)
        if role in ("all", "bridge"):
            bridge = self._node("cloud_bridge")
            for tier in TIERS:
                self._serve(bridge, planning, tier)
        if decides:
            self._decide(planning)

    def _decide(self, planning: Planning) -> None:
        self._serve(self._node("decision"), planning, None)
        missions = MissionPlanner(self.dispatcher, self.predictor, self._deciding)
        self._stack.callback(missions.close)
        begin = plan_mission(planning, missions)
        keep = self._ros.result_timeout
        FutureActionServer(self._node("missions"), PlanMission, "plan_mission", begin, keep)
        if self._ros.serve_nav2 and importlib.util.find_spec("nav2_msgs"):
            from offload_planner.nodes.nav2 import Nav2Servers

            if Nav2Servers.are_supported():
                Nav2Servers(self._node("nav2_planner"), planning, missions, keep)
        self.node.create_subscription(
            BatteryState, "battery_state", self._on_battery, qos_profile_sensor_data
        )

    def _on_battery(self, battery: BatteryState) -> None:
        # MAVROS reports a charge that it does not know as negative.
        charge = battery.percentage if battery.percentage >= 0 else math.nan
        self.dispatcher.objective = Objective.at(self._energy, charge)

    def _node(self, name: str, *, shared: bool = False) -> Node:
        """Every role has the `shared` nodes, so they bear its name where they could clash."""
        apart = shared and self._role in ("local", "bridge")
        return self._runtime.node(f"{self._role}_{name}" if apart else name)

    def _local(self, search: work_queue.Search) -> Place:
        if self._role == "decision":
            client = FutureActionClient(self._node("local_client"), PlanPath, f"{LOCAL}/plan_path")
            client.ready(_PEER_START_SECONDS)
            return ActionPlace(client)
        queue = work_queue.WorkQueue(self._deciding.local_workers, search)
        return self._stack.enter_context(contextlib.closing(queue))

    def _servers(self, maps: MapKeeper, sensors: Sensors) -> Servers:
        if self._role == "decision":
            return ActionServers(self._node("bridge_client"), self.node)
        link = LinkSettings() if self._role == "local" else self._link
        fleet = self._stack.enter_context(contextlib.closing(Fleet(link)))
        if fleet.statuses():
            view = LiveView(maps, lambda: sensors.height, fleet.follow)
            view.start()
            self._stack.callback(view.close)
            MosMonitor(self._node("mos_monitor"), fleet)
        return fleet

    def _flight(self, maps: MapKeeper, poses: Poses, sensors: Sensors) -> SupervisorNode:
        paths = FlightPaths(self.dispatcher, self._deciding)
        self._stack.callback(paths.close)
        world = World(poses.clock, maps, sensors, poses.fix, paths)
        terms = self._flying, self._map.map_frame, self._ros.result_timeout
        return SupervisorNode(self._node("supervisor"), world, poses, *terms)

    def _report(self, monitor: MapMonitor, poses: Poses, clouds: CloudListener) -> None:
        log = DecisionLog(self._folder, self._deciding.log_size, self.dispatcher.servers.statuses)
        self._stack.callback(log.close)
        diagnostics = Diagnostics(self.node, self.dispatcher, self.flight.supervisor, clouds)
        Display(self.node, self.dispatcher, poses, self.flight)
        recorder = Recorder(
            DecisionPublisher(self.node, monitor).publish, diagnostics.count, log.write
        )
        self.dispatcher.observers.append(recorder.add)
        self._stack.callback(recorder.close)

    def _serve(self, node: Node, planning: Planning, tier: str | None) -> None:
        name = f"{tier}/plan_path" if tier else "plan_path"
        FutureActionServer(
            node, PlanPath, name, plan_path(planning, tier), self._ros.result_timeout
        )


class FollowerProcess:
    """The follower, which outlives the planner and so needs a process of its own."""

    def __init__(
        self, ros_arguments: Sequence[str] = (), defaults: Sequence[Settings] = ()
    ) -> None:
        with contextlib.ExitStack() as stack:
            runtime = stack.enter_context(contextlib.closing(Runtime(ros_arguments)))
            self.node = runtime.node("path_follower", holds_parameters=True)
            groups = read_settings(self.node, runtime.parameter_files, GROUPS, defaults)
            listener = runtime.node("follower_pose_listener")
            poses = Poses(listener, groups[PoseSettings], groups[SensorSettings])
            frame = groups[MapSettings].map_frame
            follower = FollowerNode(self.node, poses, groups[FlightSettings], frame)
            runtime.start()
            follower.start()
            stack.callback(follower.close)
            self.close = stack.pop_all().close


def run(role: str, ros_arguments: Sequence[str], defaults: Sequence[Settings] = ()) -> None:
    """Serve in one of the ROLES until a signal comes."""
    if role == "follower":
        made: Drone | FollowerProcess = FollowerProcess(ros_arguments, defaults)
    else:
        made = Drone(ros_arguments, cast(Role, role), defaults)
    with contextlib.closing(made):
        logging.getLogger().handlers[:] = [RosLogHandler(made.node)]
        _log.info("Ready")
        wait_for_signal()
