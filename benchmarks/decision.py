"""Every policy against an oracle, live, through real nodes and sockets.

Each policy has a drone and a link of its own, to one server with its default settings. A trace
moves on one second for each request, and holds while the drones take it one at a time, in a
random order. The oracle takes the quicker of `local` and `cloud`, so its two times are measured
apart. `adaptive` has learned nothing when each condition begins, and every request is scored.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloud_bridge.settings import LinkSettings
from common import Report, parser
from grid_planner import Grid, PlannerSettings, load_map
from map_monitor.depth import DepthModel
from offload_planner import stored
from offload_planner.assembly import Assembly
from offload_planner.policies import classifiers
from offload_planner.settings import DecisionSettings
from offload_tools.emulation import generated
from offload_tools.emulation.emulated_link import Conditions, EmulatedLink
from offload_tools.emulation.rig import Rig, RiggedDrone
from offload_tools.emulation.traces import Trace
from offload_tools.papers import labelling

POLICIES = ("local", "cloud", "knn", "logistic", "race", "adaptive")
NEEDED = ("local", "cloud", "adaptive")
STEADY, QUICK = Conditions(5, 0, 100), Conditions(1, 0, 1000)
Link = Callable[[float], Conditions]


class Sample(NamedTuple):
    seconds: dict[str, float]
    decisions: dict[str, Any]

    @property
    def oracle(self) -> float:
        return min(self.seconds["local"], self.seconds["cloud"])

    @property
    def offloading_pays(self) -> bool:
        return (
            self.seconds["cloud"] < self.seconds["local"]
            and self.decisions["cloud"].outcome.planned_by == "cloud"
        )

    @property
    def is_clear(self) -> bool:
        return max(self.seconds["local"], self.seconds["cloud"]) > 1.1 * self.oracle

    def picked_right(self, policy: str) -> bool:
        return (self.decisions[policy].choice.preferred != "local") == self.offloading_pays


def train(
    rig: Rig, grids: list[Grid], links: dict[str, Link], slowdowns: list[float], folder: Path
) -> None:
    """The paper's models, for each speed of drone, on every link but on other maps."""
    samples = []
    for grid, link in itertools.product(grids, links.values()):
        rig.link.set(link(400))
        servers = LinkSettings(cloud=(rig.link.address,))
        deciding = DecisionSettings("local", state_dir=str(folder))
        with contextlib.closing(
            Assembly(PlannerSettings(), servers, deciding).with_map(grid)
        ) as system:
            system.pool.wait_until_synced(60)
            requests = generated.mixed_requests(system.maps.current().planner, 20, len(samples))
            samples += [labelling.sample(system, *ends) for ends in requests]
    for slowdown in slowdowns:
        slowed = [s._replace(local_seconds=slowdown * s.local_seconds) for s in samples]
        training = classifiers.train(labelling.rows_of(slowed, DepthModel()))
        stored.write(folder / str(slowdown) / classifiers.FILE_NAME, training)


class DronePerPolicy(contextlib.ExitStack):
    def __init__(self, rig: Rig, slowdown: float, trained: Path, policies: Any) -> None:
        super().__init__()
        self.links, self.drones, self.last = [], {}, {}
        for policy in policies:
            folder = str(trained / str(slowdown)) if policy in ("knn", "logistic") else ""
            deciding = DecisionSettings(policy, state_dir=folder, log_size=0 if folder else 64)
            link = self.enter_context(contextlib.closing(EmulatedLink(rig.server.port, QUICK)))
            self.links.append(link)
            drone = self.enter_context(RiggedDrone(link, slowdown, PlannerSettings(), deciding))
            drone.assembly.executor.observers.append(lambda d, p=policy: self.last.update({p: d}))
            self.drones[policy] = drone

    def set_links(self, conditions: Conditions) -> None:
        for link in self.links:
            link.set(conditions)

    def show(self, grid: Grid) -> Any:
        self.set_links(QUICK)
        planner = [drone.show(grid) for drone in self.drones.values()][-1]
        # First searches page their memory in. No policy learns from these.
        requests = generated.random_requests(planner, 3, near=grid.resolution * grid.width / 2)
        for drone in self.drones.values():
            for array in drone.assembly.maps.current().planner.buffers():
                array += array.dtype.type(0)
            slowdown, drone.cpu.factor = drone.cpu.factor, 1
            for ends in requests:
                drone.client.timed(*ends, "local/plan_path")
            drone.client.timed(*ends, "cloud/plan_path")
            drone.cpu.factor = slowdown
        return planner

    def ask(self, ends: Any) -> Sample:
        seconds = {}
        for policy in random.sample(list(self.drones), len(self.drones)):
            self.last.pop(policy, None)
            result, seconds[policy] = self.drones[policy].client.timed(*ends)
            assert result.error_code == 0, result.error_msg
            while policy not in self.last:
                time.sleep(0.001)
        return Sample(seconds, dict(self.last))


def fly(
    drones: DronePerPolicy, grids: list[Grid], link: Link, count: int, seed: int
) -> Iterator[Sample]:
    clock = itertools.count()
    for grid in grids:
        requests = generated.mixed_requests(drones.show(grid), count // len(grids), seed)
        drones.set_links(link(next(clock)))
        time.sleep(1)  # the map went over a quick link, which the monitors must first forget
        for ends in requests:
            drones.set_links(link(next(clock)))
            yield drones.ask(ends)


def mean_ms(samples: list[Sample], policy: str = "") -> float:
    return 1e3 * statistics.fmean(s.seconds[policy] if policy else s.oracle for s in samples)


def condition_row(name: str, samples: list[Sample]) -> list[object]:
    pays = np.mean([s.offloading_pays for s in samples])
    ours = mean_ms(samples, "adaptive")
    return [
        name,
        f"{pays:.0%}",
        mean_ms(samples),
        *(mean_ms(samples, p) for p in POLICIES if p in samples[0].seconds),
        f"{ours / mean_ms(samples) - 1:+.1%}",
        f"{mean_ms(samples, 'local') / ours:.2f}×",
    ]


def policy_row(policy: str, samples: list[Sample]) -> list[object]:
    def share(flags: Any) -> str:
        return f"{statistics.fmean(flags):.1%}"

    picks = [
        share(s.picked_right(policy) for s in some)
        for some in ([s for s in samples if s.is_clear], samples)
    ]
    return [
        policy,
        f"{mean_ms(samples, policy) / mean_ms(samples) - 1:+.1%}",
        1e3 * float(np.percentile([s.seconds[policy] for s in samples], 99)),
        *(["n/a"] * 2 if policy == "race" else picks),
        share(len(s.decisions[policy].attempts) > 1 for s in samples),
        1e3 * statistics.median(s.decisions[policy].decision_seconds for s in samples),
    ]


def recovery(rig: Rig, grid: Grid, folder: Path, seed: int) -> Iterator[list[object]]:
    near = Conditions(20)
    far = Conditions(400)
    changes = [
        ("", 1, near),
        ("CPU 1× to 8×", 8, near),
        ("RTT 20 to 400 ms", 8, far),
        ("RTT back", 8, near),
        ("CPU back", 1, near),
    ]
    with DronePerPolicy(rig, 1, folder, NEEDED) as drones:
        planner = drones.show(grid)
        for name, slowdown, conditions in changes:
            drones.set_links(conditions)
            for drone in drones.drones.values():
                drone.cpu.factor = slowdown
            requests = generated.random_requests(planner, 20, seed, near=40, far=70)
            samples = [drones.ask(ends) for ends in requests]
            wrong = [
                n for n, s in enumerate(samples, 1) if s.is_clear and not s.picked_right("adaptive")
            ]
            if name:
                yield [name, ", ".join(map(str, wrong)) or "none"]


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--requests", type=int, default=60, help="In each condition")
    flags.add_argument("--slowdowns", type=float, nargs="+", default=[1.0, 4.0, 8.0])
    flags.add_argument("--links", nargs="+", help="By default steady and every trace")
    flags.add_argument(
        "--voxels", action="store_true", help="The two OctoMaps instead, one at a time"
    )
    flags.add_argument("--quick", action="store_true", help="Only the oracle and `adaptive`")
    flags.add_argument("--seed", type=int, default=9, help="The policy was tuned on seed 0")
    arguments = flags.parse_args()
    logging.disable(logging.WARNING)
    report = Report(arguments.out, "decision" + "-voxels" * arguments.voxels)
    seed, policies = arguments.seed, NEEDED if arguments.quick else POLICIES
    links: dict[str, Link] = {"steady": lambda _: STEADY}
    links |= {file.stem: Trace(file).at for file in sorted(arguments.data.glob("links/*.csv"))}

    def real(name: str) -> Grid:
        return load_map(next(arguments.data.glob(f"rosmaps/{name}/*.yaml")))

    if arguments.voxels:
        trees = {
            f"{file.name}, ": [load_map(file)] for file in sorted(arguments.data.glob("voxel/*.bt"))
        }
        maps = trees
        taught_on = [generated.voxel_city(200, 1000)]
    else:
        maps = {"": [real("f1tenth_levine"), generated.city(2000, seed)]}
        taught_on = [real("nav2_warehouse"), generated.city(2000, 1000)]
    results: dict[str, list[Sample]] = {}
    with Rig(QUICK) as rig, tempfile.TemporaryDirectory() as name:
        if not arguments.quick:
            train(rig, taught_on, links, arguments.slowdowns, Path(name))
        for title, slowdown, link in itertools.product(
            maps, arguments.slowdowns, arguments.links or links
        ):
            with DronePerPolicy(rig, slowdown, Path(name), policies) as drones:
                samples = list(
                    fly(drones, maps[title], links[link], arguments.requests, seed + len(results))
                )
            results[f"{title}{link}, {slowdown:g}×"] = samples
            print(title, link, slowdown, flush=True)

        samples = [sample for each in results.values() for sample in each]
        heads = "Link, drone", "Server quicker", "Oracle, ms", *policies, "Over oracle", "Gain"
        report.table(heads, (condition_row(*item) for item in (results | {"All": samples}).items()))
        scores = "Over oracle", "p99, ms", "Right where clear", "Right", "Duplicated"
        heads = "Policy", *scores, "Decides in, ms"
        report.table(heads, (policy_row(policy, samples) for policy in policies))
        if not arguments.voxels:
            changes = recovery(rig, maps[""][1], Path(name), seed)
            report.table(("Change", "Wrong picks among the next 20 requests"), changes)


if __name__ == "__main__":
    main()
