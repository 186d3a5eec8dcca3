"""One immutable version of a site: its terrain, its zones, and where on Earth it lies."""

from __future__ import annotations

import copy
import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import numpy.typing as npt

from grid_planner.compiled import Array
from grid_planner.errors import InvalidMap
from grid_planner.maps.grid import HASH_BYTES, LONGEST_SIDE, OCCUPIED, UNKNOWN, Grid
from grid_planner.maps.layer import Layer
from grid_planner.settings import HIGHEST_FLIGHT
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.zones import Zone

MAX_COLUMNS = 4096**2
FINEST, COARSEST = 0.5, 50.0  # metres a cell
STEP = 0.25  # metres, in which heights are kept
# The planes of `Site.relief`. Heights are in steps: above the origin, then from the one before.
GROUND, DIP, RISE, COVER, KIND, PLANES = range(6)
NO_DATA, BARE, KNOWN = range(3)  # whether what stands on the ground is known
_NO_CELLS = np.empty((0, 3), np.int64)


def check_site_size(width: int, height: int, resolution: float) -> None:
    """Raise `InvalidMap`, naming a resolution that fits, unless a site may be that large."""
    if not FINEST <= resolution <= COARSEST:
        raise InvalidMap(f"a site's resolution is {FINEST:g} to {COARSEST:g} m, not {resolution:g}")
    if min(width, height) < 1 or width * height > MAX_COLUMNS or max(width, height) > LONGEST_SIDE:
        scale = max(math.sqrt(width * height / MAX_COLUMNS), max(width, height) / LONGEST_SIDE)
        fits = math.ceil(2.01 * resolution * scale) / 2
        advice = f"a resolution of {fits:g} m fits" if fits <= COARSEST else "give smaller bounds"
        raise InvalidMap(
            f"the site would have {width:,} x {height:,} columns at {resolution:g} m, "
            f"and the limit is {MAX_COLUMNS:,} in all; {advice}"
        )


def _as_stored(zones: Sequence[Zone]) -> tuple[Zone, ...]:
    """With floats for whole numbers too, so that a copy from a file has the same hash."""
    try:
        return msgspec.convert(msgspec.to_builtins(zones), tuple[Zone, ...])
    except msgspec.ValidationError as error:
        raise InvalidMap(f"a zone cannot be used: {error}") from None


class Site(Grid):
    """A voxel map that holds only heights. x is east and y north of `anchor`, and z above the sea.

    `relief` is [plane, y, x]: the ground at each centre, how far it dips and rises within the cell,
    how far above that the surface is, and what is known there.
    """

    def __init__(
        self,
        relief: Array,
        resolution: float,
        origin: Sequence[float],
        anchor: Anchor,
        zones: Sequence[Zone] = (),
    ) -> None:
        self.relief, self.anchor, self.zones = (
            relief,
            Anchor(*map(float, anchor)),
            _as_stored(zones),
        )
        self.live_zones: tuple[Zone, ...] = ()  # that came after it was built
        self.occupied = _NO_CELLS  # voxels that a search must keep out of, as rows of x, y, z
        check_site_size(relief.shape[2], relief.shape[1], resolution)
        top = STEP * (int(relief[GROUND].max()) + 1) + HIGHEST_FLIGHT
        self._place((math.ceil(top / resolution), *relief.shape[1:]), resolution, origin, 0.0)
        if self.depth > LONGEST_SIDE or not (abs(anchor[0]) < 90 and abs(anchor[1]) <= 180):
            raise InvalidMap(f"no site can lie at {tuple(anchor)}, and be {top:g} m high")
        self.layer = Layer.of(relief.reshape(-1, self.width).view(np.uint8))
        self._relief_hash = hashlib.sha256(relief.data).digest()

    @staticmethod
    def of_heights(
        ground: Array,
        resolution: float,
        corner: Sequence[float],
        anchor: Anchor,
        *,
        lowest: Array | None = None,
        highest: Array | None = None,
        surface: Array | None = None,
        is_known: npt.ArrayLike = False,
        zones: Sequence[Zone] = (),
    ) -> Site:
        """The site with those heights in metres, [y, x] from its south-west corner.

        `ground` is NaN where there is no data. Rounding never lowers an obstacle.
        """
        has_data = np.isfinite(ground)
        if not has_data.any():
            raise InvalidMap("no cell of the site has data")
        lowest, highest = (ground if each is None else each for each in (lowest, highest))
        base = resolution * (math.floor(lowest[has_data].min() / resolution) - 1)

        def steps(metres: Array, rounded: Any) -> Array:
            return rounded(np.where(has_data, metres - np.float32(base), 0) / STEP).astype(np.int32)

        middle = steps(ground, np.rint)
        low, high = (
            np.minimum(steps(lowest, np.floor), middle),
            steps(highest, np.ceil).clip(middle),
        )
        top = high if surface is None else steps(np.fmax(surface, highest), np.ceil).clip(high)
        if top.max() > np.iinfo(np.uint16).max:
            raise InvalidMap(f"its heights run from {base:g} to {base + STEP * top.max():g} m")
        kinds = np.where(has_data, np.where(is_known, KNOWN, BARE), NO_DATA)
        relief = np.array([middle, middle - low, high - middle, top - high, kinds], np.uint16)
        return Site(relief, resolution, (*corner[:2], base), anchor, zones)

    def __repr__(self) -> str:
        return f"<Site of {self.width} x {self.height} columns at {self.resolution:g} m>"

    def lowest(self, where: Any = ...) -> Array:
        """The z of the lowest ground in each column."""
        return self._metres(self.relief[GROUND][where] - self.relief[DIP][where])

    def highest(self, where: Any = ...) -> Array:
        """The z of the highest ground in each column."""
        return self._metres(self.relief[GROUND][where] + self.relief[RISE][where])

    def surface(self, where: Any = ...) -> Array:
        """The z of the top of all that is known to stand in each column."""
        return self.highest(where) + np.float32(STEP) * self.relief[COVER][where]

    def ground_at(self, x: Any, y: Any) -> Any:
        """The z of the ground, between the centres round a point; NaN where there is no data."""
        u, v = (np.nan_to_num(np.asarray(each), nan=-1.0) for each in self.to_cells(x, y))
        total = weights = np.zeros(np.shape(u))
        for across, up in ((-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5), (0.5, 0.5)):
            column, row = np.floor(u + across), np.floor(v + up)
            weight = (1 - abs(column + 0.5 - u)) * (1 - abs(row + 0.5 - v)) + 1e-12
            cell = self._clipped(column, row)
            weight = weight * (self.relief[KIND][cell] != NO_DATA)
            total, weights = total + weight * self.relief[GROUND][cell], weights + weight
        is_there = (u >= 0) & (u < self.width) & (v >= 0) & (v < self.height)
        is_there &= self.relief[KIND][self._clipped(u, v)] != NO_DATA
        return np.where(is_there, self.origin[2] + STEP * total / (weights + 1e-300), np.nan)[()]

    def from_geographic(self, latitude: float, longitude: float, height: float = 0.0) -> Array:
        """The point that many metres above the ground there. Its z is NaN if that is not known."""
        x, y = self.anchor.to_local(latitude, longitude)
        is_near = math.cos(math.radians(longitude - self.anchor.longitude)) > 0
        is_near &= abs(latitude - self.anchor.latitude) < 45
        return np.array([x, y, self.ground_at(x, y) + height if is_near else math.nan])

    def to_geographic(self, points: Array) -> Array:
        """Rows of latitude, longitude and z, for rows of x, y and z."""
        return np.column_stack([*self.anchor.to_geographic(*points.T[:2]), points[:, 2]])

    @cached_property
    def cells(self) -> npt.NDArray[np.int8]:
        """Every voxel, occupied up to the surface. It is as large as the box round the site."""
        floors = self.origin[2] + self.resolution * np.arange(self.depth)[:, None, None]
        solid = (floors < self.surface()) * np.int8(OCCUPIED)
        return np.where(self.relief[KIND] == NO_DATA, np.int8(UNKNOWN), solid)

    @cached_property
    def content_hash(self) -> bytes:
        """A hash of all that it holds."""
        rest = msgspec.msgpack.encode((self.geometry, self.anchor, self.zones, self.live_zones))
        whole = self._relief_hash + rest + self.occupied.tobytes()
        return hashlib.sha256(whole).digest()[:HASH_BYTES]

    def shares_ground_with(self, other: Grid | None) -> bool:
        """Whether the other differs at most in its live zones and occupied voxels."""
        return (
            isinstance(other, Site)
            and (self._relief_hash, self.geometry) == (other._relief_hash, other.geometry)
            and (self.anchor, self.zones) == (other.anchor, other.zones)
        )

    def with_overlay(self, live_zones: Sequence[Zone], occupied: Array = _NO_CELLS) -> Site:
        """The version with those in place of its own."""
        if tuple(live_zones) == self.live_zones and np.array_equal(occupied, self.occupied):
            return self
        made = copy.copy(self)
        made.live_zones, made.occupied = _as_stored(live_zones), occupied
        vars(made).pop("content_hash", None)
        return made

    def with_occupied(self, cells: Array) -> Site:
        """The next version, with the voxels whose indices are those rows occupied too."""
        numbers = np.unique(
            np.ravel_multi_index(np.vstack([self.occupied, cells]).T[::-1], self.shape)
        )
        occupied = np.column_stack(np.unravel_index(numbers, self.shape)[::-1])
        return self.with_overlay(self.live_zones, occupied)

    def updated(self, patch: npt.ArrayLike, at: Sequence[int]) -> Grid:
        """It raises `InvalidMap`: a site has no cells to patch."""
        raise InvalidMap("a site cannot be patched; give it zones or sensed points instead")

    def following(self, earlier: Grid) -> Site:
        """This same site, made to share its heights with an earlier version."""
        if isinstance(earlier, Site) and self.shares_ground_with(earlier):
            return earlier.with_overlay(self.live_zones, self.occupied)
        return self

    def _metres(self, steps: Array) -> Array:
        return np.float32(self.origin[2]) + np.float32(STEP) * steps

    def _clipped(self, column: Array, row: Array) -> tuple[Array, Array]:
        return row.clip(0, self.height - 1).astype(int), column.clip(0, self.width - 1).astype(int)
