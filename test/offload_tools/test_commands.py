import contextlib
import csv
import json
import os
import re
import shutil
import sqlite3
import subprocess

import numpy as np
import pytest
from PIL import Image
from visualization_msgs.msg import MarkerArray

from grid_planner import Planner
from offload_planner.policies.classifiers import Classifier
from offload_tools.cli import COMMANDS
from offload_tools.emulation.server_process import free_port
from ros_support import User
from support import DATA, ROOT, Running, needs_data, offload, point_clearances, save_map, walled

ENDS = ("--start", 1, 1, "--goal", 9, 1)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert offload(command, "--help").stdout.startswith(f"usage: offload {command}")


def test_plan_prints_json_and_saves_a_picture(tmp_path, server):
    file, cost = save_map(walled(), tmp_path), Planner(walled()).plan((1, 1), (9, 1)).cost
    for flags, place in (((), "local"), (("--cloud", f"far={server.address}"), "far")):
        result = json.loads(
            offload("plan", file, *ENDS, "--json", "--png", tmp_path / "p.png", *flags).stdout
        )
        assert (result["cost"], result["planned_by"], result["points"][-1]) == (cost, place, [9, 1])
    assert Image.open(tmp_path / "p.png").width > 300


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--start 1 1 --goal 5.05 1", "inside an obstacle"),
        ("--start 1 --goal 9 1", "--start X Y"),
        ("--start 1 1 --goal 9 1 --robot-radius wide", "robot_radius must be"),
        ("--start 1 1 --goal 9 1 --inflation-radius 100.5", "inflation_radius must be"),
        ("--start 1 1 --goal 9 1 --png gone/p.png", "gone/p.png: No such file"),
    ],
)
def test_plan_names_a_fault_in_one_line(tmp_path, words, cause):
    done = offload("plan", save_map(walled(), tmp_path), *words.split(), cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (1, 1, True)


def test_planning_and_serving_need_no_ros(tmp_path):
    for name in ("rclpy", "visualization_msgs"):
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    assert offload("plan", save_map(walled(), tmp_path), *ENDS, env=environment).returncode == 0
    assert offload("serve", "--help", env=environment).returncode == 0
    for command in ("drone", "demo"):
        assert "needs ROS 2" in offload(command, env=environment).stderr


def test_a_port_in_use_is_named(server):
    assert (
        f"cannot listen on {server.address}" in offload("serve", "--listen", server.address).stderr
    )


@pytest.mark.skipif(not shutil.which("ss"), reason="it needs iproute2")
def test_by_default_every_socket_is_on_loopback(own):
    address = f"127.0.0.1:{free_port()}"
    for command in (("serve", "--listen", address), ("drone", "--cloud", address)):
        pid = own(Running(*command)).ready().process.pid
        listed = subprocess.run(["ss", "-tuanp"], capture_output=True, text=True).stdout
        bound = [line.split()[4] for line in listed.splitlines() if f"pid={pid}," in line]
        assert bound and all(re.match(r"127\.0\.0\.1:|.*%lo:", each) for each in bound), bound


@needs_data
def test_the_demo_answers_everything_from_both_sides(tmp_path):
    done = offload("demo", DATA / "rosmaps/nav2_warehouse/warehouse.yaml", cwd=tmp_path)
    assert re.search(r"This policy +answered 36 of 36", done.stdout), done.stdout
    assert re.search(r"[1-9]\d* were planned locally, and [1-9]\d* in the cloud", done.stdout)
    assert len(re.findall(r"dead .* local .* no answer", done.stdout)) == 6
    assert (done.returncode, (tmp_path / "offload-demo.png").exists()) == (0, True)


def test_plan_takes_a_mission(tmp_path):
    (mission := tmp_path / "m.csv").write_text("x,y\n1,1\n9,1\n1,1\n")
    words = "plan", save_map(walled(), tmp_path), "--waypoints", mission, "--json"
    result = json.loads(offload(*words).stdout)
    assert result["planned_by"] == ["local"] * 2
    assert result["cost"] == pytest.approx(2 * Planner(walled()).plan((1, 1), (9, 1)).cost)
    mission.write_text("x,y\n1,1\n9,1\n99,1\n")
    assert json.loads(offload(*words).stdout)["failed_leg"] == 1


def test_calibrate_trains_the_papers_models(tmp_path, server):
    words = (
        "calibrate",
        save_map(walled(), tmp_path),
        "--cloud",
        server.address,
        "--state-dir",
        tmp_path,
    )
    for rows in (20, 40):
        done = offload(*words, "--requests", 20)
        assert re.search(
            rf"of {rows} rows.*knn: [\d.]+% right.*logistic: .*server quicker", done.stdout, re.S
        )
    assert Classifier("knn", tmp_path).offloads(10, 5) is False
    assert json.loads((tmp_path / "depth.json").read_text())["intercept"] > 1


@pytest.mark.long
def test_the_report_is_self_contained_and_keeps_text_as_text(own, tmp_path):
    (trace := tmp_path / "t.csv").write_text("time_s,rtt_ms,loss,mbps\n0,5,0,50\n")
    file = save_map(walled(), tmp_path)
    drawn = (user := own(User())).listen(MarkerArray, "markers")
    words = "--trace", trace, "--state-dir", tmp_path, "--namespace", user.namespace
    assert offload("demo", file, *words, cwd=tmp_path).returncode == 0
    assert sum(len(each.markers[0].points) >= 2 for each in drawn) >= 30, "rviz shows the paths"
    with contextlib.closing(sqlite3.connect(tmp_path / "decisions.sqlite")) as database, database:
        database.execute("UPDATE decisions SET error_msg = '=1+1<script>'")
    assert offload("report", tmp_path, "--csv", "r.csv", cwd=tmp_path).returncode == 0
    page = (tmp_path / "offload-report.html").read_text()
    assert (page.count('src="data:image/png'), "<script" in page, "://" in page) == (
        4,
        False,
        False,
    )
    assert "<details" not in page, "the demo flies nothing"
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert (len(rows), rows[0]["error_msg"]) == (108, "'=1+1<script>")
    assert "not a readable decision log" in offload("report", trace).stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("paper", "row"), [("offloading", "The four scenarios"), ("phypo", "Subspace KNN")]
)
def test_reproduce(tmp_path, paper, row):
    assert offload("reproduce", paper, "--quick", "--out", tmp_path).returncode == 0
    assert row in (tmp_path / f"{paper}.md").read_text()
    assert Image.open(tmp_path / f"{paper}.png").width > 600


def test_plan_gives_a_flights_duration_and_clearance_and_saves_its_trajectory(tmp_path):
    (stops := tmp_path / "stops.csv").write_text("x,y\n1,1\n2,6\n9,1\n")
    limits = "--speed", 3, "--acceleration", 2, "--trajectory", (file := tmp_path / "t.csv")
    done = offload("plan", save_map(walled(), tmp_path), "--waypoints", stops, *limits, "--json")
    result, rows = json.loads(done.stdout), np.loadtxt(file, delimiter=",", skiprows=1)
    assert file.read_text().startswith("t,x,y,z,vx,vy,vz,ax,ay,az,yaw\n0.0,1.0,1.0,0.0,")
    assert np.allclose(np.diff(rows[:, 0]), 0.02) and 0 <= rows[-1, 0] - result["duration"] < 0.02
    assert rows[-1, 1:10].tolist() == [9, 1, *[0] * 7]
    assert 2.5 < np.hypot(*rows[:, 4:6].T).max() <= 3 + 1e-8
    assert np.hypot(*(rows[:, 1:3] - (2, 6)).T).min() < 0.13
    least = point_clearances(walled(), rows[:, 1:3]).min()
    assert result["min_clearance"] == pytest.approx(least, abs=0.002) and least >= 0.35


def test_the_references_python_runs_as_written(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    text = (ROOT / "docs/reference.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.S)), {})
    assert "\nTrue\n" in capsys.readouterr().out


def test_the_worked_examples_that_need_no_vehicle_run_as_written(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    text = (ROOT / "docs/examples.md").read_text()
    commands = re.findall(r"^offload ((?:plan|site|check) .*)", text, re.M)
    done = [offload(*command.split(), cwd=tmp_path) for command in commands]
    assert [each.returncode for each in done] == [0, 0, 0, 1, 0, 0, 0]
    assert "Sortie 2" in done[1].stdout and "Sortie 3" not in done[1].stdout
    assert "Heliport" in done[3].stdout and "1 new waypoint\n" in done[4].stdout
