"""The flight's clock on ROS, and a thread that ticks by it."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable

from rclpy.node import Node

_STALLED_SECONDS = 0.25
_FASTEST_SIMULATION = 100.0
_POLL_SECONDS = 0.005
_log = logging.getLogger(__name__)


class RosClock:
    """A node's time, as a `Clock`. Under `use_sim_time` it runs with the simulation."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self.simulated = bool(node.get_parameter("use_sim_time").value)
        self.name = "simulated time" if self.simulated else "system time"
        self._lock = threading.Lock()
        self._now, self._ros_time, self._advanced = 0.0, self.ros_time(), time.monotonic()
        self._at_advance = 0.0

    def now(self) -> float:
        """Seconds that never step or run backward."""
        if not self.simulated:
            return time.monotonic()
        with self._lock:
            ros_time, wall = self.ros_time(), time.monotonic()
            step = min(ros_time - self._ros_time, _FASTEST_SIMULATION * (wall - self._advanced))
            if step:
                self._at_advance = self._now = max(self._now, self._at_advance + step)
                self._ros_time, self._advanced = ros_time, wall
            stalled = wall - self._advanced - _STALLED_SECONDS
            self._now = max(self._now, self._at_advance + stalled)
            return self._now

    def ros_time(self) -> float:
        """Seconds on the clock that messages are stamped by."""
        return self._clock.now().nanoseconds / 1e9


class Ticker:
    """Calls `tick` every `period` seconds, and on `wake`. While it returns False, only on `wake`.

    A ROS timer would not do: it stalls when the system's clock is stepped back.
    """

    def __init__(self, clock: RosClock, period: float, tick: Callable[[], bool]) -> None:
        self._clock, self._period, self._tick = clock, period, tick
        self._woken, self._closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.wake = self._woken.set

    def start(self) -> None:
        """Begin to tick."""
        self._thread.start()

    def close(self) -> None:
        """Stop ticking, and wait for any tick under way."""
        self._closed = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while not self._closed:
            due, busy = self._clock.now() + self._period, True
            self._woken.clear()
            try:
                busy = self._closed or self._tick()
            except Exception:
                _log.exception("A tick failed; carrying on")
            if not busy and not self._closed:
                self._woken.wait()
            while not self._closed and (left := due - self._clock.now()) > 0:
                if self._woken.wait(_POLL_SECONDS if self._clock.simulated else left):
                    break
