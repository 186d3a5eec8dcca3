"""Every Zenoh session that we open: nothing scouts, nothing listens unasked, and the rules hold."""

from __future__ import annotations

import contextlib
import json
import re
import socket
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
_QUERIES: tuple[wire.Verb, ...] = ("plan", "map", "status")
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


def ping(address: Address) -> Address:
    """What to dial for that address. Raises `ServerUnreachable` unless a handshake is worthwhile.

    Zenoh tries only a name's first IP address, so if another answers, that is what to dial.
    """
    candidates = address.resolved()
    found = _first_to_accept(candidates) if address.over_tcp else quic_ping(candidates)
    if found is None:
        raise ServerUnreachable(no_answer(address))
    return address if found == candidates[0] else found


def _first_to_accept(candidates: Sequence[Address]) -> Address | None:
    if len(candidates) == 1:
        return candidates[0]
    for each in candidates:
        with contextlib.suppress(OSError), socket.create_connection((each.bare_host, each.port), 2):
            return each
    return None


def dial(
    address: Address, credentials: Credentials | None, pinged: Address | None = None
) -> zenoh.Session:
    """Open a session to a server. Blocks, and raises `ServerUnreachable` with the cause.

    Zenoh takes QUIC handshakes one at a time, and waits 30 s on one whose other end has gone. Any
    that gave up sooner would pile up dead behind it, and then no drone would connect again. So a
    handshake only starts once a `ping` is answered, and is kept alive as long as the server waits.
    """
    address.endpoint(certified=bool(credentials), dialling=True)  # raises if it needs them
    target = pinged or ping(address)
    heap.trim()
    began = time.monotonic()
    try:
        session = _open(_dialling(address, target, credentials, "client"))
    except zenoh.ZError:
        silent = time.monotonic() - began > 0.9 * _handshake_seconds(address)
        cause = no_answer(address) if silent else _why_dialling_fails(address, target, credentials)
        raise ServerUnreachable(cause) from None
    if credentials and target != address and not _is_certified_for(session, address, credentials):
        session.close()
        raise ServerUnreachable(f"{address} did not show a certificate for that host name")
    return session


def _is_certified_for(session: zenoh.Session, address: Address, credentials: Credentials) -> bool:
    """Zenoh has checked all but the name, and tells only whose certificate it was."""
    holders = {link.auth_identifier for link in session.info.links()}
    replies = session.get(wire.CERTIFICATE_KEY, timeout=_TCP_SECONDS)
    shown = (each.ok.payload.to_bytes() for each in replies if each.ok)
    return any({credentials.holder_for(address.host, pem)} == holders - {None} for pem in shown)


def _handshake_seconds(address: Address) -> float:
    """Over TCP, the system tells the server of a handshake that is given up."""
    return _TCP_SECONDS if address.over_tcp else _QUIC_SECONDS


def _why_dialling_fails(address: Address, target: Address, credentials: Credentials | None) -> str:
    """Zenoh tells the cause only to a peer, so dial once as that."""
    try:
        _open(_dialling(address, target, credentials, "peer")).close()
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


def _dialling(
    address: Address, target: Address, credentials: Credentials | None, mode: str
) -> dict[str, Any]:
    config = _common(credentials, "connect")
    config["transport"]["unicast"] = {"open_timeout": round(_handshake_seconds(address) * 1000)}
    endpoint = target.endpoint(certified=bool(credentials), dialling=True)
    if credentials:
        config["transport"]["link"]["tls"]["verify_name_on_connect"] = target == address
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
    everyone, certificate = [f"{wire.PRESENCE}/**"], [wire.CERTIFICATE_KEY]
    common = [
        ("ingress", ["query"], certificate),
        ("egress", ["reply", "declare_queryable"], certificate),
    ]
    if member.role == "server":
        drones = [wire.key("*", "*", "*")]
        status = ["query", "reply", "declare_queryable"], [wire.status_key("*")]
        return [
            *common,
            ("ingress", *status),
            ("egress", *status),
            ("ingress", ["declare_queryable", "declare_subscriber", "reply"], drones),
            ("ingress", ["put"], [wire.key("*", "*", "echo")]),
            ("ingress", ["liveliness_token"], everyone),
            ("egress", ["query", "put", "declare_subscriber"], drones),
        ]
    name = member.name
    echoes = [wire.key(name, "*", "echo")]
    return [
        *common,
        ("ingress", ["query"], [wire.key(name, "*", verb) for verb in _QUERIES]),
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
