from __future__ import annotations

import argparse

from rich.console import Console
from rich.progress import track

from cloud_bridge.settings import LinkSettings
from grid_planner import InvalidSetting, PlannerSettings, load_map, warm_up
from map_monitor import depth
from offload_core.codes import ServerUnreachable
from offload_planner import stored
from offload_planner.assembly import Assembly
from offload_planner.policies import classifiers
from offload_planner.settings import DecisionSettings
from offload_tools.emulation import generated
from offload_tools.flags import add_settings, between, read_settings
from offload_tools.papers import labelling

_SYNC_SECONDS = 120.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("map", metavar="MAP", help="A map like those that the drone flies in")
    parser.add_argument(
        "--requests", type=between(20, 10_000), default=200, help="Default %(default)s"
    )
    parser.add_argument("--seed", type=between(0, 2**32), default=0)
    parser.add_argument("--fresh", action="store_true", help="Drop the rows of earlier runs")
    add_settings(parser, LinkSettings(), only=("cloud", "edge", "certs"))
    add_settings(parser, DecisionSettings(), only=("state_dir",))
    add_settings(parser, PlannerSettings())


def run(arguments: argparse.Namespace) -> None:
    """Time requests on the drone and a server, then fit and save the paper's models."""
    deciding = read_settings(arguments, DecisionSettings(policy="local"))
    samples = _gather(arguments, deciding)
    folder = deciding.state_folder()
    model = stored.load(folder / depth.FILE_NAME, depth.DepthModel) or depth.DepthModel()
    model = model.refitted([s.occupancy for s in samples], [s.length / s.straight for s in samples])
    earlier = (
        None
        if arguments.fresh
        else stored.load(folder / classifiers.FILE_NAME, classifiers.Training)
    )
    rows = [*(earlier.rows if earlier else ()), *labelling.rows_of(samples, model)]
    stored.write(folder / depth.FILE_NAME, model)
    stored.write(folder / classifiers.FILE_NAME, classifiers.train(rows))

    print(f"Depth = straight line × ({model.intercept:.4f} + {model.slope:.4f} × occupancy)")
    print(f"The server was quicker in {sum(row[2] for row in rows)} of {len(rows)} rows")
    for name in ("knn", "logistic"):
        confusion = labelling.cross_validate(name, rows)
        print(f"\n{name}: {labelling.accuracy(confusion):.1%} right, by cross-validation")
        print(f"{'':16}{'chose local':>14}{'chose server':>14}")
        for side, counts in zip(("local", "server"), confusion, strict=True):
            print(f"{side + ' quicker':16}{counts[0]:14}{counts[1]:14}")
    print(f"\nSaved in {folder}")


def _gather(arguments: argparse.Namespace, deciding: DecisionSettings) -> list[labelling.Sample]:
    link = read_settings(arguments, LinkSettings())
    planning = read_settings(arguments, PlannerSettings())
    if not (link.cloud or link.edge):
        raise InvalidSetting(
            "give the server to compare with: --cloud HOST:PORT or --edge HOST:PORT"
        )
    grid = load_map(arguments.map)
    with Assembly(planning, link, deciding).with_map(grid) as system:
        warm_up()
        requests = generated.mixed_requests(
            system.maps.current().planner, arguments.requests, arguments.seed
        )
        system.pool.wait_until_synced(5.0)
        problems = "; ".join(status.problem for status in system.pool.statuses() if status.problem)
        if problems or not system.pool.wait_until_synced(_SYNC_SECONDS):
            raise ServerUnreachable(problems or "the map did not reach the server in time")
        progress = track(requests, "Planning on both sides", console=Console(stderr=True))
        return [labelling.sample(system, *ends) for ends in progress]
