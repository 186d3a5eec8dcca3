"""Probes one server, over the session that carries its requests."""

from __future__ import annotations

import collections
import itertools
import math
import secrets
import statistics
import threading
import time

from cloud_bridge import wire
from cloud_bridge.client.pool import PROBE_SECONDS
from cloud_bridge.client.remote import SILENCE_SECONDS, RemoteServer
from mos_monitor import dispersion
from mos_monitor.rating import BAD, mean_opinion_score
from mos_monitor.settings import MeterSettings
from mos_monitor.smoothing import Smoothed
from offload_core.backend import ServerStatus

_FORGET_SECONDS = 5.0
_PROBE_BITS = 8 * 2 * 85  # there and back
_SLOW_LINK_MBPS = 0.6  # below this, probes are spaced out to stay within 2% of it


class LinkMeter:
    """Measures the RTT, loss and speed of the link to one server."""

    def __init__(self, server: RemoteServer, settings: MeterSettings) -> None:
        self.server = server
        self._lock = threading.Lock()
        self._rtt = Smoothed(settings.smoothing_time)
        self._loss = Smoothed(settings.loss_smoothing_time)
        self._speed = dispersion.Speedometer(settings.smoothing_time)
        self._recent_rtts: collections.deque[float] = collections.deque(maxlen=3)
        self._numbers = itertools.count(secrets.randbits(12))
        self._unanswered: dict[int, float] = {}  # when each was sent, oldest first
        self._loss_clock = 0.0  # stands still in an outage
        self._last_probe = self._last_train = -math.inf
        self._train_is_unread, self._behind_train = False, -1
        self._measured = ServerStatus(server.name, server.tier)
        server.on_echo = self._on_echo

    def tick(self) -> None:
        """Send the next probe, and any train that is due. Call it every `PROBE_SECONDS`."""
        now = time.monotonic()
        speed = self._measured.speed_mbps
        if speed < _SLOW_LINK_MBPS and now - self._last_probe < min(
            PROBE_SECONDS * _SLOW_LINK_MBPS / speed, SILENCE_SECONDS / 3
        ):
            return
        number = next(self._numbers) % (1 << 16)
        probe = wire.encode(wire.Probe(number))
        # The train goes first, or the server would be busy with the probe when it should time it.
        if self.server.reachable and now - self._last_train > self._speed.seconds_between:
            self._last_train, self._behind_train = now, number
            padding = bytes(dispersion.PADDING_BYTES)
            train = (
                wire.TrainPacket(number, index, padding) for index in range(self._speed.length)
            )
            self.server.probe("train", *map(wire.encode, train))
            self._train_is_unread = True
        with self._lock:
            recent = self._unanswered.items()
            self._unanswered = {n: sent for n, sent in recent if now - sent < _FORGET_SECONDS}
            self._unanswered[number] = self._last_probe = time.monotonic()
        self.server.probe("probe", probe)

    def status(self, problem: str) -> ServerStatus:
        """The server's figures, with that problem if it is not reachable."""
        server, sync = self.server, self.server.sync
        status = self._measured._replace(
            unsynced_bytes=sync.unsynced_bytes,
            bytes_sent=server.bytes_sent,
            bytes_received=server.bytes_received,
        )
        if self.server.reachable:
            # Two probes overdue show a link that has stalled, before it counts as down.
            waited = [1e3 * (time.monotonic() - at) for at in list(self._unanswered.values())[1:2]]
            return status._replace(
                recent_rtt_ms=max([self._measured.recent_rtt_ms, *waited]),
                problem=str(sync.refusal or ""),
            )
        return status._replace(
            reachable=False,
            loss_percent=100.0,
            mos=float(BAD),
            problem=problem or f"the server {self.server.name} is silent",
        )

    def _on_echo(self, echo: wire.Echo, arrived: float) -> None:
        with self._lock:
            sent = self._unanswered.pop(echo.number, None)
            if not self.server.reachable and self._measured.reachable:
                # An outage reads as down while it lasts. Its probes, lost or held up, would linger.
                self._unanswered.clear()
                self._recent_rtts.clear()
                return
            if sent is None:
                return
            overtaken = [number for number, at in self._unanswered.items() if at < sent]
            for number in overtaken:
                del self._unanswered[number]
        self._count_losses(len(overtaken))
        # RTT leaves out the time that the probe's own bytes take, which speed accounts for.
        rtt, speed = arrived - sent - echo.held_us / 1e6, self._speed.mbps
        rtt -= min(_PROBE_BITS / speed / 1e6, rtt / 2) if speed > 0 else 0
        if echo.number != self._behind_train or not self._recent_rtts:
            self._rtt.add(max(rtt, 0.0), arrived)
            self._recent_rtts.append(max(rtt, 0.0))
        if echo.arrivals and self._train_is_unread and sent > self._last_train:
            self._train_is_unread = False
            least = min(self._recent_rtts)
            delay = rtt - least if echo.number == self._behind_train else math.inf
            self._speed.read(echo.arrivals, least, delay, arrived)

        rtt_ms, speed = 1e3 * self._rtt.value, self._speed.mbps
        loss = 100 * self._loss.value if self.server.sees_loss else math.nan
        self._measured = ServerStatus(
            name=self.server.name,
            tier=self.server.tier,
            reachable=True,
            rtt_ms=rtt_ms,
            recent_rtt_ms=1e3 * statistics.median_low(self._recent_rtts),
            loss_percent=loss,
            speed_mbps=speed,
            mos=mean_opinion_score(rtt_ms, loss, speed),
            queue_wait=echo.queue_wait_us / 1e6,
            cores=echo.cores,
            free_cores=echo.free_cores,
            prepared=echo.prepared,
        )

    def _count_losses(self, lost: int) -> None:
        if math.isnan(self._loss.value):
            lost = 0  # they were sent before the session was ready
        for sample in (*[1.0] * lost, 0.0):
            self._loss_clock += PROBE_SECONDS
            self._loss.add(sample, self._loss_clock)
