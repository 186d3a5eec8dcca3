"""Our own server's guards, tried from our own drones, on loopback."""

import math
import shutil
import stat
import time

import pytest
import zenoh

from cloud_bridge import sessions, wire
from cloud_bridge.address import Address
from cloud_bridge.security.authority import Authority
from cloud_bridge.security.credentials import Credentials, Roster
from cloud_bridge.settings import LinkSettings
from grid_planner import InvalidSetting, Planner
from offload_core.codes import ServerUnreachable
from offload_planner.assembly import measured_pool
from offload_tools.emulation.server_process import ServerProcess, free_port
from support import Running, ask, eventually, noisy, offload, walled


def found(folder, host="127.0.0.1"):
    made = Authority(folder)
    made.add("server", "server", [host])
    for drone in ("alice", "bob"):
        made.add("drone", drone)
    return folder


@pytest.fixture
def fleet_folder(tmp_path):
    return found(tmp_path / "fleet")


@pytest.fixture(params=["direct", "routed"])
def address(request, own, fleet_folder):
    certs = ("--certs", str(fleet_folder / "server"))
    if request.param == "direct":
        return own(ServerProcess(*certs, slowdown=20)).wait_until_ready().address
    router = f"127.0.0.1:{free_port()}"
    own(Running("router", "--listen", router, *certs)).ready()
    own(ServerProcess("--router", router, "--name", "s", *certs, slowdown=20)).wait_until_ready()
    return router


def drone(own, address, folder):
    return own(measured_pool(LinkSettings(cloud=(address,), certs=str(folder))))


def dial(address, folder):
    return sessions.dial(Address.parse(address), Credentials.read(str(folder), None))


def test_a_drone_cannot_read_cancel_or_answer_for_another(own, address, fleet_folder):
    bob, seen = own(dial(address, fleet_folder / "bob")), []
    kept = [bob.liveliness().declare_token(wire.presence("fake", routed=True))]
    for key in (
        "**",
        wire.key("alice", "s", "plan"),
        wire.key("alice", "s", "echo"),
        wire.key("bob", "*", "*"),
    ):
        kept.append(
            bob.declare_subscriber(
                key, sessions.direct_callback(seen.append), allowed_origin=zenoh.Locality.REMOTE
            )
        )
        kept.append(
            bob.declare_queryable(
                key, sessions.direct_callback(seen.append), allowed_origin=zenoh.Locality.REMOTE
            )
        )
    alice, planner = drone(own, address, fleet_folder / "alice"), Planner(noisy(1000))
    alice.follow(planner)
    assert alice.wait_until_synced(30)

    number = next(alice.backend(alice.statuses()[0].name)._numbers) + 1
    future = ask(alice, planner, (1, 1), (99, 99))
    while not future.done():
        for name in ("alice", "*", "bob"):
            bob.put(wire.key(name, "s", "cancel"), wire.encode(wire.Cancel(number)))
        time.sleep(0.02)
    assert future.result().result.cost == planner.plan((1, 1), (99, 99)).cost

    def answers(name):
        return [reply for reply in bob.get(wire.key(name, "s", "map"), timeout=2) if reply.ok]

    assert (len(answers("bob")), answers("alice"), answers("*")) == (1, [], [])
    assert (seen, len(alice.statuses())) == ([], 1)


def test_a_revoked_drone_is_shut_out_and_its_name_does_not_let_it_back(own, address, fleet_folder):
    lost = shutil.copytree(fleet_folder / "bob", fleet_folder.parent / "lost")
    alice, bob = drone(own, address, fleet_folder / "alice"), drone(own, address, lost)
    assert alice.wait_until_synced(30) and bob.wait_until_synced(30)
    assert offload("certs", fleet_folder, "--revoke", "bob", "--drone", "bob").returncode == 0
    eventually(lambda: "not on the roster" in bob.statuses()[0].problem)
    for member in (alice, drone(own, address, fleet_folder / "bob")):
        assert member.wait_until_synced(30)
        assert ask(member, Planner(walled())).result().result.cost > 0
    assert not bob.statuses()[0].reachable


def test_tls_works_and_reports_loss_as_unknown(own, fleet_folder):
    address = f"tls/127.0.0.1:{free_port()}"
    own(Running("serve", "--listen", address, "--certs", fleet_folder / "server")).ready()
    alice = drone(own, address, fleet_folder / "alice")
    assert alice.wait_until_synced(30)
    assert ask(alice, Planner(walled())).result().result.cost > 0
    assert math.isnan(alice.statuses()[0].loss_percent)


def test_handshakes_that_fail_say_why(own, fleet_folder, tmp_path, monkeypatch):
    address = own(ServerProcess("--certs", str(fleet_folder / "server"))).wait_until_ready().address
    stranger = found(tmp_path / "other") / "alice"
    elsewhere = found(tmp_path / "far", "planner.invalid")
    with pytest.raises(ServerUnreachable, match="another authority"):
        dial(address, stranger)
    with pytest.raises(ServerUnreachable, match="no answer at"):
        dial(f"127.0.0.1:{free_port()}", fleet_folder / "alice")
    misnamed = own(ServerProcess("--certs", str(elsewhere / "server"))).wait_until_ready()
    with pytest.raises(ServerUnreachable, match="another host name"):
        dial(misnamed.address, elsewhere / "alice")

    # Trusting the server is not enough: it must trust the drone too.
    shutil.copy(fleet_folder / "ca.pem", stranger)
    with pytest.raises(ServerUnreachable, match="certificate"):
        sessions.dial(Address.parse(address), Credentials(stranger, None, None))

    # Last, since a handshake that is given up early holds up the server's next ones.
    monkeypatch.setattr(sessions, "_QUIC_SECONDS", 2.0)
    with pytest.raises(ServerUnreachable, match="uses certificates"):
        dial(address, "")


def test_a_drones_certificate_cannot_serve(own, fleet_folder):
    address = Address.parse(f"127.0.0.1:{free_port()}")
    bob = Credentials.read(str(fleet_folder / "bob"), None)
    own(sessions.listen([address], bob, Roster.read(fleet_folder)))
    with pytest.raises(ServerUnreachable, match="certificate"):
        dial(str(address), fleet_folder / "alice")


def test_doctor_names_each_fault(own, fleet_folder, server, monkeypatch, capsys, caplog):
    from offload_tools import cli

    Authority(fleet_folder).add("drone", "old", days=-1)
    done = offload("doctor", "--certs", fleet_folder / "old", "--map", "gone.yaml")
    assert done.returncode == 1
    assert "expired on" in done.stdout and "gone.yaml: No such file" in done.stdout
    assert "ms away; version " in offload("doctor", "--cloud", server.address).stdout
    Authority(fleet_folder).add("drone", "soon", days=9)
    done = offload("doctor", "--certs", fleet_folder / "soon")
    assert (done.returncode, "WARNING: its certificate expires" in done.stdout) == (0, True)
    monkeypatch.setattr(wire, "VERSION", 3)
    caplog.set_level("WARNING", "cloud_bridge")  # which puts back the level that doctor sets
    assert cli._run(["doctor", "--cloud", server.address]) == 1
    assert "has wire version 2, but we have 3" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["serve", "router"])
def test_nothing_listens_beyond_loopback_without_certificates(command):
    done = offload(command, "--listen", "0.0.0.0:7447")
    assert done.returncode == 1
    assert "offload certs fleet --server HOST" in done.stderr


def test_certs_keeps_keys_private_and_never_overwrites_one(tmp_path):
    assert (
        offload("certs", tmp_path, "--server", "planner.invalid", "--drone", "d-1").returncode == 0
    )
    keys = {file: file.read_bytes() for file in tmp_path.rglob("*key.pem")}
    more = [
        "--server",
        "planner.invalid",
        "--server",
        "192.0.2.1",
        "--drone",
        "d-1",
        "--drone",
        "d2",
    ]
    assert offload("certs", tmp_path, *more).returncode == 0
    assert len(keys) == 3 and all(file.read_bytes() == key for file, key in keys.items())
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.rglob("*key.pem")} == {0o600}
    names = [member.name for member in Roster.read(tmp_path / "server").members]
    assert names == ["server", "d_1", "server2", "d2"]
    for name in ("../x", "a/**", "server"):
        with pytest.raises(InvalidSetting):
            Authority(tmp_path).add("drone", name)


def test_a_founding_that_was_cut_short_starts_again_but_a_fleet_is_never_refounded(tmp_path):
    Authority(tmp_path)
    (tmp_path / "ca-key.pem").unlink()
    assert Credentials.read(str(Authority(tmp_path).add("drone", "alice")), "drone")
    (tmp_path / "ca-key.pem").unlink()
    for folder in (tmp_path, tmp_path / "alice"):
        with pytest.raises(FileNotFoundError):
            Authority(folder)
