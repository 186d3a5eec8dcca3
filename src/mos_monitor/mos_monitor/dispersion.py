"""A link's speed, from how far apart it delivers packets that were sent back to back."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence

PADDING_BYTES = 1040  # the most that fits one QUIC datagram
PACKET_BITS = 8 * (PADDING_BYTES + 80)  # with the headers of Zenoh, QUIC, UDP and IP
_TIMING_NOISE = 250e-6  # seconds that the receiver may take to wake


def packet_spacing(arrivals_us: Sequence[int | None], rtt: float) -> float | None:
    """Seconds that one packet takes at the bottleneck; None if this train cannot tell.

    A packet lost on the way may not have passed the bottleneck, so only neighbours are compared.
    """
    gaps = [
        (later - earlier) / 1e6
        for earlier, later in itertools.pairwise(arrivals_us)
        if earlier is not None and later is not None and later > earlier
    ]
    if not gaps:
        return None
    # After losses QUIC sends a few packets each round trip: such a gap is the sender's own.
    gaps = [gap for gap in gaps if gap < max(0.5 * rtt, 2 * min(gaps))]
    typical = statistics.median(gaps)
    if typical > _TIMING_NOISE:
        return typical if len(gaps) > 1 or typical < 0.5 * rtt else None
    # The receiver wakes late and reads the first packets in a rush; the rest keep the link's pace.
    return statistics.fmean(gaps[len(gaps) // 3 :]) if len(gaps) >= 5 else None
