"""A process's ROS nodes, each spun by a thread of its own."""

from __future__ import annotations

import contextlib
import itertools
import logging
import re
import threading
from collections.abc import Sequence
from typing import Any

import rclpy
from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from grid_planner import InvalidSetting
from offload_core.ros.action_loop import Action, ActionLoop
from offload_core.ros.loopback import confining_new_sockets, keep_to_loopback, wants_loopback
from offload_core.ros.parameter_files import sections_of

_NO_LOG_FILE = "--disable-external-lib-logs"
_log = logging.getLogger(__name__)


def _initialised(arguments: list[str]) -> Context:
    context = Context()
    try:
        rclpy.init(args=arguments, context=context, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        cause = " ".join(re.sub(r", at \S+:\d+", "", str(error)).split())
        if "initialize logging" not in cause or _NO_LOG_FILE in arguments:
            raise InvalidSetting(f"bad ROS arguments: {cause}") from None
        _log.warning("ROS keeps no log file: %s", cause)
        return _initialised([*arguments, "--ros-args", _NO_LOG_FILE])
    return context


class Runtime:
    """Makes a process's nodes, and spins each on a thread of its own.

    rclpy's executor looks at every entity of its nodes for each event, and its multi-threaded
    one doubles an action's latency. So each job gets a small node, and a thread.
    """

    def __init__(self, ros_arguments: Sequence[str] = ()) -> None:
        if wants_loopback():
            keep_to_loopback()
        words = itertools.pairwise(ros_arguments)
        files = [file for flag, file in words if flag == "--params-file"]
        self.parameter_files = {file: sections_of(file) for file in files}
        self._context = _initialised(list(ros_arguments))
        self._nodes: list[tuple[Node, SingleThreadedExecutor]] = []
        self._threads: list[threading.Thread] = []
        self._loops: list[ActionLoop] = []
        self._started = 0
        self._closing = False

    def node(self, name: str, *, holds_parameters: bool = False, **options: Any) -> Node:
        """Make a node, which spins from the next `start`."""
        # The first node opens the middleware's sockets.
        with contextlib.nullcontext() if self._nodes else confining_new_sockets():
            node = Node(
                name,
                context=self._context,
                start_parameter_services=holds_parameters,
                enable_rosout=holds_parameters,
                **options,
            )
        executor = SingleThreadedExecutor(context=self._context)
        executor.add_node(node)
        self._nodes.append((node, executor))
        return node

    def start(self) -> None:
        """Spin the nodes that are not spinning yet."""
        for node, executor in self._nodes[self._started :]:
            actions = [each for each in node.waitables if isinstance(each, Action)]
            loops = [ActionLoop(node, action) for action in actions]
            self._loops += loops
            for each in (executor, *loops):
                self._threads.append(threading.Thread(target=self._spin, args=(each,), daemon=True))
                self._threads[-1].start()
        self._started = len(self._nodes)

    def stop(self) -> None:
        """Stop spinning. No callback runs after this, but publishers still work."""
        self._closing = True
        for _, executor in self._nodes:
            executor.create_task(lambda: None)  # a mere wake would not end spin_once
        for loop in self._loops:
            loop.wake()
        for thread in self._threads:
            thread.join()

    def close(self) -> None:
        """Destroy the nodes, and leave the ROS graph."""
        self.stop()
        for loop in self._loops:
            loop.close()
        for node, executor in self._nodes:
            executor.shutdown()
            node.destroy_node()
        self._context.try_shutdown()

    def _spin(self, spinner: SingleThreadedExecutor | ActionLoop) -> None:
        while not self._closing:
            try:
                spinner.spin_once()
            except Exception:
                _log.exception("A callback failed; carrying on")


class RosLogHandler(logging.Handler):
    """Sends the plain classes' log to the console and /rosout."""

    def __init__(self, node: Node) -> None:
        super().__init__(logging.INFO)
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        """Log a record at the matching ROS severity."""
        # rclpy allows one severity for each line of code that logs.
        if record.levelno >= logging.ERROR:
            self._logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self._logger.warning(self.format(record))
        else:
            self._logger.info(self.format(record))
