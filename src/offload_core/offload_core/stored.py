"""Small files of learned state: versioned JSON, replaced whole or not at all."""

from __future__ import annotations

import logging
import os
import tempfile
import time
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T", bound=msgspec.Struct)
LARGEST_BYTES = 16 << 20
_log = logging.getLogger(__name__)


def write_atomically(file: Path, content: bytes) -> None:
    """The file is readable by its owner alone."""
    file.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(handle)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)


def write(file: Path, state: msgspec.Struct) -> None:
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
        with file.open("rb") as stream:
            return msgspec.json.decode(stream.read(LARGEST_BYTES), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        set_aside(file, error)
        return None


def set_aside(file: Path, cause: object) -> None:
    kept = file.with_name(f"{file.name}.unusable-{time.time_ns()}")
    try:
        file.rename(kept)
    except OSError as error:
        _log.warning("%s is unusable (%s) and could not be moved: %s", file, cause, error.strerror)
    else:
        _log.warning("%s is unusable (%s); it is kept as %s", file, cause, kept.name)
