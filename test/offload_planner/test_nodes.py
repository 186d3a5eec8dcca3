"""Real nodes and a real server, each in processes of their own."""

import collections
import contextlib
import itertools
import math
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from offload_interfaces import msg
from offload_interfaces.action import PlanMission, PlanPath
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float64
from std_srvs.srv import Trigger

from grid_planner import Grid, Planner
from offload_core import codes
from offload_core.cancellation import Cancellation
from offload_core.ros import messages
from offload_core.ros.services import DEEP_QUEUE
from offload_core.ros.subscriptions import LATCHED
from offload_tools.emulation.server_process import ServerProcess
from ros_support import VOLATILE, Pilot, User
from support import Running, eventually, noisy, offload, save_map, walled

R = PlanPath.Result


def best_cost(grid, start=(1, 1), goal=(9, 1)):
    return Planner(grid).plan(start, goal).cost


@pytest.fixture(
    scope="module", params=[("all",), ("decision", "local", "bridge")], ids=["composed", "apart"]
)
def shared_user(request, server):
    with contextlib.closing(Pilot()) as user:
        user.publish_map(walled())  # before the drone starts
        yield user.start("--cloud", server.address, "--policy", "cloud", roles=request.param)


@pytest.fixture
def user(shared_user):
    shared_user.position, shared_user.odom_frame = None, "map"
    shared_user.publish_map(walled())
    cost = best_cost(walled())
    for action in ("local/plan_path", "cloud/plan_path"):
        eventually(lambda: shared_user.plan(action=action).cost == cost)  # noqa: B023
    eventually(lambda: (result := shared_user.plan()).planned_by == "cloud" and result.cost == cost)
    shared_user.navigate().result(30)  # ends any flight that the last test left
    eventually(lambda: not (shared_user.plans and shared_user.plans[-1].poses))
    shared_user.plans.clear()
    return shared_user


def test_both_sides_give_the_same_path_to_the_exact_pose(user):
    goal = PlanPath.Goal(start=messages.pose_stamped((1.02, 1.03, 2), "map"), use_start=True)
    goal.goal = messages.pose_stamped((9.01, 1.04, 3), "map")
    goal.goal.pose.orientation = messages.facing(1.0)
    results = [
        user.action(name).send(goal).result(30) for name in ("local/plan_path", "cloud/plan_path")
    ]
    assert [result.planned_by for result in results] == ["local", "cloud"]
    assert np.array_equal(*(messages.points_of(result.path) for result in results))
    path = results[1].path
    assert (path.header.frame_id, path.poses[-1].pose) == ("map", goal.goal.pose)
    assert path.poses[0].pose.position == goal.start.pose.position
    assert user.plans == []  # a query commands no flight


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"start": (-1, 1)}, R.START_OUTSIDE_MAP, "outside"),
        ({"goal": (3e6, 1)}, R.GOAL_OUTSIDE_MAP, "outside"),
        ({"goal": (math.nan, 1)}, R.GOAL_OUTSIDE_MAP, "nan"),
        ({"start": (5.05, 1)}, R.START_OCCUPIED, "obstacle"),
        ({"goal": (5.05, 1)}, R.GOAL_OCCUPIED, "obstacle"),
        ({"frame": "camera"}, R.TF_ERROR, "'camera'"),
        ({"timeout": -1.0}, R.INVALID_REQUEST, "timeout"),
        ({"timeout": 1e-6}, R.TIMEOUT, "time"),
        ({"action": "edge/plan_path"}, R.SERVER_UNREACHABLE, "no edge server"),
    ],
)
def test_each_fault_has_its_code_and_the_node_carries_on(user, fields, code, cause):
    result = user.plan(**fields)
    assert (result.error_code, result.path.poses) == (code, [])
    assert cause in result.error_msg
    assert user.plan().error_code == R.NONE


def test_malformed_maps_and_maps_with_no_way_through(user):
    broken = messages.occupancy_grid(walled(), "map")
    broken.info.width += 1
    user.publish_map(broken)
    assert "101 x 100 has 10000 cells" in user.until(R.INVALID_MAP).error_msg
    user.publish_map(walled().updated(np.full((20, 1), 100), at=(50, 80)))
    assert "no path" in user.until(R.NO_VALID_PATH).error_msg


def test_a_yawed_origin_is_honoured(user):
    grid = Grid(walled().cells, 0.1, (3, 4, 0), yaw=2.0)
    user.publish_map(grid)
    ends = grid.to_metres(10.5, 10.5), grid.to_metres(90.5, 10.5)
    result = user.until(R.NONE, *ends)
    assert result.cost == pytest.approx(best_cost(walled(), (1.05, 1.05), (9.05, 1.05)))
    assert Planner(grid).is_safe(messages.points_of(result.path))


def test_the_start_is_a_fresh_pose_in_the_maps_frame(user):
    user.position = (2.0, 1.0, 1.5)
    assert messages.points_of(user.until(R.NONE, None).path)[0].tolist() == [2, 1, 1.5]
    user.odom_frame = "odom"
    assert "'odom'" in user.until(R.TF_ERROR, None).error_msg
    user.position, user.odom_frame = (math.nan, 1.0, 1.5), "map"
    assert "nan" in user.until(R.NO_POSE, None).error_msg
    user.position = None
    eventually(lambda: "pose_timeout" in user.plan(None).error_msg)
    assert user.plan(None).error_code == R.NO_POSE


def test_a_goal_pose_flies_at_the_present_height_and_a_bad_one_holds(user):
    user.position = (1.0, 1.0, 2.5)
    eventually(lambda: messages.points_of(user.plan(None).path)[:1, 2].tolist() == [2.5])
    user.fly_to((9, 1, 0))
    points = messages.points_of(eventually(lambda: user.plans)[-1])
    assert (points[-1].tolist(), set(points[:, 2])) == ([9, 1, 2.5], {2.5})
    user.fly_to((5.05, 1, 0))
    eventually(lambda: not user.plans[-1].poses)


def test_a_blocked_plan_is_cut_and_replaced_unasked(user):
    user.position = (1.0, 1.0, 2.0)
    eventually(lambda: messages.points_of(user.plan(None).path)[:1, 2].tolist() == [2])
    first = messages.points_of(user.plan(None, (9, 1, 2), follow=True).path)
    eventually(lambda: user.plans and user.plans[-1].poses)
    assert np.array_equal(messages.points_of(user.plans[-1]), first)
    user.plans.clear()
    user.publish_map(narrowed := walled().updated(np.full((10, 1), 100), at=(50, 80)))
    eventually(lambda: len(user.plans) == 2)
    cut, new = map(messages.points_of, user.plans)
    assert cut[-1, 0] < 5 and new[-1].tolist() == [9, 1, 2]
    assert [Planner(narrowed).is_safe(path) for path in (first, cut, new)] == [False, True, True]


def test_a_tolerance_moves_a_blocked_goal_and_says_so(user):
    result = user.plan(goal=(4.9, 1), tolerance=0.5)
    assert (result.error_code, result.distance_to_goal) == (0, pytest.approx(0.15, abs=0.03))
    assert "m from it" in result.error_msg
    assert user.plan(goal=(4.9, 1), tolerance=0.1).error_code == R.GOAL_OCCUPIED
    assert user.plan(tolerance=math.nan).error_code == R.INVALID_REQUEST
    assert (user.plan(tolerance=0.5).distance_to_goal, user.plan().error_msg) == (0, "")


def test_the_monitors_and_each_decision_are_published(user):
    names = ["map_monitor/occupancy", "map_monitor/predicted_depth"]
    names += [f"mos_monitor/cloud/{figure}" for figure in ("rtt", "loss", "speed", "mos")]
    heard = [user.listen(Float64, name) for name in names]
    decisions = user.listen(msg.Decision, "decision")
    eventually(lambda: user.plan() and all(heard) and decisions)
    occupancy, depth, rtt, _, _, mos = (each[-1].data for each in heard)
    assert (occupancy, depth) == pytest.approx((0.8, 80 * (0.9893 + 0.007 * 0.8)))
    assert rtt > 0 and 1 <= mos <= 5
    decision = decisions[-1]
    assert (decision.policy, decision.choice, decision.planned_by) == ("cloud",) * 3
    assert decision.attempts[0].finished and decision.servers[0].reachable


def test_a_second_goal_and_a_cancel_are_served_during_a_search(own, tmp_path):
    slow = own(ServerProcess(slowdown=3000)).wait_until_ready()
    user = own(Pilot()).start(
        "--map",
        save_map(noisy(1000), tmp_path),
        "--cloud",
        slow.address,
        "--policy",
        "cloud",
        "--patience",
        "300",
    )
    user.until(R.NONE, (1, 1), (1, 1), "cloud/plan_path")
    cancel = Cancellation()
    long = user.send((1, 1), (99, 99), cancel=cancel, follow=True, timeout=600.0)
    assert user.plan(urgent=True).planned_by == "local"
    assert not long.done()
    cancel.set()
    assert long.result(10).error_code == R.CANCELLED
    eventually(lambda: user.is_in("idle", "cancelled"))


def test_a_burst_is_answered_up_to_the_limit_and_the_rest_is_refused(own, tmp_path):
    slow = own(ServerProcess(slowdown=3000)).wait_until_ready()
    file, cancel = save_map(noisy(1000), tmp_path), Cancellation()
    user = own(Pilot()).start("--map", file, "--cloud", slow.address, "--mission-policy", "local")
    user.until(R.NONE, (1, 1), (1, 1), "cloud/plan_path")
    quick = [user.send((1, 1), (2, 2), "local/plan_path") for _ in range(200)]
    assert {each.result(60).error_code for each in quick} == {R.NONE}
    held = [
        user.send((1, 1), (99, 99), "cloud/plan_path", cancel=cancel, timeout=600.0)
        for _ in range(300)
    ]
    eventually(lambda: sum(each.done() for each in held) == 44)
    cancel.set()
    ends = collections.Counter(each.result(60).error_code for each in held)
    assert ends == {R.CANCELLED: 256, R.REFUSED: 44}

    goal = PlanMission.Goal(waypoints=[messages.pose_stamped((x, 1), "") for x in (1, 2)])
    missions = [user.action("plan_mission", PlanMission).send(goal) for _ in range(100)]
    assert {each.result(60).error_code for each in missions} <= {R.NONE, R.REFUSED}
    flights = [user.navigate((2, 2, 1)) for _ in range(100)]
    assert {each.result(60).error_code for each in flights[:-1]} == {R.CANCELLED}
    stop = user.node.create_client(Trigger, "stop", qos_profile=DEEP_QUEUE)
    assert stop.wait_for_service(30)
    stops = [stop.call_async(Trigger.Request()) for _ in range(100)]
    eventually(lambda: all(each.done() for each in stops))


def test_no_map_an_unreadable_one_and_a_volatile_publisher(own):
    assert own(User()).start().plan().error_code == R.NO_MAP
    user = own(User()).start("--map", "gone.yaml")
    result = user.plan()
    assert (result.error_code, "gone.yaml" in result.error_msg) == (R.UNREADABLE_MAP, True)
    user.publish_map(walled(), VOLATILE)
    assert user.until(R.NONE).cost == best_cost(walled())


def test_a_pose_at_500_hz_is_received_and_timers_keep_time(own, server, tmp_path):
    user = own(User()).start("--map", save_map(walled(), tmp_path), "--cloud", server.address)
    statuses = user.listen(msg.ServerStatus, "mos_monitor/status")
    user.position, user.odom_timer.timer_period_ns = (1.0, 1.0, 1.0), 2_000_000
    user.until(R.NONE, None)
    eventually(lambda: len(statuses) > 20)
    stamps = [messages.seconds_of(status.stamp) for status in statuses]
    assert np.median(np.diff(stamps)) == pytest.approx(0.1, rel=0.2)


def test_two_drones_with_their_own_parameters_share_a_server(own, server, tmp_path):
    flags = "--map", save_map(walled(), tmp_path), "--cloud", server.address
    for radius in (0.1, 0.6):
        user = own(User()).start(
            *flags, ros=("-p", f"robot_radius:={radius}", "-p", "cost_weight:=3")
        )
        expected = Planner(walled(), robot_radius=radius, cost_weight=3).plan((1, 1), (9, 1)).cost
        assert user.until(R.NONE, action="cloud/plan_path").cost == expected


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-p robot_raduis:=0.3", "did you mean robot_radius"),
        ("-p policy:=psychic", "policy must be one of"),
        ("-p cloud:=192.0.2.1:7447", "offload certs"),
        ("--params-file gone.yaml", "gone.yaml"),
    ],
)
def test_a_bad_parameter_stops_start_up(words, cause):
    done = offload("drone", "--ros-args", *words.split())
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("after", [0.3, 1.0, 3.0])
@pytest.mark.parametrize("command", ["drone --cloud 127.0.0.1:{}", "serve --listen 127.0.0.1:{}"])
def test_ctrl_c_at_any_moment_is_a_clean_exit(own, command, after):
    from offload_tools.emulation.server_process import free_port

    running = own(Running(*command.format(free_port()).split()))
    time.sleep(after)
    running.process.send_signal(signal.SIGINT)
    assert running.process.wait(10) in (0, 130)


def test_an_object_that_ctrl_c_leaves_half_made_prints_no_traceback():
    program = """
import signal
from offload_planner.process import run_and_exit
class Handle:
    def __init__(self):
        signal.raise_signal(signal.SIGINT)
        self.pointer = None
    def __del__(self):
        del self.pointer
run_and_exit("job", Handle)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


def test_ctrl_c_within_a_finaliser_is_not_lost():
    program = """
import signal, time, weakref
from offload_planner.process import run_and_exit
def job():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
    time.sleep(1)
run_and_exit("job", job)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (130, b"")


def test_every_code_is_a_constant_of_the_action():
    constants = {
        getattr(R, name) for name in dir(R) if name.isupper() and isinstance(getattr(R, name), int)
    }
    assert constants == {codes.NONE, *codes.CODES.values()}


def test_a_mission_gives_one_path_its_first_leg_early_and_a_failed_legs_index(user):
    waypoints, told = [(1, 1, 2), (9, 1, 2), (9, 5, 3), (1, 5, 2)], []
    user.position = (1.0, 1.0, 2.0)
    goal = PlanMission.Goal(
        waypoints=[messages.pose_stamped(each, "map") for each in waypoints], follow=True
    )
    action = user.action("plan_mission", PlanMission)
    result = eventually(
        lambda: (
            (r := action.send(goal, feedback=told.append).result(30))
            and any(t.first_leg.poses for t in told)
            and r
        )
    )
    assert result.cost == pytest.approx(
        sum(best_cost(walled(), *leg) for leg in itertools.pairwise(waypoints))
    )
    assert (len(result.planned_by), result.failed_leg) == (3, -1)
    assert messages.points_of(next(t.first_leg for t in told if t.first_leg.poses))[
        -1
    ].tolist() == [9, 1, 2]
    eventually(lambda: user.plans and len(user.plans[-1].poses) == len(result.path.poses))
    goal.reorder = True
    result = action.send(goal).result(30)
    visited = [waypoints[index] for index in result.order]
    assert visited == [waypoints[index] for index in (0, 3, 2, 1)]
    assert messages.points_of(result.path)[list(result.stops)].tolist() == list(map(list, visited))
    eventually(lambda: user.plans[-1].poses and messages.points_of(user.plans[-1])[-1, 0] == 9)
    goal.reorder = False
    goal.waypoints[2] = messages.pose_stamped((5.05, 1, 2), "map")
    failed = action.send(goal).result(30)
    assert (failed.error_code, failed.failed_leg) == (R.GOAL_OCCUPIED, 1)
    eventually(lambda: not user.plans[-1].poses)
    assert action.send(PlanMission.Goal()).result(30).error_code == R.NO_WAYPOINTS


def test_a_parameter_file_as_people_save_it_and_one_with_a_slip(own, tmp_path):
    file, grid = tmp_path / "réglages du drone.yaml", save_map(walled(), tmp_path)
    text = '\ufeff/**:\r\n  ros__parameters:\r\n   robot_radius: "0.5"\r\n   cost_weight: 5e-1\r\n'
    text += "   policy: Local\r\n"
    file.write_bytes(text.encode())
    user = own(User()).start("--map", grid, ros=("--params-file", file))
    assert (
        user.plan().cost
        == Planner(walled(), robot_radius=0.5, cost_weight=0.5).plan((1, 1), (9, 1)).cost
    )
    file.write_bytes(text.replace("weight", "wieght").encode())
    complaint = offload("drone", "--ros-args", "--params-file", file).stderr
    assert (
        complaint
        == f"offload drone: {file}: there is no setting cost_wieght; did you mean cost_weight?\n"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "offload_planer:\n ros__parameters:\n  robot_radius: 2.0",
            "for the node /offload_planner",
        ),
        ("/**:\n robot_radius: 2.0", "under `/\\*\\*:` and then `ros__parameters:`"),
        ("/**:\n ros__parameters:\n\trobot_radius: 2.0", "line 3"),
    ],
    ids=["another node", "no section", "a tab"],
)
def test_a_parameter_file_that_would_not_take_effect_gets_one_line(tmp_path, text, cause):
    (file := tmp_path / "p.yaml").write_text(text)
    complaint = offload("drone", "--ros-args", "--params-file", file).stderr
    assert re.fullmatch(f"offload drone: {file}: .*{cause}.*\n", complaint)


def test_a_drone_that_can_write_nowhere_still_plans(own, tmp_path, monkeypatch):
    user, file = own(User()), save_map(walled(), tmp_path)
    for variable in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(file))  # no folder can be made in a file
    assert user.start("--map", file).plan().cost == best_cost(walled())
    eventually(lambda: "decisions.sqlite cannot be written" in user.drones[0].output)


def test_a_second_source_of_maps_is_reported_and_not_obeyed(own):
    pilot = own(Pilot())
    pilot.publish_map(walled())
    cost = pilot.start("--voxel-bounds", "0,0,-1,10,10,1").until(0).cost
    cloud = messages.cloud(np.array([(7.0, 7.0, 0.0)]), messages.header("map", 0))
    pilot.node.create_publisher(PointCloud2, "voxels", LATCHED).publish(cloud)
    eventually(lambda: "`voxels` are ignored" in pilot.diagnosis("map").message)
    assert pilot.plan().cost == cost
