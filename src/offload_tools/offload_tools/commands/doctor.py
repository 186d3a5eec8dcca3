from __future__ import annotations

import argparse
import contextlib
import datetime
import functools
import logging
import time
from collections.abc import Callable, Mapping

import msgspec
import numpy as np

from cloud_bridge import sessions
from cloud_bridge.client.uplink import parse_server
from cloud_bridge.security.credentials import Credentials, Roster
from cloud_bridge.settings import LinkSettings
from cloud_bridge.status import statuses_at
from grid_planner import (
    Grid,
    InvalidMap,
    InvalidSetting,
    Planner,
    PlannerSettings,
    PlanningError,
    Site,
    load_map,
    warm_up,
)
from grid_planner.maps.clearance import BLOCKED
from grid_planner.warming import warm_up_sites, warm_up_trajectories
from map_monitor import effort, sensed_layer
from offload_core import __version__
from offload_core.backend import TIERS, Request, Tier
from offload_core.cancellation import Cancellation
from offload_core.codes import ServerUnreachable
from offload_core.jobs import PathJob
from offload_flight.mavlink.address import Address
from offload_flight.settings import AutopilotSettings
from offload_planner.assembly import measured_pool
from offload_planner.missions import assignment
from offload_tools.flags import add_settings, read_settings

_PATIENCE, _WARNING_DAYS = 4.0, 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("--map", metavar="FILE", help="A map file to check")
    add_settings(parser, LinkSettings(), only=("cloud", "edge", "certs"))
    add_settings(parser, AutopilotSettings(), only=("autopilot", "autopilot_system"))
    add_settings(parser, PlannerSettings())


def run(arguments: argparse.Namespace) -> int:
    """Run each check and print its result. Returns the exit status."""
    link = read_settings(arguments, LinkSettings())
    planning = read_settings(arguments, PlannerSettings())
    checks: dict[str, Callable[[], str]] = {"planner": _check_planner}
    if arguments.map:
        checks["map"] = lambda: _check_map(arguments.map, planning)
    if link.certs:
        checks["certificates"] = lambda: _check_certificates(link.certs)
    for tier in TIERS:
        for text in getattr(link, tier):
            checks[f"{tier} {text}"] = functools.partial(_check_server, text, tier, link.certs)
    logging.getLogger("cloud_bridge").setLevel(logging.ERROR)  # the checks say what is wrong
    faults = _run_checks(checks)
    if (linking := read_settings(arguments, AutopilotSettings())).autopilot:
        faults += _check_autopilot(linking)
    return 1 if faults else 0


def _run_checks(checks: Mapping[str, Callable[[], str]]) -> int:
    faults = 0
    for name, check in checks.items():
        try:
            print(f"ok     {name}: {check()}", flush=True)
        except PlanningError as error:
            print(f"FAULT  {name}: {error}", flush=True)
            faults += 1
    return faults


def _check_autopilot(settings: AutopilotSettings) -> int:
    address = Address.parse(settings.autopilot)
    from offload_flight.mavlink.inspection import Inspection  # late, as they need an extra
    from offload_flight.mavlink.link import Link

    logging.getLogger("offload_flight").setLevel(logging.WARNING)
    with contextlib.closing(Link(address, settings.autopilot_system)) as link:
        inspection = Inspection(link)
        link.start()
        return _run_checks({"autopilot": inspection.firmware}) or _run_checks(
            {
                "estimator": inspection.health,
                "if the companion dies": inspection.without_companion,
                "takeover": inspection.sticks,
            }
        )


def _trial_run() -> tuple[Planner, Request]:
    planner = Planner(Grid(np.zeros((8, 8), np.int8), 1.0))
    return planner, Request(PathJob((0.5, 0.5), (7.5, 0.5)), time.monotonic() + _PATIENCE)


def _check_planner() -> str:
    """It also compiles all that a drone needs, so that its first start is as quick as any."""
    for compile_kernels in (warm_up, effort.warm_up, sensed_layer.warm_up, assignment.warm_up):
        compile_kernels()
    warm_up_trajectories()
    planner, request = _trial_run()
    return (
        f"finds a {planner.plan(*request.job.ends).length:g} m trial path, at version {__version__}"
    )


def _check_map(file: str, settings: PlannerSettings) -> str:
    grid = load_map(file)
    if isinstance(grid, Site):
        warm_up_sites()
    free = float(np.mean(Planner(grid, settings).coarse_costs() != BLOCKED))
    if not free:
        raise InvalidMap(f"{file}: no cell is free; check negate, robot_radius and allow_unknown")
    return f"{grid}, of which {free:.0%} can be flown"


def _check_certificates(folder: str) -> str:
    credentials = Credentials.read(folder, None)
    assert credentials
    member = credentials.member
    if member.role == "server" and member not in Roster.read(credentials.folder).members:
        raise InvalidSetting(f"{folder}: this server is not on its own roster")
    return f"valid, for the {member.role} {member.name}{_warning(credentials.expires.date())}"


def _warning(expires: datetime.date) -> str:
    days = (expires - datetime.datetime.now(datetime.timezone.utc).date()).days
    return f"; WARNING: its certificate expires on {expires}" * (days < _WARNING_DAYS)


def _check_server(text: str, tier: Tier, certs: str) -> str:
    credentials = Credentials.read(certs, "drone")
    address = parse_server(text, tier, certified=bool(credentials))[1]
    sessions.dial(address, credentials).close()
    settings = msgspec.structs.replace(LinkSettings(certs=certs), **{tier: (text,)})
    with contextlib.closing(measured_pool(settings)) as pool:
        if not pool.wait_until_synced(_PATIENCE):
            raise ServerUnreachable("; ".join(s.problem for s in pool.statuses() if s.problem))
        for status in pool.statuses():
            pool.backend(status.name).submit(*_trial_run(), Cancellation()).result()
        text = "; ".join(
            f"{status.name} plans, with {status.cores} cores, {status.rtt_ms:.1f} ms away"
            for status in pool.statuses()
        )
    servers = statuses_at(address, credentials)
    versions = ", ".join(sorted({each.version for each in servers}))
    dates = [each.certificate_expires for each in servers if each.certificate_expires]
    warning = _warning(datetime.date.fromisoformat(min(dates))) if dates else ""
    return f"{text}; version {versions}{warning}"
