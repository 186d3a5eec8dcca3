"""Keeps glibc from hoarding the megabytes that each dial, and each prepared map, frees."""

import ctypes

_LIBC = ctypes.CDLL(None)
_ARENA_MAX = -8


def share_among_threads() -> None:
    """Make all threads allocate from one heap. Call it before any starts.

    Each would otherwise get a heap of its own, whose top `trim` leaves alone.
    """
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_ARENA_MAX, 1)


def trim() -> None:
    """Give freed memory back to the system, where the C library can."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
