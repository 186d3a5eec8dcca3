"""Flies an autopilot's simulator that is already running, and on the ground.

`flights` runs `offload fly`. `faults` runs `offload drone --autopilot` through a relay that can be
cut, and acts as the pilot on a second link. It needs the simulator to run in real time.
"""

from __future__ import annotations

import contextlib
import json
import math
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

import numpy as np
from offload_interfaces.msg import Vouch
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from common import Report, parser

# isort: split
from grid_planner import Grid, Planner
from mavlink_vehicle import free_port
from offload_flight.mavlink.address import Address
from offload_flight.mavlink.firmware import PX4
from offload_flight.mavlink.link import Link
from offload_flight.mavlink.telemetry import Telemetry
from offload_flight.settings import FlightSettings
from offload_tools.emulation import generated
from ros_support import Pilot
from support import eventually

FIELD = Grid(np.zeros((400, 400), np.int8), 2.0, (-400, -400, 0))
HEIGHT, SPEED, ACCELERATION = 10.0, 5.0, 2.5
GPS_STEP = 0.0003  # degrees of latitude, which is 33 m


def flights(url: str, count: int) -> Iterator[tuple[object, ...]]:
    heads = "Speed, m/s", "Landed untouched", "Least clearance, m", "Top speed, m/s"
    yield *heads, "Off the trajectory: RMS, m", "At worst, m"
    for speed, acceleration in ((2.0, 1.0), (SPEED, ACCELERATION)):
        results = []
        for seed in range(1, count + 1):
            roomy = Planner(generated.city(1200, seed, 0.05), robot_radius=1.5, inflation_radius=0)
            start, goal = generated.random_requests(roomy, 1, seed, 40, 60)[0]
            words = "--autopilot", url, "--seed", seed, "--start", *start, "--goal", *goal
            words += "--speed", speed, "--acceleration", acceleration, "--json"
            command = [sys.executable, "-m", "offload_tools", "fly", *map(str, words)]
            done = subprocess.run(command, capture_output=True, text=True)
            print(seed, done.stdout.strip(), done.stderr * bool(done.returncode), file=sys.stderr)
            results += [json.loads(done.stdout)] if done.stdout else []
        column = {key: [each[key] for each in results] for key in results[0]}
        landed = sum(r["reason"].startswith("landed") and r["min_clearance_m"] > 0 for r in results)
        figures = min(column["min_clearance_m"]), max(column["max_speed_mps"])
        errors = math.sqrt(np.mean(np.square(column["rms_error_m"]))), max(column["max_error_m"])
        yield speed, f"{landed} of {count}", *figures, *errors


class Relay:
    """Passes datagrams between the follower and an autopilot's TCP or UDP port, unless `is_cut`."""

    def __init__(self, address: Address) -> None:
        self.is_cut, self.url, self._closed = False, f"udp:127.0.0.1:{(port := free_port())}", False
        self._near = socket.socket(type=socket.SOCK_DGRAM)
        self._near.connect(("127.0.0.1", port))
        self._far = socket.socket(
            type=socket.SOCK_STREAM if address.kind == "tcp" else socket.SOCK_DGRAM
        )
        (self._far.bind if address.kind == "udpin" else self._far.connect)(address[1:])
        if address.kind == "udpin":
            self._far.connect(self._far.recvfrom(4096)[1])
        threading.Thread(target=self._run, daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def _run(self) -> None:
        with self._near, self._far:
            while not self._closed:
                for end in select.select([self._near, self._far], [], [], 0.1)[0]:
                    with contextlib.suppress(OSError):
                        if (data := end.recv(65_536)) and not self.is_cut:
                            (self._far if end is self._near else self._near).send(data)


class Trial(contextlib.ExitStack):
    """A drone over an empty field, and its pilot, who goes by the autopilot's own estimate."""

    def __init__(self, url: str, pilot_url: str) -> None:
        super().__init__()
        self.relay = self.enter_context(contextlib.closing(Relay(Address.parse(url))))
        self.link = self.enter_context(contextlib.closing(Link(Address.parse(pilot_url))))
        self.told, self._parameters = Telemetry(self.link, time.monotonic), {}
        self.link.listeners += [self.told.add, self._on_message]
        self.link.start()
        eventually(lambda: self.told.ask() or not self.told.fault(), 120)
        self.start_drone()

    def start_drone(self, namespace: str = "") -> None:
        self.user = self.enter_context(contextlib.closing(Pilot(namespace)))
        self.user.publish_map(FIELD)
        limits = "--speed", SPEED, "--acceleration", ACCELERATION, "--takeoff-height", 3
        self.user.start("--autopilot", self.relay.url, *limits, "--wait-timeout", 120)

    @property
    def mode(self) -> str:
        return self.link.firmware.mode_name(self.told["HEARTBEAT"].custom_mode)

    @property
    def speed(self) -> float:
        return math.hypot(self.told["LOCAL_POSITION_NED"].vx, self.told["LOCAL_POSITION_NED"].vy)

    def fly(self) -> None:
        """Set off for the far side, and wait for full speed."""
        self.user.navigate((math.copysign(350, -self.told.position[1]), 0, HEIGHT), take_off=True)
        eventually(lambda: self.user.is_in("flying") and self.speed > 0.95 * SPEED, 90)
        time.sleep(1)

    def outcome(self, is_noticed: object) -> tuple[object, ...]:
        """Seconds until it is noticed, and what has come of it when the drone stands."""
        began, place = time.monotonic(), self.told.position
        eventually(is_noticed, 60)
        seconds, state = time.monotonic() - began, self.user.states[-1]
        eventually(lambda: self.speed < 0.3, 60)
        metres = math.dist(place[:2], self.told.position[:2])
        return seconds, metres, self.mode, f"{state.state}: {state.reason}"

    def set_mode(self, mode: int) -> None:
        self.link.command(mavlink.MAV_CMD_DO_SET_MODE, *self.link.firmware.mode_parameters(mode))

    def shift_gps(self) -> None:
        name = "SIH_LOC_LAT0" if self.link.firmware is PX4 else "SIM_GPS_GLITCH_X"
        self.link.send("param_request_read", param_id=name.encode(), param_index=-1)
        value = eventually(lambda: self._parameters.get(name)).param_value + GPS_STEP
        kind = mavlink.MAV_PARAM_TYPE_REAL32
        self.link.send("param_set", param_id=name.encode(), param_value=value, param_type=kind)

    def _on_message(self, message: object) -> None:
        if message.get_type() == "PARAM_VALUE":
            self._parameters[message.param_id] = message


def tracking(trial: Trial) -> Iterator[tuple[object, ...]]:
    yield (
        "Speed, m/s",
        "Acceleration, m/s²",
        "From the setpoint: RMS, m",
        "At worst, m",
        "Margin, m",
    )
    errors = []

    def measure(vouch: Vouch) -> None:
        if len(vouch.setpoints) and vouch.manoeuvre == Vouch.FLY:
            north, east, down = trial.told.position
            errors.append(math.dist((east, north, -down), vouch.setpoints[1:4]))

    trial.user.node.create_subscription(Vouch, "supervisor/vouch", measure, 1)
    for speed, acceleration in ((1.0, 1.0), (2.0, 1.0), (2.0, 2.5), (5.0, 2.5), (8.0, 2.5)):
        assert trial.user.set(speed=speed, acceleration=acceleration).successful
        corners = speed * np.array([(4, 0), (4, 4), (0, 1), (0, 4), (0, 0)])
        waypoints = [(x, y, 3.0 + index % 2 * 2) for index, (x, y) in enumerate(corners)]
        errors.clear()
        assert not trial.user.navigate(*waypoints, take_off=True).result(200).error_code
        margin = FlightSettings(speed).in_effect(has_autopilot=True, sight=math.inf).margin
        yield speed, acceleration, math.sqrt(np.mean(np.square(errors))), max(errors), margin
    trial.user.set(speed=SPEED, acceleration=ACCELERATION)


def faults(trial: Trial) -> Iterator[tuple[object, ...]]:
    yield "At 5 m/s", "Noticed in, s", "Stands after, m", "Mode", "`flight_state`"
    firmware = trial.link.firmware
    trial.fly()
    trial.set_mode(PX4.hold if firmware is PX4 else mavlink.COPTER_MODE_BRAKE)
    yield "The pilot switches mode", *trial.outcome(lambda: trial.user.is_in("paused"))

    assert trial.user.call("resume").success
    eventually(lambda: trial.speed > 0.95 * SPEED)
    trial.user.drones[0].process.kill()
    yield "The planner is killed", *trial.outcome(lambda: trial.speed < 0.9 * SPEED)[:3], ""

    trial.start_drone(trial.user.namespace)
    trial.fly()
    trial.relay.is_cut = True
    yield "The link is cut", *trial.outcome(lambda: trial.user.is_in("waiting", "heartbeat"))
    trial.relay.is_cut = False
    time.sleep(4)
    state = trial.user.states[-1]
    yield "It is back, 4 s later", "", "", trial.mode, f"{state.state}: {state.reason}"

    trial.fly()
    trial.shift_gps()
    seconds, _, *rest = trial.outcome(lambda: not trial.user.is_in("flying"))
    yield "GPS steps by 33 m", seconds, "", *rest
    time.sleep(25)
    state = trial.user.states[-1]
    yield "25 s later", "", "", trial.mode, f"{state.state}: {state.reason}"


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("part", choices=("flights", "faults"))
    flags.add_argument("--autopilot", required=True, metavar="URL")
    flags.add_argument("--pilot", metavar="URL", help="A second link to it, for `faults`")
    flags.add_argument("--flights", type=int, default=10, help="At each speed")
    arguments = flags.parse_args()
    report = Report(arguments.out, f"autopilot_{arguments.part}")
    if arguments.part == "flights":
        rows = flights(arguments.autopilot, arguments.flights)
        report.table(next(rows), rows)
        return
    with Trial(arguments.autopilot, arguments.pilot) as trial:
        for rows in (tracking(trial), faults(trial)):
            report.table(next(rows), rows)


if __name__ == "__main__":
    main()
