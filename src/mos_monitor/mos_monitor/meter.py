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
from cloud_bridge.remote import SILENCE_SECONDS, RemoteServer
from mos_monitor import dispersion
from mos_monitor.rating import BAD, mean_opinion_score
from mos_monitor.smoothing import Smoothed
from offload_core.place import ServerStatus
from offload_core.settings import LinkSettings

PROBE_SECONDS = 0.1
_FORGET_SECONDS = 5.0
# Trains take this share of the link, up to a fixed rate. Probes add about 2 kB/s, both ways.
_TRAIN_SHARE, _MOST_TRAIN_BITS_A_SECOND = 0.007, 20_000
_TRAIN_BITS = wire.TRAIN_LENGTH * dispersion.PACKET_BITS
_SLOW_LINK_MBPS = 0.6  # below this, probes are spaced out to stay within 2% of it


class Meter:
    def __init__(self, server: RemoteServer, settings: LinkSettings) -> None:
        self.server = server
        self._lock = threading.Lock()
        self._rtt = Smoothed(settings.smoothing_time)
        self._loss = Smoothed(settings.loss_smoothing_time)
        self._spacing = Smoothed(settings.smoothing_time)
        self._recent_rtts: collections.deque[float] = collections.deque(maxlen=3)
        self._recent_spacings: collections.deque[float] = collections.deque(maxlen=3)
        self._numbers = itertools.count(secrets.randbits(12))
        self._unanswered: dict[int, float] = {}  # when each was sent, oldest first
        self._loss_clock = 0.0  # stands still in an outage
        self._last_probe = self._last_train = -math.inf
        self._train_is_unread = False
        self._measured = ServerStatus(server.name, server.tier)
        server.on_echo = self._on_echo

    def tick(self) -> None:
        """Call every PROBE_SECONDS."""
        now, speed = time.monotonic(), self._measured.speed_mbps
        if speed < _SLOW_LINK_MBPS and now - self._last_probe < min(
            PROBE_SECONDS * _SLOW_LINK_MBPS / speed, SILENCE_SECONDS / 3
        ):
            return
        number = next(self._numbers) % (1 << 16)
        probe = wire.encode(wire.Probe(number))
        with self._lock:
            recent = self._unanswered.items()
            self._unanswered = {n: sent for n, sent in recent if now - sent < _FORGET_SECONDS}
            self._unanswered[number] = self._last_probe = time.monotonic()
        self.server.probe(probe)
        budget = min(_MOST_TRAIN_BITS_A_SECOND, _TRAIN_SHARE * speed * 1e6)
        if self.server.reachable and now - self._last_train > _TRAIN_BITS / budget:
            self._last_train, self._train_is_unread = now, True
            padding = bytes(dispersion.PADDING_BYTES)
            train = (wire.Carriage(number, index, padding) for index in range(wire.TRAIN_LENGTH))
            self.server.probe(*map(wire.encode, train))

    def status(self, problem: str) -> ServerStatus:
        sync = self.server.sync
        if self.server.reachable:
            refusal = str(sync.refusal or "")
            return self._measured._replace(unsynced_bytes=sync.unsynced_bytes, problem=refusal)
        return self._measured._replace(
            reachable=False,
            loss_percent=100.0,
            mos=float(BAD),
            unsynced_bytes=sync.unsynced_bytes,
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
        rtt = max(arrived - sent - echo.held_us / 1e6, 0.0)
        self._rtt.add(rtt, arrived)
        self._recent_rtts.append(rtt)
        if echo.arrivals and self._train_is_unread and sent > self._last_train:
            self._read_train(echo.arrivals, arrived)

        rtt_ms, speed = 1e3 * self._rtt.value, dispersion.PACKET_BITS / self._spacing.value / 1e6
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

    def _read_train(self, arrivals: list[int | None], now: float) -> None:
        self._train_is_unread = False
        if spacing := dispersion.packet_spacing(arrivals, min(self._recent_rtts)):
            self._recent_spacings.append(spacing)
            self._spacing.add(statistics.median_low(self._recent_spacings), now)
