"""A site as bytes: its `.site` file, and what crosses the link."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import zstandard

from grid_planner.errors import InvalidMap
from grid_planner.files import read_at_most, write_atomically
from grid_planner.maps.grid import LONGEST_SIDE, Grid
from grid_planner.sites import site as sites
from grid_planner.sites.geodesy import Anchor
from grid_planner.sites.site import Site
from grid_planner.sites.zones import Zone

VERSION = 1
LARGEST_BYTES, _LARGEST_ZONES_BYTES = 200 << 20, 64 << 20
_MAGIC = b"offload site\n"
_Side = Annotated[int, msgspec.Meta(ge=1, le=LONGEST_SIDE)]


class _Ground(msgspec.Struct, frozen=True):
    anchor: tuple[float, float]
    origin: tuple[float, float, float]
    resolution: float
    size: tuple[_Side, _Side]  # in x and y
    relief: bytes  # the ground as differences along each row; all low bytes, then all high ones
    zones: bytes


class _Version(msgspec.Struct, frozen=True):
    ground: _Ground | None
    live_zones: tuple[Zone, ...] = ()
    occupied: bytes = b""


def encode(site: Site, base: Grid | None = None) -> bytes:
    """All of a site but what it shares with `base`."""
    ground = None
    if not site.shares_ground_with(base):
        relief = site.relief.astype("<u2")
        steps = np.diff(relief[sites.GROUND], prepend=np.uint16(0)).view("<i2")
        relief[sites.GROUND] = (steps << 1 ^ steps >> 15).view("<u2")  # small ones stay small
        packed = _compressed(relief.view(np.uint8).reshape(-1, 2).T.tobytes())
        zones, size = _compressed(msgspec.msgpack.encode(site.zones)), (site.width, site.height)
        ground = _Ground(site.anchor, site.origin, site.resolution, size, packed, zones)
    version = _Version(ground, site.live_zones, _compressed(site.occupied.astype("<u2").tobytes()))
    return _MAGIC + bytes([VERSION]) + msgspec.msgpack.encode(version)


def decode(data: bytes, base: Grid | None = None) -> Site:
    """The inverse of `encode`. Raises `InvalidMap` if it is damaged, or from a later release."""
    if not data.startswith(_MAGIC) or len(data) == len(_MAGIC):
        raise InvalidMap("it is no site; build one with `offload site`")
    if (theirs := data[len(_MAGIC)]) != VERSION:
        raise InvalidMap(f"the site's format is version {theirs}, and this release reads {VERSION}")
    try:
        version = msgspec.msgpack.decode(data[len(_MAGIC) + 1 :], type=_Version)
        site = _site_of(version.ground) if version.ground else base
        if not isinstance(site, Site):
            raise ValueError("it holds no heights")
        occupied = np.frombuffer(_inflated(version.occupied, _LARGEST_ZONES_BYTES), "<u2")
        return site.with_overlay(version.live_zones).with_occupied(occupied.reshape(-1, 3))
    except InvalidMap:
        raise
    except (ValueError, msgspec.DecodeError, zstandard.ZstdError) as error:
        raise InvalidMap(f"the site is cut short or damaged: {error}") from None


def read_site(file: Path) -> Site:
    """The site in a `.site` file."""
    return decode(read_at_most(file, LARGEST_BYTES))


def write_site(site: Site, file: Path) -> int:
    """Replace a file, whole or not at all. Returns its size in bytes."""
    write_atomically(file, data := encode(site), private=False)
    return len(data)


def _site_of(ground: _Ground) -> Site:
    (width, height), resolution = ground.size, ground.resolution
    sites.check_site_size(width, height, resolution)
    halves = np.frombuffer(_inflated(ground.relief, 2 * sites.PLANES * width * height), np.uint8)
    low, high = halves.reshape(2, sites.PLANES, height, width)
    relief = high.astype(np.uint16) << 8 | low
    steps = relief[sites.GROUND]
    relief[sites.GROUND] = (steps >> 1 ^ -(steps & 1)).cumsum(axis=1, dtype=np.uint16)
    listed = _inflated(ground.zones, _LARGEST_ZONES_BYTES)
    zones = msgspec.msgpack.decode(listed, type=tuple[Zone, ...])
    return Site(relief, resolution, ground.origin, Anchor(*ground.anchor), zones)


def _compressed(data: bytes) -> bytes:
    return zstandard.ZstdCompressor(9, write_checksum=True).compress(data)


def _inflated(data: bytes, most: int) -> bytes:
    if not 0 <= zstandard.frame_content_size(data) <= most:
        raise ValueError("a part of it is larger than it may be")
    return zstandard.decompress(data)
