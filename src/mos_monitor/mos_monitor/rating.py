"""The mean opinion score of a link, by the offloading paper's table 2 with its gaps closed."""

from __future__ import annotations

import bisect
import math
import statistics

BAD, EXCELLENT = 1, 5
# Where each class ends. The table jumps from 62 to 63 ms, and has no class between 0 and 1% loss.
_RTT_MS = (62.5, 125.5, 187.5, 250.0)
_LOSS_PERCENT = (0.25, 0.5, 0.75, 1.0)
_SPEED_MBPS = (12.5, 25.0, 37.5, 50.0)


def mean_opinion_score(rtt_ms: float, loss_percent: float, speed_mbps: float) -> float:
    """The mean class, from 1 to 5, of those figures that are known."""
    classes = (
        (rtt_ms, EXCELLENT - bisect.bisect_left(_RTT_MS, rtt_ms)),
        (loss_percent, EXCELLENT - bisect.bisect_right(_LOSS_PERCENT, loss_percent)),
        (speed_mbps, BAD + bisect.bisect_left(_SPEED_MBPS, speed_mbps)),
    )
    return statistics.fmean([rank for figure, rank in classes if not math.isnan(figure)] or [BAD])
