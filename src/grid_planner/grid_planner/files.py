"""Reading a file of bounded size, and writing one whole or not at all."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def read_at_most(file: Path, limit: int) -> bytes:
    """A file's bytes. Raises `ValueError` as soon as it proves longer than `limit`."""
    with file.open("rb") as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        size = f"{limit >> 20} MB" if limit >> 20 else f"{limit >> 10} kB"
        raise ValueError(f"it is past the limit of {size}")
    return data


@contextlib.contextmanager
def replacing(file: Path, *, private: bool = True) -> Iterator[BinaryIO]:
    """Replace a file whole or not at all. A `private` one is then readable by its owner alone."""
    file.parent.mkdir(parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=file.parent, prefix=f".{file.name}.")
    try:
        with os.fdopen(handle, "wb") as stream:
            yield stream
            stream.flush()
            os.fsync(handle)
        if not private:
            Path(draft).chmod(0o644)
        Path(draft).replace(file)
    finally:
        Path(draft).unlink(missing_ok=True)


def write_atomically(file: Path, content: bytes, *, private: bool = True) -> None:
    """`replacing`, for bytes that are at hand."""
    with replacing(file, private=private) as stream:
        stream.write(content)
