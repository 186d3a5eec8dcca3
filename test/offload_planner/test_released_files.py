"""The files that each release wrote still open, whole.

The keys in `fleet` were made for these tests, for 127.0.0.1 alone, and guard nothing.
"""

import json
import shutil

import msgspec
import pytest

from cloud_bridge.settings import LinkSettings
from grid_planner import Planner
from map_monitor.depth import DepthModel
from offload_planner import decision_log, stored
from offload_planner.assembly import measured_pool
from offload_planner.policies.classifiers import Training
from offload_planner.prediction.predictor import Learned
from offload_tools.emulation.server_process import ServerProcess
from offload_tools.reports.logged import LogContents
from offload_tools.reports.report import page
from support import ROOT, ask, eventually, offload, request, walled


@pytest.fixture(params=sorted((ROOT / "test/released").iterdir()), ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "state")


@pytest.mark.parametrize(
    ("name", "kind"), [("adaptive", Learned), ("classifiers", Training), ("depth", DepthModel)]
)
def test_a_learned_model_loses_nothing(folder, name, kind):
    written = json.loads((file := folder / f"{name}.json").read_text())
    assert json.loads(msgspec.json.encode(stored.load(file, kind))) == written


def test_the_log_is_read_and_added_to(folder, build):
    system, decisions = build("local"), []
    system.executor.observers.append(decisions.append)
    system.dispatcher.run(request())
    assert "3 requests" in page(before := LogContents.read(folder / decision_log.FILE_NAME))
    log = decision_log.DecisionLog(folder, 1, list, "drone")
    log.write(eventually(lambda: decisions))
    log.close()
    rows = LogContents.read(folder / decision_log.FILE_NAME).decisions
    assert [(row["planned_by"] or "", row["error_code"]) for row in rows] == [
        ("local", 0),
        ("cloud", 0),
        ("", 206),
        ("local", 0),
    ]
    assert rows[:3]["total_time"].tolist() == before.decisions["total_time"].tolist()


def test_a_fleet_still_connects_grows_and_keeps_out_whom_it_revoked(folder, own):
    fleet = folder / "fleet"
    (revoked,) = fleet.glob("bob.revoked-*")
    assert offload("certs", fleet, "--drone", "carol").returncode == 0
    server = own(ServerProcess("--no-prepare", "--certs", str(fleet / "server"))).wait_until_ready()
    *members, outcast = (
        own(measured_pool(LinkSettings(cloud=(server.address,), certs=str(each))))
        for each in (fleet / "alice", fleet / "carol", revoked)
    )
    for pool in members:
        pool.follow(planner := Planner(walled()))
        assert pool.wait_until_synced(30) and ask(pool, planner).result()
    eventually(lambda: "roster" in outcast.statuses()[0].problem)
