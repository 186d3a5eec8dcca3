"""Small files of learned state: versioned JSON, replaced whole or not at all."""

from __future__ import annotations

import logging
import time
from pathlib import Path
from typing import TypeVar

import msgspec

from grid_planner.files import read_at_most, write_atomically

T = TypeVar("T", bound=msgspec.Struct)
LARGEST_BYTES = 16 << 20
_log = logging.getLogger(__name__)


def write(file: Path, state: msgspec.Struct) -> None:
    """Replace a file with that state. Raises `OSError` if the disk refuses."""
    write_atomically(file, msgspec.json.encode(state))


def save(file: Path, state: msgspec.Struct) -> None:
    """`write`, but a full or read-only disk is only reported, and stops nothing."""
    try:
        write(file, state)
    except OSError as error:
        _log.warning("%s could not be saved: %s", file, error.strerror)


def load(file: Path, kind: type[T]) -> T | None:
    """What was saved, if anything. A file that cannot be used is set aside, never overwritten."""
    try:
        return msgspec.json.decode(read_at_most(file, LARGEST_BYTES), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        set_aside(file, error)
        return None


def set_aside(file: Path, cause: object) -> None:
    """Rename an unusable file so that nothing overwrites it, and log why."""
    kept = file.with_name(f"{file.name}.unusable-{time.time_ns()}")
    try:
        file.rename(kept)
    except OSError as error:
        _log.warning("%s is unusable (%s) and could not be moved: %s", file, cause, error.strerror)
    else:
        _log.warning("%s is unusable (%s); it is kept as %s", file, cause, kept.name)
