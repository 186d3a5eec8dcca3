"""A small multicopter that speaks MAVLink as ArduPilot or PX4 does, over a real socket or a pty.

It shares no code with the product. Everything here is north, east and down.
"""

import contextlib
import math
import os
import select
import socket
import struct
import threading
import time
import tty

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mav

MODES = {
    "ardupilot": {"ours": 4, "land": 9, "pilot": 5, "return": 6, "hold": 4},
    "px4": {"ours": 6 << 16, "land": 0x6040000, "pilot": 3 << 16, "return": 0x5040000},
}
MODES["px4"]["hold"] = 0x3040000
PARAMETERS = {
    "ardupilot": {"GUID_TIMEOUT": 3.0},
    "px4": {"COM_OF_LOSS_T": 1.0, "COM_OBL_RC_ACT": 5, "COM_RC_OVERRIDE": 1},
}
LATITUDE, LONGITUDE, ALTITUDE = 47.0, 8.0, 400.0
STEP = 0.01


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def degrees_e7(north, east):
    return round(1e7 * (LATITUDE + north / 111_171)), round(1e7 * (LONGITUDE + east / 76_056))


class MockVehicle:
    """Set its attributes to make things go wrong. `url` is where a companion finds it."""

    def __init__(self, firmware, over="udp", *, system=1, port=None, height=0.0, pace=1.0):
        self.firmware, self.system, self.modes, self.pace = firmware, system, MODES[firmware], pace
        self.kind, self.is_simulated = mav.MAV_TYPE_QUADROTOR, False
        self.position, self.velocity, self.yaw = np.array([0, 0, -height], float), np.zeros(3), 0.0
        self.armed, self.mode, self.status = height > 0, self.modes["pilot"], mav.MAV_STATE_ACTIVE
        self.is_cut, self.may_arm, self.estimator_flags, self.origin_shift = False, True, 0x3F, 0
        self.time, self.heard, self.track, self.is_deaf = 100.0, [], [], False
        self._target, self._target_at, self._climb_to, self._failed_safe = None, -9.0, None, False
        self.charge, self.altitude_error, self.scale = 81, 0.0, 1.0  # of its metres to true ones
        self.stored = {mav.MAV_MISSION_TYPE_FENCE: [], mav.MAV_MISSION_TYPE_RALLY: []}
        self.parameters = dict(PARAMETERS[firmware])
        self.spool_up = self._lifts_at = 0.0
        self._periods, self._sent = {mav.MAVLINK_MSG_ID_HEARTBEAT: 1.0}, {}
        self._codec = mav.MAVLink(self, system, 1)
        self._codec.robust_parsing = True
        self._stack, self._listener, self._end = contextlib.ExitStack(), None, None
        self._open(over, port or free_port())
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()
        self._stack.close()

    def is_in(self, mode):
        return self.mode == self.modes[mode]

    def switch(self, mode):
        self.mode = self.modes[mode]

    def targets(self):
        return [m for m in self.heard[:] if m.get_type() == "SET_POSITION_TARGET_LOCAL_NED"]

    def orders(self):
        """All that it has heard which could move it."""
        asking = mav.MAV_CMD_SET_MESSAGE_INTERVAL, mav.MAV_CMD_REQUEST_MESSAGE
        commands = [m for m in self.heard[:] if m.get_type() == "COMMAND_LONG"]
        return self.targets() + [m for m in commands if m.command not in asking]

    @property
    def is_told_to_stop(self):
        last = self._target
        return bool(last and last.type_mask & 7 == 7 and not any((last.vx, last.vy, last.vz)))

    def write(self, data):
        if self._end is not None and not self.is_cut:
            with contextlib.suppress(OSError):
                os.write(self._end, data)

    def _open(self, over, port):
        if over == "serial":
            self._end, other = os.openpty()
            tty.setraw(other)
            os.set_blocking(self._end, False)
            self.url = f"{os.ttyname(other)},57600"
            for each in (self._end, other):
                self._stack.callback(os.close, each)
        elif over == "tcp":
            self._listener = self._stack.enter_context(socket.create_server(("127.0.0.1", port)))
            self.url = f"tcp:127.0.0.1:{port}"
        else:
            end = self._stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            end.connect(("127.0.0.1", port))
            self._end, self.url = end.fileno(), f"udp:127.0.0.1:{port}"
        self.port = port

    def _run(self):
        due = time.monotonic()
        while not self._closed.wait(max(due - time.monotonic(), 0)):
            due, self.time = max(due + STEP / self.pace, time.monotonic() - 0.05), self.time + STEP
            self._read()
            self._move()
            for number, period in list(self._periods.items()):
                if self.time - self._sent.get(number, 0) >= period - 1e-6:
                    self._sent[number] = self.time
                    self._send(number)

    def _read(self):
        if self._listener and select.select([self._listener], [], [], 0)[0]:
            self._end = self._stack.enter_context(self._listener.accept()[0]).fileno()
        with contextlib.suppress(OSError):
            while self._end is not None and select.select([self._end], [], [], 0)[0]:
                if not (data := os.read(self._end, 4096)):
                    return
                for message in (
                    not (self.is_cut or self.is_deaf) and self._codec.parse_buffer(data)
                ) or ():
                    self.heard.append(message)
                    if getattr(message, "target_system", None) == self.system:
                        getattr(self, f"_on_{message.get_type().lower()}")(message)

    def _on_set_position_target_local_ned(self, target):
        self._target, self._target_at = target, self.time
        if self.is_in("ours"):
            # ArduPilot takes a setpoint amid its spool-up for an internal error.
            self.may_arm &= self._climb_to is None or self.position[2] < 0
            self._climb_to = None
        if self._failed_safe:  # PX4 goes back by itself
            self._failed_safe, self.mode = False, self.modes["ours"]

    def _on_param_request_read(self, asked):
        if (value := self.parameters.get(asked.param_id)) is not None:
            kind = mav.MAV_PARAM_TYPE_REAL32
            if isinstance(value, int):
                value, kind = (
                    struct.unpack("f", struct.pack("i", value))[0],
                    mav.MAV_PARAM_TYPE_INT32,
                )
            self._codec.param_value_send(asked.param_id.encode(), value, kind, 1, 0)

    def _on_mission_request_list(self, asked):
        kind = asked.mission_type
        self._codec.mission_count_send(self.system, 191, len(self.stored[kind]), kind)

    def _on_mission_request_int(self, asked):
        command, size, north, east = self.stored[asked.mission_type][asked.seq]
        terms = command, 0, 1, size, 0, 0, 0, *degrees_e7(north, east), 0, asked.mission_type
        self._codec.mission_item_int_send(self.system, 191, asked.seq, 0, *terms)

    def _on_mission_ack(self, _ack):
        pass

    def _on_command_long(self, asked):
        accepted, is_px4 = True, self.firmware == "px4"
        if asked.command == mav.MAV_CMD_SET_MESSAGE_INTERVAL:
            if accepted := not (is_px4 and asked.param1 == mav.MAVLINK_MSG_ID_HEARTBEAT):
                self._periods[int(asked.param1)] = asked.param2 / 1e6
        elif asked.command == mav.MAV_CMD_REQUEST_MESSAGE:
            self._send(int(asked.param1))
        elif asked.command == mav.MAV_CMD_DO_SET_MODE:
            mode = (
                int(asked.param2) << 16 | int(asked.param3) << 24 if is_px4 else int(asked.param2)
            )
            accepted = not (is_px4 and mode == 6 << 16 and self.time - self._target_at > 0.5)
            self.mode, self._failed_safe = mode if accepted else self.mode, False
        elif asked.command == mav.MAV_CMD_COMPONENT_ARM_DISARM and not asked.param1:
            if accepted := self.position[2] >= 0:
                self.armed, self._climb_to = False, None
        elif asked.command == mav.MAV_CMD_COMPONENT_ARM_DISARM:
            self.armed = accepted = self.may_arm
            if not accepted:
                self._codec.statustext_send(
                    mav.MAV_SEVERITY_CRITICAL, b"Arm: Compass not calibrated"
                )
        elif asked.command == mav.MAV_CMD_NAV_TAKEOFF:
            accepted = not is_px4 and self.armed and self.is_in("ours") and self.position[2] > -0.01
            self._climb_to = -asked.param7 if accepted else self._climb_to
            self._lifts_at = self.time + self.spool_up
        self._codec.command_ack_send(asked.command, 0 if accepted else mav.MAV_RESULT_FAILED)

    def _move(self):
        wanted, lead, target = np.zeros(3), np.zeros(3), self._target
        is_late = self.time - self._target_at > (1.0 if self.firmware == "px4" else 3.0)
        if self.is_in("ours") and self.firmware == "px4" and is_late and self.armed:
            self._failed_safe, self.mode = True, self.modes["return"]
        if self.is_in("land"):
            wanted[2] = 1.5
        elif self.is_in("ours") and self._climb_to is not None:
            wanted[2] = 3 * (self._climb_to - self.position[2]) * (self.time >= self._lifts_at)
        elif (
            self.is_in("ours") and not is_late and (self.firmware == "px4" or self.position[2] < 0)
        ):
            wanted += target.vx, target.vy, target.vz
            self.yaw += STEP * target.yaw_rate
            if not target.type_mask & 7:
                wanted += 2 * ((target.x, target.y, target.z) - self.position)
                lead += target.afx, target.afy, target.afz
                self.yaw += STEP * 4 * math.remainder(target.yaw - self.yaw, math.tau)
        self.velocity += STEP * np.clip(lead + 8 * (wanted - self.velocity), -6, 6) * self.armed
        self.position = self.position + STEP * self.velocity
        if self.position[2] >= 0:
            self.position[2], self.velocity = 0.0, np.zeros(3)
            self.armed &= not self.is_in("land")
        self.track.append(self.position)

    def _send(self, number):
        codec, boot, is_px4 = self._codec, round(self.time * 1e3), self.firmware == "px4"
        name = mav.mavlink_map[number].msgname
        latitude, longitude = degrees_e7(*self.position[:2] / self.scale)
        altitude = round(1e3 * (ALTITUDE + self.altitude_error))
        if name == "HEARTBEAT":
            maker = mav.MAV_AUTOPILOT_PX4 if is_px4 else mav.MAV_AUTOPILOT_ARDUPILOTMEGA
            codec.heartbeat_send(self.kind, maker, 1 | 128 * self.armed, self.mode, self.status)
        elif name == "LOCAL_POSITION_NED":
            codec.local_position_ned_send(boot, *self.position, *self.velocity)
        elif name == "GLOBAL_POSITION_INT":
            height = altitude - round(1e3 * self.position[2])
            codec.global_position_int_send(boot, latitude, longitude, height, 0, 0, 0, 0, 0)
        elif name == "ATTITUDE":
            codec.attitude_send(boot, 0, 0, math.remainder(self.yaw, math.tau), 0, 0, 0)
        elif name == "EXTENDED_SYS_STATE":
            codec.extended_sys_state_send(0, 1 if self.position[2] >= 0 else 2)
        elif name == "SYS_STATUS":
            codec.sys_status_send(0, 0, 0, 0, 15_200, 1_250, self.charge, 0, 0, 0, 0, 0, 0)
        elif name == "EKF_STATUS_REPORT" and not is_px4:
            codec.ekf_status_report_send(self.estimator_flags, 0.1, 0.1, 0.1, 0.1, 0)
        elif name == "ESTIMATOR_STATUS" and is_px4:
            codec.estimator_status_send(
                0, self.estimator_flags, 0.1, 0.1, 0.1, 0.1, math.nan, 0, 1, 1
            )
        elif name == "GPS_GLOBAL_ORIGIN":
            codec.gps_global_origin_send(470_000_000 + self.origin_shift, 80_000_000, 400_000)
        elif name == "HOME_POSITION":
            codec.home_position_send(
                470_000_000, 80_000_000, altitude, 1, 2, 0, [1, 0, 0, 0], 0, 0, 0
            )
        elif name == "AUTOPILOT_VERSION":
            codec.autopilot_version_send(0, 0x010F02FF, 0, 0, 0, *[[0] * 8] * 3, 0, 0, 0)
        elif name == "SIM_STATE" and self.is_simulated:
            place = 0, 0, ALTITUDE - self.position[2], *[0] * 5, latitude, longitude
            codec.sim_state_send(1, 0, 0, 0, 0, 0, self.yaw, *[0] * 6, *place)
