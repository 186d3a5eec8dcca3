"""The experiments of the paper on path planning offloading, through the product's own code."""

from __future__ import annotations

import contextlib
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from cloud_bridge.settings import LinkSettings
from grid_planner import Grid, Planner, PlannerSettings, warm_up
from map_monitor.depth import DepthModel
from map_monitor.occupancy import Occupancy
from offload_core.backend import Request
from offload_core.jobs import PathJob
from offload_planner import stored
from offload_planner.assembly import Assembly
from offload_planner.policies import classifiers, make_policy
from offload_planner.settings import DecisionSettings
from offload_tools.emulation.emulated_link import Conditions, EmulatedLink
from offload_tools.emulation.server_process import ServerProcess
from offload_tools.emulation.slowed import SlowedCpu
from offload_tools.papers import labelling
from offload_tools.papers.results import Results

# The paper's search: plain A* with the Euclidean heuristic, and a robot of no size.
PAPERS = PlannerSettings(robot_radius=0, inflation_radius=0, heuristic="euclidean", method="astar")
SLOWDOWN = 10.0
GOOD = Conditions(20, 0, 100)
LINKS = [
    Conditions(*c)
    for c in (
        (5, 0, 100),
        (30, 0, 60),
        (50, 0, 30),
        (90, 0, 40),
        (140, 0, 20),
        (200, 0, 30),
        (260, 0, 10),
    )
]
SCENARIOS = ("local", "cloud", "knn", "logistic")
Ends = tuple[tuple[float, float], tuple[float, float]]


def run(seed: int, quick: bool, announce: Callable[[str], object]) -> Results:
    """Run the paper's experiments, and set our figures beside its own."""
    warm_up()
    results = Results("Path planning offloading: the paper and this project")
    results.say(
        "The server and the link's packets are real. The link's delay, loss and rate are emulated, "
        f"and so is a drone {SLOWDOWN:g}× slower than the server. The paper's edge is our local."
    )
    results.table("Experiment", "Paper", "Ours", "Why they differ")
    with (
        contextlib.closing(ServerProcess("--no-prepare")) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        lab = _Lab(results, server.wait_until_ready(), Path(folder), seed, quick)
        for experiment in (
            lab.run_time,
            lab.path_length,
            lab.response,
            lab.classify,
            lab.timing,
            lab.scenarios,
        ):
            announce(experiment.__doc__ or "")
            experiment()
    return results


def _ms(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return 1e3 * (time.perf_counter() - began)


class _Lab:
    def __init__(
        self, results: Results, server: ServerProcess, folder: Path, seed: int, quick: bool
    ) -> None:
        self._results, self._server, self._folder = results, server, folder
        self._rng = np.random.default_rng(seed)
        self._quick = quick
        self._repeats = 2 if quick else 10
        self._rows: list[classifiers.Row] = []

    def _random_map(self, side: int, occupancy: float) -> tuple[Planner, Ends]:
        """As in the paper: scattered obstacles, and a path from corner to corner."""
        ends = (0.5, 0.5), (side - 0.5, side - 0.5)
        while True:
            cells = np.where(self._rng.random((side, side)) < occupancy / 100, 100, 0)
            cells[:2, :2] = cells[-2:, -2:] = 0
            if (planner := Planner(Grid(cells, 1.0), PAPERS)).connects(*ends):
                return planner, ends

    @contextlib.contextmanager
    def _drone(self, conditions: Conditions) -> Iterator[tuple[Assembly, EmulatedLink]]:
        with contextlib.closing(EmulatedLink(self._server.port, conditions)) as link:
            servers = LinkSettings(cloud=(link.address,))
            deciding = DecisionSettings("local", state_dir=str(self._folder))
            made = Assembly(PAPERS, servers, deciding, SlowedCpu(SLOWDOWN)).with_map(Grid([[0]]))
            with contextlib.closing(made) as system:
                system.pool.wait_until_synced(30)
                yield system, link

    def _show(self, system: Assembly, side: int, occupancy: float) -> Ends:
        planner, ends = self._random_map(side, occupancy)
        system.maps.set(planner.grid)
        system.pool.wait_until_synced(60)
        return ends

    def run_time(self) -> None:
        """Run time against depth"""
        points = []
        for side in np.geomspace(10, 1000, 14).round().astype(int):
            runs = []
            for planner, ends in (self._random_map(side, 25) for _ in range(self._repeats)):
                runs.append((planner.plan(*ends).length, _ms(partial(planner.plan, *ends))))
            points.append(np.median(runs, axis=0))
        depths, times = np.transpose(points)
        power = np.polyfit(np.log(depths[7:]), np.log(times[7:]), 1)[0]
        series = {"server": times, f"drone, {SLOWDOWN:g}× that": SLOWDOWN * times}
        self._results.chart(
            depths, series, xlabel="depth (cells)", ylabel="search (ms)", xscale="log", yscale="log"
        )
        self._results.row(
            "Run time against depth",
            "Rises steeply; the gap between the machines widens",
            f"Rises as depth^{power:.1f}: {times[0]:.2f} ms at {depths[0]:.0f} cells, "
            f"{times[-1]:.0f} ms at {depths[-1]:.0f}",
            "A grid bounds the search by its area, and ours is compiled",
        )

    def path_length(self) -> None:
        """Path length against occupancy"""
        rates = [float(rate) for rate in range(0, 35, 5)]
        stretches = []
        for rate in rates:
            maps = [self._random_map(100, rate) for _ in range(self._repeats)]
            stretches.append(
                statistics.median(p.plan(*ends).length / math.dist(*ends) for p, ends in maps)
            )
        model = DepthModel().refitted(rates, stretches)
        fit = statistics.correlation(rates, stretches) ** 2
        series = {
            "ours": stretches,
            "the paper's fit": [DepthModel().predict(1, rate) for rate in rates],
        }
        self._results.chart(rates, series, xlabel="occupancy (%)", ylabel="length ÷ straight line")
        self._results.row(
            "Path length against occupancy",
            "Slope 0.007, intercept 0.9893, R² 0.986",
            f"Slope {model.slope:.4f}, intercept {model.intercept:.4f}, R² {fit:.3f}",
            "Our paths never cut a corner, so each obstacle costs a longer detour",
        )

    def response(self) -> None:
        """Response time against RTT, loss and speed"""
        sweeps: Sequence[tuple[str, str, Sequence[float], str]] = (
            ("rtt_ms", "RTT (ms)", (5, 50, 125, 250), "A synced map takes exactly one round trip"),
            (
                "loss",
                "loss each way",
                (0, 0.05, 0.1, 0.2),
                "QUIC sends again after about a round trip",
            ),
            (
                "mbps",
                "Mbit/s",
                (1, 5, 25, 50),
                "Only here is a new map sent with each request, as in the paper",
            ),
        )
        for field, label, values, why in sweeps:
            times = []
            with self._drone(GOOD) as (system, link):
                system.dispatcher.policy = make_policy("cloud", system.predictor, self._folder)
                ends = self._show(system, 500, 25)
                for value in values:
                    link.set(GOOD._replace(**{field: value}))
                    runs = []
                    for _ in range(self._repeats * (3 if field == "loss" else 1) // 2):
                        if field == "mbps":
                            system.maps.set(self._random_map(500, 25)[0].grid)
                        runs.append(self._latency(system, ends))
                    times.append(statistics.fmean(runs))
            self._results.chart(values, {"ours": times}, xlabel=label, ylabel="response (ms)")
            ours = f"{times[0]:.0f} ms at {values[0]:g}, {times[-1]:.0f} ms at {values[-1]:g}"
            self._results.row(
                f"Response against {label}", "Falls" if field == "mbps" else "Rises", ours, why
            )

    def _break_even_side(self) -> float:
        """Of the map on which offloading just pays, over a middling link, on this machine."""
        planner, ends = self._random_map(500, 18)
        search_ms = min(_ms(partial(planner.plan, *ends)) for _ in range(3))
        rtt_ms = statistics.geometric_mean(link.rtt_ms for link in LINKS)
        return 500 * math.sqrt(rtt_ms / ((SLOWDOWN - 1) * search_ms))

    def classify(self) -> None:
        """The K sweep and logistic regression"""
        samples, middle = [], self._break_even_side()
        for conditions in LINKS:
            with self._drone(conditions) as (system, _):
                for side in np.geomspace(middle / 3, middle * 3, 6 if self._quick else 26):
                    ends = self._show(system, round(side), self._rng.uniform(5, 30))
                    samples.append(labelling.sample(system, *ends))
        self._rows = rows = labelling.rows_of(samples, DepthModel())
        stored.write(self._folder / classifiers.FILE_NAME, classifiers.train(rows))
        ks = range(1, 11)
        scores = [100 * labelling.accuracy(labelling.cross_validate("knn", rows, k)) for k in ks]
        knn, regression = (labelling.cross_validate(name, rows) for name in ("knn", "logistic"))
        logistic = 100 * labelling.accuracy(regression)
        series = {
            "KNN": scores,
            "logistic": [logistic] * len(ks),
            "the paper's logistic": [94] * len(ks),
        }
        self._results.chart(ks, series, xlabel="K", ylabel="cross-validated accuracy (%)")
        local = 100 * statistics.fmean(not row[2] for row in rows)
        why = (
            f"Our {len(rows)} rows are our own, on sides of {middle / 3:.0f} to {middle * 3:.0f}, "
            f"round where offloading begins to pay; the drone is quicker in {local:.0f}%"
        )
        balanced = [
            f"{labelling.balanced_accuracy(each):.0%} balanced" for each in (knn, regression)
        ]
        best = f"best {max(scores):.0f}% at K = {np.argmax(scores) + 1}"
        self._results.row(
            "KNN", "86% at K = 3", f"{scores[2]:.0f}% at K = 3 ({balanced[0]}); {best}", why
        )
        self._results.row(
            "Logistic regression", "94%", f"{logistic:.0f}% ({balanced[1]})", "Likewise"
        )

    def timing(self) -> None:
        """Learning time, and time to classification"""
        sizes = [50, 182, 1000, 5000]
        table = np.array(self._rows, float)
        learning = {}
        for name in ("knn", "logistic"):
            parts = [
                np.resize(table[self._rng.permutation(len(table))], (size, 3)) for size in sizes
            ]
            model = classifiers.pipeline(name)
            learning[name] = [
                min(_ms(partial(model.fit, p[:, :2], p[:, 2])) for _ in range(3)) for p in parts
            ]
        self._results.chart(sizes, learning, xlabel="rows", ylabel="learning (ms)")
        ours = "On 182 rows, KNN {:.1f} ms and logistic {:.1f} ms".format(
            *(t[1] for t in learning.values())
        )
        self._results.row("Learning time", "Logistic takes longer than KNN", ours, "")

        sides = [10, 50, 100, 200, 500]
        policy = classifiers.Classifier("logistic", self._folder)

        def classify(grid: Grid, counter: Occupancy) -> None:
            policy.offloads(DepthModel().predict(grid.width, counter.percent_of(grid)), 4.0)

        grids = [self._random_map(side, 25)[0].grid for side in sides]
        new = [
            min(_ms(partial(classify, grid, Occupancy(PAPERS))) for _ in range(5)) for grid in grids
        ]
        known = min(
            _ms(lambda: policy.offloads(DepthModel().predict(500, 25), 4.0)) for _ in range(5)
        )
        self._results.chart(
            sides, {"a new map": new}, xlabel="side (cells)", ylabel="to classify (ms)"
        )
        ours = f"{new[-1]:.2f} ms on a new 500² map, {known:.4f} ms on a known one"
        why = "Occupancy is counted once a map, with NumPy, and not for each request"
        self._results.row("Time to classification", "Up to 60 ms, rising with the map", ours, why)

    def scenarios(self) -> None:
        """The four scenarios"""
        sides = [10, 50, 100, 200, 300, 400, 500, 1000, 2000]
        times = np.zeros((len(SCENARIOS), len(sides)))
        repeats = max(self._repeats // 3, 1)
        with self._drone(GOOD) as (system, _):
            for column, side in [*enumerate(sides)] * repeats:
                ends = self._show(system, side, self._rng.uniform(5, 30))
                for row, name in enumerate(SCENARIOS):
                    system.dispatcher.policy = make_policy(name, system.predictor, self._folder)
                    times[row, column] += self._latency(system, ends) / repeats
        series = dict(zip(SCENARIOS, times, strict=True))
        self._results.chart(
            sides, series, xlabel="side (cells)", ylabel="response (ms)", xscale="log", yscale="log"
        )
        local, cloud, _, logistic = times
        pays = next(
            (
                f"from side {side}"
                for side, quicker in zip(sides, cloud < local, strict=True)
                if quicker
            ),
            "nowhere",
        )
        self._results.row(
            "The four scenarios",
            "Saves up to 93.74% on cloud alone, and 11.76% on edge alone",
            f"Logistic saves up to {max(1 - logistic / cloud):.0%} on cloud alone, and "
            f"{max(1 - logistic / local):.0%} on local alone; offloading pays {pays}",
            f"Our search is so quick that small maps never repay a {GOOD.rtt_ms} ms round trip; "
            "sides 1000 and 2000 are added",
        )

    @staticmethod
    def _latency(system: Assembly, ends: Ends) -> float:
        return _ms(lambda: system.dispatcher.run(Request(PathJob(*ends), time.monotonic() + 60)))
