"""Prepared tables on a server's disk, so that a restart starts prepared.

A file is a ZIP archive, whose checksums find any damage, of a JSON header and two raw arrays.
It can always be made again, so one that cannot be read is deleted.
"""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import time
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from grid_planner.compiled import Array
from grid_planner.files import replacing
from grid_planner.search.tables import WIDEST, Tables

_SUFFIX = ".v1.tables"
_PIECE = 1 << 22  # bytes, between which other threads get the GIL
_CANDIDATES = 8  # of the newest files for one size of map
_ABANDONED_SECONDS = 3600.0
_log = logging.getLogger(__name__)


class _Header(msgspec.Struct):
    width: Literal[2, 4, 8, 16, 32]
    cells: Annotated[int, msgspec.Meta(ge=0)]
    basis_type: Literal["uint8", "int32"]


class TableCache:
    """A folder of tables. Past its size, the least recently used go."""

    def __init__(self, folder: Path, size_bytes: int) -> None:
        self._folder, self._size_bytes = folder, size_bytes

    def bases(self, key: bytes) -> Iterator[tuple[Path, Array]]:
        """The files with that key, each with the basis of its tables."""
        for file in self._files(f"{key.hex()}-*{_SUFFIX}")[: _CANDIDATES * bool(self._size_bytes)]:
            with _deleted_if_damaged(file), zipfile.ZipFile(file) as archive:
                basis = np.frombuffer(archive.read("basis"), _header_of(archive).basis_type)
                yield file, basis.copy()

    def load(self, file: Path, key: bytes, basis: Array, memory: int) -> Tables | None:
        """The tables of one of `bases`, unless they are damaged or need more bytes than that."""
        with _deleted_if_damaged(file), zipfile.ZipFile(file) as archive:
            width, cells, _ = msgspec.structs.astuple(_header_of(archive))
            size = 4 * (cells * width + WIDEST)
            if size != archive.getinfo("distances").file_size:
                raise ValueError("it is not of the size that its header gives")
            if size + basis.nbytes > memory:
                return None
            tables = Tables.blank(key, width, cells, basis)
            with archive.open("distances") as stream:
                for piece in _pieces(tables.distances):
                    piece[:] = stream.read(len(piece))
            with contextlib.suppress(OSError):
                file.touch()
            return tables
        return None

    def save(self, tables: Tables) -> None:
        """Keep them, if they fit. A disk that fails is only logged."""
        size = sum(array.nbytes for array in tables.buffers())
        if size > self._size_bytes:
            return
        file = self._folder / f"{tables.key.hex()}-{zlib.crc32(tables.basis.data):08x}{_SUFFIX}"
        header = _Header(tables.width, tables.cells, tables.basis.dtype.name)  # type: ignore[arg-type]
        try:
            self._make_room(size)
            with replacing(file) as stream, zipfile.ZipFile(stream, "w") as archive:
                archive.writestr("header.json", msgspec.json.encode(header))
                for name, array in (("basis", tables.basis), ("distances", tables.distances)):
                    with archive.open(name, "w", force_zip64=True) as member:
                        member.writelines(_pieces(array))
        except OSError as error:
            _log.warning("The tables could not be kept in %s: %s", self._folder, error)

    def _make_room(self, size: int) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for draft in self._files(".*.tables.*"):  # that a killed server was writing
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                draft.unlink()
        room = self._size_bytes - size
        for file in self._files("*.tables"):
            if (room := room - file.stat().st_size) < 0:
                file.unlink()
        if shutil.disk_usage(self._folder).free < 2 * size:
            raise OSError("they would take over half of the disk's free space")

    def _files(self, pattern: str) -> list[Path]:
        """The most recently used first."""
        try:
            return sorted(self._folder.glob(pattern), key=os.path.getmtime, reverse=True)
        except OSError:  # another server may share the folder
            return []


@contextlib.contextmanager
def _deleted_if_damaged(file: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        KeyError,
        ValueError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        _log.warning("%s cannot be used, and will be made again: %s", file, error)
        with contextlib.suppress(OSError):
            file.unlink()


def _header_of(archive: zipfile.ZipFile) -> _Header:
    return msgspec.json.decode(archive.read("header.json"), type=_Header)


def _pieces(array: Array) -> Iterator[memoryview]:
    whole = array.data.cast("B")
    return (whole[first : first + _PIECE] for first in range(0, len(whole), _PIECE))
