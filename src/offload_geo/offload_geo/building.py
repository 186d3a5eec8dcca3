"""Builds a site from rasters and clouds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from grid_planner import InvalidMap, Site
from grid_planner.compiled import Array
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.site import check_site_size
from offload_geo.clouds import Cloud
from offload_geo.rasters import Raster
from offload_geo.sources import WHOLE, Columns, Heights

_RESOLUTIONS = 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.5, 10.0  # metres
_EASY_COLUMNS = 4_500_000
_WIDEST = 8.0  # degrees of latitude
_AGREEMENT, _TALLEST_WOOD = 5.0, 25.0  # metres between two sources' ground, and over nearly all


class Sources(NamedTuple):
    """The files of one site."""

    terrain: Sequence[Raster] = ()
    surfaces: Sequence[Raster] = ()  # above the sea
    heights: Sequence[Raster] = ()  # above the ground
    clouds: Sequence[Cloud] = ()
    heights_include_vegetation: bool = False

    @property
    def grounds(self) -> list[Raster | Cloud]:
        """Those that give the ground."""
        return [*self.terrain, *self.clouds]


def lay_out(sources: Sources, bounds: Sequence[float] = (), resolution: float = 0.0) -> Columns:
    """The columns within south, west, north and east, or over all the terrain."""
    if not (grounds := sources.grounds):
        raise InvalidMap("a site needs its ground: give --terrain or --points")
    north, east = np.hstack([each.place.outline() for each in grounds])
    if len(bounds):
        south, west, top, right = bounds
        if not (-90 < south < top < 90 and max(abs(west), abs(right)) <= 180 and west != right):
            raise InvalidMap("--bounds must be south, west, north and east, in degrees")
        north, east = np.meshgrid((south, top), np.linspace(west, west + (right - west) % 360, 9))
    east = east.flat[0] + (east - east.flat[0] + 180) % 360 - 180
    latitude = float(north.min() + north.max()) / 2
    if max(np.ptp(north), np.ptp(east) * math.cos(math.radians(latitude))) > _WIDEST:
        raise InvalidMap("it would be hundreds of kilometres across; give smaller --bounds")
    anchor = Anchor(
        round(latitude, 7), round(math.remainder((east.min() + east.max()) / 2, 360), 7)
    )
    x, y = anchor.to_local(north, east)
    columns = Columns(anchor, (float(x.min()), float(y.min())), resolution, (0, 0))
    if not resolution:
        finest = min(
            each.spacing(columns) for each in (*grounds, *sources.surfaces, *sources.heights)
        )
        least = max(0.95 * finest, math.sqrt(np.ptp(x) * np.ptp(y) / _EASY_COLUMNS))
        resolution = next((each for each in _RESOLUTIONS if each >= least), _RESOLUTIONS[-1])
    width, height = (math.ceil(np.ptp(each) / resolution) for each in (x, y))
    check_site_size(width, height, resolution)
    return columns._replace(resolution=resolution, shape=(height, width))


def build_site(sources: Sources, columns: Columns, on_file: Callable[[str], object]) -> Site:
    """The site, with no zones. It tells `on_file` of each file as it starts on it."""
    ground, surface, cover = (Heights.blank(columns.shape) for _ in range(3))
    is_void = np.zeros(columns.shape, bool)
    for source in sources.grounds:
        on_file(source.file.name)
        found = source.heights(columns)
        earth, top = (found, None) if isinstance(found, Heights) else found
        if abs(apart := _typical(earth.middle - ground.middle, 50)) > _AGREEMENT:
            _refuse(source, f"its ground lies {apart:.0f} m above that of the files before it")
        _merge(ground, earth)
        _merge(surface, top or Heights.blank(columns.shape))
    for raster in sources.surfaces:
        on_file(raster.file.name)
        top = _near(raster, columns)
        under, over = _typical(top.high - ground.low, 30), _typical(top.low - ground.high, 1)
        if under < -_AGREEMENT or over > _TALLEST_WOOD:
            advice = "; if they are above the ground, it is for --heights" * (under < 0)
            _refuse(
                raster, f"its heights lie {min(under, 0) or over:.0f} m above the terrain{advice}"
            )
        _merge(surface, top)
    is_known = surface.covered == WHOLE
    is_void |= surface.is_within & ~is_known
    for raster in sources.heights:
        on_file(raster.file.name)
        top = _near(raster, columns)
        if (least := _typical(top.low, 1)) > _TALLEST_WOOD:
            advice = "if they are above the sea, it is for --surface"
            _refuse(raster, f"nearly all its heights are over {least:.0f} m; {advice}")
        # One file may hold the buildings and another the trees, so a void in either is one.
        is_void |= top.is_within & np.isnan(top.high)
        _merge(cover, top)
    is_void |= cover.is_within & (cover.covered != WHOLE) | (ground.covered != WHOLE)
    is_known |= sources.heights_include_vegetation & (cover.covered == WHOLE)
    if is_void.all():
        raise InvalidMap("the files have no data in common within the bounds")
    middle = np.where(np.isnan(ground.middle), (ground.low + ground.high) / 2, ground.middle)
    return Site.of_heights(
        *(np.where(is_void, np.nan, middle), columns.resolution, columns.corner, columns.anchor),
        lowest=ground.low,
        highest=ground.high,
        surface=np.fmax(surface.high, ground.high + cover.high),
        is_known=is_known,
    )


def _near(raster: Raster, columns: Columns) -> Heights:
    if not (found := raster.heights(columns)).is_within.any():
        raise InvalidMap(f"{raster.file}: none of it lies over the site; check its CRS")
    return found


def _merge(all_so_far: Heights, more: Heights) -> None:
    np.fmin(all_so_far.low, more.low, out=all_so_far.low)
    np.fmax(all_so_far.high, more.high, out=all_so_far.high)
    np.copyto(all_so_far.middle, more.middle, where=np.isnan(all_so_far.middle))
    np.bitwise_or(all_so_far.covered, more.covered, out=all_so_far.covered)
    np.logical_or(all_so_far.is_within, more.is_within, out=all_so_far.is_within)


def _typical(values: Array, percentile: float) -> float:
    known = values[np.isfinite(values)]
    return (
        float(np.percentile(known[:: len(known) // 100_000 + 1], percentile)) if len(known) else 0.0
    )


def _refuse(source: Raster | Cloud, cause: str) -> None:
    if source.shift is None:
        raise InvalidMap(
            f"{source.file}: {cause}. If it has another datum, give --shift {source.file} METRES, "
            "or 0 if it is right; if another unit, --height-unit"
        )
