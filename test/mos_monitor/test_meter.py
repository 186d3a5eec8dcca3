import math

import pytest

from cloud_bridge.settings import LinkSettings
from grid_planner import InvalidSetting, Planner
from mos_monitor.settings import MeterSettings
from offload_planner.assembly import measured_pool
from offload_tools.emulation.emulated_link import DEAD, Conditions, EmulatedLink
from support import eventually, noisy


def test_it_reads_real_delay_speed_and_loss_and_sees_an_outage(own, server):
    link = own(EmulatedLink(server.port, Conditions(100, 0, 2)))
    pool = own(
        measured_pool(LinkSettings(cloud=(link.address,)), MeterSettings(loss_smoothing_time=3))
    )

    def status():
        return pool.statuses()[0]

    eventually(lambda: 100 <= status().rtt_ms < 110 and 1.4 < status().speed_mbps < 2.6)
    assert (status().loss_percent, status().mos) == (0, pytest.approx(10 / 3))
    link.set(Conditions(100, 0.2, 2))
    eventually(lambda: 25 < status().loss_percent < 50)
    link.set(DEAD)
    eventually(lambda: not status().reachable)
    assert status().mos == 1
    link.set(Conditions(5, 0, 50))
    eventually(lambda: status().reachable and status().recent_rtt_ms < 20)


def test_a_server_that_never_answered_is_listed_with_the_reason(own):
    from offload_tools.emulation.server_process import free_port

    pool = own(measured_pool(LinkSettings(edge=(f"van=127.0.0.1:{free_port()}",))))
    eventually(lambda: "no answer at 127.0.0.1" in pool.statuses()[0].problem)
    status = pool.statuses()[0]
    assert (status.name, status.tier, status.reachable) == ("van", "edge", False)
    assert math.isnan(status.rtt_ms)


@pytest.mark.parametrize(
    ("servers", "cause"),
    [
        (("127.0.0.1:1", "127.0.0.1:2"), "two servers are named cloud"),
        (("a/**=127.0.0.1:1",), "cannot be a name"),
        (("local=127.0.0.1:1",), "cannot be named local"),
        (("127.0.0.1",), "not an address"),
        (("127.0.0.1:1?rel",), "not an address"),
        (("planner.invalid:7447",), "offload certs fleet --server planner.invalid"),
    ],
)
def test_bad_servers_stop_start_up(servers, cause):
    with pytest.raises(InvalidSetting, match=cause):
        measured_pool(LinkSettings(cloud=servers))


def test_the_data_used_is_about_what_the_link_carried(own, server):
    link = own(EmulatedLink(server.port, Conditions(5)))
    pool = own(measured_pool(LinkSettings(cloud=(link.address,))))
    pool.follow(Planner(noisy(700, seed=41)))
    assert pool.wait_until_synced(60)
    status = pool.statuses()[0]
    assert status.bytes_sent + status.bytes_received == pytest.approx(sum(link.carried()), rel=0.2)
