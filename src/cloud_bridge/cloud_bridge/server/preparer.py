"""Gives tables to the maps that drones are flying on: another's, the disk's, or new ones."""

from __future__ import annotations

import functools
import logging
import threading
import time
from collections.abc import Callable

from cloud_bridge import heap
from cloud_bridge.server.base_map import BaseMap
from cloud_bridge.server.map_store import MapStore
from cloud_bridge.server.table_cache import TableCache
from grid_planner import Cancelled, InvalidSetting, Site
from grid_planner.search.tables import NO_TABLES, Tables
from grid_planner.warming import warm_up_sites

SETTLE_SECONDS = 2.0  # after a drone's first map, in which things that move show themselves
WORTH_AT_ONCE = 1_000_000  # cells; searches on fewer seldom take as long as a round trip
FEWEST_SEARCHES = 8
# About a fiftieth of what preparing takes: the cores that do it would otherwise be idle.
SEARCH_SECONDS_A_CELL = 5e-8
MOST_MISFIT, MOST_DEARER = 0.3, 0.05  # shares of the cells
_MEMORY_SHARE = 0.75  # of what is free, so that the next drone's map has room too
_PERIOD, _RETRY_SECONDS = 0.25, 30.0
_log = logging.getLogger(__name__)


class _IdleCores:
    """The cancel token of a preparation. It holds up as many threads as searches need cores."""

    def __init__(self, free: Callable[[], int], is_over: Callable[[], bool]) -> None:
        self._free, self._is_over = free, is_over
        self._lock = threading.Lock()
        self._last_asked: dict[int, float] = {}

    def is_set(self) -> bool:
        while not (is_over := self._is_over()) and not self._may_go_on():
            time.sleep(0.005)
        return is_over

    def _may_go_on(self) -> bool:
        """A thread asks every few milliseconds, so one that has not lately is waiting or done."""
        me, now = threading.get_ident(), time.monotonic()
        with self._lock:
            self._last_asked.pop(me, None)
            may = sum(now - asked < 0.02 for asked in self._last_asked.values()) < self._free()
            if may:
                self._last_asked[me] = now
            return may


class Preparer:
    """Works on one drone's base map at a time, on the cores that searches leave idle."""

    def __init__(
        self,
        store: MapStore,
        cache: TableCache,
        cores: int,
        free_cores: Callable[[], int],
        absent: Callable[[], list[str]],
    ) -> None:
        self._store, self._cache, self._cores, self._free_cores = store, cache, cores, free_cores
        self._absent = absent
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        """Look after drones' maps from now on."""
        self._thread.start()

    def close(self) -> None:
        """Cancel any preparation, and wait for it to end."""
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()

    def provide(self, base: BaseMap) -> None:
        """Find tables for a map, or else make them. It blocks, and raises if they do not fit."""
        if not self._find(base):
            self._prepare(base)

    def _run(self) -> None:
        kept = 0
        while not self._closed.wait(_PERIOD):
            before, kept = kept, len({base.tables for base in self._store.bases()})
            if kept < before:
                heap.trim()
            try:
                self._look_round()
            except Exception:
                _log.exception("A map could not be prepared")
                self._closed.wait(_RETRY_SECONDS)

    def _look_round(self) -> None:
        for base in self._store.bases():
            if isinstance(base.planner.grid, Site):
                warm_up_sites()
            if not base.drift.is_usable and not base.was_looked_up:
                self._find(base)
        worthy = filter(self._is_worthy, self._store.bases())
        for base in sorted(worthy, key=lambda each: each.search_seconds)[-1:]:
            try:
                self.provide(base)
            except (InvalidSetting, MemoryError) as error:
                _log.warning("Cannot prepare %s for %s: %s", base.planner.grid, base.drone, error)
            except Cancelled:
                return
            base.start_counting()

    def _is_worthy(self, base: BaseMap) -> bool:
        grid = base.planner.grid
        if _is_good(base) or time.monotonic() - base.since < SETTLE_SECONDS:
            return False
        cells = grid.width * grid.height if isinstance(grid, Site) else grid.size
        return (not base.was_tried and cells >= WORTH_AT_ONCE) or (
            base.searches >= FEWEST_SEARCHES
            and base.search_seconds >= grid.stored_cells * SEARCH_SECONDS_A_CELL
        )

    def _find(self, base: BaseMap) -> bool:
        """Give it the tables at hand that suit it best. Returns whether they are good enough."""
        planner, base.was_looked_up = base.planner, True
        self._store.make_room(self._absent())
        key, others = planner.tables_key, {each.tables for each in self._store.bases()}
        found: list[tuple[float, Callable[[], Tables | None]]] = [
            (planner.misfit(each.basis), functools.partial(lambda own: own, each))
            for each in others
            if each.key == key
        ]
        for file, basis in self._cache.bases(key):
            load = functools.partial(self._cache.load, file, key, basis, self._memory())
            found.append((planner.misfit(basis), load))
        for misfit, get in sorted(found, key=lambda each: each[0]):
            if misfit < MOST_MISFIT and (tables := get()):
                if tables is not base.tables:
                    self._give(base, tables)
                    _log.info("Found tables for %s, for %s", planner.grid, base.drone)
                break
        return _is_good(base)

    def _prepare(self, base: BaseMap) -> None:
        planner, began = base.without_movers(), time.monotonic()
        key = planner.tables_key

        def is_over() -> bool:
            return (
                self._closed.is_set()
                or self._store.base_of(base.drone) is not base
                or base.key != key
            )

        if not base.drift.is_usable or 2 * base.tables.distances.nbytes > self._memory():
            self._store.give(base, NO_TABLES)  # to make room
        _log.info("Preparing %s for %s", planner.grid, base.drone)
        cancel = _IdleCores(self._free_cores, is_over)
        planner.using(NO_TABLES).prepare(cancel=cancel, memory=self._memory(), threads=self._cores)
        self._give(base, tables := planner.tables)
        seconds = time.monotonic() - began
        _log.info("Prepared %s in %.1f s, with %d landmarks", planner.grid, seconds, tables.width)
        if _is_good(base):  # a map that is still being explored is not worth writing
            self._cache.save(tables)

    def _give(self, base: BaseMap, tables: Tables) -> None:
        base.planner.claim_memory()
        self._store.give(base, tables)

    def _memory(self) -> int:
        return max(int(_MEMORY_SHARE * (self._store.budget_bytes - self._store.used_bytes())), 1)


def _is_good(base: BaseMap) -> bool:
    """Whether new tables would gain little."""
    cheaper, dearer, is_usable = base.drift
    return is_usable and not cheaper and dearer < MOST_DEARER * base.planner.grid.size
