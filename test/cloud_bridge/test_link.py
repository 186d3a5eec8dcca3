"""A real server's process, and real packets."""

import signal
import subprocess
import threading
import time

import numpy as np
import pytest

from cloud_bridge import changes, job_messages, sessions, wire
from cloud_bridge.address import Address
from cloud_bridge.server import drones
from cloud_bridge.server import server as serving
from cloud_bridge.settings import LinkSettings, ServerSettings
from grid_planner import Cancelled, Planner
from offload_core.cancellation import Cancellation
from offload_core.codes import CODES, Refused, ServerUnreachable, UnknownMap
from offload_planner.assembly import measured_pool
from offload_tools.emulation.emulated_link import DEAD, Conditions, EmulatedLink
from offload_tools.emulation.server_process import ServerProcess, free_port
from support import Running, ask, eventually, noisy, request, walled

FAR = ((1, 1), (99, 99))


@pytest.fixture
def connect(own):
    def connected(address, planner=None):
        pool = own(measured_pool(LinkSettings(cloud=(address,))))
        assert pool.wait_until_synced(30)
        if planner:
            pool.follow(planner)
            assert pool.wait_until_synced(60)
        return pool

    return connected


@pytest.fixture
def here(own):
    """A server in this process, so that a test can look inside."""
    address = f"127.0.0.1:{free_port()}"
    made = own(serving.Server(ServerSettings(listen=(address,), workers=2)))
    made.address = address
    return made


def test_a_map_crosses_once_and_a_second_drone_shares_it(own, server, connect):
    link, planner = own(EmulatedLink(server.port, Conditions(5))), Planner(noisy(1000, seed=11))
    first = connect(link.address, planner)
    uploaded = link.carried()[0]
    for pool in (first, connect(link.address, planner)):
        assert ask(pool, planner).result().result.cost == planner.plan((1, 1), (9, 1)).cost
    assert 500_000 < uploaded < 900_000
    assert link.carried()[0] - uploaded < 80_000  # a handshake, probes and trains


def test_a_request_is_under_300_bytes_on_the_wire(own, server, connect):
    link, planner = own(EmulatedLink(server.port, Conditions(1))), Planner(walled())
    pool, sizes = connect(link.address, planner), []
    for _ in range(15):
        time.sleep(0.04)
        before = link.carried()[0]
        ask(pool, planner, (1.1, 1.1, 2.2), (9.1, 1.1, 2.2)).result()
        sizes.append(link.carried()[0] - before)
    assert 150 < min(sizes) < 300  # the others also carried probes or acknowledgements


def test_each_request_is_planned_on_its_own_version_and_settings(server, connect):
    planner = Planner(walled(400, 0.025), robot_radius=0.1, inflation_radius=0.2)
    pool, versions = connect(server.address, planner), [planner]
    for step in range(12):
        versions.append(versions[-1].updated(np.full((5, 3), 100), at=(199, 320 + 5 * step)))
        pool.follow(versions[-1])
        for version in (
            versions[-1],
            versions[step // 2],
            Planner(versions[-1].grid, cost_weight=9),
        ):
            assert ask(pool, version).result().result.cost == version.plan((1, 1), (9, 1)).cost


def query(session, verb, payload):
    reply = next(iter(session.get(wire.key("tester", "s", verb), payload=payload)))
    return wire.decode(reply.ok.payload.to_bytes(), wire.REPLY)


def test_a_server_says_when_it_lacks_the_version_and_survives_nonsense(own, server):
    session = own(sessions.dial(Address.parse(server.address), None))
    for verb in ("plan", "map"):
        assert "malformed" in query(session, verb, bytes([wire.VERSION]) + b"nonsense").text
    plan = job_messages.submission(1, Planner(walled(7)), request(), b"")
    assert query(session, "plan", wire.encode(plan)).code == CODES[UnknownMap]


def test_a_drone_past_the_rate_limit_is_refused(own, here, monkeypatch):
    monkeypatch.setattr(drones, "MESSAGES_A_SECOND", 3)
    session = own(sessions.dial(Address.parse(here.address), None))
    assert CODES[Refused] in [query(session, "plan", b"").code for _ in range(20)]


def test_a_map_too_large_for_the_server_is_refused_before_it_is_sent(own, connect):
    small = own(ServerProcess("--memory", "8")).wait_until_ready()
    pool, planner = connect(small.address), Planner(noisy(1000))
    pool.follow(planner)
    with pytest.raises(Refused, match="--memory"):
        ask(pool, planner).result()
    assert "--memory" in pool.statuses()[0].problem


def test_5_mb_arrives_over_8_mbit_through_a_cut_while_probes_and_requests_pass(
    own, server, connect
):
    link, small = own(EmulatedLink(server.port, Conditions(40, 0, 8))), Planner(walled())
    pool, large = connect(link.address, small), Planner(noisy(2600, seed=5))
    pool.follow(large)
    while link.carried()[0] < 2_500_000:
        assert ask(pool, small, seconds=2).result().result.cost > 0
        assert pool.statuses()[0].rtt_ms < 200
    link.set(DEAD)
    eventually(lambda: not pool.statuses()[0].reachable)
    link.set(Conditions(40, 0, 8))
    assert pool.wait_until_synced(60)
    assert 5_000_000 < link.carried()[0] < 6_500_000  # it resumed, and did not start again
    assert ask(pool, large).result().result.cost == large.plan((1, 1), (9, 1)).cost


def test_a_cancelled_search_stops_on_the_server(own, connect):
    slow = own(ServerProcess("--workers", "1", slowdown=3000)).wait_until_ready()
    planner, cancel = Planner(noisy(1000)), Cancellation()
    pool, watcher = connect(slow.address, planner), connect(slow.address)
    future = ask(pool, planner, *FAR, cancel=cancel, seconds=600)
    eventually(lambda: watcher.statuses()[0].free_cores == 0)
    cancel.set()
    assert isinstance(future.exception(0), Cancelled)
    eventually(lambda: watcher.statuses()[0].free_cores == 1, 10)


def test_the_drone_rejoins_a_restarted_server_unaided(own, connect):
    first, planner = own(ServerProcess(slowdown=3000)).wait_until_ready(), Planner(noisy(1000))
    pool = connect(first.address, planner)
    future = ask(pool, planner, *FAR)
    first.kill()
    assert isinstance(future.exception(10), ServerUnreachable)
    own(ServerProcess(port=first.port)).wait_until_ready()
    eventually(lambda: pool.statuses()[0].reachable)
    assert ask(pool, planner, *FAR).result().result.cost == planner.plan(*FAR).cost


def test_a_cut_in_mid_handshake_leaves_no_dead_dials_to_jam_the_server(own, connect, monkeypatch):
    server = own(ServerProcess()).wait_until_ready()
    link, dial, ended = own(EmulatedLink(server.port, Conditions(600))), sessions.dial, []

    def cut_once_the_server_has_heard(*arguments, **options):
        if not ended and link.conditions.rtt_ms == 600:
            threading.Timer(0.15, link.set, [DEAD]).start()
        try:
            return dial(*arguments, **options)
        finally:
            ended.append(link.conditions)

    monkeypatch.setattr(sessions, "dial", cut_once_the_server_has_heard)
    pool = own(measured_pool(LinkSettings(cloud=(link.address,))))
    eventually(lambda: link.conditions == DEAD)
    eventually(lambda: "no answer" in pool.statuses()[0].problem)
    assert DEAD not in ended  # the handshake is kept alive, as the server keeps its end
    link.set(Conditions(5))
    assert pool.wait_until_synced(70)
    connect(server.address)


def test_others_carry_on_when_a_drone_dies_mid_request(own, connect, tmp_path):
    from support import OFFLOAD, save_map

    slow = own(ServerProcess("--workers", "1", slowdown=100)).wait_until_ready()
    planner = Planner(walled())
    pool, file = connect(slow.address, planner), save_map(noisy(1000), tmp_path)
    words = f"plan {file} --start 1 1 --goal 99 99 --timeout 4 --cloud {slow.address}".split()
    with subprocess.Popen([*OFFLOAD, *words]) as doomed:
        eventually(lambda: pool.statuses()[0].free_cores == 0)
        doomed.kill()
    assert ask(pool, planner).result().result.cost == planner.plan((1, 1), (9, 1)).cost


def test_a_congested_link_blocks_no_caller(own, connect):
    frozen, planner = own(ServerProcess()).wait_until_ready(), Planner(noisy(300))
    pool = connect(frozen.address, planner)
    changed = planner.updated(noisy(80, seed=1).cells, at=(100, 100))
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        began, futures = time.monotonic(), [ask(pool, changed) for _ in range(2000)]
        assert time.monotonic() - began < 5, "Zenoh blocks a query that long once its queue is full"
        assert all(isinstance(each.exception(10), ServerUnreachable) for each in futures)
    finally:
        frozen.process.send_signal(signal.SIGCONT)


def test_a_fault_in_map_sync_is_logged_and_reported_and_sync_goes_on(
    server, connect, monkeypatch, caplog
):
    pool = connect(server.address)
    with monkeypatch.context() as patch:
        patch.setattr(changes, "encode", lambda *_: 1 / 0)
        pool.follow(Planner(walled(77)))
        eventually(lambda: "ZeroDivisionError" in pool.statuses()[0].problem)
    assert "Traceback" in caplog.text
    assert pool.wait_until_synced(30)


def test_a_server_with_another_wire_version_is_named_and_not_used(own, here, monkeypatch):
    monkeypatch.setattr(wire, "VERSION", wire.VERSION + 1)
    pool = own(measured_pool(LinkSettings(cloud=(here.address,))))
    eventually(lambda: "has wire version 2, but we have 3" in pool.statuses()[0].problem)
    assert not pool.statuses()[0].reachable


def test_servers_join_and_leave_behind_a_router(own):
    address, planner = f"127.0.0.1:{free_port()}", Planner(walled())
    own(Running("router", "--listen", address)).ready()
    pool = own(measured_pool(LinkSettings(cloud=(address,))))
    pool.follow(planner)

    def names():
        return sorted(status.name for status in pool.statuses() if status.reachable)

    servers = [own(ServerProcess("--router", address, "--name", name)) for name in "ab"]
    eventually(lambda: names() == ["cloud_a", "cloud_b"])
    assert (
        ask(pool, planner, index=0).result().result.cost
        == ask(pool, planner, index=1).result().result.cost
    )
    servers[0].close()
    eventually(lambda: [status.name for status in pool.statuses()] == ["cloud_b"])
