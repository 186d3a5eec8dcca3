"""PHyPO's weighted, normalised sum of latency and the drone's energy."""

from __future__ import annotations

import math
from typing import NamedTuple

from offload_planner.settings import EnergySettings


class Objective(NamedTuple):
    """Weighs seconds against the drone's joules.

    Each term is divided by what planning on the drone would take. As that is the same for every
    backend, costs here are left multiplied by its time, and so are in seconds.

    Energy is always an estimate: stated power × predicted time.
    """

    energy_weight: float = 0.0
    cpu_power: float = 1.0
    radio_power: float = 0.0

    @staticmethod
    def at(settings: EnergySettings, battery: float) -> Objective:
        """The objective at that charge.

        `battery` is from 0 to 1, or NaN with no reading, and then only latency counts.
        """
        weight = 0.0
        if not math.isnan(battery):
            spent = 1 - min(max(battery, 0.0), 1.0)
            full, empty = settings.energy_weight_full, settings.energy_weight_empty
            weight = full + (empty - full) * spent
        return Objective(weight, settings.cpu_power, settings.radio_power)

    @property
    def weights(self) -> tuple[float, float]:
        """What a second and a joule each cost."""
        return 1 - self.energy_weight, self.energy_weight / self.cpu_power

    def cost(self, seconds: float, joules: float) -> float:
        """The weighted sum of a latency and an energy."""
        a_second, a_joule = self.weights
        return a_second * seconds + a_joule * joules
