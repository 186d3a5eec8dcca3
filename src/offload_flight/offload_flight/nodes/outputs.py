"""Publishes the supervisor's decisions: its vouches, `plan`, `flight_state` and arrivals."""

from __future__ import annotations

import array
import itertools
import logging
import math
import re
import secrets
from collections.abc import Callable

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped
from nav_msgs.msg import Path
from offload_interfaces import msg
from rclpy.node import Node
from std_msgs.msg import Header

from offload_core.ros import messages
from offload_core.ros.clock import RosClock
from offload_core.ros.subscriptions import LATCHED
from offload_flight.decision import DWELLING
from offload_flight.follower import Vouch
from offload_flight.goal import Plan, State, Status, Waypoint
from offload_flight.nodes.follower import VOUCH_TOPIC
from offload_flight.nodes.trajectories import TrajectoryPublisher
from offload_flight.setpoint import Setpoint

_STATUS_SECONDS = 0.2
_NUMBER = re.compile(r"-?\d+\.\d+")
_ARRIVALS_KEPT = 256
_log = logging.getLogger(__name__)


class FlightOutputs:
    """Publishes the supervisor's decisions.

    The supervisor's `Outputs`. It starts by saying that nothing is being flown.
    """

    def __init__(self, node: Node, clock: RosClock, frame: str, base_frame: str) -> None:
        self._clock, self._frame, self._name = clock, frame, secrets.randbits(63)
        self._vouches = node.create_publisher(msg.Vouch, VOUCH_TOPIC, 1)
        self._plans = node.create_publisher(Path, "plan", LATCHED)
        self._states = node.create_publisher(msg.FlightState, "flight_state", LATCHED)
        self._arrivals = node.create_publisher(msg.Waypoint, "waypoint_reached", _ARRIVALS_KEPT)
        self.trajectories = TrajectoryPublisher(node, clock, frame, base_frame)
        self._is_vouching = False
        self._revision: object = ()
        self._told: tuple[object, float] = None, -math.inf
        self.plan: Plan | None = None
        self.observers: list[Callable[[Plan | None], object]] = []
        self.on_state: Callable[[msg.FlightState], object] = lambda _message: None
        self.on_news: Callable[[str, str], object] = lambda _state, _reason: None

    def vouch(self, vouch: Vouch | None) -> None:
        """Tell the follower what it may fly; None is stop."""
        if vouch is None and not self._is_vouching:
            return
        self._is_vouching, self._frame = vouch is not None, (vouch and vouch.frame) or self._frame
        message = msg.Vouch(header=self._header(), supervisor=self._name)
        if vouch is not None:
            message.setpoints = array.array("d", itertools.chain(*vouch.setpoints))
            message.rates, message.leash = np.array(vouch.rates, float), float(vouch.leash)
            message.manoeuvre, message.epoch = int(vouch.manoeuvre), vouch.epoch
        self._vouches.publish(message)

    def track(self, setpoint: Setpoint | None, frame: str) -> None:
        """Publish a setpoint's trajectory, if it is a new one."""
        self.trajectories.show(setpoint, frame)

    def report(self, status: Status, plan: Callable[[], Plan | None], revision: object) -> None:
        """Publish the state, and the path if its revision has changed."""
        if revision != self._revision:
            self._publish_plan(plan(), is_first=self._revision == ())
            self._revision = revision
        # Figures in a reason change from tick to tick, and are no news.
        gist, now = (status.state, _NUMBER.sub("", status.reason)), self._clock.now()
        is_news = gist != self._told[0]
        if is_news and self._told[0] is not None:  # starting idle is not worth a line
            troubled = status.state in (State.WAITING, State.FAILED)
            troubled &= not status.reason.startswith(DWELLING)
            level = logging.WARNING if troubled else logging.INFO
            _log.log(level, "%s: %s", status.state.value.capitalize(), status.reason)
            self.on_news(status.state.value, status.reason)
        if is_news or now - self._told[1] >= _STATUS_SECONDS:
            self._told = gist, now
            fields = status._asdict() | {"state": status.state.value}
            self._states.publish(message := msg.FlightState(header=self._header(), **fields))
            self.on_state(message)

    def reached(self, waypoint: Waypoint, frame: str) -> None:
        """Publish a waypoint on `waypoint_reached`."""
        position, orientation, use_yaw, dwell, name = waypoint
        pose = Pose(position=messages.point(position), orientation=messages.quaternion(orientation))
        stamped = PoseStamped(header=messages.header(frame, self._clock.ros_time()), pose=pose)
        self._arrivals.publish(msg.Waypoint(pose=stamped, use_yaw=use_yaw, dwell=dwell, name=name))

    def _publish_plan(self, plan: Plan | None, *, is_first: bool) -> None:
        if plan is None and self.plan is None and not is_first:
            return
        self.plan, path = plan, Path(header=self._header())
        if plan is not None:
            facing = plan.orientation and messages.quaternion(plan.orientation)
            path = messages.path(np.array(plan.points), plan.frame, path.header.stamp, facing)
        self._plans.publish(path)
        for observer in self.observers:
            observer(plan)

    def _header(self) -> Header:
        return messages.header(self._frame, self._clock.ros_time())
