"""How kernels are compiled and cached, and the two machine instructions that Numba lacks."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, overload, register_jitable

F = TypeVar("F", bound=Callable[..., Any])
Array = npt.NDArray[Any]

# Indexing with an unsigned number spares Numba's test for negative indices.
unsigned: Any = np.uint64
signed: Any = np.int64

# Numba only notices a change to a kernel's own file, not to helpers that it inlines from others.
_PACKAGE = Path(__file__).parent
_SOURCES = hashlib.sha256(b"".join(p.read_bytes() for p in sorted(_PACKAGE.rglob("*.py"))))
_config: Any = numba.config
_CACHE = Path(_config.CACHE_DIR or _PACKAGE / "__pycache__") / _SOURCES.hexdigest()[:16]


def kernel(function: F) -> F:
    """Compile a function, and cache it. A kernel runs without the GIL, and may not allocate."""
    return _cached(function, nogil=True)


def brief_kernel(function: F) -> F:
    """Compile a kernel that takes microseconds. It keeps the GIL, which is slow to get back."""
    return _cached(function, nogil=False)


@functools.cache
def _announce_once() -> None:
    if not any(_CACHE.rglob("*.nbi")):
        logging.getLogger(__name__).info("Compiling the planner, which takes under a minute, once")


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports all that it can compile, which takes longer than the
        # rest of start-up. Kernels that do not allocate need none of that to be loaded.
        try:
            loaded = self._load_overload(signature, context)
        except Exception:  # a power cut can leave its files empty
            with contextlib.suppress(OSError):
                self.flush()
            return None
        if loaded is None:
            _announce_once()
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk only means compiling again next time
            super().save_overload(signature, compiled)


def _cached(function: F, *, nogil: bool) -> F:
    made = numba.jit(nogil=nogil, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)(function)
    users_cache = _config.CACHE_DIR
    _config.CACHE_DIR = str(_CACHE)
    with contextlib.suppress(RuntimeError):  # likewise if no folder can be written
        made._cache = _Cache(function)
    _config.CACHE_DIR = users_cache
    return cast(F, made)


def inlined(function: F) -> F:
    """Compile a helper that only kernels call."""
    options = {"forceinline": True, "error_model": "numpy", "_nrt": False}
    return cast(F, numba.jit(**options, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))


def shared(function: F) -> F:
    """Let kernels call a helper that also stays plain Python."""
    return cast(F, register_jitable(_nrt=False, error_model="numpy")(function))


def unless(kind: type, other: Callable[..., Any]) -> Callable[[F], F]:
    """Compile a helper that gives way to `other` when its first argument is that `NamedTuple`."""
    options = {"forceinline": True, "error_model": "numpy", "_nrt": False}

    def decorate(function: F) -> F:
        @overload(function, jit_options=options, strict=False)
        def _choose(*arguments: Any) -> Any:
            return other if arguments[0].instance_class is kind else function

        return function

    return decorate


def pasted(function: F) -> F:
    """Compile a helper that returns a slice, which Numba allows only if pasted into its caller."""
    return cast(F, numba.jit(inline="always")(function))


@intrinsic
def _lowest_bit(_context: Any, word: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 0))

    return numba.int64(word), emit


@intrinsic
def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = ir.IntType(8).as_pointer()
        number = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        read, keep_in_all_caches, is_data = number(0), number(3), number(1)
        builder.call(hint, [address, read, keep_in_all_caches, is_data])

    return numba.void(array, index), emit


lowest_bit = cast(Callable[[int], int], _lowest_bit)
prefetch = cast(Callable[[Array, int], None], _prefetch)
