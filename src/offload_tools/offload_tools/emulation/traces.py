"""Link conditions over time, from a CSV file of time_s, rtt_ms, loss and mbps."""

from __future__ import annotations

import bisect
import threading
import time
from pathlib import Path

from offload_core.codes import InvalidRequest
from offload_tools.emulation.emulated_link import Conditions, EmulatedLink
from offload_tools.tables import read_table

MAX_ROWS = 100_000
_LEAST_MBPS = 0.001


class Trace:
    """A recorded link's conditions over time."""

    def __init__(self, file: Path) -> None:
        rows = read_table(file, ("time_s", "rtt_ms", "loss", "mbps"), most_rows=MAX_ROWS)
        if not rows:
            raise InvalidRequest(f"{file}: it has no rows")
        self._times = [row["time_s"] - rows[0]["time_s"] for row in rows]
        if self._times != sorted(self._times):
            raise InvalidRequest(f"{file}: time_s must rise from row to row")
        for row in rows:
            if not (0 <= row["loss"] <= 1 and 0 <= row["rtt_ms"] <= 60_000 and row["mbps"] >= 0):
                raise InvalidRequest(
                    f"{file}: at {row['time_s']:g} s, loss must be from 0 to 1, "
                    "rtt_ms from 0 to 60000, and mbps at least 0"
                )
        self.rows = [
            Conditions(
                row["rtt_ms"], row["loss"] if row["mbps"] else 1.0, max(row["mbps"], _LEAST_MBPS)
            )
            for row in rows
        ]
        self.seconds = self._times[-1] + 1

    def at(self, seconds: float) -> Conditions:
        """The conditions that many seconds in. Past its end it repeats."""
        return self.rows[bisect.bisect_right(self._times, seconds % self.seconds) - 1]


class Replay:
    """Plays a trace on a link in real time, until it is closed."""

    def __init__(self, trace: Trace, link: EmulatedLink) -> None:
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._play, args=(trace, link), daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop playing."""
        self._closed.set()
        self._thread.join()

    def _play(self, trace: Trace, link: EmulatedLink) -> None:
        began = time.monotonic()
        while not self._closed.wait(0.02):
            if (conditions := trace.at(time.monotonic() - began)) != link.conditions:
                link.set(conditions)
