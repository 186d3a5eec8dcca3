"""What every `Vehicle` must do, and what an autopilot must do besides, over real sockets."""

import contextlib
import math
import socket
import time

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mav

from grid_planner import InvalidSetting, Motion
from mavlink_vehicle import MockVehicle, free_port
from offload_flight.mavlink.address import Address
from offload_flight.mavlink.autopilot import Autopilot
from offload_flight.mavlink.frames import LocalFrame
from offload_flight.mavlink.link import Link
from offload_flight.pose_track import Fix
from offload_flight.vehicles.vehicle import Manoeuvre, Order, Phase, Rates
from offload_flight.vehicles.velocity import VelocityVehicle

PACE = 4.0  # of the vehicles' clocks
FIRMWARES = ["ardupilot", "px4"]


def now():
    return PACE * time.monotonic()


class Flown:
    """A vehicle, and the follower's loop for it. Its positions are the map's."""

    def order(self, manoeuvre=Manoeuvre.FLY, setpoint=None, epoch=None):
        fix = Fix(tuple(self.position), yaw=self.yaw)
        setpoint = setpoint or Motion(fix.position, (1.0, 0.0, 0.0), yaw=0.0)
        self.vehicle.obey(Order(manoeuvre, setpoint, fix, Rates(3, 3, 3, 2), epoch or self.epoch))

    def until(self, act, condition, seconds=40.0):
        began = now()
        while not condition():
            assert now() - began < seconds, self.vehicle.state()
            act()
            time.sleep(0.04 / PACE)

    def during(self, act, seconds):
        end = now() + seconds
        self.until(act, lambda: now() > end)


class OnCmdVel(Flown):
    def __init__(self):
        self.vehicle, self.epoch, self._moved = VelocityVehicle(self._on_command), 0, now()
        self.position, self.velocity, self.yaw = np.array([0, 0, 2.0]), np.zeros(3), 0.0
        self.is_told_to_stop = False

    def _on_command(self, velocity, yaw_rate):
        seconds, self._moved = min(now() - self._moved, 0.1), now()
        self.velocity += (velocity - self.velocity) * seconds / 0.25
        self.position += self.velocity * seconds
        self.yaw += yaw_rate * seconds
        self.is_told_to_stop = not any((*velocity, yaw_rate))

    def close(self):
        self.vehicle.close()


class OnMavlink(Flown):
    def __init__(self, firmware, over="udp", height=2.0, system=0, wait=True):
        self.mock = MockVehicle(firmware, over, height=height, pace=PACE)
        self.link = Link(Address.parse(self.mock.url), system)
        self.vehicle = Autopilot(self.link, LocalFrame(), now)
        self.link.start()
        self.until(self.vehicle.stop, lambda: not (wait and self.state.fault))
        self.epoch = self.state.epoch

    state = property(lambda self: self.vehicle.state())
    position = property(lambda self: self.mock.position[[1, 0, 2]] * (1, 1, -1))
    velocity = property(lambda self: self.mock.velocity[[1, 0, 2]] * (1, 1, -1))
    yaw = property(lambda self: math.pi / 2 - self.mock.yaw)
    is_told_to_stop = property(lambda self: self.mock.is_told_to_stop)

    def under_way(self):
        self.until(self.order, lambda: self.velocity[0] > 0.5 and self.state.is_obeying)
        return self

    def is_left_alone(self):
        """Whether nothing that could move it is sent, whatever the follower is told."""
        self.during(self.vehicle.stop, 0.3)
        self.mock.heard.clear()
        for act in (self.order, self.vehicle.stop, lambda: self.order(Manoeuvre.LAND)):
            self.during(act, 0.4)
        return not self.mock.orders()

    def close(self):
        with contextlib.closing(self.mock):
            self.vehicle.close()


@pytest.mark.parametrize(
    "make",
    [
        OnCmdVel,
        lambda: OnMavlink("ardupilot", "tcp"),
        lambda: OnMavlink("ardupilot", "serial"),
        lambda: OnMavlink("px4", "udp"),
    ],
    ids=["cmd_vel", "ardupilot over tcp", "ardupilot over serial", "px4 over udp"],
)
def test_every_vehicle_tracks_its_setpoints_and_stops_when_told_and_when_closed(own, make):
    flown = own(make())
    state = flown.vehicle.state
    flown.until(lambda: flown.order(Manoeuvre.TAKE_CONTROL), lambda: state().is_obeying)
    assert (state().phase, state().fault) == (Phase.AIRBORNE, "")
    began, velocity = now(), np.array([0.8, -0.4, 0.2])

    def setpoint():
        return Motion(tuple((0, 0, 2) + velocity * (now() - began)), tuple(velocity), yaw=-0.5)

    flown.during(lambda: flown.order(setpoint=setpoint()), 4)
    assert flown.position == pytest.approx(setpoint().position, abs=0.3)
    assert flown.yaw == pytest.approx(-0.5, abs=0.05) and not flown.is_told_to_stop
    flown.until(flown.vehicle.stop, lambda: np.abs(flown.velocity).max() < 0.02)
    assert flown.is_told_to_stop
    flown.until(flown.order, lambda: not flown.is_told_to_stop)
    flown.vehicle.close()
    flown.until(lambda: None, lambda: flown.is_told_to_stop, 2)


@pytest.mark.parametrize("firmware", FIRMWARES)
def test_it_arms_takes_off_and_lands_only_when_ordered(own, firmware):
    flown = own(OnMavlink(firmware, height=0))
    assert flown.state.phase is Phase.ON_GROUND and flown.is_left_alone()

    def take_off():
        flown.order(Manoeuvre.TAKE_OFF, Motion((0.0, 0.0, 1.5), yaw=flown.yaw))

    flown.mock.may_arm = False
    flown.until(take_off, lambda: "Compass not calibrated" in flown.state.refusal)
    flown.mock.may_arm = True
    flown.until(take_off, lambda: flown.state.phase is Phase.TAKING_OFF)
    flown.until(take_off, lambda: flown.state.phase is Phase.AIRBORNE)
    assert flown.position == pytest.approx((0, 0, 1.5), abs=0.2) and not flown.state.refusal
    flown.until(lambda: flown.order(Manoeuvre.LAND), lambda: flown.state.phase is Phase.ON_GROUND)
    assert not flown.mock.armed and flown.state.epoch == flown.epoch and flown.is_left_alone()


@pytest.mark.parametrize("firmware", FIRMWARES)
def test_after_a_takeover_nothing_is_sent_until_the_supervisor_has_accepted_it(own, firmware):
    flown = own(OnMavlink(firmware)).under_way()
    flown.mock.switch("pilot")
    flown.until(flown.order, lambda: flown.state.epoch != flown.epoch)
    assert flown.state.takeover.endswith(("LOITER", "POSITION")) and flown.is_left_alone()
    flown.mock.switch("ours")  # nor does the pilot's switching back hand it over
    assert flown.is_left_alone()
    flown.mock.switch("pilot")
    flown.during(flown.vehicle.stop, 0.5)
    flown.epoch = flown.state.epoch
    flown.under_way()


def test_a_mode_that_is_taken_up_late_is_a_takeover_that_says_so(own):
    flown = own(OnMavlink("ardupilot"))
    flown.mock.is_deaf = True
    flown.during(flown.order, 0.5)
    flown.during(flown.vehicle.stop, 2.5)
    flown.mock.is_deaf = False
    flown.mock.switch("ours")
    flown.until(flown.vehicle.stop, lambda: flown.state.epoch != flown.epoch)
    assert "entered GUIDED over 2 s after" in flown.state.takeover and flown.is_left_alone()


@pytest.mark.parametrize("cut", ["is_cut", "is_deaf"])
def test_setpoints_do_not_pull_px4_out_of_the_failsafe_that_a_cut_link_began(own, cut):
    flown = own(OnMavlink("px4")).under_way()
    setattr(flown.mock, cut, True)
    flown.until(flown.order, lambda: flown.mock.is_in("return") and flown.state.fault)
    assert "no heartbeat" in flown.state.fault
    setattr(flown.mock, cut, False)
    flown.until(flown.order, lambda: not flown.state.fault)
    assert flown.is_left_alone() and flown.mock.is_in("return") and "RETURN" in flown.state.takeover


@pytest.mark.parametrize(
    ("firmware", "spoil", "cause"),
    [
        ("ardupilot", {"estimator_flags": 0x27}, "has no position"),
        ("ardupilot", {"estimator_flags": 0x803F}, "unhealthy"),
        ("px4", {"estimator_flags": 0x43F}, "unhealthy"),
        ("px4", {"origin_shift": 900}, "origin has moved"),
        ("ardupilot", {"position": np.array([0.9, 0.5, -2.0])}, "has jumped"),
        ("ardupilot", {"time": 1.0, "_sent": {}}, "has restarted"),
    ],
)
def test_it_stops_by_itself_once_the_position_is_in_doubt(own, firmware, spoil, cause):
    flown = own(OnMavlink(firmware)).under_way()
    flown.until(flown.order, lambda: flown.vehicle.telemetry["GPS_GLOBAL_ORIGIN"])
    vars(flown.mock).update(spoil)
    flown.until(flown.order, lambda: flown.is_told_to_stop, 10)
    assert cause in flown.state.fault + flown.state.reset


@pytest.mark.parametrize("failsafe", [False, True])
def test_a_stop_breaks_off_our_landing_but_not_a_failsafes(own, failsafe):
    flown = own(OnMavlink("ardupilot", height=30)).under_way()
    flown.until(lambda: flown.order(Manoeuvre.LAND), lambda: flown.state.phase is Phase.LANDING)
    if failsafe:
        flown.mock.status = mav.MAV_STATE_CRITICAL
        flown.until(lambda: flown.order(Manoeuvre.LAND), lambda: "failsafe" in flown.state.takeover)
        assert flown.is_left_alone() and flown.mock.is_in("land")
    else:
        flown.until(flown.vehicle.stop, lambda: flown.state.is_obeying and flown.is_told_to_stop)
        assert flown.state.epoch == flown.epoch


def test_a_take_off_that_is_stopped_on_the_ground_disarms_and_can_be_begun_again(own):
    flown = own(OnMavlink("ardupilot", height=0.0))
    mock, flown.mock.spool_up = flown.mock, 2.0

    def take_off():
        flown.order(Manoeuvre.TAKE_OFF, Motion((0.0, 0.0, 1.0), yaw=0.0))

    flown.until(take_off, lambda: flown.state.phase is Phase.TAKING_OFF)
    flown.during(flown.vehicle.stop, 3.0)
    assert mock.may_arm and not mock.armed and not np.any(mock.track)
    flown.until(take_off, lambda: flown.position[2] > 0.9)


def test_closing_leaves_px4_holding(own):
    flown = own(OnMavlink("px4")).under_way()
    flown.vehicle.close()
    flown.until(lambda: None, lambda: flown.mock.is_in("hold"), 2)


def test_it_talks_to_one_vehicle_whatever_else_shares_the_link(own):
    flown = own(OnMavlink("px4")).under_way()
    others = [own(MockVehicle("px4", system=n, port=flown.mock.port, height=9)) for n in (1, 2)]
    with socket.socket(type=socket.SOCK_DGRAM) as noise:
        for seed in range(50):
            junk = b"\xfd" + np.random.default_rng(seed).bytes(seed * 7)
            noise.sendto(junk, ("127.0.0.1", flown.mock.port))
            flown.mock.write(junk[1:] if seed % 25 == 24 else b"")
            flown.during(flown.order, 0.05)
    flown.under_way()
    assert flown.state.epoch == flown.epoch and not any(other.heard for other in others)
    assert {(m.get_srcSystem(), m.get_srcComponent()) for m in flown.mock.heard} == {(1, 191)}


def test_it_listens_on_the_address_given_and_no_other(own):
    flown = own(OnMavlink("px4"))
    with socket.socket(type=socket.SOCK_DGRAM) as beside:
        beside.bind(("127.0.0.2", flown.mock.port))  # which a listener on every address would hold
    with socket.socket(type=socket.SOCK_DGRAM) as same, pytest.raises(OSError, match="in use"):
        same.bind(("127.0.0.1", flown.mock.port))


def test_it_says_why_no_vehicle_is_heard_and_connects_once_there_is_one(own):
    wrong = own(OnMavlink("px4", system=7, wait=False))
    wrong.until(wrong.order, lambda: "only system 1 is heard, not 7" in wrong.state.fault)
    assert not wrong.mock.heard
    link = own(Link(Address.parse(f"tcp:127.0.0.1:{(port := free_port())}")))
    link.start()
    wrong.until(lambda: None, lambda: "refused" in link.silence())
    plane = own(MockVehicle("ardupilot", "tcp", port=port, pace=PACE))
    plane.kind = mav.MAV_TYPE_FIXED_WING
    wrong.until(lambda: None, lambda: "no multicopter" in link.silence())
    plane.kind = mav.MAV_TYPE_HEXAROTOR
    wrong.until(lambda: None, lambda: link.firmware)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        (" TCP:127.0.0.1:5760", ("tcp", "127.0.0.1", 5760)),
        ("udp://localhost:14540", ("udpin", "localhost", 14540)),
        ("udpout:[::1]:14580", ("udpout", "::1", 14580)),
        ("/dev/ttyAMA0", ("serial", "/dev/ttyAMA0", 115200)),
        ("/dev/ttyUSB0:57600", ("serial", "/dev/ttyUSB0", 57600)),
        (
            "serial:///dev/serial/by-path/pci-0:1.0,921600",
            ("serial", "/dev/serial/by-path/pci-0:1.0", 921600),
        ),
    ],
)
def test_addresses_as_people_write_them(text, address):
    assert Address.parse(text) == address


@pytest.mark.parametrize(
    "text", ["udp::14540", "tcp:host", "tcp:h:70000", "5760", "mcast:", "a.elf"]
)
def test_what_is_no_address_is_refused(text):
    with pytest.raises(InvalidSetting, match="tcp:HOST:PORT"):
        Address.parse(text)


def test_a_local_frame_that_is_moved_and_turned():
    frame = LocalFrame.of([10, 20, 1, math.pi / 2])  # east is along y
    assert frame.to_map((3, 2, -5)) == pytest.approx((7, 22, 6))
    assert frame.to_local((7, 22, 6)) == pytest.approx((3, 2, -5))
    assert frame.attitude(0, 0.5, math.pi / 2).apply((1, 0, 0)) == pytest.approx(
        (0, math.cos(0.5), math.sin(0.5))
    )
