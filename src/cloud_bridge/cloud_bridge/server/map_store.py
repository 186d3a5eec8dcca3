"""The map versions that a server holds. Names come from content, so drones share them safely."""

from __future__ import annotations

import collections
import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

from cloud_bridge import changes, wire
from cloud_bridge.server.base_map import BaseMap
from grid_planner import Grid, InvalidMap, Planner, PlannerSettings
from grid_planner.search.tables import NO_TABLES, Tables
from offload_core.codes import Refused, UnknownMap

VERSIONS_A_DRONE = 8
SETTINGS_A_VERSION = 8
MAX_DRONES = 2000
_MAP_BYTES_A_CELL, _SEARCH_BYTES_A_CELL = 2, 10


@dataclass(eq=False)
class _Version:
    grid: Grid
    base: bytes | None
    planners: dict[PlannerSettings, Planner] = field(default_factory=dict)
    building: threading.Lock = field(default_factory=threading.Lock)


class MapStore:
    """Keeps each drone's recent versions. Past the memory budget, the least recently used go."""

    def __init__(self, budget_bytes: int, workers: int) -> None:
        self.budget_bytes = budget_bytes
        self._bytes_a_cell = _MAP_BYTES_A_CELL + _SEARCH_BYTES_A_CELL * workers
        self._lock = threading.Lock()
        self._versions: collections.OrderedDict[bytes, _Version] = collections.OrderedDict()
        self._recent: collections.OrderedDict[str, list[bytes]] = collections.OrderedDict()
        self._bases: dict[str, BaseMap] = {}
        self._rebasing = threading.Lock()

    def __contains__(self, name: bytes) -> bool:
        return name in self._versions

    def admit(self, cells: int) -> None:
        """Refuse, before anything is allocated, a map that could not be searched in the budget."""
        if cells * self._bytes_a_cell > self.budget_bytes:
            raise Refused(
                f"a map of {cells:,} cells needs {cells * self._bytes_a_cell >> 20} MB on the "
                f"server, whose --memory is {self.budget_bytes >> 20} MB"
            )

    def add(self, drone: str, name: bytes, encoded_change: bytes) -> None:
        """Hold the version that a drone's encoded change makes."""
        change = changes.decode(encoded_change)
        self.admit(math.prod(change.shape))
        grid = changes.apply(change, self._version(change.base).grid if change.base else None)
        if grid.content_hash != name:
            raise InvalidMap("the map that arrived does not match its name")
        with self._lock:
            self._versions.setdefault(name, _Version(grid, change.base))
            self._note_use(drone, name)

    def planner(self, drone: str, name: bytes, settings: PlannerSettings) -> Planner:
        """The planner for exactly that version. The first call builds it, from its base's."""
        version = self._version(name)
        if (planner := version.planners.get(settings)) is None:
            with version.building:
                planner = version.planners.get(settings) or self._build(version, settings)
            self.trim()
        with self._lock:
            self._note_use(drone, name)
        base = self._bases.get(drone)
        return planner.using(base.tables) if base and base.tables is not NO_TABLES else planner

    def planner_for(self, drone: str, submit: wire.Submit) -> Planner:
        """The planner for a job, after applying any change that it carries."""
        if submit.change and submit.map not in self:
            self.add(drone, submit.map, submit.change)
        return self.planner(drone, submit.map, submit.settings)

    def adopt(self, drone: str, planner: Planner) -> None:
        """Hold a version whose planner is built already."""
        name = planner.grid.content_hash
        with self._lock:
            planners = {planner.settings: planner}
            self._versions.setdefault(name, _Version(planner.grid, None, planners))
            self._note_use(drone, name)

    def rebase(self, drone: str, planner: Planner) -> BaseMap:
        """Note the version that a drone flies on, which is kept however many others it sends."""
        with self._rebasing:
            base = self._bases.get(drone) or BaseMap(drone, planner)
            was = base.planner.grid.content_hash
            base.follow(planner)
            with self._lock:
                self._bases[drone] = base
                self._drop_unused([was])
        return base

    def base_of(self, drone: str) -> BaseMap | None:
        """The map that a drone flies on."""
        return self._bases.get(drone)

    def bases(self) -> list[BaseMap]:
        """Every drone's, from the one that has been quiet longest."""
        with self._lock:
            return [self._bases[drone] for drone in self._recent if drone in self._bases]

    def give(self, base: BaseMap, tables: Tables) -> None:
        """Replace a base's tables, and free the old ones unless another base has them."""
        with self._rebasing:
            old = base.tables
            base.take(tables)
            if old is not NO_TABLES and all(each.tables is not old for each in self.bases()):
                for planner in self._planners():
                    if planner.tables is old:
                        planner.using(NO_TABLES)

    def used_bytes(self) -> int:
        """The memory held, counting an array that versions share once."""
        arrays = [array for planner in self._planners() for array in planner.buffers()]
        with self._lock:
            arrays += [array for version in self._versions.values() for array in version.grid.layer]
        return sum({id(array): array.nbytes for array in arrays}.values())

    def trim(self) -> None:
        """Drop the least recently used tables, and then versions, until the rest fit."""
        prepared = [base for base in self.bases() if base.tables is not NO_TABLES]
        while prepared and self.used_bytes() > self.budget_bytes:
            self.give(prepared.pop(0), NO_TABLES)
        while len(self._versions) > 1 and self.used_bytes() > self.budget_bytes:
            with self._lock:
                self._drop(next(iter(self._versions)))

    def make_room(self, absent: Iterable[str]) -> None:
        """Forget those drones' maps in turn, for as long as over half of the budget is used."""
        for drone in absent:
            if drone in self._recent:
                if 2 * self.used_bytes() <= self.budget_bytes:
                    return
                with self._lock:
                    self._forget(drone)

    def _planners(self) -> list[Planner]:
        with self._lock:
            versions = self._versions.values()
            return [planner for version in versions for planner in version.planners.values()]

    def _version(self, name: bytes) -> _Version:
        if (version := self._versions.get(name)) is None:
            raise UnknownMap(f"the server does not hold map version {name.hex()[:12]}")
        return version

    def _build(self, version: _Version, settings: PlannerSettings) -> Planner:
        base = self._versions.get(version.base or b"")
        earlier = base.planners.get(settings) if base else None
        grid = version.grid
        planner = earlier.for_grid(grid) if earlier else Planner(grid, settings)
        kept = list(version.planners.items())[1 - SETTINGS_A_VERSION :]
        version.planners = dict(kept) | {settings: planner}
        return planner

    def _note_use(self, drone: str, name: bytes) -> None:
        if name in self._versions:
            self._versions.move_to_end(name)
        names = [each for each in self._recent.pop(drone, []) if each != name] + [name]
        self._recent[drone], dropped = names[-VERSIONS_A_DRONE:], names[:-VERSIONS_A_DRONE]
        if len(self._recent) > MAX_DRONES:
            self._forget(next(iter(self._recent)))
        self._drop_unused(dropped)

    def _forget(self, drone: str) -> None:
        names, base = self._recent.pop(drone, []), self._bases.pop(drone, None)
        self._drop_unused([*names, *([base.planner.grid.content_hash] if base else [])])

    def _drop_unused(self, names: list[bytes]) -> None:
        for name in names:
            is_recent = any(name in others for others in self._recent.values())
            if not (is_recent or self._flying_on(name)):
                self._drop(name)

    def _flying_on(self, name: bytes) -> list[str]:
        return [d for d, base in self._bases.items() if base.planner.grid.content_hash == name]

    def _drop(self, name: bytes) -> None:
        self._versions.pop(name, None)
        for drone in self._flying_on(name):
            del self._bases[drone]
