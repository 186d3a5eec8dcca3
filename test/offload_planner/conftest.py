import pytest

from grid_planner import PlannerSettings
from offload_core import work_queue
from offload_core.settings import DecisionSettings, LinkSettings
from offload_tools.emulated_link import Conditions, EmulatedLink
from offload_tools.standalone import Standalone
from support import walled


@pytest.fixture
def build(own, server, tmp_path):
    def built(policy, grid=None, search=work_queue.search, rtt_ms=2, **deciding):
        link = own(EmulatedLink(server.port, Conditions(rtt_ms)))
        settings = DecisionSettings(policy=policy, state_dir=str(tmp_path), **deciding)
        servers = LinkSettings(cloud=(link.address,))
        system = own(Standalone(grid or walled(), PlannerSettings(), servers, settings, search))
        assert system.fleet.wait_until_synced(30)
        system.link, system.decisions = link, []
        system.dispatcher.observers.append(system.decisions.append)
        return system

    return built
