"""Eight doubles as one value in compiled code, because numba has no vector ``exp``."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from kernwise._native.compiler import inlined

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_FUSE = ("contract",)

# 2^f on [-1/2, 1/2] to about 1e-15, highest power first.
_POWER_OF_TWO = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 10, (-0.5, 0.5))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
)


class Lanes(types.Type):
    """The numba type of a vector."""

    def __init__(self) -> None:
        super().__init__("Lanes")


LANES = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _widen(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read eight doubles from a flat position of a contiguous array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return LANES(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write eight doubles at a flat position of a contiguous array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

    return types.none(array, types.intp, value), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One double in every lane."""
    return LANES(types.float64), lambda _, builder, __, args: _widen(builder, args[0])


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    """The square root of every lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        shape = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(builder.module, shape, f"llvm.sqrt.v{WIDTH}f64")
        return builder.call(root, args)

    return LANES(value), emit


@intrinsic
def smaller(_: Any, value: Any, cap: Any) -> Any:
    """The minimum of each lane and ``cap``."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        top = _widen(builder, args[1])
        return builder.select(builder.fcmp_ordered("<", args[0], top), args[0], top)

    return LANES(value, types.float64), emit


@intrinsic
def _add_to_exponent(_: Any, value: Any, shifted: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        bits, power = (builder.bitcast(arg, _INTEGERS) for arg in args)
        power = builder.shl(power, _INTEGERS([52] * WIDTH))
        return builder.bitcast(builder.add(bits, power), _VECTOR)

    return LANES(value, shifted), emit


def _define(instruction: str, *symbols: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*(_widen(builder, a) for a in args), flags=_FUSE)

        return LANES(*(a if a == LANES else types.float64 for a in (left, right))), emit

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if LANES in (left, right) else None

    for symbol in symbols:
        overload(symbol, strict=False, jit_options={"forceinline": True})(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)


@inlined
def halvings(count: Any) -> Any:
    """2^-count, for counts of zero or more."""
    rounder = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
    count = smaller(count, 700.0)  # far enough from underflow that products stay normal
    shifted = rounder - count
    rest = (rounder - shifted) - count
    # Even and odd powers are summed apart, which halves the chain of dependent steps.
    square, even, odd = rest * rest, splat(_POWER_OF_TWO[0]), splat(_POWER_OF_TWO[1])
    for i in range(2, len(_POWER_OF_TWO) - 1, 2):
        even = even * square + _POWER_OF_TWO[i]
        odd = odd * square + _POWER_OF_TWO[i + 1]
    return _add_to_exponent(even * square + (odd * rest + _POWER_OF_TWO[-1]), shifted)
