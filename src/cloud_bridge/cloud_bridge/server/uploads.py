"""Gathers the pieces of map changes on a server. What has arrived outlives a cut link."""

from __future__ import annotations

import collections
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from cloud_bridge import wire
from cloud_bridge.server.map_store import MapStore
from offload_core.codes import Refused, UnknownMap, as_planning_error

Reply = Callable[[wire.Message | Exception], None]
MAX_BUILDS_EACH = 4
_log = logging.getLogger(__name__)


class Uploads:
    """Gathers map changes from their pieces.

    Each drone has one upload of its own, so that none can write into another's.
    """

    def __init__(self, store: MapStore, budget_bytes: int) -> None:
        self._store, self._budget_bytes = store, budget_bytes
        self._lock = threading.Lock()
        self._partial: dict[str, tuple[tuple[object, ...], bytearray]] = {}
        self._building: collections.Counter[str] = collections.Counter()
        self._building_bytes = 0
        self._builder = ThreadPoolExecutor(2, "map")

    def close(self) -> None:
        """Stop building maps."""
        self._builder.shutdown(cancel_futures=True)

    def receive(self, drone: str, piece: wire.Piece, reply: Reply) -> None:
        """Add a piece to that drone's upload, and reply with how much has arrived."""
        with self._lock:
            if piece.map in self._store:
                self._build_later(drone, piece, b"", reply)
                return
            self._store.admit(piece.cells)
            if piece.base is not None and piece.base not in self._store:
                raise UnknownMap(
                    "the server does not hold the version that this change starts from"
                )
            received = self._buffer_for(drone, piece)
            if piece.offset == len(received):
                received += piece.data[: piece.total - len(received)]
            if len(received) == piece.total:
                self._build_later(drone, piece, bytes(received), reply)
                del self._partial[drone]
                return
        reply(wire.Received(len(received), held=False))

    def _buffer_for(self, drone: str, piece: wire.Piece) -> bytearray:
        identity = (piece.map, piece.base, piece.total)
        known, received = self._partial.pop(drone, (None, bytearray()))
        room = self._budget_bytes - self._building_bytes - piece.total
        if room < 0:
            raise Refused(f"the server has no room for an upload of {piece.total:,} bytes")
        while sum(len(other) for _, other in self._partial.values()) > room:
            del self._partial[next(iter(self._partial))]  # the one that has been quiet longest
        self._partial[drone] = identity, received if known == identity else bytearray()
        return self._partial[drone][1]

    def _build_later(self, drone: str, piece: wire.Piece, change: bytes, reply: Reply) -> None:
        if self._building[drone] >= MAX_BUILDS_EACH:
            raise Refused("the server is still building this drone's earlier maps")
        self._building[drone] += 1
        self._building_bytes += len(change)
        self._builder.submit(self._build, drone, piece, change, reply)

    def _build(self, drone: str, piece: wire.Piece, change: bytes, reply: Reply) -> None:
        outcome: wire.Message | Exception = wire.Received(piece.total, held=True)
        try:
            if change:
                self._store.add(drone, piece.map, change)
            planner = self._store.planner(drone, piece.map, piece.settings)
            if piece.is_base:
                self._store.rebase(drone, planner)
        except Exception as error:
            outcome = as_planning_error(error)
            _log.warning("%s's map cannot be used: %r", drone, str(outcome))
        with self._lock:
            self._building -= collections.Counter([drone])
            self._building_bytes -= len(change)
        reply(outcome)
