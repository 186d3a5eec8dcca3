"""Timing, and writing results as Markdown."""

from __future__ import annotations

import argparse
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "test"))  # some benchmarks fly the tests' simulated drones


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    data = ROOT.parent / "shared" / "data"
    made.add_argument("--data", type=Path, default=data, help="The folder of public data")
    made.add_argument("--out", type=Path, default=ROOT / "offload-benchmarks")
    return made


def seconds_of(job: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - began


def median_ms(job: Callable[[], object], repeats: int) -> float:
    return 1e3 * statistics.median(seconds_of(job) for _ in range(repeats))


def status_of(pid: int | str, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])


def figure(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class Report:
    """Prints each table as it is ready, and keeps them all in one file."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = folder / f"{name}.md"
        cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        machine = f"{cpu[1] if cpu else platform.machine()}, {os.cpu_count()} cores"
        self._file.write_text(f"{machine}, Python {platform.python_version()}\n")

    def table(self, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self._line("")
        self._line("| " + " | ".join(heads) + " |")
        self._line("|" + "---|" * len(heads))
        for row in rows:
            self._line("| " + " | ".join(map(figure, row)) + " |")

    def _line(self, text: str) -> None:
        print(text, flush=True)
        with self._file.open("a") as stream:
            print(text, file=stream)
