"""Every Zenoh session that we open: nothing scouts, nothing listens unasked, and the rules hold."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import zenoh

from cloud_bridge import heap, wire
from cloud_bridge.address import Address
from cloud_bridge.quic_ping import quic_ping
from cloud_bridge.security.credentials import (
    AUTHORITY,
    CERTIFICATE,
    KEY,
    Credentials,
    Member,
    Roster,
)
from grid_planner import InvalidSetting
from offload_core.codes import ServerUnreachable

PROBING: dict[str, Any] = {
    "reliability": zenoh.Reliability.BEST_EFFORT,
    "priority": zenoh.Priority.REAL_TIME,
    "congestion_control": zenoh.CongestionControl.DROP,
    "express": True,
}
MAX_SESSIONS = 1000
_QUIC_SECONDS, _TCP_SECONDS = 30.0, 10.0
_PUTS: tuple[wire.Verb, ...] = ("probe", "train", "cancel")


def direct_callback(
    callback: Callable[[Any], object], done: Callable[[], object] | None = None
) -> Any:
    """A callback that runs on Zenoh's own thread, to spare a hand-over. It must not block."""
    return zenoh.handlers.Callback(callback, done, indirect=False)


def listen(
    addresses: Sequence[Address], credentials: Credentials | None, roster: Roster | None
) -> zenoh.Session:
    """Open a session that listens at those addresses, and admits only the roster's members."""
    endpoints = [a.endpoint(certified=bool(credentials), dialling=False) for a in addresses]
    config = _common(credentials, "listen")
    config |= {"mode": "router", "listen": {"endpoints": endpoints}}
    config["transport"]["unicast"] = {
        "max_sessions": MAX_SESSIONS,
        "accept_pending": MAX_SESSIONS,
    }
    if roster is not None:
        config["access_control"] = _access_control(roster)
        config["low_pass_filter"] = [_size_limit()]
    try:
        return _open(config)
    except zenoh.ZError as error:
        where = ", ".join(map(str, addresses))
        raise InvalidSetting(f"cannot listen on {where}: {_cause(error)}") from None


def ping(address: Address) -> None:
    """Raise `ServerUnreachable` unless a handshake with that address is worth starting."""
    if not address.over_tcp and not quic_ping(address):
        raise ServerUnreachable(no_answer(address))


def dial(
    address: Address, credentials: Credentials | None, *, pinged: bool = False
) -> zenoh.Session:
    """Open a session to a server. Blocks, and raises `ServerUnreachable` with the cause.

    Zenoh takes QUIC handshakes one at a time, and waits 30 s on one whose other end has gone. Any
    that gave up sooner would pile up dead behind it, and then no drone would connect again. So a
    handshake only starts once a `ping` is answered, and is kept alive as long as the server waits.
    """
    if not pinged:
        ping(address)
    heap.trim()
    began = time.monotonic()
    try:
        return _open(_dialling(address, credentials, "client"))
    except zenoh.ZError:
        silent = time.monotonic() - began > 0.9 * _handshake_seconds(address)
    raise ServerUnreachable(
        no_answer(address) if silent else _why_dialling_fails(address, credentials)
    )


def _handshake_seconds(address: Address) -> float:
    """Over TCP, the system tells the server of a handshake that is given up."""
    return _TCP_SECONDS if address.over_tcp else _QUIC_SECONDS


def _why_dialling_fails(address: Address, credentials: Credentials | None) -> str:
    """Zenoh tells the cause only to a peer, so dial once as that."""
    try:
        _open(_dialling(address, credentials, "peer")).close()
    except zenoh.ZError as error:
        cause = _cause(error)
        for pattern, meaning in _MEANINGS:
            if re.search(pattern, cause, re.IGNORECASE):
                return f"{address} {meaning}" if meaning else no_answer(address)
        return f"{address} cannot be reached: {cause}"
    return no_answer(address)


_MEANINGS = [
    (r"expired", "refused the handshake: a certificate has expired"),
    (r"not valid for name|NotValidForName", "has a certificate for another host name"),
    (r"InvalidPurpose|extended key usage", "has a certificate that is not a server's"),
    (
        r"UnknownIssuer|UnknownCA|BadSignature|DecryptError|certificate",
        "refused the handshake: one end's certificate is from another authority, or missing",
    ),
    (
        r"connection (closed|lost)|closed by peer",
        "hung up after the handshake: it does not accept our certificate",
    ),
    (r"timeout|timed out|elapsed|connection refused", ""),
]


def no_answer(address: Address) -> str:
    """What to tell a user whose server is silent."""
    return (
        f"no answer at {address}: check the port, the firewall, that the server runs, "
        "and that it uses certificates if and only if this end does"
    )


def _cause(error: zenoh.ZError) -> str:
    return re.sub(r"\s+at /\S+\.rs:\d+\.?", "", str(error))


def _open(config: dict[str, Any]) -> zenoh.Session:
    return zenoh.open(zenoh.Config.from_json5(json.dumps(config)))


def _dialling(address: Address, credentials: Credentials | None, mode: str) -> dict[str, Any]:
    config = _common(credentials, "connect")
    config["transport"]["unicast"] = {"open_timeout": round(_handshake_seconds(address) * 1000)}
    endpoint = address.endpoint(certified=bool(credentials), dialling=True)
    return config | {
        "mode": mode,
        "listen": {"endpoints": []},
        "connect": {
            "endpoints": [endpoint],
            "timeout_ms": 0,
            "exit_on_failure": True,
            "retry": {"period_init_ms": 200, "period_max_ms": 1000},
        },
    }


def _common(credentials: Credentials | None, side: str) -> dict[str, Any]:
    link: dict[str, Any] = {"rx": {"max_message_size": wire.LARGEST_REPLY_BYTES + 4096}}
    if credentials is not None:
        link["tls"] = {
            "enable_mtls": True,
            "close_link_on_expiration": True,
            "root_ca_certificate": str(credentials.folder / AUTHORITY),
            f"{side}_certificate": str(credentials.folder / CERTIFICATE),
            f"{side}_private_key": str(credentials.folder / KEY),
        }
    return {
        "scouting": {"multicast": {"enabled": False}, "gossip": {"enabled": False}, "delay": 0},
        "timestamping": {"enabled": False},
        "transport": {"shared_memory": {"enabled": False}, "link": link},
    }


def _size_limit() -> dict[str, Any]:
    """Twice our own limit, so that what is only a little too large still gets an answer."""
    limit = 2 * wire.LARGEST_QUERY_BYTES
    return {
        "messages": ["put", "query"],
        "key_exprs": ["**"],
        "flows": ["ingress"],
        "size_limit": limit,
    }


def _permissions(member: Member) -> list[tuple[str, list[str], list[str]]]:
    """What it may send (ingress) and be sent (egress), and on which keys."""
    everyone = [f"{wire.PRESENCE}/**"]
    if member.role == "server":
        drones = [wire.key("*", "*", "*")]
        return [
            ("ingress", ["declare_queryable", "declare_subscriber", "reply"], drones),
            ("ingress", ["put"], [wire.key("*", "*", "echo")]),
            ("ingress", ["liveliness_token"], everyone),
            ("egress", ["query", "put", "declare_subscriber"], drones),
        ]
    name = member.name
    echoes = [wire.key(name, "*", "echo")]
    return [
        ("ingress", ["query"], [wire.key(name, "*", "plan"), wire.key(name, "*", "map")]),
        ("ingress", ["put"], [wire.key(name, "*", verb) for verb in _PUTS]),
        ("ingress", ["declare_subscriber"], echoes),
        ("ingress", ["declare_liveliness_subscriber", "liveliness_query"], everyone),
        ("egress", ["reply", "put"], [wire.key(name, "*", "*")]),
        ("egress", ["declare_queryable", "declare_subscriber"], [wire.key("*", "*", "*")]),
        ("egress", ["liveliness_token"], everyone),
    ]


def _access_control(roster: Roster) -> dict[str, Any]:
    rules, subjects, policies = [], [], []
    for member in roster.members:
        who = member.common_name
        own = [
            {"id": f"{who}.{number}", "permission": "allow", "flows": [flow]}
            | {"messages": messages, "key_exprs": keys}
            for number, (flow, messages, keys) in enumerate(_permissions(member))
        ]
        rules += own
        subjects.append({"id": who, "cert_common_names": [who]})
        policies.append({"rules": [rule["id"] for rule in own], "subjects": [who]})
    lists = {"rules": rules, "subjects": subjects, "policies": policies}
    return {"enabled": True, "default_permission": "deny"} | lists
