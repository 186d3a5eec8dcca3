"""What a server tells of itself. It is JSON, so that any later release can read it."""

from __future__ import annotations

import msgspec
import zenoh

from cloud_bridge import sessions, wire
from cloud_bridge.address import Address
from cloud_bridge.security.credentials import Credentials
from offload_core.codes import ServerUnreachable

_PATIENCE = 4.0


class DroneStatus(msgspec.Struct, frozen=True):
    """One drone, since the server started."""

    name: str
    silent_seconds: float
    running: int
    answered: int
    failed: int  # but for those that the drone cancelled
    refused: int
    search_seconds: float


class MapStatus(msgspec.Struct, frozen=True):
    """A map that drones fly on, or that was given with `--map`."""

    name: str
    description: str
    users: list[str]
    landmarks: int  # 0 unless it is prepared


class Status(msgspec.Struct, frozen=True):
    """One server. A drone is told only of itself, and of its own map."""

    name: str
    version: str
    wire_version: int
    uptime_seconds: float
    workers: int
    busy_workers: int
    queued: int
    memory_bytes: int  # for maps, searches and tables
    memory_limit_bytes: int
    certificate_expires: str
    maps: list[MapStatus]
    drones: list[DroneStatus]


def statuses_at(address: Address, credentials: Credentials | None) -> list[Status]:
    """Ask every server at an address. Blocks, and raises `ServerUnreachable` if none answers."""
    key = wire.status_key("*")
    if credentials and credentials.member.role == "drone":
        key = wire.key(credentials.member.name, "*", "status")
    with sessions.dial(address, credentials) as session:
        everyone, all_kept = zenoh.QueryTarget.ALL, zenoh.ConsolidationMode.NONE
        asked = session.get(key, target=everyone, consolidation=all_kept, timeout=_PATIENCE)
        replies = [each.ok for each in asked if each.ok]
    try:
        found = [msgspec.json.decode(each.payload.to_bytes(), type=Status) for each in replies]
    except msgspec.DecodeError as error:
        raise ServerUnreachable(f"{address} gave a status that cannot be read: {error}") from None
    if not found:
        raise ServerUnreachable(
            f"{address} gave no status: this certificate is not on its roster, "
            "no server has joined that router, or the server is older than this release"
        )
    return sorted(found, key=lambda each: each.name)
