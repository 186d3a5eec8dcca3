"""A user's node, beside `offload drone` in other processes."""

import contextlib
import secrets
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from offload_interfaces.action import Navigate
from offload_interfaces.msg import FlightState, Waypoint
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from std_srvs.srv import Trigger

from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from offload_tools.emulation.client import Client
from support import Running, eventually


class User(Client):
    def __init__(self, namespace=""):
        self.namespace = namespace or f"/t{secrets.token_hex(4)}"
        super().__init__(self.namespace)
        self._stack = contextlib.ExitStack()
        self.position, self.odom_frame, self.yaw, self.clock_offset = None, "map", 0.0, 0.0
        self._maps = None
        self._odometry = self.node.create_publisher(Odometry, "odom", qos_profile_sensor_data)
        self.odom_timer = self.node.create_timer(0.02, self._publish_odometry)
        self.plans = self.listen(Path, "plan")

    def start(self, *flags, roles=("all",), ros=()):
        ros = ("--ros-args", "-r", f"__ns:={self.namespace}", *ros)
        started = [Running("drone", "--role", role, *flags, *ros) for role in roles]
        self.drones = [self._stack.enter_context(contextlib.closing(each)) for each in started]
        for each in self.drones:
            each.ready()
        eventually(lambda: self.node.count_publishers("plan") or "decision" not in roles)
        return self

    def listen(self, kind, topic, qos=100):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos)
        self.node.executor.wake()
        return heard

    def publish_map(self, grid, qos=LATCHED):
        if self._maps is None:
            self._maps = self.node.create_publisher(OccupancyGrid, "map", qos)
            if qos is not LATCHED:
                eventually(self._maps.get_subscription_count)
        is_message = isinstance(grid, OccupancyGrid)
        self._maps.publish(grid if is_message else messages.occupancy_grid(grid, "map"))

    def plan(self, start=(1, 1), goal=(9, 1), action="plan_path", **fields):
        return self.send(start, goal, action, **fields).result(60)

    def until(self, code, *ends, **fields):
        """The first result with that error code."""
        return eventually(lambda: (r := self.plan(*ends, **fields)).error_code == code and r)

    def close(self):
        with contextlib.closing(super()):
            self._stack.close()

    def _publish_odometry(self):
        if self.position is not None:
            odometry = Odometry()
            odometry.header = messages.header(self.odom_frame, time.time() + self.clock_offset)
            odometry.pose.pose.orientation = messages.facing(self.yaw)
            odometry.pose.pose.position = messages.point(self.position)
            self._odometry.publish(odometry)


class Pilot(User):
    """A user whose drone obeys `cmd_vel`, a little late, once `obeys` is set."""

    def __init__(self, namespace=""):
        self.obeys, self.velocity, self._moved = False, np.zeros(3), time.monotonic()
        self.command, self.turning, self.track = np.zeros(3), 0.0, []
        self.setpoints = []  # each with when it came
        super().__init__(namespace)
        self.states = self.listen(FlightState, "flight_state", LATCHED)
        self._reports = self.listen(DiagnosticArray, "/diagnostics")
        self._goals = self.node.create_publisher(PoseStamped, "goal_pose", 1)
        self.node.create_subscription(TwistStamped, "cmd_vel", self._on_setpoint, 1)

    @property
    def speed(self):
        return float(np.linalg.norm(self.command))

    def is_in(self, state, cause=""):
        last = self.states[-1] if self.states else FlightState()
        return last.state == state and cause in last.reason and last

    def navigate(self, *points, cancel=None, feedback=None, **fields):
        waypoints = [
            each
            if isinstance(each, Waypoint)
            else Waypoint(pose=messages.pose_stamped(each, "map"))
            for each in points
        ]
        goal = Navigate.Goal(waypoints=waypoints, **fields)
        return self.action("navigate", Navigate).send(goal, cancel, feedback)

    def fly_to(self, point):
        self._goals.publish(messages.pose_stamped(point, "map"))

    def diagnosis(self, part):
        statuses = (status for report in self._reports[::-1] for status in report.status)
        ours = (s for s in statuses if s.hardware_id == self.namespace and s.name.endswith(part))
        return next(ours, DiagnosticStatus())

    def call(self, service, kind=Trigger, **fields):
        client = self.node.create_client(kind, service)
        assert client.wait_for_service(30)
        asked = client.call_async(kind.Request(**fields))
        eventually(asked.done)
        return asked.result()

    def set(self, **values):
        parameters = [
            Parameter(name, value=value).to_parameter_msg() for name, value in values.items()
        ]
        service = "offload_planner/set_parameters_atomically"
        return self.call(service, SetParametersAtomically, parameters=parameters).result

    def _on_setpoint(self, setpoint):
        linear = setpoint.twist.linear
        self.command = np.array([linear.x, linear.y, linear.z])
        self.turning = setpoint.twist.angular.z
        self.setpoints.append((time.monotonic(), self.command))

    def _publish_odometry(self):
        seconds, self._moved = min(time.monotonic() - self._moved, 0.05), time.monotonic()
        if self.obeys and self.position is not None:
            self.velocity += (self.command - self.velocity) * seconds / 0.2
            self.position = tuple(self.position + self.velocity * seconds)
            self.track.append(self.position)
        super()._publish_odometry()


VOLATILE = QoSProfile(depth=1)
