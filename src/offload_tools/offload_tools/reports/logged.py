"""Reads a decision log, and exports it as CSV."""

from __future__ import annotations

import contextlib
import csv
import datetime
import sqlite3
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grid_planner import Grid
from offload_core.codes import InvalidRequest
from offload_planner.decision_log import VERSION

Row = dict[str, Any]
# Each decision, with what the drone alone was expected to take, and what it took if it finished.
_DECISIONS = """
SELECT decisions.*, winner.predicted_time, winner.actual_time,
       own.predicted_time AS predicted_local_time,
       CASE WHEN own.finished THEN own.actual_time END AS local_time
FROM decisions
LEFT JOIN attempts AS winner ON winner.decision = id AND winner.place = planned_by
LEFT JOIN attempts AS own ON own.decision = id AND own.place = 'local'
ORDER BY id
"""


class LogContents(NamedTuple):
    """All that one decision log holds."""

    decisions: list[Row]
    links: list[Row]
    newest_map: Grid | None

    @staticmethod
    def read(file: Path) -> LogContents:
        """Read a log without changing it. Raises `InvalidRequest` if the file is not one."""
        if not file.is_file():
            raise InvalidRequest(
                f"{file}: there is no decision log here; give a file or --state-dir"
            )
        try:
            # With no journal nobody is writing, and this way of opening needs no room on the disk.
            mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
            opened = sqlite3.connect(f"{file.absolute().as_uri()}?{mode}", uri=True)
            with contextlib.closing(opened) as database:
                if (version := database.execute("PRAGMA user_version").fetchone()[0]) != VERSION:
                    raise sqlite3.DatabaseError(
                        f"it has format {version}; this release reads {VERSION}"
                    )
                database.row_factory = sqlite3.Row
                decisions, links, maps = (
                    [dict(row) for row in database.execute(query)]
                    for query in (
                        _DECISIONS,
                        "SELECT * FROM links",
                        "SELECT * FROM maps ORDER BY id",
                    )
                )
            frames = {
                m["id"]: [m[key] for key in ("width", "height", "x", "y", "yaw")] for m in maps
            }
            for decision in decisions:
                decision["on_newest_map"] = (
                    bool(maps) and frames.get(decision["map"]) == frames[maps[-1]["id"]]
                )
            return LogContents(decisions, links, _grid(maps[-1]) if maps else None)
        except (sqlite3.Error, zlib.error, ValueError) as error:
            raise InvalidRequest(f"{file}: not a readable decision log: {error}") from None

    def write_csv(self, file: Path) -> None:
        """Write one row for each decision."""
        hidden = ("path", "map", "on_newest_map")
        with file.open("w", newline="", encoding="utf-8") as stream:
            writer = csv.writer(stream)
            for index, decision in enumerate(self.decisions):
                row = {key: value for key, value in decision.items() if key not in hidden}
                row["time"] = moment(row["time"]).isoformat(timespec="milliseconds")
                if index == 0:
                    writer.writerow(row)
                writer.writerow(map(_inert, row.values()))


def moment(seconds: float) -> datetime.datetime:
    """A logged time, in UTC."""
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _grid(row: Row) -> Grid:
    size = row["width"] * row["height"]
    cells = np.frombuffer(zlib.decompressobj().decompress(row["cells"], max(size, 1)), np.int8)
    return Grid(
        cells.reshape(row["height"], -1), row["resolution"], (row["x"], row["y"]), row["yaw"]
    )
