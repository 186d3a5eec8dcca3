"""A cancel token that can also tell those who wait."""

from __future__ import annotations

import threading
from collections.abc import Callable


class Cancellation:
    """A cancel token that is set once, from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] | None = []

    def is_set(self) -> bool:
        """Whether it has been cancelled."""
        return self._callbacks is None

    def set(self) -> None:
        """Cancel, and call those who asked to be told."""
        with self._lock:
            callbacks, self._callbacks = self._callbacks, None
        for callback in callbacks or ():
            callback()

    def on_set(self, callback: Callable[[], object]) -> None:
        """Call a callback once: on the thread that cancels, or now if that has happened."""
        with self._lock:
            if self._callbacks is not None:
                self._callbacks.append(callback)
                return
        callback()
