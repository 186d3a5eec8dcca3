"""Reads a ROS parameter file before ROS does, whose complaints name neither line nor cause."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import yaml

from grid_planner import InvalidSetting
from grid_planner.files import read_at_most

LARGEST_BYTES = 128 << 10
_SECTION = "ros__parameters"


def names_in(file: str) -> set[str]:
    """The names of the parameters that a file sets, for any node."""
    try:
        text = read_at_most(Path(file), LARGEST_BYTES)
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
