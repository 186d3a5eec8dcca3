"""A drone in a process of its own, whose disk fills or which is killed while it writes."""

import contextlib
import resource
import sqlite3
import subprocess
import sys

from offload_planner import decision_log
from offload_tools.reports.logged import LogContents
from support import eventually

DRONE = """
import sys, time
from pathlib import Path
from grid_planner import Grid, PlannerSettings
from cloud_bridge.settings import LinkSettings
from offload_core.backend import Request
from offload_core.jobs import PathJob
from offload_planner.assembly import Assembly
from offload_planner.decision_log import DecisionLog
from offload_planner.settings import DecisionSettings

folder = Path(sys.argv[1])
settings = PlannerSettings(), LinkSettings(), DecisionSettings(state_dir=str(folder))
system = Assembly(*settings).with_map(Grid([[0] * 9] * 9, 1.0))
log = DecisionLog(folder, 64, list, "drone")
system.executor.observers.append((decisions := []).append)
while True:
    outcome = system.dispatcher.run(Request(PathJob((1, 1), (7, 1)), time.monotonic() + 60))
    while not decisions:
        time.sleep(0.001)
    log.write(decisions[-1:] * 20)
    system.predictor.save()
    print(outcome.answer.result.cost, flush=True)
"""


@contextlib.contextmanager
def drone(folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", DRONE, folder], text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def lines(process, count):
    return [process.stdout.readline().strip() for _ in range(count)]


def intact_decisions(folder):
    file = folder / decision_log.FILE_NAME
    count = len(LogContents.read(file).decisions)
    with contextlib.closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert not list(folder.glob("*.unusable-*"))
    return count


def test_kills_lose_nothing_that_was_logged(tmp_path):
    logged = 0
    for answers in (5, 12, 30):
        with drone(tmp_path) as process:
            assert set(lines(process, answers)) == {"6.0"}
        assert intact_decisions(tmp_path) >= logged + 20 * answers
        logged = intact_decisions(tmp_path)


def test_a_disk_that_fills_stops_no_planning_and_logging_resumes(tmp_path):
    with drone(tmp_path) as process:
        lines(process, 10)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
        eventually(lambda: "adaptive.json could not be saved" in lines(process, 1)[0])
        assert lines(process, 50).count("6.0") >= 20
        assert (tmp_path / "adaptive.json").read_text().endswith("}")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        eventually(lambda: set(lines(process, 100)) == {"6.0"})
    assert intact_decisions(tmp_path) >= 20 * 100
