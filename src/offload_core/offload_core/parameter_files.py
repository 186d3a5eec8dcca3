"""Reads a ROS parameter file before ROS does, whose complaints name neither line nor cause."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import yaml

from grid_planner import InvalidSetting

LARGEST_BYTES = 128 << 10
_SECTION = "ros__parameters"


def names_in(file: str) -> set[str]:
    """Of the parameters that it sets, for any node."""
    try:
        with Path(file).open("rb") as stream:
            text = stream.read(LARGEST_BYTES + 1)
        if len(text) > LARGEST_BYTES:
            raise ValueError(f"it is past the limit of {LARGEST_BYTES >> 10} kB")
        if names := set(_names(yaml.load(text, yaml.BaseLoader), set())):
            return names
        raise ValueError(f"it sets nothing: parameters go under `/**:` and then `{_SECTION}:`")
    except OSError as error:
        raise InvalidSetting(f"{file}: {error.strerror}") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InvalidSetting(f"{file}: {' '.join(str(error).split())}") from None


def _names(content: object, seen: set[int]) -> Iterator[str]:
    if isinstance(content, dict) and id(content) not in seen:  # an alias repeats it
        seen.add(id(content))
        for key, inner in content.items():
            if key != _SECTION or not isinstance(inner, dict):
                yield from _names(inner, seen)
            else:
                yield from inner
