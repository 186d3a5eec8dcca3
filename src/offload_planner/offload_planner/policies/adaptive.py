"""Plans wherever is predicted to be quickest, and races only when that is in real doubt."""

from __future__ import annotations

import math
from collections.abc import Sequence

from offload_core.backend import LOCAL, ServerStatus
from offload_planner.attempt import Attempt
from offload_planner.policies.policy import Choice, Situation, Start
from offload_planner.prediction.predictor import Forecast, Predictor

# This share of requests may be duplicated, and so many unused duplicates may be saved up.
_EARNED, _MAX_SAVED = 0.14, 6.0
_WORTH_A_RACE = 0.015  # the expected loss from a wrong choice, as a share of the request's time
_CLEARLY = 0.93  # links surprise more often by being slow, so a near tie stays on board
_STALE_DRONE, _STALE_SERVER = 7, 9  # requests after which a pace is measured again
_SAMPLE_SECONDS = 0.012  # longer than a scheduler's time slice, so that a busy CPU shows
_HOPED_SPEED_UP = 8.0  # of a server that may have recovered, over the drone
_OVERDUE_DEVIATIONS = 2.5
# A drone that much slower than its server, or than its own forecast, asks the server after this
# share of a round trip.
_FAR_SLOWER, _EAGERNESS = 3.0, 0.15


class Adaptive:
    """The default policy: it forecasts each backend, and hedges when it is unsure."""

    name = "adaptive"

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._races = predictor, _MAX_SAVED

    def choose(self, situation: Situation) -> Choice:
        """The backend that should be quickest, with a race or a probe if one can be spared."""
        predictor, objective = self._predictor, situation.objective
        effort = predictor.effort(situation.map.planner, situation.request.job)
        local = predictor.forecast(effort, None)
        remotes = {server.name: predictor.forecast(effort, server) for server in situation.servers}
        expected = {
            name: (f.seconds, f.deviation) for name, f in ({LOCAL: local} | remotes).items()
        }
        if not remotes:
            return Choice(LOCAL, [Start(LOCAL)], expected)

        costs = {
            n: objective.cost(f.seconds, objective.radio_power * f.link) for n, f in remotes.items()
        }
        server = min(situation.servers, key=lambda each: costs[each.name])
        remote, cost = remotes[server.name], costs[server.name]
        preferred = server.name if cost < _CLEARLY * local.seconds else LOCAL
        if self._is_worth_a_race(local, remote, cost, server, objective.energy_weight):
            starts = [Start(server.name), Start(LOCAL)]
        elif preferred == LOCAL:
            starts = _local_first(local, remote, server, is_eager=self._races >= 1)
        else:
            starts = [Start(server.name), Start(LOCAL, _when_overdue(local, remote, server))]
            if predictor.pace(LOCAL).unseen >= _STALE_DRONE:
                starts.append(Start(LOCAL, give_up_after=_SAMPLE_SECONDS))
        if (probed := self._server_to_try(situation.servers, local)) is not None:
            starts.insert(0, Start(probed, may_finish=True))
        return Choice(preferred, starts, expected)

    def learn(self, situation: Situation, choice: Choice, attempts: Sequence[Attempt]) -> None:
        """Correct the work and the paces, and count any duplicate against those allowed."""
        self._races = min(max(self._races + _EARNED - (len(attempts) > 1), -1.0), _MAX_SAVED)
        effort = self._predictor.effort(situation.map.planner, situation.request.job)
        self._predictor.learn(effort, attempts, situation.servers)
        for start in choice.starts:
            if start.may_finish or start.give_up_after < math.inf:
                self._predictor.pace(start.backend).unseen = 0

    def _is_worth_a_race(
        self, local: Forecast, remote: Forecast, cost: float, server: ServerStatus, energy: float
    ) -> bool:
        if self._races < 1:
            return False
        # An error in the work lengthens both searches, so only their difference is at stake.
        work = (
            local.search * local.work_stddev
            - (not server.prepared) * remote.search * remote.work_stddev
        )
        paces = local.search * local.pace_stddev, remote.search * remote.pace_stddev
        stddev = math.hypot(work, *paces, remote.link_stddev, remote.queue)
        lead = abs(cost - local.seconds) / stddev
        loss = stddev * (math.exp(-lead * lead / 2) / 2.5066 - lead * math.erfc(lead / 1.4142) / 2)
        price = _WORTH_A_RACE * _MAX_SAVED / self._races + energy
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


def _local_first(
    local: Forecast, remote: Forecast, server: ServerStatus, *, is_eager: bool
) -> list[Start]:
    """A search that runs far over is larger than it looked, so a faster server may yet win."""
    overdue = local.seconds + min(_OVERDUE_DEVIATIONS * local.deviation, local.seconds / 2)
    link = remote.link + remote.queue
    soonest = link * (_EAGERNESS if is_eager else 1)
    if remote.search < local.search / _FAR_SLOWER:
        after = max(overdue, soonest)
    elif remote.search < 0.7 * local.search:
        after = min(max(overdue, link), max(_FAR_SLOWER * local.seconds, soonest))
    elif server.prepared:  # easy searches say little of how either side does at a hard one
        after = max(_FAR_SLOWER * local.seconds, soonest)
    else:
        return [Start(LOCAL)]
    return [Start(LOCAL), Start(server.name, after)]
