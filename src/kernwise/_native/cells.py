"""One unsorted pass over rows that fall into equal cells of a line.

A row lies at (x - origin) * density, counted in cells.
"""

from typing import Any

import numpy as np

from kernwise._native.compiler import compiled, inlined
from kernwise._types import Array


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
def piecewise_cubic(x: Array, origin: float, density: float, coefficients: Array) -> Array:
    """Evaluate one cubic in t for each cell, lowest power first."""
    out = np.empty(len(x))
    for i in range(len(x)):
        cell, t = _locate(x[i], origin, density, len(coefficients))
        high = coefficients[cell, 2] + t * coefficients[cell, 3]
        out[i] = coefficients[cell, 0] + t * (coefficients[cell, 1] + t * high)
    return out
