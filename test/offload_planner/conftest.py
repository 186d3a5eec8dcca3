import pytest

from cloud_bridge.settings import LinkSettings
from grid_planner import PlannerSettings
from offload_core import work_queue
from offload_planner.assembly import Assembly
from offload_planner.settings import DecisionSettings
from offload_tools.emulation.emulated_link import Conditions, EmulatedLink
from support import walled


@pytest.fixture
def build(own, server, tmp_path):
    def built(policy, grid=None, search=work_queue.run_job, rtt_ms=2, **deciding):
        link = own(EmulatedLink(server.port, Conditions(rtt_ms)))
        settings = DecisionSettings(policy=policy, state_dir=str(tmp_path), **deciding)
        servers = LinkSettings(cloud=(link.address,))
        system = own(
            Assembly(PlannerSettings(), servers, settings, search).with_map(grid or walled())
        )
        assert system.pool.wait_until_synced(30)
        system.link, system.decisions = link, []
        system.executor.observers.append(system.decisions.append)
        return system

    return built
