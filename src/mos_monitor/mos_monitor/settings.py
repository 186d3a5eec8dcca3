"""How the link's figures are smoothed."""

from __future__ import annotations

from typing import Annotated

from grid_planner.settings import Settings, about


class MeterSettings(Settings, frozen=True):
    """The time constants of the link monitor."""

    smoothing_time: Annotated[float, about("τ for RTT and speed", "s", 0.1, 600)] = 2.0
    loss_smoothing_time: Annotated[
        float, about("τ for loss, which needs more probes", "s", 0.1, 600)
    ] = 10.0
