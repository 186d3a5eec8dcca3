"""Keeps one server's copy of the map current, ahead of requests."""

from __future__ import annotations

import collections
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from cloud_bridge import changes, wire
from grid_planner import Cancelled, Grid, Planner, PlanningError, TimedOut
from offload_core.cancellation import Cancellation
from offload_core.codes import ServerUnreachable, UnknownMap, as_planning_error

LARGEST_CARRIED_BYTES = 8 << 10
_MAX_CARRIED_TILES = 256  # more would not fit, and would hold the request up to find that out
_REMEMBERED_VERSIONS = 6  # fewer than a server keeps
_SMALLEST_WINDOW, _FIRST_WINDOW, _LARGEST_WINDOW = 4 << 10, 16 << 10, 1 << 20
_LARGEST_PIECE = 32 << 10
_TOLERATED_DELAY = 0.025  # seconds that an upload may add to the link's queue
_RETRY_SECONDS, _REFUSED_RETRY_SECONDS = 0.1, 2.0

SendPiece = Callable[[wire.Piece], Future[wire.Received]]


class MapSync:
    """Keeps one server's copy of the map current.

    One thread sends the newest base as a change from the last that the server confirmed. A version
    with sensed points goes with its job, as a change from the base or from the last such version.
    """

    def __init__(self, send: SendPiece) -> None:
        self._send = send
        self._changed = threading.Condition()
        self._newest: Planner | None = None
        self._offered: Planner | None = None
        self._wanted: list[Planner] = []  # by requests that wait
        self._held: collections.deque[bytes] = collections.deque(maxlen=_REMEMBERED_VERSIONS)
        self._base: Grid | None = None
        self._sensed: Grid | None = None
        self._encoded: tuple[Grid | None, Grid | None, bytes] = (None, None, b"")
        self._is_base_held = False
        self._bytes_left = 0
        self._closed = False
        self.refusal: PlanningError | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def follow(self, planner: Planner) -> None:
        """Have this version sent next. It does not block."""
        with self._changed:
            self._newest = planner
            self._changed.notify_all()

    def recheck(self, *, forget: bool = False) -> None:
        """Offer the newest version again: the server may have restarted, or dropped it."""
        with self._changed:
            self._offered = None
            if forget:
                self._held.clear()
                self._is_base_held = False
            self._changed.notify_all()

    def close(self) -> None:
        """Stop sending, and release those who wait."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()

    @property
    def unsynced_bytes(self) -> int:
        """What must still cross before the server has the newest version; a guess until encoded."""
        newest = self._newest
        if newest is None or (self._offered is newest and self._is_base_held):
            return 0
        return self._bytes_left or (1000 if self._base else newest.grid.stored_cells // 20)

    def change_to_carry(self, grid: Grid) -> bytes | None:
        """The encoded change that a job on that version must take with it.

        Empty if the server holds that version; None if the change is too large to carry.
        """
        if self._holds(grid):
            return b""
        base = self._nearest_to(grid)
        if base is None or not self._holds(base) or _tiles_between(base, grid) > _MAX_CARRIED_TILES:
            return None
        change = self._encode(grid, base)
        return change if len(change) <= LARGEST_CARRIED_BYTES else None

    def note_held(self, grid: Grid) -> None:
        """Take it that the server has that version, as it has just used it."""
        with self._changed:
            if grid.content_hash in self._held:
                self._held.remove(grid.content_hash)
            self._held.append(grid.content_hash)
            if grid is not self._base:
                self._sensed = grid

    def wait_until_held(self, planner: Planner, deadline: float, cancel: Cancellation) -> None:
        """Have that version sent, and block until the server holds it, or raise."""
        grid = planner.grid
        cancel.on_set(self._wake)
        with self._changed:
            self._wanted.append(planner)
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._holds(grid) or self.refusal or cancel.is_set() or self._closed,
                deadline - time.monotonic(),
            )
            self._wanted.remove(planner)
            if self._holds(grid):
                return
        if cancel.is_set() or self._closed:
            raise Cancelled("the request was cancelled")
        raise self.refusal or TimedOut("the map did not reach the server in time")

    def _holds(self, grid: Grid) -> bool:
        base = self._base if self._is_base_held else None
        return grid.content_hash in (*self._held, base and base.content_hash)

    def _nearest_to(self, grid: Grid) -> Grid | None:
        sensed = self._sensed if self._sensed and self._holds(self._sensed) else None
        known = filter(None, (sensed, self._base))
        return min(known, key=lambda each: _tiles_between(each, grid), default=None)

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _due(self) -> Planner | None:
        awaited = (planner for planner in self._wanted if not self._holds(planner.grid))
        return next(awaited, self._newest if self._newest is not self._offered else None)

    def _run(self) -> None:
        interrupted, is_base = None, False
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._due())
                planner = interrupted or self._due()
            if self._closed or planner is None:
                return
            is_base = planner is self._newest or (planner is interrupted and is_base)
            interrupted, pause = None, 0.0
            try:
                self._upload(planner, is_base)
            except UnknownMap:
                self._base = None
                self.recheck(forget=True)
            except ServerUnreachable:
                # The server keeps what it has of a long upload, so finish that one first.
                interrupted = planner if self._bytes_left > LARGEST_CARRIED_BYTES else None
                pause = _RETRY_SECONDS
            except Exception as error:  # even a fault of ours must not end this thread in silence
                self.refusal, pause = as_planning_error(error), _REFUSED_RETRY_SECONDS
            else:
                self._confirm(planner, is_base)
            with self._changed:
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closed, pause)

    def _confirm(self, planner: Planner, is_base: bool) -> None:
        with self._changed:
            if is_base:
                self._base, self._offered, self._is_base_held = planner.grid, planner, True
            self._bytes_left = 0
            self.refusal = None
            self.note_held(planner.grid)

    def _encode(self, grid: Grid, base: Grid | None) -> bytes:
        encoded = self._encoded
        if encoded[0] is not grid or encoded[1] is not base:
            encoded = self._encoded = grid, base, changes.encode(grid, base)
        return encoded[2]

    def _upload(self, planner: Planner, is_base: bool) -> None:
        grid = planner.grid
        base = self._base if is_base and self._base else self._nearest_to(grid)
        change = self._encode(grid, base)
        header = (
            grid.content_hash,
            base.content_hash if base else None,
            planner.settings,
            grid.stored_cells,
            len(change),
            is_base,
        )

        def send(offset: int, size: int) -> Future[wire.Received]:
            return self._send(wire.Piece(*header, offset, change[offset : offset + size]))

        # A long upload first asks: another drone, or an earlier try, may have brought it.
        self._bytes_left = self._bytes_left or len(change)
        reply = send(0, len(change) if len(change) <= LARGEST_CARRIED_BYTES else 0).result()
        if not reply.held:
            self._stream(send, reply.count, len(change))

    def _stream(
        self, send: Callable[[int, int], Future[wire.Received]], sent: int, total: int
    ) -> None:
        """Keep as much in flight as adds no delay, so that probes and requests pass meanwhile."""
        window, quickest, confirmed = _FIRST_WINDOW, math.inf, sent
        in_flight: collections.deque[tuple[Future[wire.Received], float, int]] = collections.deque()
        while in_flight or sent < total:
            self._bytes_left = total - confirmed
            while sent < total and sent - confirmed < window:
                size = min(window // 4, _LARGEST_PIECE, total - sent)
                in_flight.append((send(sent, size), time.monotonic(), size))
                sent += size
            future, began, size = in_flight.popleft()
            reply, confirmed = future.result(), confirmed + size
            if reply.held:
                return
            if reply.count < confirmed:
                break
            took = time.monotonic() - began
            quickest = min(quickest, took)
            window += size if took - quickest < _TOLERATED_DELAY else -size // 2
            window = min(max(window, _SMALLEST_WINDOW), _LARGEST_WINDOW)
        raise ServerUnreachable("the server lost part of the upload")


def _tiles_between(one: Grid, other: Grid) -> float:
    """How many may differ."""
    if one.geometry != other.geometry:
        return math.inf
    return int((one.layer.stamps != other.layer.stamps).sum())
