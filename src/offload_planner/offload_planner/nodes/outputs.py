"""Publishes each decision."""

from __future__ import annotations

import math
from collections.abc import Sequence

from offload_interfaces import msg
from rclpy.node import Node
from std_msgs.msg import Header

from grid_planner import PlanningError
from map_monitor.nodes.maps import MapMonitor
from offload_core.codes import code_of
from offload_core.ros import messages
from offload_planner.decision import Decision


class DecisionPublisher:
    """Publishes `decision`, and each request's predicted depth."""

    def __init__(self, node: Node, map_monitor: MapMonitor) -> None:
        self._clock = node.get_clock()
        self._map_monitor = map_monitor
        self._decisions = node.create_publisher(msg.Decision, "decision", 100)

    def publish(self, decisions: Sequence[Decision]) -> None:
        """Publish the requests that have just ended."""
        for decision in decisions:
            self._map_monitor.publish_depth(decision.situation.depth)
            if self._decisions.get_subscription_count():
                self._decisions.publish(self._message(decision))

    def _message(self, decision: Decision) -> msg.Decision:
        state, request = decision.situation.map, decision.situation.request
        now = self._clock.now().to_msg()
        outcome = decision.outcome
        message = msg.Decision(
            header=Header(frame_id=state.frame, stamp=now),
            start=messages.point(request.job.ends[0]),
            goal=messages.point(request.job.ends[1]),
            urgent=request.urgent,
            occupancy=state.occupancy,
            predicted_depth=decision.situation.depth,
            servers=[messages.server_status(status, now) for status in decision.situation.statuses],
            policy=decision.policy,
            choice=decision.choice.preferred,
            attempts=[msg.Attempt(**attempt._asdict()) for attempt in decision.summaries()],
            decision_time=decision.decision_seconds,
            total_time=decision.total_seconds,
        )
        if isinstance(outcome, PlanningError):
            message.error_code = code_of(outcome)
            message.cost = math.nan
        else:
            message.planned_by, message.cost = outcome.planned_by, decision.route(outcome).cost
        return message
