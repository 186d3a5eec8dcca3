from __future__ import annotations

import argparse
import logging
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from grid_planner import InvalidSetting, Site
from grid_planner.sites import site as sites
from grid_planner.sites.site_files import write_site
from offload_geo.building import Sources, build_site, lay_out
from offload_geo.clouds import Cloud
from offload_geo.geozones import GeoZone, placed_on
from offload_geo.rasters import Raster
from offload_geo.sources import UNITS, Reading
from offload_geo.zone_files import read_zones
from offload_tools.flags import between

_FILES = {
    "terrain": "A raster of the bare ground",
    "surface": "A raster of all that stands on it, above the sea",
    "heights": "A raster of buildings or trees, above the ground",
    "points": "A LAS or LAZ cloud, which gives both ground and surface",
    "zones": "GeoJSON, ED-269, ED-318, KML, KMZ, or a mission file with a fence",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    parser.add_argument("out", metavar="OUT.site", type=Path)
    repeated = {"action": "extend", "nargs": "+", "default": [], "metavar": "F", "type": Path}
    for name, text in _FILES.items():
        parser.add_argument(f"--{name}", help=f"{text}; repeatable", **repeated)  # type: ignore[arg-type]
    add = parser.add_argument
    add("--heights-include-vegetation", action="store_true", help="So the surface is known")
    add("--allow", metavar="ZONE", action="append", default=[], help="Leave out, by name or ID")
    add("--bounds", nargs=4, type=float, default=(), metavar=("S", "W", "N", "E"), help="Degrees")
    add("--resolution", metavar="M", type=between(sites.FINEST, sites.COARSEST), default=0.0)
    add("--crs", default="", help="For files that have none, or one that cannot be right")
    add("--height-unit", choices=UNITS, default="", help="For files that do not say")
    add("--shift", nargs=2, action="append", default=[], metavar=("F", "METRES"), help="Raise F")


def run(arguments: argparse.Namespace) -> None:
    """Build a site, save it, and say what it holds."""
    if arguments.out.suffix.lower() != ".site":
        raise InvalidSetting(f"{arguments.out}: a site's name ends in .site")
    logging.getLogger("rasterio").setLevel(logging.ERROR)
    try:
        shifts = {Path(file).resolve(): float(metres) for file, metres in arguments.shift}
    except ValueError:
        raise InvalidSetting("--shift takes a file, and then the metres to add to it") from None

    def reading(file: Path) -> Reading:
        return Reading(arguments.crs, arguments.height_unit, shifts.get(file.resolve()))

    zones = _restricted([z for file in arguments.zones for z in read_zones(file)], arguments.allow)
    terrain, surfaces, heights = (
        [Raster(file, reading(file)) for file in files]
        for files in (arguments.terrain, arguments.surface, arguments.heights)
    )
    clouds = [Cloud(file, reading(file)) for file in arguments.points]
    sources = Sources(terrain, surfaces, heights, clouds, arguments.heights_include_vegetation)
    columns, console = (
        lay_out(sources, arguments.bounds, arguments.resolution),
        Console(stderr=True),
    )
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("", total=sum(map(len, sources[:4])) + 1)
        bare = build_site(
            sources,
            columns,
            lambda name: progress.update(task, description=escape(name), advance=1),
        )
    site = Site(bare.relief, bare.resolution, bare.origin, bare.anchor, placed_on(bare, zones))
    print(_summary(site, len(zones), arguments.out, write_site(site, arguments.out)))


def _restricted(zones: list[GeoZone], allowed: list[str]) -> list[GeoZone]:
    if unknown := set(allowed).difference(*(zone.names for zone in zones)):
        raise InvalidSetting(f"--allow: no zone has the name or ID {min(unknown)!r}")
    return [zone for zone in zones if set(allowed).isdisjoint(zone.names)]


def _summary(site: Site, zones: int, file: Path, size: int) -> str:
    kinds = site.relief[sites.KIND]
    none, bare, known = np.bincount(kinds.ravel(), minlength=3) / kinds.size
    has_data, kilometres = kinds != sites.NO_DATA, site.resolution / 1e3
    lines = [
        f"{file}: {site.width * kilometres:.2f} x {site.height * kilometres:.2f} km at "
        f"{site.resolution:g} m, round {site.anchor[0]:.6f}, {site.anchor[1]:.6f}; "
        f"{size / 1e6:.2f} MB",
        f"Heights: {site.lowest()[has_data].min():.0f} to {site.surface()[has_data].max():.0f} m "
        "above the sea",
        f"Surface: known on {known:.0%}, bare terrain on {bare:.0%}, and no data on {none:.0%}",
        f"Zones: {len(site.zones)} on or near the site, of {zones}",
    ]
    return "\n".join(lines)
