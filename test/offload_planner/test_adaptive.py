import math
import sqlite3

import numpy as np
import pytest

from grid_planner import Grid, Planner
from map_monitor.effort import EffortMap
from offload_core.backend import ServerStatus
from offload_core.jobs.job import Effort
from offload_planner import decision_log
from offload_planner.decision_log import DecisionLog
from offload_planner.objective import Objective
from offload_planner.policies.policy import Situation
from offload_planner.prediction import predictor
from offload_planner.prediction.pace import Pace
from offload_planner.settings import EnergySettings
from offload_tools.emulation import generated
from offload_tools.emulation.slowed import SlowedCpu
from offload_tools.reports.logged import LogContents
from support import eventually, noisy, request, walled

SHORT, LONG = request(goal=(1.3, 1.2), seconds=600), request(goal=(59, 59), seconds=600)


def answer(system, asked):
    count = len(system.decisions)
    system.dispatcher.run(asked._replace(deadline=request().deadline))
    return eventually(lambda: system.decisions[count:])[0]


def test_effort_is_estimated_closely_and_sees_a_wall():
    planner = Planner(generated.city(800, seed=3))
    efforts, requests = EffortMap(planner), generated.random_requests(planner, 30, near=30)
    ratios = [efforts.estimate(*ends).cells / planner.plan(*ends).expanded for ends in requests]
    assert np.median(np.abs(np.log(ratios))) < 0.2
    wall = EffortMap(Planner(walled(600)))
    assert wall.estimate((25, 5), (35, 5)).cells > 20 * wall.estimate((5, 5), (15, 5)).cells
    assert wall.estimate((math.nan, 1), (1e9, 1)).cells == 0
    assert EffortMap(Planner(Grid(np.full((9, 9), 100)))).estimate((0, 0), (0.2, 0.2)).cells == 0


def test_a_pace_follows_a_sharp_change_within_three_searches():
    pace = Pace()
    for seconds in [0.01] * 30 + [0.08] * 3:
        pace.age()
        pace.learn(seconds, 100_000, 5000)
    assert math.exp(pace.level) == pytest.approx(8e-7, rel=0.15)


def test_it_learns_both_sides_follows_changes_and_remembers(build):
    cpu = SlowedCpu(30)
    system = build("adaptive", noisy(600), cpu, rtt_ms=60)

    def settled():
        decisions = [answer(system, asked) for asked in [SHORT, LONG] * 10]
        return [decision.choice.preferred for decision in decisions[-2:]]

    assert settled() == ["local", "cloud"]
    # One that the scheduler holds up is rightly shared with the server.
    assert sum(len(answer(system, SHORT).attempts) == 1 for _ in range(7)) >= 4
    system.predictor.save()
    again = build("adaptive", noisy(600), SlowedCpu(30), rtt_ms=60)
    assert answer(again, LONG).choice.preferred == "cloud"
    cpu.factor = 1
    assert settled() == ["local", "local"]


def test_queues_unsent_maps_loss_and_the_battery_all_count(build):
    system = build("adaptive", noisy(600))
    system.predictor.efforts.estimate(system.maps.current().planner, *LONG.job.ends)
    system.predictor.efforts.wait()
    system.predictor.pace("local").level = math.log(1e-6)
    good = ServerStatus("cloud", "cloud", True, 20, 20, 0, 10)

    def preferred(server, objective=Objective()):  # noqa: B008
        situation = Situation(system.maps.current(), LONG, [server], objective)
        return system.dispatcher.policy.choose(situation).preferred

    assert preferred(good) == "cloud"
    for worse in (
        {"queue_wait": 1},
        {"unsynced_bytes": 10**6},
        {"loss_percent": 85},
        {"recent_rtt_ms": 900},
    ):
        assert preferred(good._replace(**worse)) == "local"
    far = good._replace(rtt_ms=250, recent_rtt_ms=250)
    assert [preferred(far, Objective.at(EnergySettings(), charge)) for charge in (math.nan, 0)] == [
        "local",
        "cloud",
    ]
    plain, prepared = (
        system.predictor.forecast(Effort(1e5, 500, 1.3), good._replace(prepared=p))
        for p in (False, True)
    )
    assert prepared.search < plain.search


def test_a_damaged_model_is_set_aside(build, tmp_path, caplog):
    (tmp_path / predictor.FILE_NAME).write_text('{"version": 1, "plain": {"noise": -1}}')
    assert answer(build("adaptive"), SHORT).outcome.planned_by
    assert "adaptive.json is unusable" in caplog.text


@pytest.fixture
def logged(build, tmp_path):
    system = build("adaptive")
    decisions = [answer(system, request())]
    return lambda folder, megabytes=1: DecisionLog(
        folder, megabytes, system.pool.statuses, "drone"
    ), decisions


def test_the_log_keeps_the_newest_within_its_bound(logged, tmp_path):
    make, decisions = logged
    log, sizes = make(tmp_path / "log", 0.5), []
    for batch in range(300):
        log.write([decisions[0]._replace(time=batch)] * 10)
        sizes.append(sum(file.stat().st_size for file in (tmp_path / "log").iterdir()))
    log.close()
    read = LogContents.read(tmp_path / "log" / decision_log.FILE_NAME)
    assert max(sizes) <= 600_000
    assert 500 < len(read.decisions) < 3000
    assert (read.decisions[-1]["time"], read.newest_map.width) == (299, 100)


def test_a_damaged_log_is_set_aside_and_a_later_releases_is_left_alone(logged, tmp_path, caplog):
    (make, decisions), file = logged, tmp_path / decision_log.FILE_NAME
    file.write_bytes(b"not a database" * 100)
    log = make(tmp_path)
    for _ in range(2):
        log.write(decisions)
    log.close()
    assert len(LogContents.read(file).decisions) == len(list(tmp_path.glob("*.unusable-*"))) == 1
    sqlite3.connect(file).executescript("PRAGMA user_version = 3").connection.close()
    before = file.read_bytes()
    log.write(decisions)
    assert (file.read_bytes(), "later release" in caplog.text) == (before, True)


def test_a_log_that_cannot_be_written_is_reported_once(logged, tmp_path, caplog):
    make, decisions = logged
    (tmp_path / "file").touch()
    log = make(tmp_path / "file" / "log")
    for _ in range(3):
        log.write(decisions)
    assert caplog.text.count("cannot be written") == 1


def test_a_search_that_runs_far_over_is_soon_shared_with_a_prepared_server(build):
    system = build("adaptive", noisy(600))
    system.predictor.pace("local").level = math.log(3e-8)
    server = ServerStatus("cloud", "cloud", True, 50, 50, 0, 10)

    def hedges(status):
        situation = Situation(system.maps.current(), SHORT, [status], Objective())
        return [start.after for start in system.dispatcher.policy.choose(situation).starts[1:]]

    assert hedges(server) == [] and 0 < hedges(server._replace(prepared=True))[0] < 0.01
