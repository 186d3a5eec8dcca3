from __future__ import annotations

import argparse
from pathlib import Path

from offload_core.codes import InvalidRequest
from offload_planner.decision_log import FILE_NAME
from offload_planner.settings import DecisionSettings
from offload_tools.flags import add_settings, read_settings
from offload_tools.reports.logged import LogContents, write_csv
from offload_tools.reports.report import page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("log", metavar="LOG", nargs="?", type=Path, help="By default, this drone's")
    parser.add_argument("--out", metavar="FILE", type=Path, default=Path("offload-report.html"))
    parser.add_argument("--csv", metavar="FILE", type=Path, help="Also export one row a request")
    add_settings(parser, DecisionSettings(), only=("state_dir",))


def run(arguments: argparse.Namespace) -> None:
    """Write a decision log as a page or as CSV."""
    source = arguments.log or read_settings(arguments, DecisionSettings()).state_folder()
    source = source / FILE_NAME if source.is_dir() or not arguments.log else source
    log = LogContents.read(source)
    if any(
        file and file.exists() and file.samefile(source) for file in (arguments.out, arguments.csv)
    ):
        raise InvalidRequest(f"{source} is the log itself, and is not written over")
    arguments.out.write_text(page(log), encoding="utf-8")
    print(f"Wrote {arguments.out}, of {len(log.decisions)} requests")
    if arguments.csv:
        write_csv(source, arguments.csv)
        print(f"Wrote {arguments.csv}")
