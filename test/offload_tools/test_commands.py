import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from grid_planner import Planner
from offload_tools.cli import COMMANDS
from offload_tools.server_process import free_port
from support import DATA, Running, needs_data, offload, save_map, walled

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
    (tmp_path / "rclpy.py").write_text("raise ModuleNotFoundError(name='rclpy')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert offload("plan", save_map(walled(), tmp_path), *ENDS, env=environment).returncode == 0
    assert offload("serve", "--help", env=environment).returncode == 0
    assert "needs ROS 2" in offload("drone", env=environment).stderr


def test_a_port_in_use_is_named(server):
    assert (
        f"cannot listen on {server.address}" in offload("serve", "--listen", server.address).stderr
    )


def test_by_default_every_socket_is_on_loopback(own):
    address = f"127.0.0.1:{free_port()}"
    for command in (("serve", "--listen", address), ("drone", "--cloud", address)):
        pid = own(Running(*command)).ready().process.pid
        links = subprocess.run(
            ["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, text=True
        ).stdout
        inodes, bound = set(re.findall(r"socket:\[(\d+)\]", links)), set()
        for table in Path(f"/proc/{pid}/net").glob("[ut][dc]p*"):
            rows = [line.split() for line in table.read_text().splitlines()[1:]]
            bound |= {row[1].split(":")[0] for row in rows if row[9] in inodes}
        assert bound == {"0100007F"}


@needs_data
def test_the_demo_answers_everything_from_both_sides(tmp_path):
    done = offload("demo", DATA / "rosmaps/nav2_warehouse/warehouse.yaml", cwd=tmp_path)
    assert re.search(r"This policy +answered 36 of 36", done.stdout), done.stdout
    assert re.search(r"[1-9]\d* were planned locally, and [1-9]\d* in the cloud", done.stdout)
    assert len(re.findall(r"dead .* local .* no answer", done.stdout)) == 6
    assert (done.returncode, (tmp_path / "offload-demo.png").exists()) == (0, True)
