"""What searches on one version of a map work with: workspaces, components and prepared tables."""

from __future__ import annotations

import contextlib
import mmap
from collections.abc import Callable, Iterator
from typing import TypeVar

from grid_planner.compiled import Array
from grid_planner.maps.clearance import Costs
from grid_planner.maps.grid import Grid
from grid_planner.search import landmarks
from grid_planner.search.components import Components
from grid_planner.search.table_fit import Drift, misfit
from grid_planner.search.tables import NO_TABLES, Allowance, Tables, key_for
from grid_planner.search.workspace import Workspace
from grid_planner.settings import PlannerSettings
from grid_planner.watching import CancelToken, watch

S = TypeVar("S", bound="Searchable")


class Searchable:
    """The half of a `Planner` that keeps memory from search to search."""

    grid: Grid
    settings: PlannerSettings
    tables: Tables  # versions that follow inherit them
    _costs: Costs
    _components: Components | None
    _idle: list[Workspace]  # shared with the versions that follow

    def prepare(
        self, *, cancel: CancelToken | None = None, memory: float = 0, threads: int = 0
    ) -> None:
        """Spend seconds, on every core or on `threads`, so that searches are faster.

        The tables take 128 bytes a cell, or fewer to fit in `memory` bytes, which is by default
        half of the machine's. Versions made from this one afterwards use them too.
        """
        if self.drift() != Drift():
            self.tables = self._made_tables(Allowance(memory, threads), watch(None, cancel))

    @property
    def prepared(self) -> bool:
        """Whether searches on this version use tables, made on it or on another."""
        return self.drift().is_usable

    def drift(self) -> Drift:
        """How this version differs from the one that its tables were made on."""
        if self.tables is NO_TABLES:
            return Drift(is_usable=False)
        with self._borrowed() as space:
            return space.fit.drift

    def misfit(self, basis: Array) -> float:
        """How ill tables with that basis would suit this version, from 0; see `table_fit`."""
        with self._borrowed() as space:
            return misfit(space.frontier.terrain, basis)

    @property
    def tables_key(self) -> bytes:
        """Planners with the same key can use each other's tables."""
        return key_for(self.grid.shape, self.settings.cost_weight, self.settings.climb_cost)

    def using(self: S, tables: Tables) -> S:
        """This planner, which from now on has those tables if they have its key."""
        if tables is not self.tables and (tables is NO_TABLES or tables.key == self.tables_key):
            had_others, self.tables = self.tables is not NO_TABLES, tables
            if had_others:
                self._let_go()
        return self

    def claim_memory(self) -> None:
        """Take the pages that searches will work in. Faulting them in slows the first tenfold."""
        with contextlib.ExitStack() as stack:
            for _ in range(max(len(self._idle), 1)):
                records = stack.enter_context(self._borrowed()).frontier.records
                records[:: mmap.PAGESIZE // records.itemsize] |= 0

    def cost_map(self) -> Array:
        """Each cell's value after inflation; 127 where it is blocked."""
        with self._borrowed() as space:
            return space.cost_map()

    def buffers(self) -> list[Array]:
        """The arrays that it keeps alive, for counting memory. Versions share some."""
        spaces = [array for space in list(self._idle) for array in space.buffers()]
        return [*self.grid.layer, *self._costs.levels, *self.tables.buffers(), *spaces]

    def _made_tables(self, allowance: Allowance, keep_going: Callable[[], None]) -> Tables:
        with self._borrowed() as space:
            shown, components = space.snapshot(), self._label(space)
        return landmarks.build(self.tables_key, shown, components, allowance, keep_going)

    def _let_go(self) -> None:
        """Make idle workspaces drop the tables that they last used."""
        self._idle.extend([self._borrow() for _ in range(len(self._idle))])

    @contextlib.contextmanager
    def _borrowed(self) -> Iterator[Workspace]:
        space = self._borrow()
        try:
            yield space
        finally:
            self._idle.append(space)

    def _borrow(self) -> Workspace:
        try:
            space = self._idle.pop()
        except IndexError:
            space = Workspace(self.grid, self.settings)
        space.show(self._costs, self.tables)
        return space

    def _label(self, space: Workspace) -> Components:
        if self._components is None:
            self._components = Components.of(space.frontier.terrain, space.stride, space.plane)
        return self._components
