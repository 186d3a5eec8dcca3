"""Loads any map file, and reads the flat kinds: map_server YAML and Moving AI."""

from __future__ import annotations

import difflib
import os
import re
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
import yaml
from PIL import Image

from grid_planner.compiled import Array
from grid_planner.errors import InvalidMap, UnreadableMap
from grid_planner.maps import octomaps, voxel_files
from grid_planner.maps.grid import MAX_CELLS, UNKNOWN, Grid, check_size
from grid_planner.sites.site_files import read_site

LARGEST_YAML_BYTES = 16_384

# Pillow's own limit is below ours; `check_size` refuses before any pixel is decoded.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_CELLS)

_Threshold = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Description(msgspec.Struct):
    image: str
    resolution: float
    origin: tuple[float, float, float]
    occupied_thresh: _Threshold
    free_thresh: _Threshold
    negate: bool = False
    mode: Literal["trinary", "scale", "raw"] = "trinary"


def load_map(
    path: str | os.PathLike[str], resolution: float = 0.0, origin: Sequence[float] = ()
) -> Grid:
    """Load a `.yaml`, `.map`, `.3dmap`, `.bt`, `.npy`, `.pcd` or `.site`, or raise `UnreadableMap`.

    Only `.npy` and `.pcd`, which do not hold them, take a `resolution` and an `origin` in metres.
    """
    file = Path(path)
    placed = {".npy": voxel_files.read_numpy, ".pcd": voxel_files.read_point_cloud}
    readers: dict[str, Callable[[Path], Grid]] = {
        ".yaml": _read_map_server,
        ".yml": _read_map_server,
        ".map": _read_moving_ai,
        ".3dmap": voxel_files.read_moving_ai,
        ".bt": octomaps.read_octomap,
        ".site": read_site,
    } | {name: partial(read, resolution=resolution, origin=origin) for name, read in placed.items()}
    try:
        if file.suffix.lower() not in readers:
            raise InvalidMap(f"expected a map whose name ends in one of {', '.join(readers)}")
        if (resolution or len(origin)) and file.suffix.lower() not in placed:
            raise InvalidMap(f"only {' and '.join(placed)} take a resolution or an origin")
        return readers[file.suffix.lower()](file)
    except OSError as error:
        raise UnreadableMap(f"{file}: {error.strerror or error}") from None
    except (ValueError, msgspec.ValidationError, yaml.YAMLError, RecursionError) as error:
        raise UnreadableMap(f"{file}: {' '.join(str(error).split())}") from None


def _read_map_server(file: Path) -> Grid:
    if file.stat().st_size > LARGEST_YAML_BYTES:
        raise InvalidMap(f"a map's YAML may have at most {LARGEST_YAML_BYTES} bytes")
    fields = yaml.safe_load(file.read_bytes())
    if not isinstance(fields, dict):
        raise InvalidMap("expected keys such as image, resolution and origin")
    fields = {str(key).lower(): value for key, value in fields.items()}
    # Other keys are ignored, as by map_server, but a slip here would silently turn the map over.
    for key in fields.keys() - _Description.__struct_fields__:
        for meant in difflib.get_close_matches(key, {"negate", "mode"} - fields.keys(), cutoff=0.7):
            raise InvalidMap(f"there is no key {key}; did you mean {meant}?")
    if isinstance(fields.get("mode"), str):
        fields["mode"] = fields["mode"].lower()
    described = msgspec.convert(fields, _Description, strict=False)
    grey, alpha = _read_image(file.parent / Path(described.image).expanduser())
    cells = np.asarray(grey.point(_value_of_each_grey(described).view(np.uint8).tolist())).view(
        np.int8
    )
    if alpha is not None and described.mode != "raw":
        cells = np.where(np.asarray(alpha) < 255, np.int8(UNKNOWN), cells)
    x, y, yaw = described.origin
    return Grid(cells[::-1], described.resolution, (x, y, 0.0), yaw)


def _read_image(file: Path) -> tuple[Image.Image, Image.Image | None]:
    """Brightness and, if there is any, opacity: both from 0 to 255."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(file)
        with image:
            check_size(*image.size)
            if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them
                scaled = (np.asarray(image, np.uint32) + 128) // 257
                return Image.fromarray(scaled.astype(np.uint8)), None
            if not image.has_transparency_data:
                return image.convert("L"), None
            grey, alpha = image.convert("RGBA").convert("LA").split()
            return grey, alpha
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InvalidMap(f"image {file}: {getattr(error, 'strerror', None) or error}") from None


def _value_of_each_grey(described: _Description) -> Array:
    """map_server's rule, in its own single precision, so that ties fall the same way."""
    grey = np.arange(256)
    if described.mode == "raw":
        return np.where(grey <= 100, grey, UNKNOWN).astype(np.int8)
    free, occupied = np.float32(described.free_thresh), np.float32(described.occupied_thresh)
    if free > occupied:
        raise InvalidMap("free_thresh is above occupied_thresh, which would make walls free")
    brightness = grey.astype(np.float32) / np.float32(255)
    occupancy = brightness if described.negate else 1 - brightness
    values = np.full(256, UNKNOWN, np.int8)
    if described.mode == "scale":
        between = (occupancy > free) & (occupancy < occupied)
        span = np.float32(described.occupied_thresh - described.free_thresh)
        values[between] = np.floor((occupancy[between] - free) / span * 100 + 0.5)
    values[occupancy >= occupied] = 100
    values[occupancy <= free] = 0
    return values


def _read_moving_ai(file: Path) -> Grid:
    with file.open(encoding="utf-8-sig") as stream:
        text = stream.read(256)
        header = re.match(r"\s*type\s+octile\s+height\s+(\d+)\s+width\s+(\d+)\s+map\s", text)
        if header is None:
            raise InvalidMap("expected the lines 'type octile', 'height', 'width' and 'map'")
        height, width = map(int, header.groups())
        check_size(width, height)
        rows = (text[header.end() :] + stream.read(2 * height * (width + 64))).split()
    if len(rows) != height or any(len(row) != width for row in rows):
        raise InvalidMap(f"the rows do not make the {width} x {height} cells that the header gives")
    values = np.full(256, 100, np.int8)
    values[list(b".GS")] = 0
    symbols = np.frombuffer("".join(rows).encode("ascii"), np.uint8)
    return Grid(values[symbols].reshape(height, width), resolution=1.0)
