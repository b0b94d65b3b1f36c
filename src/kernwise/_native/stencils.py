"""One pass over the rows of a sum, in which each piece touches four neighbouring coefficients.

A *slot* is such a set of four. ``_terms/stencils.py`` builds the tables that describe them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kernwise._native.compiler import compiled, inlined
from kernwise._types import Array

_FOUR = ir.VectorType(ir.DoubleType(), 4)
_FUSE = ("contract",)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _FOUR.as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FOUR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 4)(None))


@intrinsic
def _add(_: Any, out: Any, at: Any, scale: Any, source: Any, start: Any) -> Any:
    """Add scale * source[start : start + 4] to out[at : at + 4], at flat positions."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        target = _pointer(context, builder, out, *args[:2])
        values = builder.load(_pointer(context, builder, source, *args[3:]), align=8)
        product = builder.fmul(values, _repeated(builder, args[2]), flags=_FUSE)
        builder.store(builder.fadd(builder.load(target, align=8), product, flags=_FUSE), target, 8)

    return types.none(out, types.intp, types.float64, source, types.intp), emit


@intrinsic
def _cubics(_: Any, out: Any, at: Any, t: Any, scale: Any, source: Any, start: Any) -> Any:
    """Store ``scale`` times four cubics in t. Their coefficients run from the highest power."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        first, place = _pointer(context, builder, source, *args[4:]), _repeated(builder, args[2])
        total = builder.load(first, align=8)
        for k in range(1, 4):
            own = builder.load(builder.gep(first, [ir.IntType(32)(k)]), align=8)
            total = builder.fadd(builder.fmul(total, place, flags=_FUSE), own, flags=_FUSE)
        total = builder.fmul(total, _repeated(builder, args[3]))
        builder.store(total, _pointer(context, builder, out, *args[:2]), 8)

    return types.none(out, types.intp, types.float64, types.float64, source, types.intp), emit


@compiled
def locate(
    x: Array, slots: Array, guesses: Array, cells: Array, values: Array, places: Array
) -> None:
    """Fill ``values`` and ``places`` for each slot and each row of x.

    ``values`` gets four basis values. ``places`` gets their first row and column in the sums, with
    -1 for the row where the slot is unused.
    """
    for s in range(len(slots)):
        source, times, group = slots[s, 0], slots[s, 1], slots[s, 2]
        table, size, row, row_step = slots[s, 3], slots[s, 4], slots[s, 5], slots[s, 6]
        column, column_step = slots[s, 7], slots[s, 8]
        for i in range(np.uintp(len(x))):
            at, first = s * len(x) + np.intp(i), 0
            scale = 1.0 if times < 0 else x[i, np.uintp(times)]
            level = 0 if group < 0 else int(x[i, np.uintp(group)])
            if table < 0:
                for k in range(4):
                    values[np.uintp(4 * at + k)] = x[i, np.uintp(source + k)]
            else:
                u = x[i, np.uintp(source)]
                guess = table + min(max(int((u + 0.5) * size), 0), size - 1)
                cell = np.uintp(guesses[np.uintp(guess)])
                while u >= cells[cell, 17]:
                    cell += np.uintp(1)
                t, first = (u - cells[cell, 16]) * cells[cell, 18], int(cells[cell, 19])
                _cubics(values, 4 * at, t, scale, cells, 20 * np.intp(cell))
            used = (scale != 0) & (level >= 0) & (first >= 0)
            places[np.uintp(2 * at)] = row + row_step * level + first if used else -1
            places[np.uintp(2 * at + 1)] = column + column_step * level + first


@compiled
def add_sums(
    values: Array, places: Array, weights: Array, columns: Array, start: int, out: Array
) -> None:
    """Add half of B' W B to ``out`` and, from column ``start``, B' W times ``columns``, in fours.

    Three spare rows and columns take the zeros at the end of a slot. A pair of slots is summed over
    all the rows at once, since it touches few enough of the sums to keep them in the cache.
    """
    rows, width = len(weights), out.shape[1]
    slots, quads = len(places) // (2 * rows), columns.shape[1] // 4
    for a in range(slots):
        for i in range(rows):
            own = a * rows + i
            at = places[np.uintp(2 * own)] * width
            if at >= 0:
                v0, v1, v2, v3 = _weighted(values, own, weights[np.uintp(i)])
                for j in range(quads):
                    _outer(
                        out, at + start + 4 * j, width, v0, v1, v2, v3, columns, 4 * (quads * i + j)
                    )
                at += places[np.uintp(2 * own + 1)]
                _outer(out, at, width, v0 / 2, v1 / 2, v2 / 2, v3 / 2, values, 4 * own)
        for b in range(a + 1, slots):
            for i in range(rows):
                own, other = a * rows + i, b * rows + i
                at = places[np.uintp(2 * own)] * width
                if at >= 0 and places[np.uintp(2 * other)] >= 0:
                    v0, v1, v2, v3 = _weighted(values, own, weights[np.uintp(i)])
                    at += places[np.uintp(2 * other + 1)]
                    _outer(out, at, width, v0, v1, v2, v3, values, 4 * other)


@compiled
def mirror(sums: Array, row: int, column: int) -> None:
    """Add its own transpose to the square block from (row, column) on, in place, by tiles."""
    size = len(sums) - row
    for top in range(0, size, 32):
        for left in range(top, size, 32):
            for i in range(top, min(top + 32, size)):
                for j in range(max(left, i), min(left + 32, size)):
                    here = np.uintp(row + i), np.uintp(column + j)
                    there = np.uintp(row + j), np.uintp(column + i)
                    sums[here] = sums[there] = sums[here] + sums[there]


@inlined
def _weighted(values: Array, slot: int, weight: float) -> Any:
    at = np.uintp(4 * slot)
    one = np.uintp(1)
    return (
        weight * values[at],
        weight * values[at + one],
        weight * values[at + one + one],
        weight * values[at + one + one + one],
    )


@inlined
def _outer(
    out: Array, at: int, width: int, a: float, b: float, c: float, d: float, source: Array, k: int
) -> None:
    _add(out, at, a, source, k)
    _add(out, at + width, b, source, k)
    _add(out, at + 2 * width, c, source, k)
    _add(out, at + 3 * width, d, source, k)


@compiled
def project(values: Array, places: Array, column: Array, out: Array) -> None:
    """Add B' times a column to ``out``, which ends in three spare places."""
    for a in range(len(places) // (2 * len(column))):
        for i in range(len(column)):
            own = a * len(column) + i
            at = places[np.uintp(2 * own)]
            if at >= 0:
                _add(out, at, column[np.uintp(i)], values, 4 * own)


@compiled
def evaluate(values: Array, places: Array, coefficients: Array, out: Array) -> None:
    """Add B times the coefficients to ``out``. The coefficients end in three spare zeros."""
    for a in range(len(places) // (2 * len(out))):
        for i in range(len(out)):
            own = a * len(out) + i
            at = places[np.uintp(2 * own)]
            if at >= 0:
                total = 0.0
                for k in range(4):
                    total += values[np.uintp(4 * own + k)] * coefficients[np.uintp(at + k)]
                out[np.uintp(i)] += total
