"""The map versions that a server holds. Names come from content, so drones share them safely."""

from __future__ import annotations

import collections
import math
import threading
import time
from dataclasses import dataclass, field

from cloud_bridge import changes, wire
from grid_planner import Grid, InvalidMap, Planner, PlannerSettings
from offload_core.codes import Refused, UnknownMap

VERSIONS_A_DRONE = 8
SETTINGS_A_VERSION = 8
MAX_DRONES = 2000
_MAP_BYTES_A_CELL, _SEARCH_BYTES_A_CELL = 2, 10


@dataclass(eq=False)
class CachedPlanner:
    """A planner, and how it has been used."""

    planner: Planner
    since: float = field(default_factory=time.monotonic)
    searches: int = 0
    search_seconds: float = 0.0


@dataclass(eq=False)
class _Version:
    grid: Grid
    base: bytes | None
    planners: dict[PlannerSettings, CachedPlanner] = field(default_factory=dict)
    building: threading.Lock = field(default_factory=threading.Lock)


class MapStore:
    """Keeps each drone's recent versions. Past the memory budget, the least recently used go."""

    def __init__(self, budget_bytes: int, workers: int) -> None:
        self.budget_bytes = budget_bytes
        self._bytes_a_cell = _MAP_BYTES_A_CELL + _SEARCH_BYTES_A_CELL * workers
        self._lock = threading.Lock()
        self._versions: collections.OrderedDict[bytes, _Version] = collections.OrderedDict()
        self._recent: collections.OrderedDict[str, list[bytes]] = collections.OrderedDict()
        self._current: dict[str, CachedPlanner] = {}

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

    def held(self, drone: str, name: bytes, settings: PlannerSettings) -> CachedPlanner:
        """The planner for exactly that version. The first call builds it, from its base's."""
        version = self._version(name)
        if (held := version.planners.get(settings)) is None:
            with version.building:
                held = version.planners.get(settings) or self._build(version, settings)
            self.trim()
        with self._lock:
            self._note_use(drone, name)
            self._current[drone] = held
        return held

    def planner_for(self, drone: str, submit: wire.Submit) -> CachedPlanner:
        """The planner for a job, after applying any change that it carries."""
        if submit.change and submit.map not in self:
            self.add(drone, submit.map, submit.change)
        return self.held(drone, submit.map, submit.settings)

    def adopt(self, drone: str, planner: Planner) -> None:
        """Hold a version whose planner is built already."""
        name = planner.grid.content_hash
        with self._lock:
            planners = {planner.settings: CachedPlanner(planner)}
            self._versions.setdefault(name, _Version(planner.grid, None, planners))
            self._note_use(drone, name)

    def current(self, drone: str) -> CachedPlanner | None:
        """What that drone last synced or planned on."""
        return self._current.get(drone)

    def all_current(self) -> set[CachedPlanner]:
        """The planner that each drone last synced or planned on."""
        with self._lock:
            return set(self._current.values())

    def prepared_count(self) -> int:
        """How many of the planners held have been prepared."""
        return sum(planner.prepared for planner in self._planners())

    def used_bytes(self) -> int:
        """The memory held, counting an array that versions share once."""
        arrays = [array for planner in self._planners() for array in planner.buffers()]
        with self._lock:
            arrays += [array for version in self._versions.values() for array in version.grid.layer]
        return sum({id(array): array.nbytes for array in arrays}.values())

    def trim(self) -> None:
        """Drop the least recently used versions until the rest fit the budget."""
        while len(self._versions) > 1 and self.used_bytes() > self.budget_bytes:
            with self._lock:
                self._drop(next(iter(self._versions)))

    def _planners(self) -> list[Planner]:
        with self._lock:
            versions = self._versions.values()
            return [held.planner for version in versions for held in version.planners.values()]

    def _version(self, name: bytes) -> _Version:
        if (version := self._versions.get(name)) is None:
            raise UnknownMap(f"the server does not hold map version {name.hex()[:12]}")
        return version

    def _build(self, version: _Version, settings: PlannerSettings) -> CachedPlanner:
        base = self._versions.get(version.base or b"")
        earlier = base.planners.get(settings) if base else None
        grid = version.grid
        held = CachedPlanner(earlier.planner.for_grid(grid) if earlier else Planner(grid, settings))
        kept = list(version.planners.items())[1 - SETTINGS_A_VERSION :]
        version.planners = dict(kept) | {settings: held}
        return held

    def _note_use(self, drone: str, name: bytes) -> None:
        if name in self._versions:
            self._versions.move_to_end(name)
        names = [each for each in self._recent.pop(drone, []) if each != name] + [name]
        self._recent[drone], dropped = names[-VERSIONS_A_DRONE:], names[:-VERSIONS_A_DRONE]
        if len(self._recent) > MAX_DRONES:
            longest_quiet, its_names = self._recent.popitem(last=False)
            self._current.pop(longest_quiet, None)
            dropped += its_names
        for old in dropped:
            if not any(old in others for others in self._recent.values()):
                self._drop(old)

    def _drop(self, name: bytes) -> None:
        if version := self._versions.pop(name, None):
            current = self._current.items()
            self._current = {
                d: held for d, held in current if held.planner.grid is not version.grid
            }
