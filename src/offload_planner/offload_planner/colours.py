"""The colour of each backend, the same in pictures, reports and rviz."""

from __future__ import annotations

import zlib

# Okabe and Ito's palette, which colour-blind eyes can tell apart.
_NAMED = {"local": (230, 159, 0), "cloud": (0, 114, 178), "edge": (0, 158, 115)}
_OTHERS = [(204, 121, 167), (86, 180, 233), (213, 94, 0)]


def colour_of(backend: str) -> tuple[float, float, float]:
    """A backend's red, green and blue, from 0 to 1."""
    red, green, blue = _NAMED.get(backend) or _OTHERS[zlib.crc32(backend.encode()) % len(_OTHERS)]
    return red / 255, green / 255, blue / 255
