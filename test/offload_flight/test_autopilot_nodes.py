"""`offload drone`, `doctor` and `fly`, with the tests' own MAVLink vehicle."""

import json
import math
import time

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from offload_interfaces.action import PlanPath
from offload_interfaces.msg import Waypoint
from sensor_msgs.msg import BatteryState

from grid_planner import Grid
from mavlink_vehicle import MockVehicle, free_port
from offload_core.ros import messages
from offload_core.ros.subscriptions import LATCHED
from ros_support import Pilot
from support import eventually, offload, save_map

ROOM = Grid(np.pad(np.zeros((78, 198)), 1, constant_values=100), 0.1)


def started(own, mock):
    pilot = own(Pilot())
    pilot.publish_map(ROOM)
    flags = "--autopilot", mock.url, "--autopilot-origin", "2,4,0", "--acceleration", "3"
    return pilot.start(*flags, "--yaw-rate", "3"), flags


def test_a_flight_from_the_ground_through_a_takeover_to_a_landing(own):
    mock = own(MockVehicle("ardupilot", "tcp"))
    pilot, _ = started(own, mock)
    odometry, batteries = (
        pilot.listen(Odometry, "odom"),
        pilot.listen(BatteryState, "battery_state"),
    )
    homes = pilot.listen(PoseStamped, "home", LATCHED)
    for goal, fields, cause in (
        ((6, 4, 1), {}, "take_off"),
        ((6, 4, 0), {"take_off": True}, "`land`"),
    ):
        result = pilot.navigate(goal, **fields).result(30)
        assert result.error_code == PlanPath.Result.INVALID_REQUEST and cause in result.error_msg
    assert not mock.orders()

    ended = pilot.navigate((6, 5, 0), take_off=True, land=True)
    eventually(lambda: mock.velocity[1] > 1)
    mock.switch("pilot")
    eventually(lambda: pilot.is_in("paused", "LOITER") and not mock.velocity.round(1).any())
    mock.heard.clear()
    eventually(lambda: len(mock.heard) > 1)
    assert not mock.orders() and pilot.call("resume").success
    assert ended.result(60).error_code == 0 and not mock.armed
    assert mock.position == pytest.approx((1, 4, 0), abs=0.1)
    assert all(down < -0.75 for _, east, down in mock.track if 0.1 < east < 3.9)
    assert {target.type_mask for target in mock.targets()} == {0, 0b10111000111}
    eventually(lambda: pilot.is_in("arrived", "landed") and batteries and homes)
    assert messages.point_of(odometry[-1].pose.pose) == pytest.approx((6, 5, 0), abs=0.1)
    assert (batteries[-1].percentage, batteries[-1].current) == pytest.approx((0.81, -12.5))
    assert messages.point_of(homes[-1].pose) == (4, 5, 0)


def test_the_link_outlives_a_killed_planner_and_serves_the_next(own):
    mock = own(MockVehicle("px4", height=1.5))
    pilot, flags = started(own, mock)
    pilot.navigate((18, 4, 1.5))
    eventually(lambda: mock.velocity[1] > 1)
    pilot.drones[0].process.kill()
    eventually(lambda: mock.is_told_to_stop, 2)
    orphaned = pilot.drones[0]
    pilot.start(*flags)
    assert mock.is_in("ours") and mock.is_told_to_stop  # so setpoints never ceased
    east = mock.position[1]
    newcomer = own(Pilot(pilot.namespace))  # the first may still be calling the dead server
    assert newcomer.navigate((east + 2.5, 4, 1.5), land=True).result(60).error_code == 0
    assert mock.position[1:] == pytest.approx((east + 0.5, 0), abs=0.1)
    eventually(lambda: "Connected to PX4" in pilot.drones[0].output)  # the orphan has ended
    assert "stopped vouching" in orphaned.output


def test_it_visits_in_the_best_order_returns_when_asked_and_lets_go_with_no_way_home(own):
    mock = own(MockVehicle("px4"))
    pilot, _ = started(own, mock)
    reached = pilot.listen(Waypoint, "waypoint_reached", 10)
    points = (9, 4, 1.5), (4, 4, 1.5), (0.05, 4, 1.5), (6, 5, 1.5)  # one is in the wall
    result = pilot.navigate(*points, take_off=True, reorder=True, skip_blocked=True).result(60)
    eventually(lambda: len(reached) == 3)
    assert list(result.skipped) == [2] and [w.pose.pose.position.x for w in reached] == [4, 6, 9]
    assert pilot.call("return_home").message == "returning to home"
    eventually(lambda: pilot.is_in("arrived", "home"))
    assert mock.position == pytest.approx((1, 2, -1), abs=0.15) and mock.armed

    assert (
        pilot.navigate((7, 4, 1.5)).result(30).error_code == 0
        and pilot.set(wait_timeout=1).successful
    )
    pilot.publish_map(ROOM.updated(np.full((80, 2), 100), at=(55, 0)))
    eventually(lambda: pilot.plan(None, (4, 5, 1)).error_code)
    mock.charge = 15
    eventually(
        lambda: pilot.is_in("failed", "left to the autopilot's failsafe") and mock.is_in("hold")
    )
    eventually(lambda: mock.heard.clear() or time.sleep(0.5) or not mock.orders())


@pytest.mark.parametrize(
    ("firmware", "words"),
    [
        ("ardupilot", ["ArduPilot 1.15.2", "3 s (GUID_TIMEOUT)", "do not take over in GUIDED"]),
        ("px4", ["PX4", "1 s (COM_OF_LOSS_T), then holds", "not take over (COM_RC_OVERRIDE 1)"]),
    ],
)
def test_the_doctor_says_what_a_vehicle_would_do_without_us(own, firmware, words):
    mock = own(MockVehicle(firmware, pace=3))
    done = offload("doctor", "--autopilot", mock.url)
    assert done.returncode == 0 and all(each in done.stdout for each in words), done.stdout
    assert not mock.orders()


def test_a_bad_address_stops_the_drone_with_the_forms_that_it_takes():
    done = offload("drone", "--autopilot", f"127.0.0.1:{free_port()}")
    assert done.returncode == 1 and "tcp:HOST:PORT" in done.stderr


@pytest.mark.parametrize("simulated", [False, True])
def test_offload_fly_flies_a_simulator_round_an_unmapped_obstacle_and_nothing_else(
    own, tmp_path, simulated
):
    mock = own(MockVehicle("ardupilot", "tcp", pace=2))
    mock.is_simulated = simulated
    route = "--start", 2, 4, "--goal", 16, 4, "--speed", 2, "--acceleration", 2, "--no-walker"
    done = offload("fly", save_map(ROOM, tmp_path), "--autopilot", mock.url, *route, "--json")
    if not simulated:
        assert (done.returncode, "only simulators" in done.stderr, mock.orders()) == (1, True, [])
        return
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["reached"] and result["min_clearance_m"] > 0.3 and "link is down" in done.stderr
    assert max(abs(north) for north, _, _ in mock.track) > 1  # it went round the pillar
    assert math.dist(mock.position, (0, 14, 0)) < 0.15 and not mock.armed
