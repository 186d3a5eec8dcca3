"""A new kind of job needs only its own class, and a line in the registry."""

from typing import ClassVar, NamedTuple

import numpy as np
import pytest

from cloud_bridge.server.server import Server
from cloud_bridge.settings import LinkSettings, ServerSettings
from grid_planner import PlannerSettings
from offload_core import jobs
from offload_core.backend import Request
from offload_core.codes import BadAnswer, UnsupportedJob
from offload_planner import decision_log
from offload_planner.assembly import Assembly
from offload_planner.dispatcher import Target
from offload_planner.settings import DecisionSettings
from offload_tools.emulation.server_process import free_port
from offload_tools.reports.logged import LogContents
from support import eventually, request, walled


class Costs(NamedTuple):
    costs: np.ndarray
    expanded: int


class CostsJob(jobs.Job, frozen=True):
    kind: ClassVar[str] = "costs from one stop"
    result_type: ClassVar[type] = Costs

    stops: list[tuple[float, float]]

    @property
    def ends(self):
        return self.stops[0], self.stops[-1]

    def run(self, planner, timeout, cancel):
        routes = [planner.plan(self.stops[0], stop, cancel=cancel) for stop in self.stops[1:]]
        return Costs(np.array([r.cost for r in routes]), sum(r.expanded for r in routes))

    def check(self, result, validator):
        if result.costs.shape != (len(self.stops) - 1,):
            raise BadAnswer("a cost is missing")


ASKED = CostsJob([(1.05, 1.05), (3.05, 1.05), (1.05, 4.05)])


def test_a_registered_kind_is_offloaded_checked_and_logged(own, monkeypatch, tmp_path):
    monkeypatch.setitem(jobs.KINDS, CostsJob.kind, CostsJob)
    address = f"127.0.0.1:{free_port()}"
    own(Server(ServerSettings(listen=(address,))))
    deciding = DecisionSettings(policy="cloud", state_dir=str(tmp_path))
    system = own(Assembly(PlannerSettings(), LinkSettings(cloud=(address,)), deciding))
    assert system.with_map(walled()).pool.wait_until_synced(30)
    system.executor.observers.append((decisions := []).append)
    outcome = system.dispatcher.run(Request(ASKED, request().deadline))
    assert (outcome.planned_by, outcome.answer.result.costs) == ("cloud", pytest.approx([2, 3]))
    own(decision_log.DecisionLog(tmp_path, 1, list, "drone")).write(eventually(lambda: decisions))
    assert LogContents.read(tmp_path / decision_log.FILE_NAME).decisions[0]["planned_by"] == "cloud"


@pytest.mark.parametrize("policy", ["cloud", "adaptive"])
def test_a_server_that_lacks_a_kind_says_so_and_the_drone_runs_it(build, caplog, policy):
    system = build(policy)
    with pytest.raises(UnsupportedJob, match="costs from one stop"):
        system.dispatcher.run(Request(ASKED, request().deadline), target=Target("cloud"))
    for _ in range(2):
        assert system.dispatcher.run(Request(ASKED, request().deadline)).planned_by == "local"
    assert caplog.text.count("the drone runs them itself") == 1
    assert system.dispatcher.run(request(), target=Target("cloud")).planned_by == "cloud"
