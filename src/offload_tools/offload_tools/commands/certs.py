from __future__ import annotations

import argparse
from pathlib import Path

from cloud_bridge.security.authority import (
    AUTHORITY_DAYS,
    DEFAULT_DAYS,
    Authority,
    check_name,
    subject_names,
)
from cloud_bridge.security.credentials import ROSTER
from grid_planner import InvalidSetting
from offload_tools.flags import between


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("folder", metavar="DIR", type=Path, help="Keep it off drones and servers")
    parser.add_argument(
        "--server",
        metavar="[NAME=]HOST[,HOST]",
        action="append",
        default=[],
        help="Add a server or router, under the hosts that drones dial; the first is DIR/server",
    )
    parser.add_argument("--drone", metavar="NAME", action="append", default=[], help="Add DIR/NAME")
    parser.add_argument("--revoke", metavar="NAME", action="append", default=[], help="Shut it out")
    parser.add_argument(
        "--days",
        type=between(1, AUTHORITY_DAYS),
        default=DEFAULT_DAYS,
        help="How long new certificates last (default %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    """Issue or revoke the certificates that the flags name."""
    servers = [
        (name, hosts.split(",")) for name, _, hosts in (s.rpartition("=") for s in arguments.server)
    ]
    for name in [*(name for name, _ in servers if name), *arguments.drone]:
        check_name(name)
    subject_names([host for _, hosts in servers for host in hosts])
    if not (servers or arguments.drone or (arguments.folder / ROSTER).exists()):
        raise InvalidSetting(
            f"{arguments.folder} holds no fleet: give --server HOST and --drone NAME"
        )

    authority = Authority(arguments.folder)
    had_servers = authority.server_folders()
    before = list(authority.members)
    for name in arguments.revoke:
        authority.revoke(name)
        print(f"Revoked {name}")
    for name, hosts in servers:
        if kept := authority.server_for(hosts, name):
            print(f"Kept {kept}")
        else:
            print(
                "Wrote",
                authority.add(
                    "server", name or authority.unused_server_name(), hosts, arguments.days
                ),
            )
    for name in arguments.drone:
        if (member := authority.member(name)) and member.role == "drone":
            print(f"Kept {arguments.folder / name}")
        else:
            print("Wrote", authority.add("drone", name, days=arguments.days))
    print("Members:", ", ".join(f"{member.name} ({member.role})" for member in authority.members))
    if had_servers and authority.members != before:
        print(f"Copy {arguments.folder / ROSTER} into each server's folder; it needs no restart.")
