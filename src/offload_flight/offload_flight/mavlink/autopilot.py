"""An ArduPilot or PX4 multicopter as a `Vehicle`. Its pilot and its failsafes always win."""

from __future__ import annotations

import logging
import math
import secrets
import threading
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from grid_planner import Motion
from grid_planner.trajectory.limits import STILL
from offload_flight.mavlink.firmware import Firmware
from offload_flight.mavlink.frames import LocalFrame
from offload_flight.mavlink.georeference import Georeference
from offload_flight.mavlink.link import Link
from offload_flight.mavlink.telemetry import Telemetry
from offload_flight.vehicles.vehicle import Datum, Manoeuvre, Order, Phase, VehicleState

_NO_POSITION, _NO_ACCELERATION, _NO_YAW = 0b111, 0b111 << 6, 1 << 10
_REPEAT, _ANSWER = 0.5, 2.0  # seconds between two tries of a command, and for it to take effect
_DISARM_SECONDS = 5.0  # after touching down, for which that is waited for
_CLIMB_LEAD, _NEAR_TOP = 1.0, 0.2  # metres
_SETTLED = 0.15  # m/s
_ACCEPTED = mavlink.MAV_RESULT_ACCEPTED
_FAILSAFE = mavlink.MAV_STATE_CRITICAL, mavlink.MAV_STATE_EMERGENCY
_log = logging.getLogger(__name__)


class Autopilot:
    """Takes control only on an order, and gives it up at any change of mode that is not its own.

    An order carries the `epoch` that the supervisor knows, and is void once that has passed. So
    nothing is sent after a takeover, even while the supervisor has yet to hear of it.
    """

    def __init__(self, link: Link, frame: LocalFrame, now: Callable[[], float]) -> None:
        self._link, self._now = link, now
        self.telemetry = Telemetry(link, now)
        self.georeference = Georeference(link, self.telemetry, frame, now)
        self._lock = threading.RLock()
        self._has_control = self._is_climbing = self._is_landing = False
        # A follower that has restarted must not pass for the last, so the count starts anywhere.
        self._takeovers, self._takeover = 1 + secrets.randbits(30), "the follower has restarted"
        self._asked_mode, self._asked_mode_at = -1, -math.inf
        self._task: tuple[float, ...] = ()  # the command that is being tried
        self._task_since = self._tried_at = self._aloft_at = -math.inf
        self._answer: int | None = None
        self._is_spooling_up, self._disarmed_at = False, -math.inf
        link.listeners.append(self._on_message)

    def state(self) -> VehicleState:
        """What it is doing."""
        with self._lock:
            told = self.telemetry
            is_obeying = self._has_control and self._mode == self._firmware.guided
            counts = self._takeovers, self._takeover, told.resets, told.reset
            troubles = told.fault() or self.georeference.fault(), self._refusal()
            geography = self.georeference.geography()
            return VehicleState(True, self._phase(), is_obeying, *troubles, *counts, geography)

    def set_datum(self, datum: Datum | None) -> None:
        """Take and give positions on that site; with None, in its own local frame."""
        with self._lock:
            self.georeference.set_datum(datum)

    def obey(self, order: Order) -> None:
        """Take the next step toward an order, or stop if that is void or the vehicle is unfit."""
        with self._lock:
            state = self.state()
            if order.manoeuvre is Manoeuvre.RELEASE and order.epoch == state.epoch:
                self._release()
                return
            if state.fault or order.epoch != state.epoch:
                self.stop()
                return
            self._ask()
            if self.telemetry.is_on_ground and order.manoeuvre is not Manoeuvre.TAKE_OFF:
                self.stop()
            elif order.manoeuvre is Manoeuvre.LAND:
                self._land()
            elif not self._take_control():
                self._send_stop()
            elif order.manoeuvre is Manoeuvre.TAKE_OFF:
                self._take_off(order.setpoint)
            elif order.manoeuvre is Manoeuvre.FLY:
                self._send(order.setpoint)
            else:
                self._send_stop()

    def stop(self) -> None:
        """Hover, if the vehicle is ours. A landing is broken off, unless it may be a failsafe."""
        with self._lock:
            told, self._is_climbing = self.telemetry, False
            self._ask()
            if not (self._has_control and told.is_heard):
                self._task = ()
                return
            is_in_trouble = told.fault() or told["HEARTBEAT"].system_status in _FAILSAFE
            if self._mode == self._firmware.land and not (told.is_on_ground or is_in_trouble):
                self._take_control()
            else:
                self._task = ()
            is_changing = self._now() - self._asked_mode_at < _ANSWER
            if self._mode == self._firmware.guided or is_changing:
                self._send_stop()
            elif not self._is_landing:  # it never took up the mode
                self._has_control = False

    def close(self) -> None:
        """Stop, and let go of it."""
        with self._lock:
            self._release()
        self._link.close()

    @property
    def _firmware(self) -> Firmware:
        assert self._link.firmware is not None
        return self._link.firmware

    @property
    def _mode(self) -> int:
        return int(self.telemetry["HEARTBEAT"].custom_mode)

    def _release(self) -> None:
        """PX4 is left holding: with no setpoints it would return home, unplanned."""
        if self.state().is_obeying and self.telemetry.is_heard:
            self._send_stop()
            if self._firmware.hold != self._mode:
                self._set_mode(self._firmware.hold)
        self._has_control = False

    def _ask(self) -> None:
        self.telemetry.ask()
        self.georeference.ask()

    def _phase(self) -> Phase:
        if self._is_climbing:
            return Phase.TAKING_OFF
        is_settling = self._now() - self._aloft_at < _DISARM_SECONDS
        if self._is_landing and self._mode == self._firmware.land and is_settling:
            return Phase.LANDING
        return Phase.ON_GROUND if self.telemetry.is_on_ground else Phase.AIRBORNE

    def _take_control(self) -> bool:
        """Ask for the mode that obeys setpoints. True once it is in that."""
        self._has_control = True
        if self._mode != self._firmware.guided:
            self._set_mode(self._firmware.guided)
            return False
        self._is_landing = False
        if self._task[:1] == (mavlink.MAV_CMD_DO_SET_MODE,):
            self._task = ()
        return True

    def _take_off(self, top: Motion) -> None:
        told, local = self.telemetry, self.georeference.frame.to_local(top.position)
        left = told.position[2] - local[2]
        is_up = left < _NEAR_TOP and abs(told["LOCAL_POSITION_NED"].vz) < _SETTLED
        if not told.is_armed:
            self._is_climbing = False
            self._send_stop()
            self._insist(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
        elif not told.is_on_ground and (is_up or not self._is_climbing):
            self._is_climbing, self._task = False, ()
            self._send_stop()
        elif not self._firmware.has_take_off:
            self._is_climbing, self._task = True, ()
            x, y, z = top.position
            self._send(top._replace(position=(x, y, z - max(left - _CLIMB_LEAD, 0.0))))
        elif self._is_climbing and (self._answer == _ACCEPTED or not told.is_on_ground):
            self._task = ()  # any setpoint would break the climb off
        else:
            self._is_climbing = self._is_spooling_up = True
            self._insist(mavlink.MAV_CMD_NAV_TAKEOFF, *[0.0] * 6, left)

    def _land(self) -> None:
        self._has_control = self._is_landing = True
        if self._mode == self._firmware.land:
            self._task = ()
        else:
            self._send_stop()
            self._set_mode(self._firmware.land)

    def _set_mode(self, mode: int) -> None:
        self._asked_mode, self._asked_mode_at = mode, self._now()
        self._insist(mavlink.MAV_CMD_DO_SET_MODE, *self._firmware.mode_parameters(mode))

    def _insist(self, command: int, *parameters: float) -> None:
        """Send a command, and again every so often for as long as this is called."""
        task, now = (command, *parameters[:3]), self._now()
        if task != self._task:
            self._task, self._task_since, self._tried_at, self._answer = task, now, -math.inf, None
        if now - self._tried_at >= _REPEAT:
            self._tried_at = now
            self._link.command(command, *parameters)

    def _refusal(self) -> str:
        waited, told = self._now() - self._task_since, self.telemetry
        if not self._task or waited < _ANSWER:
            return ""
        if told.age("STATUSTEXT") < waited:
            return f"it says {told['STATUSTEXT'].text!r}"
        answer = mavlink.enums["MAV_RESULT"].get(self._answer)
        return f"it answers {answer.name}" if answer else "it gives no answer"

    def _send(self, setpoint: Motion) -> None:
        frame, (position, velocity, acceleration, yaw, yaw_rate) = self.georeference.frame, setpoint
        vectors = *frame.to_local(position), *frame.swap(velocity), *frame.swap(acceleration)
        self._send_target(0, *vectors, frame.swap_heading(yaw or 0.0), -yaw_rate)

    def _send_stop(self) -> None:
        if self._is_spooling_up:
            # A setpoint now would trip ArduPilot's land detector, and bar arming until a reboot.
            # It refuses to disarm if it has just left the ground, and is then stopped as usual.
            self._disarmed_at = self._now()
            self._link.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 0)
            return
        self._send_target(_NO_POSITION | _NO_ACCELERATION | _NO_YAW, *STILL * 3, 0.0, 0.0)

    def _send_target(self, ignored: int, *values: float) -> None:
        names = "x", "y", "z", "vx", "vy", "vz", "afx", "afy", "afz", "yaw", "yaw_rate"
        self._link.send(
            "set_position_target_local_ned",
            time_boot_ms=int(self._now() * 1e3) % 2**32,
            coordinate_frame=mavlink.MAV_FRAME_LOCAL_NED,
            type_mask=ignored,
            **dict(zip(names, values, strict=True)),
        )

    def _on_message(self, message: Any) -> None:
        with self._lock:
            told, kind = self.telemetry, message.get_type()
            last, was_armed = told["HEARTBEAT"], told.is_armed
            told.add(message)
            self.georeference.add(message)
            if kind == "COMMAND_ACK" and self._task[:1] == (message.command,):
                self._answer = message.result
            elif kind == "HEARTBEAT" and last is not None:
                self._watch_for_takeover(last, message, was_armed=was_armed)
            self._is_spooling_up &= told.is_armed and told.is_on_ground
            if not told.is_on_ground:
                self._aloft_at = self._now()

    def _watch_for_takeover(self, last: Any, heartbeat: Any, *, was_armed: bool) -> None:
        mode, is_disarming = heartbeat.custom_mode, was_armed and not self.telemetry.is_armed
        is_ours = mode == self._asked_mode and self._now() - self._asked_mode_at < _ANSWER
        has_landed = self._is_landing and last.custom_mode == self._firmware.land
        if is_disarming and has_landed:
            self._has_control = self._is_landing = False
        elif is_disarming and self._now() - self._disarmed_at > _ANSWER:
            self._give_way("the autopilot has disarmed")
        elif mode != last.custom_mode and is_ours:
            self._asked_mode = -1
        elif mode != last.custom_mode and (was_armed or self._has_control):
            name = self._firmware.mode_name(mode)
            self._give_way(
                f"the autopilot entered {name} over {_ANSWER:g} s after it was asked to, "
                "so the pilot may have chosen that"
                if mode == self._asked_mode
                else f"the pilot or a failsafe has switched the autopilot to {name}"
            )
        elif (
            has_landed
            and heartbeat.system_status in _FAILSAFE
            and last.system_status not in _FAILSAFE
        ):
            # Its own landing would look like ours.
            self._give_way("a failsafe of the autopilot has begun")

    def _give_way(self, cause: str) -> None:
        if self._has_control:
            _log.warning("No longer in control: %s", cause)
        self._takeovers, self._takeover = self._takeovers + 1, cause
        self._has_control = self._is_climbing = self._is_landing = self._is_spooling_up = False
        self._task, self._asked_mode = (), -1
