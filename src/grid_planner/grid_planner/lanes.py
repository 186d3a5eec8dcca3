"""Sixteen unsigned 32-bit numbers at once, for kernels.

Numba vectorises long loops well. For a run of a few numbers, its checks before the loop cost more
than the work, and it widens to 64 bits. LLVM turns these into whatever the processor has.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from grid_planner.compiled import inlined

LANES = 16
_NUMBER = ir.IntType(32)
_VECTOR = ir.VectorType(_NUMBER, LANES)
Lanes = Any  # `+`, `-`, `*`, `&` and `<` work lane by lane, and `<` gives all bits or none


class _Type(types.Type):
    pass


@register_model(_Type)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Type("lanes")


def _widened(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.uint32)
    first = builder.insert_element(_VECTOR(None), number, _NUMBER(0))
    return builder.shuffle_vector(first, first, _VECTOR(None))


def _pairwise(make: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on two, of which either may be a single number."""

    def typed(_context: Any, one: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            both = zip(signature.args, values, strict=True)
            return make(builder, *(_widened(context, builder, *each) for each in both))

        return _LANES(one, other), emit

    return intrinsic(typed)


def _as_operator(symbol: Any, make: Callable[[Any, Any, Any], Any]) -> None:
    operation = _pairwise(make)

    @overload(symbol, jit_options={"forceinline": True, "_nrt": False})
    def _choose(one, other):  # type: ignore[no-untyped-def]  # Numba compares the annotations
        return (lambda one, other: operation(one, other)) if _LANES in (one, other) else None


_as_operator(operator.add, ir.IRBuilder.add)
_as_operator(operator.sub, ir.IRBuilder.sub)
_as_operator(operator.mul, ir.IRBuilder.mul)
_as_operator(operator.and_, ir.IRBuilder.and_)
_as_operator(operator.lt, lambda ir_, a, b: ir_.sext(ir_.icmp_unsigned("<", a, b), _VECTOR))
least = _pairwise(lambda ir_, a, b: ir_.select(ir_.icmp_unsigned("<", a, b), a, b))
most = _pairwise(lambda ir_, a, b: ir_.select(ir_.icmp_unsigned(">", a, b), a, b))


def _choose(_context: Any, where: Any, one: Any, other: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        all_three = zip(signature.args, values, strict=True)
        mask, *both = (_widened(context, builder, *each) for each in all_three)
        return builder.select(builder.icmp_signed("<", mask, _VECTOR(None)), *both)

    return _LANES(where, one, other), emit


def _counting(_context: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR(list(range(LANES)))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


def _load(_context: Any, array: Any, _first: Any) -> Any:
    return _LANES(array, types.int64), lambda *at: at[1].load(_address(*at), align=4)


def _store(_context: Any, array: Any, _first: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        numbers = _widened(context, builder, lanes, values[2])
        builder.store(numbers, _address(context, builder, signature, values), align=4)

    return types.void(array, types.int64, lanes), emit


def _reduction(name: str) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kind, full_name = ir.FunctionType(_NUMBER, [_VECTOR]), f"llvm.vector.reduce.{name}.v16i32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, full_name)
        return builder.zext(builder.call(reduce, values), ir.IntType(64))

    return intrinsic(lambda _context, lanes: (types.int64(lanes), emit))


choose: Any = intrinsic(_choose)  # (where, one, other), by the result of a `<`
counting: Any = intrinsic(_counting)  # 0 to 15
load: Any = intrinsic(_load)  # (array, first); the array must reach past all sixteen
store: Any = intrinsic(_store)  # (array, first, lanes), likewise
smallest, largest = _reduction("umin"), _reduction("umax")


@inlined
def apart(one: Lanes, other: Lanes) -> Lanes:
    """The size of each difference."""
    return most(one, other) - least(one, other)
