from __future__ import annotations

import argparse
import importlib
import logging
import sys
import warnings
from pathlib import Path

from grid_planner import PlanningError
from offload_tools.flags import between


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("paper", choices=("offloading", "phypo"))
    parser.add_argument("--out", metavar="DIR", type=Path, default=Path("offload-results"))
    parser.add_argument("--seed", type=between(0, 2**32), default=0)
    parser.add_argument("--quick", action="store_true", help="Fewer samples, for a first look")


def run(arguments: argparse.Namespace) -> None:
    """Run a paper's experiments, and save the results."""
    arguments.out.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "flaml.automl")  # only its tuner is used
    try:
        paper = importlib.import_module(f"offload_tools.papers.{arguments.paper}")
    except ModuleNotFoundError as error:
        raise PlanningError(f"{error.name} is missing: run `pip install '.[reproduce]'`") from None
    logging.disable(logging.WARNING)
    results = paper.run(
        arguments.seed, arguments.quick, lambda step: print(f"{step}…", file=sys.stderr)
    )
    stem = arguments.out / arguments.paper
    print(results.save(stem))
    print(f"Wrote {stem}.md and {stem}.png")
