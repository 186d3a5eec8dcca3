"""Keeps ROS traffic on this machine, which no middleware does by its discovery range alone."""

from __future__ import annotations

import contextlib
import logging
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import rclpy

_RANGE, _HUMBLE_FLAG = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"
_PROFILES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
_CYCLONE, _CYCLONE_FILE = "CYCLONEDDS_URI", str(Path(__file__).with_name("loopback_cyclone.xml"))
_log = logging.getLogger(__name__)


def wants_loopback() -> bool:
    """Sourcing a ROS installation, or setting up its discovery, is a choice that we leave alone."""
    chosen = {*_PROFILES, "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"} & os.environ.keys()
    if chosen or os.environ.get(_CYCLONE, _CYCLONE_FILE) != _CYCLONE_FILE:
        return False
    scope = os.environ.get(_RANGE, os.environ.get("ROS_DISTRO", "LOCALHOST"))
    return scope == "LOCALHOST" or os.environ.get(_HUMBLE_FLAG) == "1"


def keep_to_loopback() -> None:
    """Keep this process's ROS traffic, and its children's, on this machine."""
    os.environ[_RANGE] = "LOCALHOST"
    release = os.environ.get("ROS_DISTRO")
    if release == "humble":
        os.environ[_HUMBLE_FLAG] = "1"
    elif _uses("cyclonedds"):
        if os.environ.get(_HUMBLE_FLAG) != "1":  # Cyclone refuses an interface that is named twice
            os.environ[_CYCLONE] = _CYCLONE_FILE
    elif _uses("fastrtps"):
        # Under LOCALHOST, Fast DDS still opens its ports on every interface.
        profile = str(Path(__file__).with_name("loopback_fastdds.xml"))
        os.environ |= {_RANGE: "SYSTEM_DEFAULT", _PROFILES[release == "jazzy"]: profile}


@contextlib.contextmanager
def confining_new_sockets() -> Iterator[None]:
    """Tie the UDP sockets that Cyclone DDS opens meanwhile to loopback, if that is wanted.

    Whichever interface it is given, it listens on all of them, and has no setting against that.
    """
    if not (_uses("cyclonedds") and wants_loopback()):
        yield
        return
    before = _sockets()
    yield
    for number, _ in _sockets() - before:
        try:
            with socket.socket(fileno=os.dup(number)) as each:
                if each.family == socket.AF_INET and each.type == socket.SOCK_DGRAM:
                    each.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        except PermissionError:
            _log.warning("Cyclone DDS listens on every interface: before Linux 5.7, firewall it")


def _uses(middleware: str) -> bool:
    return middleware in rclpy.get_rmw_implementation_identifier()


def _sockets() -> set[tuple[int, str]]:
    """Each with its inode, since descriptors are used again."""
    found = set()
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            found.add((int(link.name), str(link.readlink())))
    return {each for each in found if each[1].startswith("socket:")}
