"""One unsorted pass over rows that fall into equal cells of a line.

A row lies at (x - origin) * density, counted in cells.
"""

from typing import Any

import numpy as np

from kernwise._native.compiler import compiled, inlined
from kernwise._native.lanes import WIDTH, load, store
from kernwise._types import Array

# Row b marks the lanes whose power has bit b set. Three more rows mark the other lanes.
_BITS = np.arange(WIDTH) >> np.arange(3)[:, None] & 1
_LANES = np.vstack([_BITS, 1 - _BITS]).astype(float)


@inlined
def _locate(x: float, origin: float, density: float, cells: int) -> Any:
    position = (x - origin) * density
    cell = min(max(int(position), 0), cells - 1)
    return np.uintp(cell), position - cell


@compiled
def power_sums(
    x: Array, origin: float, density: float, cells: int, weights: Any, degree: Any
) -> Array:
    """Sums of weight * t^k in each cell, with t the place within it and k below len(degree)."""
    sums = np.zeros((cells, len(degree)))
    for i in range(len(x)):
        cell, place = _locate(x[i], origin, density, cells)
        term = 1.0 if weights is None else weights[i]
        for k in range(len(degree)):
            sums[cell, k] += term
            term *= place
    return sums


@compiled
def column_sums(
    x: Array, origin: float, density: float, cells: int, weights: Any, terms: Array, y: Array
) -> Array:
    """Sum weight * t^k, for k < 8, times 1, each term and y, by cell: (cells, terms + 2, 8)."""
    sums, lanes = np.zeros((cells, len(terms) + 2, WIDTH)), _LANES.copy()
    a, b, c = load(lanes, 0), load(lanes, WIDTH), load(lanes, 2 * WIDTH)
    not_a, not_b, not_c = load(lanes, 3 * WIDTH), load(lanes, 4 * WIDTH), load(lanes, 5 * WIDTH)
    for i in range(len(x)):
        cell, t = _locate(x[i], origin, density, cells)
        square = t * t
        powers = (a * t + not_a) * (b * square + not_b) * (c * (square * square) + not_c)
        if weights is not None:
            powers *= weights[i]
        at = np.intp(cell) * sums.shape[1] * WIDTH
        store(sums, at, load(sums, at) + powers)
        for k in range(len(terms)):
            at += WIDTH
            store(sums, at, load(sums, at) + powers * terms[k, i])
        store(sums, at + WIDTH, load(sums, at + WIDTH) + powers * y[i])
    return sums


@compiled
def piecewise_cubic(x: Array, origin: float, density: float, coefficients: Array) -> Array:
    """Evaluate one cubic in t for each cell, lowest power first."""
    out = np.empty(len(x))
    for i in range(len(x)):
        cell, t = _locate(x[i], origin, density, len(coefficients))
        high = coefficients[cell, 2] + t * coefficients[cell, 3]
        out[i] = coefficients[cell, 0] + t * (coefficients[cell, 1] + t * high)
    return out
