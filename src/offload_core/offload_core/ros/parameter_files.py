"""Reads a ROS parameter file before ROS does, whose complaints name neither line nor cause."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import yaml

from grid_planner import InvalidSetting
from grid_planner.files import read_at_most

LARGEST_BYTES = 128 << 10
_SECTION = "ros__parameters"


def sections_of(file: str) -> dict[str, set[str]]:
    """For each node's name or pattern in a file, the names of the parameters that it sets."""
    try:
        text = read_at_most(Path(file), LARGEST_BYTES)
        if sections := dict(_sections(yaml.load(text, yaml.BaseLoader), "", set())):
            return sections
        raise ValueError(f"it sets nothing: parameters go under `/**:` and then `{_SECTION}:`")
    except OSError as error:
        raise InvalidSetting(f"{file}: {error.strerror}") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InvalidSetting(f"{file}: {' '.join(str(error).split())}") from None


def _sections(content: object, path: str, seen: set[int]) -> Iterator[tuple[str, set[str]]]:
    if isinstance(content, dict) and id(content) not in seen:  # an alias repeats it
        seen.add(id(content))
        for key, inner in content.items():
            if key != _SECTION or not isinstance(inner, dict):
                yield from _sections(inner, f"{path}/{key.strip('/')}", seen)
            elif inner:
                yield path, set(inner)
