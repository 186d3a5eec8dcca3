"""A user's node, beside `offload drone` in other processes."""

import contextlib
import secrets

from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy.qos import QoSProfile, qos_profile_sensor_data

from offload_core.ros import messages
from offload_core.ros.runtime import LATCHED
from offload_tools.client import Client
from support import Running, eventually


class User(Client):
    def __init__(self):
        self.namespace = f"/t{secrets.token_hex(4)}"
        super().__init__(self.namespace)
        self._stack = contextlib.ExitStack()
        self.position, self.odom_frame = None, "map"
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
            odometry.header.frame_id = self.odom_frame
            odometry.header.stamp = self.node.get_clock().now().to_msg()
            odometry.pose.pose.position = messages.point(self.position)
            self._odometry.publish(odometry)


VOLATILE = QoSProfile(depth=1)
