"""Reads a decision log, and exports it as CSV."""

from __future__ import annotations

import contextlib
import csv
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from grid_planner import Grid
from grid_planner.compiled import Array
from offload_core.codes import InvalidRequest
from offload_planner.decision_log import VERSION

_MAX_PATHS = 150
_TEXTS = "policy", "choice", "planned_by", "error_msg", "server", "state", "reason"
# Each decision, with the attempt that won and the drone's own.
_JOINED = """
FROM decisions
LEFT JOIN attempts AS winner ON winner.decision = id AND winner.place = planned_by
LEFT JOIN attempts AS own ON own.decision = id AND own.place = 'local'
ORDER BY id
"""
_TIMES = "winner.predicted_time, winner.actual_time, own.predicted_time AS predicted_local_time"
_DECISIONS = f"""
SELECT time, policy, choice, planned_by, error_code, error_msg, total_time, {_TIMES} {_JOINED}
"""
_PATHS = f"""
SELECT planned_by, path FROM decisions WHERE planned_by != '' AND length(path) AND map IN (
    SELECT id FROM maps WHERE (width, height, x, y, yaw) = (?, ?, ?, ?, ?))
ORDER BY id DESC LIMIT {_MAX_PATHS}
"""


class LogContents(NamedTuple):
    """All that one decision log holds. Tables are structured arrays, with NaN for no value."""

    drone: str  # empty in a log of format 1, which also has no states and no counts of bytes
    decisions: Array
    links: Array
    states: Array
    newest_map: Grid | None
    paths: list[tuple[str, Array]]  # the last on that map, each with the backend that planned it

    @staticmethod
    def read(file: Path) -> LogContents:
        """Read a log without changing it. Raises `InvalidRequest` if the file is not one."""
        with _opened(file) as (database, version):
            decisions, links = (_table(database, q) for q in (_DECISIONS, "SELECT * FROM links"))
            drone, states, grid, paths = "", np.empty(0), None, []
            if version > 1:
                drone = ", ".join(name for (name,) in database.execute("SELECT name FROM drones"))
                states = _table(database, "SELECT * FROM states")
            newest = "SELECT cells, resolution, width, height, x, y, yaw FROM maps ORDER BY id DESC"
            if row := database.execute(newest).fetchone():
                grid, found = _grid(*row), database.execute(_PATHS, row[2:]).fetchall()[::-1]
                paths = [(by, np.frombuffer(path, "<f8").reshape(-1, 2)) for by, path in found]
            return LogContents(drone, decisions, links, states, grid, paths)


def write_csv(log: Path, file: Path) -> None:
    """Write one row for each decision of a log."""
    with _opened(log) as (database, _), file.open("w", newline="", encoding="utf-8") as stream:
        names = [row[1] for row in database.execute("PRAGMA table_info(decisions)")]
        columns = ", ".join(_exported(name) for name in names if name not in ("path", "map"))
        finished = "CASE WHEN own.finished THEN own.actual_time END AS local_time"
        rows = database.execute(f"SELECT {columns}, {_TIMES}, {finished} {_JOINED}")
        writer = csv.writer(stream)
        writer.writerow(column[0] for column in rows.description)
        writer.writerows(rows)


def _exported(column: str) -> str:
    if column == "time":
        return "strftime('%Y-%m-%dT%H:%M:%f+00:00', time, 'unixepoch') AS time"
    if column in _TEXTS:  # a spreadsheet would run text that starts like a formula
        return f"iif({column} GLOB '[-=+@\t\r]*', '''', '') || {column} AS {column}"
    return '"{}"'.format(column.replace('"', '""'))


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[tuple[sqlite3.Connection, int]]:
    if not file.is_file():
        raise InvalidRequest(f"{file}: there is no decision log here; give a file or --state-dir")
    try:
        # With no journal nobody is writing, and this way of opening needs no room on the disk.
        mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
        opened = sqlite3.connect(f"{file.absolute().as_uri()}?{mode}", uri=True)
        with contextlib.closing(opened) as database:
            if (
                not 1
                <= (version := database.execute("PRAGMA user_version").fetchone()[0])
                <= VERSION
            ):
                raise ValueError(f"it has format {version}; this release reads 1 to {VERSION}")
            yield database, version
    except (sqlite3.Error, zlib.error, ValueError, TypeError) as error:
        raise InvalidRequest(f"{file}: not a readable decision log: {error}") from None


def _table(database: sqlite3.Connection, query: str) -> Array:
    rows = database.execute(query)
    kinds = [(name, object if name in _TEXTS else float) for name, *_ in rows.description]
    return np.fromiter(rows, kinds)


def _grid(
    packed: bytes, resolution: float, width: int, height: int, x: float, y: float, yaw: float
) -> Grid:
    cells = zlib.decompressobj().decompress(packed, max(width * height, 1))
    return Grid(np.frombuffer(cells, np.int8).reshape(height, -1), resolution, (x, y), yaw)
