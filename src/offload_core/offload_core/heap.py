"""Keeps glibc from hoarding: a dial takes and frees megabytes, and a failing link dials often."""

import ctypes

_LIBC = ctypes.CDLL(None)
_ARENA_MAX = -8


def share_among_threads() -> None:
    """Before any thread starts. Each would get a heap of its own, whose top `trim` leaves alone."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_ARENA_MAX, 1)


def trim() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
