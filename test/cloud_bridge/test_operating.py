"""What an operator sees of a server, and how a drone reaches one by any address."""

import json
import logging
import re
import shutil
import socket
import ssl
import time
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cloud_bridge import sessions, wire
from cloud_bridge.address import Address
from cloud_bridge.security.authority import Authority
from cloud_bridge.security.credentials import Credentials
from cloud_bridge.server.server import Server
from cloud_bridge.settings import LinkSettings, ServerSettings
from grid_planner import InvalidSetting, Planner
from offload_core.codes import ServerUnreachable
from offload_planner.assembly import measured_pool
from offload_tools.emulation.server_process import ServerProcess, free_port
from support import ROOT, Running, ask, eventually, noisy, offload, walled


@pytest.fixture
def fleet(tmp_path):
    made = Authority(tmp_path)
    made.add("server", "server", ["127.0.0.1", "::1", "both.test"])
    for name in ("alice", "bob"):
        made.add("drone", name)
    return made


def flying(own, address, folder, grid):
    pool = own(measured_pool(LinkSettings(cloud=(address,), certs=str(folder))))
    pool.follow(planner := Planner(grid))
    assert pool.wait_until_synced(30) and ask(pool, planner).result()
    return pool


def serving(own, folder, host="127.0.0.1", **changes):
    address = f"{host}:{free_port()}"
    settings = ServerSettings(listen=(address,), certs=str(folder), prepare=False, **changes)
    own(Server(settings))
    return address


@pytest.mark.parametrize("routed", [False, True])
def test_status_shows_a_drone_only_its_own_figures(own, fleet, routed):
    certs = "--certs", str(fleet.folder / "server")
    if routed:
        own(Running("router", "--listen", address := f"127.0.0.1:{free_port()}", *certs)).ready()
        own(ServerProcess("--router", address, "--name", "a", *certs)).wait_until_ready()
    else:
        address = serving(own, certs[1])
    for name, grid in (("alice", walled()), ("bob", noisy(120))):
        flying(own, address, fleet.folder / name, grid)

    def seen_by(name):
        done = offload("status", "--cloud", address, "--certs", fleet.folder / name, "--json")
        (status,) = json.loads(done.stdout)
        users = sorted(user for each in status["maps"] for user in each["users"])
        return {each["name"]: each["answered"] for each in status["drones"]}, users

    assert seen_by("server") == ({"alice": 1, "bob": 1}, ["alice", "bob"])
    assert seen_by("bob") == ({"bob": 1}, ["bob"])
    bob = own(sessions.dial(Address.parse(address), Credentials.read(fleet.folder / "bob", None)))
    for key in (wire.status_key("*"), wire.key("alice", "*", "status"), "offload/**"):
        assert not any(each.ok for each in bob.get(key, timeout=0.5))


def test_the_log_names_who_came_and_went_and_a_revocation_logs_no_error(own, fleet, caplog):
    caplog.set_level(logging.INFO, "cloud_bridge.server")
    address = serving(own, fleet.folder / "server")
    shutil.copytree(fleet.folder / "bob", kept := fleet.folder.parent / f"{fleet.folder.name}-bob")
    flying(own, address, kept, walled())
    fleet.revoke("bob")
    eventually(lambda: re.search(r"'drone\.bob\.\w+' at \S+ is refused", caplog.text))
    for line in ("drone bob has connected from", "bob has a new map", "drone bob is revoked"):
        assert line in caplog.text
    assert "already in use" not in caplog.text


def test_the_log_tells_of_each_departure_once(own, fleet, caplog):
    caplog.set_level(logging.INFO, "cloud_bridge.server")
    address = Address.parse(serving(own, fleet.folder / "server"))
    for _ in range(5):
        sessions.dial(address, Credentials.read(fleet.folder / "bob", None)).close()
    eventually(lambda: len(set(re.findall(r"bob at \S+ has gone", caplog.text))) == 5)
    time.sleep(0.5)
    assert caplog.text.count("has gone") == 5


@pytest.mark.parametrize("release", ["", "0.1.0"])
def test_metrics_beyond_loopback_are_only_for_a_server_on_the_roster(own, fleet, release):
    if release:
        kept = ROOT / "test/released" / release / "fleet"
        fleet = Authority(shutil.copytree(kept, fleet.folder / release))
    port = free_port()
    address = serving(own, fleet.folder / "server", metrics=f"tls/127.0.0.1:{port}")
    flying(own, address, fleet.folder / "alice", walled())

    def scraped(name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(fleet.folder / "ca.pem")
        context.verify_flags |= 0 if release else ssl.VERIFY_X509_STRICT
        if name:
            context.load_cert_chain(
                fleet.folder / name / "cert.pem", fleet.folder / name / "key.pem"
            )
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        return opener.open(f"https://127.0.0.1:{port}/metrics", timeout=10).read().decode()

    families = {each.name: each for each in text_string_to_metric_families(scraped("server"))}
    assert families["offload_jobs"].samples[0][1:3] == (
        {"drone": "alice", "outcome": "answered"},
        1,
    )
    for name in ("alice", ""):
        with pytest.raises(OSError):
            scraped(name)
    with pytest.raises(InvalidSetting, match="needs certificates"):
        serving(own, "", metrics=f"0.0.0.0:{port}")


def test_the_version_is_the_packages():
    version = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.M)[1]
    assert offload("--version").stdout == f"offload-planner {version}\n"


@pytest.mark.parametrize("certified", [False, True])
def test_an_ipv6_address_is_dialled(own, fleet, certified):
    server, drone = (fleet.folder / name if certified else "" for name in ("server", "alice"))
    assert flying(own, serving(own, server, "[::1]"), drone, walled()).statuses()[0].reachable


@pytest.fixture
def names(monkeypatch):
    """Two names for both of loopback's addresses, the IPv6 one first. No other resolves."""
    real = socket.getaddrinfo

    def resolve(host, *others, **options):
        hosts = ("::1", "127.0.0.1") if host in ("both.test", "other.test") else (host,)
        options["flags"] = socket.AI_NUMERICHOST
        return [found for each in hosts for found in real(each, *others[:3], **options)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


@pytest.mark.parametrize("scheme", ["", "tls/"])
@pytest.mark.usefixtures("names")
def test_a_name_reaches_a_server_on_its_second_address_and_is_still_verified(own, fleet, scheme):
    port = serving(own, fleet.folder / "server", f"{scheme}127.0.0.1").rpartition(":")[2]
    flying(own, f"{scheme}both.test:{port}", fleet.folder / "alice", walled())
    credentials = Credentials.read(fleet.folder / "bob", None)
    for host, cause in (("other", "certificate for that host name"), ("gone", "does not resolve")):
        with pytest.raises(ServerUnreachable, match=cause):
            sessions.dial(Address.parse(f"{scheme}{host}.test:{port}"), credentials)


def test_a_drone_with_an_expired_certificate_starts_and_connects_once_it_is_renewed(own, fleet):
    fleet.add("drone", "carol", days=-1)
    shutil.copytree(
        fleet.folder / "carol", folder := fleet.folder.parent / f"{fleet.folder.name}-c"
    )
    fleet.revoke("carol")
    shutil.rmtree(fleet.folder / "carol", ignore_errors=True)
    fleet.add("drone", "carol")
    address = serving(own, fleet.folder / "server")
    pool = own(measured_pool(LinkSettings(cloud=(address,), certs=str(folder))))
    eventually(lambda: "cert.pem expired on" in pool.statuses()[0].problem)
    shutil.copytree(fleet.folder / "carol", folder, dirs_exist_ok=True)
    eventually(lambda: pool.statuses()[0].reachable)
