"""Plans wherever is predicted to be quickest, and races only when that is in real doubt."""

from __future__ import annotations

import math
from collections.abc import Sequence

from offload_core.place import LOCAL, ServerStatus
from offload_planner.policies.policy import Choice, Situation
from offload_planner.prediction.predictor import Forecast, Predictor
from offload_planner.trial import Trial

# Duplicated work is rationed: each request earns this much of a race, and so many may be saved up.
_EARNED, _MOST_SAVED = 0.14, 6.0
_WORTH_A_RACE = 0.008  # the expected loss from a wrong choice, as a share of the request's time
_STALE_DRONE, _STALE_SERVER = 7, 9  # requests after which a pace is measured again
_SAMPLE_SECONDS = 0.012  # longer than a scheduler's time slice, so that a busy CPU shows
_HOPED_SPEED_UP = 8.0  # of a server that may have recovered, over the drone
_OVERDUE_DEVIATIONS, _SURE_DEVIATIONS = 2.5, 5.0


class Adaptive:
    name = "adaptive"

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._races = predictor, _MOST_SAVED

    def choose(self, situation: Situation) -> Choice:
        predictor, request, objective = self._predictor, situation.request, situation.objective
        effort = predictor.efforts.estimate(situation.map.planner, request.start, request.goal)
        predictions = predictor.forecasts(effort, situation.servers)
        local = predictions[LOCAL]
        best: tuple[float, ServerStatus, Forecast] | None = None
        for server in situation.servers:
            remote = predictions[server.name]
            cost = objective.cost(remote.seconds, objective.radio_power * remote.link)
            if best is None or cost < best[0]:
                best = cost, server, remote
        if best is None:
            return Choice(LOCAL, {LOCAL: 0.0}, predictions, effort=effort)

        cost, server, remote = best
        favourite = server.name if cost < local.seconds else LOCAL
        starts, sample = {server.name: 0.0, LOCAL: 0.0}, 0.0
        if not self._is_worth_a_race(local, remote, cost, server, objective.energy_weight):
            if favourite == LOCAL:
                starts = _local_first(local, remote, server)
            else:
                starts[LOCAL] = _when_overdue(local, remote, server)
                sample = _SAMPLE_SECONDS if predictor.pace(LOCAL).unseen >= _STALE_DRONE else 0.0
        if (watched := self._server_to_try(situation.servers, local)) is not None:
            starts[watched] = 0.0
        return Choice(favourite, starts, predictions, sample, watched, effort)

    def learn(self, situation: Situation, choice: Choice, trials: Sequence[Trial]) -> None:
        self._races = min(max(self._races + _EARNED - (len(trials) > 1), -1.0), _MOST_SAVED)
        if choice.effort is not None:
            self._predictor.learn(choice.effort, trials, situation.servers)
        for place in (choice.watched, LOCAL if choice.sample_seconds else None):
            if place is not None:
                self._predictor.pace(place).unseen = 0

    def _is_worth_a_race(
        self, local: Forecast, remote: Forecast, cost: float, server: ServerStatus, energy: float
    ) -> bool:
        if self._races < 1:
            return False
        # An error in the work lengthens both searches, so only their difference is at stake.
        work = (
            local.search * local.work_doubt
            - (not server.prepared) * remote.search * remote.work_doubt
        )
        paces = local.search * local.pace_doubt, remote.search * remote.pace_doubt
        doubt = math.hypot(work, *paces, remote.link_doubt, remote.queue)
        if (lead := abs(cost - local.seconds) / doubt) > _SURE_DEVIATIONS:
            return False
        loss = doubt * (math.exp(-lead * lead / 2) / 2.5066 - lead * math.erfc(lead / 1.4142) / 2)
        price = _WORTH_A_RACE * _MOST_SAVED / self._races + energy
        return loss > price * min(cost, local.seconds) + 0.0002

    def _server_to_try(self, servers: Sequence[ServerStatus], local: Forecast) -> str | None:
        """One that is untried or long unseen, and could win this request if it were fast."""
        for server in servers if self._races >= 1 else ():
            pace = self._predictor.pace(server.name)
            hoped = server.recent_rtt_ms / 1e3 + server.queue_wait + local.search / _HOPED_SPEED_UP
            unknown = pace.unseen >= _STALE_SERVER or pace.variance > 1
            if unknown and hoped < 0.8 * local.search and not server.unsynced_bytes:
                return server.name
        return None


def _when_overdue(local: Forecast, remote: Forecast, server: ServerStatus) -> float:
    """However wrong the forecast, the wait stays within the local time and two round trips."""
    expected = remote.seconds + _OVERDUE_DEVIATIONS * remote.deviation + 0.003
    return min(expected, 0.5 * local.search + 2e-3 * server.rtt_ms + 0.025)


def _local_first(local: Forecast, remote: Forecast, server: ServerStatus) -> dict[str, float]:
    """A search that runs far over is larger than it looked, so a faster server may yet win."""
    if remote.search > 0.7 * local.search:
        return {LOCAL: 0.0}
    overdue = local.seconds + min(_OVERDUE_DEVIATIONS * local.deviation, local.seconds / 2)
    return {LOCAL: 0.0, server.name: max(overdue, remote.link + remote.queue)}
