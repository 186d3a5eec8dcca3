from __future__ import annotations

import argparse
import datetime
from collections.abc import Iterator

import msgspec

from cloud_bridge.address import Address
from cloud_bridge.security.credentials import Credentials
from cloud_bridge.status import Status, statuses_at


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    where = "The server, or a router"
    parser.add_argument("--cloud", "--edge", metavar="HOST:PORT", required=True, help=where)
    whose = "A server's folder shows every drone, and a drone's only that drone"
    parser.add_argument("--certs", metavar="DIR", default="", help=whose)
    parser.add_argument("--json", action="store_true", help="A list, with an entry for each server")


def run(arguments: argparse.Namespace) -> None:
    """Print the status of each server at an address."""
    address = Address.parse(arguments.cloud.rpartition("=")[2])
    found = statuses_at(address, Credentials.read(arguments.certs, None))
    if arguments.json:
        print(msgspec.json.encode(found).decode())
    else:
        print("\n\n".join("\n".join(_lines(status)) for status in found))


def _lines(status: Status) -> Iterator[str]:
    uptime = datetime.timedelta(seconds=round(status.uptime_seconds))
    yield f"Server {status.name}: version {status.version}, up for {uptime}"
    yield f"Load: {status.busy_workers} of {status.workers} workers busy, {status.queued} queued"
    yield f"Memory: {status.memory_bytes >> 20:,} of {status.memory_limit_bytes >> 20:,} MB"
    if status.certificate_expires:
        yield f"Certificate: valid until {status.certificate_expires}"
    for each in status.maps:
        prepared = (
            f"prepared, with {each.landmarks} landmarks" if each.landmarks else "not prepared"
        )
        yield f"Map {each.name}: {each.description}, {prepared}; for {', '.join(each.users)}"
    for drone in status.drones:
        yield (
            f"Drone {drone.name}: heard {drone.silent_seconds:,.1f} s ago; "
            f"{drone.running} running, "
            f"{drone.answered:,} answered in {drone.search_seconds:,.1f} s, "
            f"{drone.failed:,} failed, {drone.refused:,} refused"
        )
