"""Times `Planner.plan` beside other planners, on the same requests, and checks that costs agree."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from common import Report, median_ms, parser, seconds_of
from grid_planner import Grid, NoPath, Planner, PlanningError, load_map, warm_up
from offload_tools.emulation import generated
from peers import EASIER, EXACT, cost_of, peers_for, weights_of

SCENARIOS = 30
ROS_MAPS = (
    "nav2_warehouse",
    "willow_garage",
    "nav2_100by100_20",
    "nav2_depot",
    "mit_stata_basement",
    "f1tenth_vegas",
    "ipa_izs_carpark",
)
OURS, PREPARED = "ours", "prepared"
COLUMNS = (*EXACT, *EASIER, OURS, PREPARED)


class Case(NamedTuple):
    group: str
    name: str
    planner: Planner
    requests: list[Any]


def cases(data: Path, seed: int, largest: int) -> Iterator[Case]:
    for file in sorted(data.glob("movingai/*/*.map")):
        rows = np.loadtxt(f"{file}.scen", skiprows=1, usecols=range(4, 8)) + 0.5
        rows = rows[np.linspace(seed, len(rows) - 1 - seed, SCENARIOS).astype(int)]
        planner = Planner(load_map(file), robot_radius=0, inflation_radius=0)
        yield Case(
            f"Moving AI {file.parent.name}", file.stem, planner, rows.reshape(-1, 2, 2).tolist()
        )
    for name in ROS_MAPS:
        for file in data.glob(f"rosmaps/{name}/*.yaml"):
            planner = Planner(load_map(file))
            yield Case("ROS maps", name, planner, generated.random_requests(planner, 12, seed))
    for make in (generated.city, generated.countryside):
        for side in (side for side in (500, 1000, 2000, 4000) if side <= largest):
            planner = Planner(make(side, seed))
            requests = generated.random_requests(planner, 4 if side > 2000 else 12, seed)
            yield Case("Generated", f"{make.__name__} {side}²", planner, requests)


def timed(solve: Callable[..., Any], requests: list[Any]) -> tuple[float, list[Any]]:
    """Mean milliseconds: the best of three passes, or of as many as fit in a quarter second."""
    passes: list[float] = []
    while len(passes) < 3 and sum(passes) < 0.25:
        began = time.perf_counter()
        answers = [solve(*request) for request in requests]
        passes.append(time.perf_counter() - began)
    return 1e3 * min(passes) / len(requests), answers


def measure(case: Case) -> dict[str, float]:
    planner = case.planner
    weights = weights_of(case.planner)
    times = {}
    timed(planner.plan, case.requests)  # the peers, too, get their memory before they are timed
    times[OURS], routes = timed(planner.plan, case.requests)
    costs = [route.cost / planner.grid.resolution for route in routes]
    cells = [
        [tuple(map(int, planner.grid.to_cells(*end))) for end in ends] for ends in case.requests
    ]
    for name, peer in peers_for(weights).items():
        times[name], answers = timed(peer.solve, cells)
        for ours, answer in zip(costs, answers if peer.cells else (), strict=False):
            # w9 charges the cell entered, not the mean of two, so it differs on graded maps.
            theirs = cost_of(peer.cells(answer), weights)
            slack = 1e-6 if case.group.startswith("Moving") else 0.01
            assert ours * (1 - 1e-6) <= theirs <= ours * (1 + slack), (
                case.name,
                name,
                ours,
                theirs,
            )
    planner.prepare()
    times[PREPARED], again = timed(planner.plan, case.requests)
    assert np.allclose([r.cost for r in again], [r.cost for r in routes], rtol=1e-6), case.name
    times["peer"] = min(times.get(name, math.inf) for name in EXACT)
    return times


def row(name: str, results: list[dict[str, float]]) -> list[object]:
    def mean(column: str) -> Any:
        known = [times[column] for times in results if column in times]
        return statistics.geometric_mean(known) if known else "n/a"

    gains = (f"{mean('peer') / mean(column):.1f}×" for column in (OURS, PREPARED))
    return [name, *map(mean, COLUMNS), *gains]


def chart(groups: dict[str, list[dict[str, float]]], file: Path) -> None:
    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.subplots()
    labels = {"peer": "fastest exact peer", OURS: "grid_planner", PREPARED: "after prepare()"}
    for column, label in labels.items():
        times = [statistics.geometric_mean(t[column] for t in each) for each in groups.values()]
        axes.plot(times, list(groups), "o", label=label)
    axes.set(xscale="log", xlabel="milliseconds a request")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(file, dpi=90)


def other_work(seed: int) -> Iterator[tuple[str, str]]:
    grids = {side: generated.countryside(side, seed) for side in (1000, 2000, 4000)}
    for side, grid in grids.items():
        yield f"`Planner(grid)`, {side}²", f"{median_ms(lambda grid=grid: Planner(grid), 5):.0f} ms"

    large = Planner(grids[4000])
    rng = np.random.default_rng(seed)
    short = generated.random_requests(large, 1, seed, near=0.1, far=8)[0]
    changes = []
    for _ in range(200):
        patch = rng.choice([0, 30, 100], (64, 64), p=[0.5, 0.49, 0.01])
        at = rng.integers(0, 3900, 2)
        began = time.perf_counter()
        large = large.updated(patch, at)
        with contextlib.suppress(PlanningError):  # a patch may land on it
            large.plan(short[0], short[0])
        changes.append(1e3 * (time.perf_counter() - began))
    yield (
        "A 64×64 change to 4000², and a first request",
        f"median {np.median(changes):.1f} ms, worst {max(changes):.1f}",
    )

    for kind, cells in (
        ("graded", grids[4000].updated([[0]], at=(0, 0)).cells),
        ("empty", np.zeros((4000, 4000), np.int8)),
    ):
        small, whole = (
            Planner(Grid(part, 0.05), inflation_radius=0.4) for part in (cells[:200, :200], cells)
        )
        requests = generated.random_requests(small, 50, seed, near=3.9, far=4.1)
        times = [timed(planner.plan, requests)[0] for planner in (small, whole)]
        yield f"A 4 m request, {kind} ground", "{:.3f} ms on 200², {:.3f} on 4000²".format(*times)

    split = Planner(grids[4000]).updated(np.full((4000, 1), 100), at=(2000, 0))
    ends = next(
        r for r in generated.random_requests(large, 20, seed) if r[0][0] < 190 and r[1][0] > 210
    )

    def unreachable() -> None:
        with contextlib.suppress(NoPath):
            split.plan(*ends)

    yield "An unreachable goal on 4000², once searched", f"{median_ms(unreachable, 21):.2f} ms"

    cells = grids[2000].cells
    requests = generated.random_requests(Planner(grids[2000]), 3, seed, near=200)
    tracemalloc.start()
    planner = Planner(Grid(cells, 0.1))
    timed(planner.plan, requests)
    yield (
        "Memory on 2000², with the grid",
        f"{tracemalloc.get_traced_memory()[1] / cells.size:.1f} bytes a cell",
    )
    seconds = seconds_of(planner.prepare)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield "`prepare()` on 2000²", f"{seconds:.1f} s, {peak / cells.size:.0f} bytes a cell in all"

    huge = Planner(generated.city(8000, seed))
    requests = generated.random_requests(huge, 10, seed, near=400)
    plain = timed(huge.plan, requests)[0]
    seconds = seconds_of(lambda: huge.prepare(memory=4 << 30))
    yield (
        "`prepare()` on an 8000² city, within 4 GB",
        f"{seconds:.0f} s for {huge.tables.width} landmarks; long searches go from {plain:.0f} ms "
        f"to {timed(huge.plan, requests)[0]:.0f}",
    )


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--seed", type=int, default=7, help="The search was tuned on seed 0")
    flags.add_argument("--largest", type=int, default=4000, help="Side of a generated map")
    arguments = flags.parse_args()
    report = Report(arguments.out, "search")
    warm_up()
    report.table(("Work", "Measured"), other_work(arguments.seed))

    groups: dict[str, list[dict[str, float]]] = {}
    totals: dict[str, list[dict[str, float]]] = {}
    for case in cases(arguments.data, arguments.seed, arguments.largest):
        times = measure(case)
        uniform = case.group.startswith("Moving")
        groups.setdefault(case.group if uniform else case.name, []).append(times)
        totals.setdefault("All Moving AI" if uniform else "All costmaps", []).append(times)
        if case.planner.grid.size >= 2000**2:
            totals.setdefault("Costmaps of 2000² and more", []).append(times)
        print(*row(case.name, [times])[:: len(COLUMNS) + 1], flush=True)
    heads = ("Maps", *(f"{c} (easier)" if c in EASIER else c for c in COLUMNS), "Gain", "Prepared")
    report.table(heads, (row(name, results) for name, results in (groups | totals).items()))
    chart(groups, arguments.out / "search.png")


if __name__ == "__main__":
    main()
