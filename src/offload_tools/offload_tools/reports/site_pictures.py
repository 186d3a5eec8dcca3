"""Paths drawn over a site: shaded terrain, what stands on it and zones, with a height profile."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LightSource

from grid_planner import Site
from grid_planner.compiled import Array
from grid_planner.route import densified
from grid_planner.sites.site import COVER, KIND, NO_DATA, STEP

_MAX_PIXELS, _STANDING = 1200, 2.0  # and the metres from which something is drawn
_GROUND, _COVER, _VOID, _ZONE = (0.80, 0.84, 0.70), (0.45, 0.42, 0.42), (0.15, 0.15, 0.2), "crimson"


def draw_site(axes: Axes, site: Site) -> None:
    """Draw a site from above, in metres."""
    step = math.ceil(max(site.width, site.height) / _MAX_PIXELS)
    some, size = np.s_[::step, ::step], step * site.resolution
    light = LightSource(315, 50).hillshade(site.highest(some), dx=size, dy=-size)
    colours = np.multiply.outer(0.45 + 0.7 * light, _GROUND).clip(0, 1)
    colours[site.relief[COVER][some] * STEP > _STANDING] = _COVER
    colours[site.relief[KIND][some] == NO_DATA] = _VOID
    (left, bottom, _), (right, top) = site.origin, site.to_metres(site.width, site.height)
    axes.imshow(colours, origin="lower", extent=(left, right, bottom, top))
    for zone in site.zones:
        for index, ring in enumerate(zone.rings):
            is_filled = not (index or zone.is_inclusion)
            axes.fill(*np.array(ring).T, facecolor=(_ZONE, 0.25 * is_filled), edgecolor=_ZONE)
    axes.set(xlim=(left, right), ylim=(bottom, top), xlabel="east (m)", ylabel="north (m)")


def draw_profile(axes: Axes, site: Site, paths: Sequence[tuple[Array, object]]) -> None:
    """Draw paths of those colours one after another, over the ground beneath them."""
    done = 0.0
    for points, colour in paths:
        x, y, z = densified(points, site.resolution).T
        along = done + np.append(0, np.cumsum(np.hypot(np.diff(x), np.diff(y))))
        ground, (columns, rows) = site.ground_at(x, y), np.array(site.to_cells(x, y), int)
        tops = ground + STEP * site.relief[COVER][rows, columns]
        axes.fill_between(along, site.origin[2], ground, color=_GROUND)
        axes.fill_between(along, ground, tops, color=_COVER, linewidth=0)
        axes.plot(along, z, color=colour)
        done = along[-1]
    axes.set(xlabel="along the route (m)", ylabel="above the sea (m)")
    axes.margins(x=0.01)
