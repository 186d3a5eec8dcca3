"""Every decision and flight, the link over time and pictures of the maps, in bounded SQLite."""

from __future__ import annotations

import collections
import contextlib
import logging
import math
import sqlite3
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from grid_planner import Grid, PlanningError
from map_monitor.thumbnail import thumbnail
from offload_core.backend import ServerStatus
from offload_core.codes import code_of
from offload_planner import stored
from offload_planner.decision import Decision

FILE_NAME = "decisions.sqlite"
VERSION = 2
# What takes a log from each format to the next, beginning with an empty file.
_MIGRATIONS = (
    """
CREATE TABLE maps (
    id INTEGER PRIMARY KEY, time REAL, width INTEGER, height INTEGER,
    resolution REAL, x REAL, y REAL, yaw REAL, cells BLOB);
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY, time REAL, map INTEGER, policy TEXT, urgent INTEGER,
    start_x REAL, start_y REAL, goal_x REAL, goal_y REAL, occupancy REAL, predicted_depth REAL,
    choice TEXT, planned_by TEXT, error_code INTEGER, error_msg TEXT, cost REAL,
    decision_time REAL, total_time REAL, path BLOB);
CREATE TABLE attempts (
    decision INTEGER, place TEXT, predicted_time REAL, predicted_deviation REAL, started_after REAL,
    actual_time REAL, finished INTEGER, search_time REAL, expanded INTEGER,
    PRIMARY KEY (decision, place)) WITHOUT ROWID;
CREATE TABLE links (
    time REAL, server TEXT, reachable INTEGER, rtt_ms REAL, loss_percent REAL, speed_mbps REAL,
    mos REAL);
""",
    """
ALTER TABLE links ADD COLUMN sent INTEGER;
ALTER TABLE links ADD COLUMN received INTEGER;
CREATE TABLE drones (name TEXT PRIMARY KEY);
CREATE TABLE states (time REAL, flight REAL, state TEXT, reason TEXT);
""",
)
_BYTES_USED = """SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_THUMBNAIL_SIDE = 400
_MAP_SECONDS = 60.0  # between pictures of a map that keeps changing
_LINK_SECONDS = 1.0
_MAX_PATH_POINTS, _MAX_STATES = 500, 10_000
_BETWEEN_TRIMS = 16  # decisions
_FULL = 0.8  # of the bound; the rest is room for the journal
_log = logging.getLogger(__name__)


class DecisionLog:
    """Writes decisions, link samples and maps to `decisions.sqlite`.

    For one thread at a time. A disk that fails loses entries, and stops nothing else.
    """

    def __init__(
        self, folder: Path, megabytes: float, statuses: Callable[[], list[ServerStatus]], drone: str
    ) -> None:
        self._file, self._most_bytes, self._statuses = folder / FILE_NAME, megabytes * 1e6, statuses
        self._database: sqlite3.Connection | None = None
        self._pictured: tuple[Grid, float, int] | None = None
        self._sampled = -math.inf
        self._complaint, self._drone = "", drone
        self._counted: dict[str, tuple[int, int]] = {}  # bytes, as of each server's last sample
        self._states = collections.deque[tuple[float, float, str, str]](maxlen=_MAX_STATES)
        self._flight = 0, 0.0  # its number, and the time that stands for it in the log

    def note_state(self, flight: int, state: str, reason: str) -> None:
        """Have the next `write` store a flight's new state. Any one thread may call it."""
        if flight != self._flight[0]:
            self._flight = flight, time.time()
        self._states.append((time.time(), self._flight[1], state, reason))

    def write(self, decisions: Sequence[Decision]) -> None:
        """Store decisions. With none, it only stores states and samples the links."""
        statuses = self._statuses() if time.monotonic() - self._sampled >= _LINK_SECONDS else []
        if not (self._most_bytes and (decisions or statuses or self._states)):
            return
        try:
            database = self._database = self._database or self._open()
            with database:
                self._sample(database, statuses)
                for _ in range(len(self._states)):
                    _add(database, "states", *self._states.popleft())
                for count, decision in enumerate(decisions, 1):
                    self._insert(database, decision)
                    if count % _BETWEEN_TRIMS == 0:
                        self._trim(database)
                self._trim(database)
        except (sqlite3.Error, OSError) as error:
            self.close()
            if (
                type(error) is sqlite3.DatabaseError
            ):  # damaged, as opposed to full, locked or read-only
                stored.set_aside(self._file, error)
            elif str(error) != self._complaint:
                self._complaint = str(error)
                _log.warning("%s cannot be written: %s", self._file, error)

    def close(self) -> None:
        """Close the database."""
        database, self._database, self._pictured = self._database, None, None
        if database is not None:
            database.close()

    def _open(self) -> sqlite3.Connection:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            database = sqlite3.connect(self._file, timeout=1.0, check_same_thread=False)
            stack.callback(database.close)
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                raise sqlite3.OperationalError(f"it has format {version}, from a later release")
            pages = max(min(int(self._most_bytes * 0.1) // 4096, 1000), 1)
            database.executescript(
                "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                f"PRAGMA wal_autocheckpoint = {pages}; PRAGMA journal_size_limit = 0;"
                f"BEGIN; {''.join(_MIGRATIONS[version:])} PRAGMA user_version = {VERSION}; COMMIT;"
            )
            with database:
                database.execute("INSERT OR IGNORE INTO drones VALUES (?)", [self._drone])
            stack.pop_all()
        return database

    def _sample(self, database: sqlite3.Connection, statuses: list[ServerStatus]) -> None:
        for s in statuses:
            self._sampled = time.monotonic()
            figures = s.reachable, s.rtt_ms, s.loss_percent, s.speed_mbps, s.mos
            totals, before = (s.bytes_sent, s.bytes_received), self._counted.get(s.name, (0, 0))
            self._counted[s.name] = totals
            # A server that has left and come back counts from nothing again.
            used = np.subtract(totals, before if totals >= before else 0).tolist()
            _add(database, "links", time.time(), s.name, *figures, *used)

    def _insert(self, database: sqlite3.Connection, decision: Decision) -> None:
        situation, outcome = decision.situation, decision.outcome
        request, path = situation.request, b""
        result: tuple[object, ...]
        if isinstance(outcome, PlanningError):
            result = "", code_of(outcome), str(outcome), None
        else:
            route = decision.route(outcome)
            points = route.points[:, :2]
            rows = np.linspace(0, len(points) - 1, min(len(points), _MAX_PATH_POINTS)).round()
            path = points[rows.astype(int)].astype("<f8").tobytes()
            result = outcome.planned_by, 0, "", route.cost
        picture = self._picture(database, situation.map.planner.grid, decision.time)
        start, goal = request.job.ends
        inputs = *start[:2], *goal[:2], situation.map.occupancy, situation.depth
        number = _add(
            database,
            "decisions",
            *(None, decision.time, picture, decision.policy, request.urgent, *map(float, inputs)),
            *(
                decision.choice.preferred,
                *result,
                decision.decision_seconds,
                decision.total_seconds,
                path,
            ),
        )
        for attempt in decision.summaries():
            _add(database, "attempts", number, *attempt)

    def _picture(self, database: sqlite3.Connection, grid: Grid, now: float) -> int:
        if self._pictured is not None:
            last, taken, number = self._pictured
            if last is grid or (last.geometry == grid.geometry and now - taken < _MAP_SECONDS):
                return number
        small = thumbnail(grid, _THUMBNAIL_SIDE)
        frame = small.width, small.height, small.resolution, *small.origin[:2], small.yaw
        number = _add(database, "maps", None, now, *frame, zlib.compress(small.cells.tobytes()))
        self._pictured = grid, now, number
        return number

    def _trim(self, database: sqlite3.Connection) -> None:
        """Past the bound, drop the oldest tenth of the decisions, link samples and states."""
        while database.execute(_BYTES_USED).fetchone()[0] > _FULL * self._most_bytes:
            before = database.total_changes
            for table in ("decisions", "links", "states"):
                cut = f"SELECT min(rowid) + (max(rowid) - min(rowid)) / 10 FROM {table}"
                database.execute(f"DELETE FROM {table} WHERE rowid <= ({cut})")
            database.execute(
                "DELETE FROM attempts WHERE decision < (SELECT ifnull(min(id), 1e9) FROM decisions)"
            )
            database.execute("DELETE FROM maps WHERE id < (SELECT min(map) FROM decisions)")
            if database.total_changes == before:
                return


def _add(database: sqlite3.Connection, table: str, *values: object) -> int:
    marks = ", ".join("?" * len(values))
    return database.execute(f"INSERT INTO {table} VALUES ({marks})", values).lastrowid or 0
