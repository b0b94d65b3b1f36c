"""Kernel values between many points and many columns.

``columns`` is (blocks, d, 8): points in groups of eight. Both sides are scaled so that the
kernel is 2^-(r^2) when ``polynomial`` is None, and polynomial(r) 2^-r otherwise.
"""

from typing import Any

import numpy as np

from kernwise._native.compiler import compiled, inlined
from kernwise._native.lanes import WIDTH, halvings, load, splat, sqrt, store
from kernwise._types import Array


def pack(points: Array) -> Array:
    """Lay points out as columns, padded with zeros."""
    padded = np.zeros((-(-len(points) // WIDTH) * WIDTH, points.shape[1]))
    padded[: len(points)] = points
    return padded.reshape(-1, WIDTH, points.shape[1]).transpose(0, 2, 1).copy()


@inlined
def _radial(square: Any, polynomial: Any) -> Any:
    if polynomial is None:
        return halvings(square)
    distance = sqrt(square)
    total = splat(polynomial[0])
    for i in range(1, len(polynomial)):
        total = total * distance + polynomial[i]
    return total * halvings(distance)


@inlined
def _squares(points: Array, row: int, last: int, columns: Array, block: int) -> Any:
    """Squared distances from four rows at once, which keeps the arithmetic units busy."""
    second, third, fourth = min(row + 1, last), min(row + 2, last), min(row + 3, last)
    a = b = c = d = splat(0.0)
    width = points.shape[1]
    for k in range(width):
        column = load(columns, (block * width + k) * WIDTH)
        gap = column - points[np.uintp(row), np.uintp(k)]
        a += gap * gap
        gap = column - points[np.uintp(second), np.uintp(k)]
        b += gap * gap
        gap = column - points[np.uintp(third), np.uintp(k)]
        c += gap * gap
        gap = column - points[np.uintp(fourth), np.uintp(k)]
        d += gap * gap
    return a, b, c, d


@compiled
def kernel_matrix(points: Array, columns: Array, polynomial: Any) -> Array:
    """Return the kernel matrix, with shape (points, padded columns)."""
    size, last = len(columns) * WIDTH, len(points) - 1
    out = np.empty((len(points), size))
    for row in range(0, len(points), 4):
        for block in range(len(columns)):
            a, b, c, d = _squares(points, row, last, columns, block)
            store(out, row * size + block * WIDTH, a)
            store(out, min(row + 1, last) * size + block * WIDTH, b)
            store(out, min(row + 2, last) * size + block * WIDTH, c)
            store(out, min(row + 3, last) * size + block * WIDTH, d)
        for at in range(row * size, min(row + 4, last + 1) * size, WIDTH):
            store(out, at, _radial(load(out, at), polynomial))
    return out


@compiled
def kernel_sums(
    points: Array, weights: Array, starts: Array, columns: Array, polynomial: Any
) -> Array:
    """Weighted sums over each run of points: (runs, padded columns). No pair is stored."""
    size = len(columns) * WIDTH
    out = np.zeros((len(starts) - 1, size))
    tile = 128  # rows whose distances to one block stay in the first-level cache
    squares = np.empty(tile * WIDTH)
    for run in range(len(starts) - 1):
        for first in range(starts[run], starts[run + 1], tile):
            count = min(tile, starts[run + 1] - first)
            for block in range(len(columns)):
                for i in range(0, count, 4):
                    a, b, c, d = _squares(points, first + i, first + count - 1, columns, block)
                    store(squares, i * WIDTH, a)
                    store(squares, (i + 1) * WIDTH, b)
                    store(squares, (i + 2) * WIDTH, c)
                    store(squares, (i + 3) * WIDTH, d)
                total = load(out, run * size + block * WIDTH)
                for i in range(0, count - 1, 2):
                    one = _radial(load(squares, i * WIDTH), polynomial)
                    two = _radial(load(squares, (i + 1) * WIDTH), polynomial)
                    row = np.uintp(first + i)
                    total += one * weights[row] + two * weights[row + np.uintp(1)]
                if count % 2:
                    one = _radial(load(squares, (count - 1) * WIDTH), polynomial)
                    total += one * weights[first + count - 1]
                store(out, run * size + block * WIDTH, total)
    return out
