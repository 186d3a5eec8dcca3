"""A link's speed, from how far apart it delivers packets that were sent back to back."""

from __future__ import annotations

import collections
import itertools
import math
import statistics
from collections.abc import Sequence

from cloud_bridge import wire
from mos_monitor.smoothing import Smoothed

PADDING_BYTES = 1040  # the most that fits one QUIC datagram
PACKET_BITS = 8 * (PADDING_BYTES + 80)  # with the headers of Zenoh, QUIC, UDP and IP
_TIMING_NOISE = 250e-6  # seconds that the receiver may take to wake
_LONGEST_TRAIN_SECONDS = 0.03  # for which requests may have to wait behind one
_CLEARLY = 0.75  # of the usual spacing
# Trains take this share of the link, up to a fixed rate. Probes add about 2 kB/s, both ways.
_SHARE, _MAX_BITS_A_SECOND = 0.007, 20_000


class Speedometer:
    """Measures a link's speed: it sizes and paces the packet trains, and reads their timings."""

    def __init__(self, smoothing_time: float) -> None:
        self._spacing = Smoothed(smoothing_time)
        self._recent: collections.deque[float] = collections.deque(maxlen=5)
        self.length = wire.TRAIN_LENGTH

    @property
    def mbps(self) -> float:
        """The smoothed speed in Mbit/s; NaN until a train has been read."""
        return PACKET_BITS / self._spacing.value / 1e6

    @property
    def seconds_between(self) -> float:
        """The gap between trains that keeps them to a small share of the link."""
        return self.length * PACKET_BITS / min(_MAX_BITS_A_SECOND, _SHARE * self.mbps * 1e6)

    def read(self, arrivals_us: Sequence[int | None], rtt: float, delay: float, now: float) -> None:
        """Learn from one train's arrival times in microseconds, with None for a lost packet.

        `delay` is the seconds by which the probe behind the train took longer than `rtt`.
        """
        # A packet that was lost may not have passed the bottleneck, so only neighbours count.
        pairs = itertools.pairwise(arrivals_us)
        gaps = [(b - a) / 1e6 for a, b in pairs if a is not None and b is not None and b > a]
        # After losses QUIC sends only a few packets at a time. Its pauses are not the link's, and
        # hold probes and requests up, so the next train is no longer than it allows.
        quickest = min([*gaps, *self._recent], default=0.0)
        pause = max(2.5 * min(gaps, default=0), 4 * _TIMING_NOISE)
        pause = min(pause, max(0.4 * rtt, 2.5 * quickest, 4 * _TIMING_NOISE))
        burst = list(itertools.takewhile(lambda gap: gap < pause, gaps))
        sent, steady = self.length, _steady_spacing(gaps)
        # A shorter gap than QUIC's is a busy receiver's, which long trains are needed to see past.
        unpaused = len(list(itertools.takewhile(lambda gap: gap < max(pause, 0.4 * rtt), gaps)))
        self.length = sent + 1 if unpaused == sent - 1 else max(unpaused + 1, sent // 2)
        if steady:  # this needs no second opinion, so a slowing shows at once
            self._recent.extend([steady] * 3)
            self._spacing.add(steady, now)
        elif gaps and not burst:  # either a pause, or the link has slowed: let the next ones tell
            self._recent.append(gaps[0])
        elif (spacing := self._spacing_of(burst)) and not self._is_rushed(spacing, sent, delay):
            self._recent.append(spacing)
            self._spacing.add(statistics.median_low(self._recent), now)
        room = _LONGEST_TRAIN_SECONDS / self._spacing.value if self.mbps > 0 else math.inf
        self.length = int(max(min(self.length, wire.TRAIN_LENGTH, room), 2))

    def _is_rushed(self, spacing: float, packets: int, delay: float) -> bool:
        """A busy receiver reads a train at once, but the probe behind shows how long it took."""
        usual = _CLEARLY * self._spacing.value
        return spacing < usual and delay > packets * usual

    def _spacing_of(self, gaps: list[float]) -> float | None:
        if gaps and (typical := statistics.median(gaps)) > _TIMING_NOISE:
            return typical
        if len(gaps) >= 4:
            # A receiver that wakes late reads the first packets in a rush, and keeps pace after.
            return max(statistics.fmean(gaps[first:]) for first in range(len(gaps) // 2))
        # Too few to time, but enough to show that the link is faster than we thought.
        return _TIMING_NOISE if gaps and not self._spacing.value <= _TIMING_NOISE else None


def _steady_spacing(gaps: list[float]) -> float | None:
    """That of four or more gaps that agree. Neither a stall nor the rush after it is so regular."""
    alike = ([gap for gap in gaps if least <= gap <= 1.3 * least] for least in gaps)
    most = max((each for each in alike if min(each) > _TIMING_NOISE), key=len, default=[])
    return statistics.median(most) if len(most) >= max(4, len(gaps) / 2 - 1) else None
