"""Groups of settings as command-line flags."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from grid_planner.settings import Settings

S = TypeVar("S", bound=Settings)
N = TypeVar("N", int, float)


def add_settings(
    parser: argparse._ActionsContainer, defaults: Settings, only: Collection[str] = ()
) -> None:
    """Add a flag for each setting of a group, or for `only` those."""
    for setting in defaults.declarations():
        if only and setting.name not in only:
            continue
        default = getattr(defaults, setting.name)
        text = setting.description
        options: dict[str, Any] = {}
        if isinstance(default, bool):
            options["action"] = argparse.BooleanOptionalAction
        elif isinstance(default, tuple):
            options["action"], text = "append", f"{text}; repeatable"
        elif default != "":
            text = f"{text}: {setting.allowed} (default {default})"
        flag = "--" + setting.name.replace("_", "-")
        parser.add_argument(flag, default=None, help=text.replace("%", "%%"), **options)


def read_settings(arguments: argparse.Namespace, defaults: S) -> S:
    """The defaults, with what the flags change. Raises `InvalidSetting` for a bad value."""
    given = {name: getattr(arguments, name, None) for name in defaults.__struct_fields__}
    return defaults.changed({name: value for name, value in given.items() if value is not None})


def between(low: N, high: N) -> Callable[[str], N]:
    """An argparse type for a number within those bounds."""

    def number(text: str) -> N:
        if not low <= (value := type(low)(text)) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low:g} to {high:g}, not {text}")
        return value

    return number
