"""PHyPO's experiments, on our rebuilding of its model."""

from __future__ import annotations

import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from flaml import tune
from imblearn.ensemble import RUSBoostClassifier
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from grid_planner.compiled import Array
from offload_planner.missions.assignment import cost_of
from offload_planner.missions.boosted import Boosted, adaboost
from offload_tools.papers import phypo_model as model
from offload_tools.papers.results import Results

_TIERS = ("all local", "all edge", "all cloud")
_DEADLINES = np.geomspace(50, 5000, 12)


def run(seed: int, quick: bool, announce: Callable[[str], object]) -> Results:
    """Run the paper's experiments, and set our figures beside its own."""
    results = Results("PHyPO: the paper and this project")
    count = 1500 if quick else 20_000
    results.say(
        "Our copy of the paper lacks its equations and constants, so the model is rebuilt and this "
        f"is not the paper's data. {count:,} tasks train, and {count // 4:,} are held out."
    )
    announce("Exhaustive search")
    training, held_out = model.dataset(count, seed), model.dataset(count // 4, seed + 1)
    _costs(results, held_out)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a rival that has not converged shows in its accuracy
        _models(results, training, held_out, 2 if quick else 8, announce)
    return results


def _costs(results: Results, data: model.Dataset) -> None:
    sizes, urgent = np.array([task[:2] for task in data.tasks]).T
    seconds, joules = (sizes[:, None] * np.vstack([unit[i] for unit in data.units]) for i in (0, 1))
    seconds += [unit.delay for unit in data.units]
    alone = model.A_SECOND * seconds + model.A_JOULE * joules
    timed = [
        cost_of(
            unit._replace(
                seconds=parts[:, None] * unit.seconds,
                joules=np.zeros((len(parts), 3)),
                a_second=1.0,
            ),
            places,
        )
        + model.CUT_SECONDS * (len(parts) - 1)
        for unit, parts, places in zip(data.units, data.sizes, data.places, strict=True)
    ]
    results.table("Priority", "Mean cost: PHyPO", *_TIERS)
    for flag, name in ((0, "Not urgent"), (1, "Urgent")):
        columns = dict(zip(("PHyPO", *_TIERS), (data.costs, *alone.T), strict=True))
        results.row(name, *(f"{costs[urgent == flag].mean():.3f}" for costs in columns.values()))
        present = np.unique(sizes[urgent == flag])
        series = {
            k: [c[(urgent == flag) & (sizes == s)].mean() for s in present]
            for k, c in columns.items()
        }
        results.chart(
            present.tolist(), series, title=name, xlabel="task (MB)", ylabel="cost", yscale="log"
        )
    results.say(
        "The all-edge and all-cloud costs ignore the limits on edge cores and on urgent tasks."
    )

    pieces, places = np.concatenate(data.sizes), np.concatenate(data.places)
    shares = np.bincount(places, pieces, 3) / pieces.sum()
    results.say(
        "Of the data, {:.0%} stays local, {:.0%} goes to the edge and {:.0%} to the cloud.".format(
            *shares
        )
    )

    # For deadlines the limits do hold: a task that may not go somewhere is not completed there.
    allowed = np.array(
        [[True, t.size <= t.cores * model.EDGE_MB_A_CORE, not t.urgent] for t in data.tasks]
    )
    latencies = dict(
        zip(
            ("PHyPO", *_TIERS),
            (np.array(timed), *np.where(allowed, seconds, np.inf).T),
            strict=True,
        )
    )
    rates = {
        name: [100 * np.mean(each <= limit) for limit in _DEADLINES]
        for name, each in latencies.items()
    }
    results.chart(
        _DEADLINES.tolist(), rates, xlabel="deadline (s)", ylabel="completed (%)", xscale="log"
    )
    results.table("Deadline", "Completed: PHyPO", *_TIERS)
    for index in (4, 7, 9):
        results.row(
            f"{_DEADLINES[index]:.0f} s", *(f"{rate[index]:.0f}%" for rate in rates.values())
        )


def _tuned(inputs: Array, labels: Array, trials: int) -> Any:
    """AdaBoost, with FLAML choosing its settings on a part of the training rows."""
    cut = len(inputs) // 3

    def score(config: dict[str, Any]) -> dict[str, float]:
        fitted = adaboost(**config).fit(inputs[:cut], labels[:cut])
        return {"accuracy": fitted.score(inputs[-cut:], labels[-cut:])}

    space = {
        "depth": tune.randint(3, 13),
        "trees": tune.lograndint(10, 120),
        "rate": tune.loguniform(0.2, 1.5),
    }
    first = [{"depth": 7, "trees": 40, "rate": 1.0}]
    found = tune.run(
        score,
        space,
        metric="accuracy",
        mode="max",
        num_samples=trials,
        points_to_evaluate=first,
        search_alg="CFO",
        verbose=0,
    )
    return adaboost(**found.best_config)


def _rivals() -> dict[str, Any]:
    def scaled(classifier: Any) -> Any:
        return make_pipeline(QuantileTransformer(n_quantiles=200, random_state=0), classifier)

    subspace = BaggingClassifier(
        KNeighborsClassifier(1), 15, max_features=0.6, bootstrap=False, random_state=0
    )
    return {
        "Tree": DecisionTreeClassifier(random_state=0),
        "KNN": scaled(KNeighborsClassifier()),
        "Neural network": scaled(
            MLPClassifier((64, 32), max_iter=60, learning_rate_init=0.005, random_state=0)
        ),
        "SVM": scaled(SVC(C=30)),
        "Bagging": BaggingClassifier(n_estimators=30, random_state=0),
        "RUSBoost": RUSBoostClassifier(
            DecisionTreeClassifier(max_depth=7),
            sampling_strategy="majority",
            n_estimators=30,
            random_state=0,
        ),
        "Subspace KNN": scaled(subspace),
    }


def _median_ms(predict: Callable[[Any], object], rows: Any) -> float:
    times = []
    for row in rows[:15]:
        began = time.perf_counter()
        predict(row)
        times.append(time.perf_counter() - began)
    return 1e3 * statistics.median(times)


def _models(
    results: Results,
    training: model.Dataset,
    test: model.Dataset,
    trials: int,
    announce: Callable[[str], object],
) -> None:
    ds1, test1 = (
        np.array([model.features(task) for task in data.tasks]) for data in (training, test)
    )
    ds2 = np.column_stack([ds1, training.parts])
    announce("Tuning AdaBoost")
    pairs = {
        "AdaBoost": (_tuned(ds1, training.parts, trials), _tuned(ds2, training.policies, trials))
    }
    pairs |= {
        name: (amp, amo)
        for (name, amp), amo in zip(_rivals().items(), _rivals().values(), strict=True)
    }

    results.table(
        "Model", "AMP", "AMO", "Balanced", "Cost lost to wrong labels", "Both predict one task in"
    )
    results.row("The paper's AdaBoost", "96.1%", "94.3%", "", "", "")
    majority = (
        np.mean(labels == statistics.mode(known.tolist()))
        for labels, known in ((test.parts, training.parts), (test.policies, training.policies))
    )
    results.row("The commonest class", *(f"{share:.1%}" for share in majority), "", "", "")
    scores, times = [], []
    for name, (amp, amo) in pairs.items():
        announce(name)
        parts = amp.fit(ds1, training.parts).predict(test1)
        test2 = np.column_stack([test1, parts])  # AMO gets AMP's answer, not the true one
        policies = amo.fit(ds2, training.policies).predict(test2)
        scores.append(
            (100 * np.mean(parts == test.parts), 100 * np.mean(policies == test.policies))
        )
        times.append(
            _median_ms(amp.predict, test1[:, None]) + _median_ms(amo.predict, test2[:, None])
        )
        both = (test.parts, parts), (test.policies, policies)
        balanced = ", ".join(f"{balanced_accuracy_score(*each):.1%}" for each in both)
        figures = (
            *(f"{score:.1f}%" for score in scores[-1]),
            balanced,
            f"{_cost_lost(test, policies):.2%}",
        )
        results.row(name, *figures, f"{times[-1]:.2f} ms")
        if name == "AdaBoost":
            results.row(
                "The same, exported as arrays", *figures, f"{_exported_ms(amp, amo, test):.3f} ms"
            )
    direct = _median_ms(lambda task: model.cheapest(task, model.one_megabyte(task)), test.tasks)
    results.row(
        "Exhaustive search, compiled", "100%", "100%", "100%, 100%", "0%", f"{direct:.3f} ms"
    )
    results.bars(
        list(pairs),
        dict(zip(("AMP", "AMO"), np.transpose(scores), strict=True)),
        xlabel="accuracy (%)",
    )
    results.bars(list(pairs), {"scikit-learn": times}, xlabel="one task (ms)", xscale="log")


def _exported_ms(amp: Any, amo: Any, test: model.Dataset) -> float:
    first, second = Boosted.of(amp), Boosted.of(amo)

    def predict(task: model.Task) -> int:
        row = model.features(task)
        return second.predict([*row, first.predict(row)])

    return _median_ms(predict, test.tasks)


def _cost_lost(test: model.Dataset, policies: Array) -> float:
    """A policy that cannot be carried out falls back on the drone."""
    lost = 0.0
    for index in np.flatnonzero(policies != test.policies):
        task, unit = test.tasks[index], test.units[index]
        cost = model.cheapest(task, unit, model.places_of(policies[index]))[2]
        lost += (
            cost if cost < np.inf else model.cheapest(task, unit, (model.LOCAL,))[2]
        ) - test.costs[index]
    return float(lost / test.costs.sum())
