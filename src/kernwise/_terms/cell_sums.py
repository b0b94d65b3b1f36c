"""Sums over equal cells from -1/2 to 1/2. Short tables use NumPy, to avoid compiling."""

import numpy as np

from kernwise._io.rows import Block
from kernwise._types import Array

_WORTH_COMPILING = 20_000  # rows


def locate(x: Array, cells: int) -> tuple[Array, Array]:
    """Each row's cell, and its place t within the cell, from 0 to 1."""
    position = (x + 0.5) * cells
    cell = position.astype(np.intp).clip(0, cells - 1)
    return cell, position - cell


def power_sums(x: Array, cells: int, weights: Array | None, powers: int) -> Array:
    """Return the sums of weight * t^k in each cell, for k below ``powers``: (cells, powers)."""
    if len(x) >= _WORTH_COMPILING:
        from kernwise._native import cells as native

        return native.power_sums(x, -0.5, float(cells), cells, weights, (0,) * powers)
    (cell, t), sums = locate(x, cells), np.empty((cells, powers))
    values = np.ones(len(x)) if weights is None else weights
    for k in range(powers):
        sums[:, k], values = np.bincount(cell, values, cells), values * t
    return sums


def column_sums(x: Array, cells: int, block: Block) -> Array:
    """Return each cell's weighted power sums, of shape (cells, 1 + columns of R, 8).

    Column 0 holds the sums of t^0 to t^6. The others hold t^0 to t^3 times a column of R, which is
    the linear terms and then y.
    """
    if len(x) >= _WORTH_COMPILING:
        from kernwise._native import cells as native

        return native.column_sums(x, -0.5, float(cells), cells, block.weight, block.terms, block.y)
    sums = np.zeros((cells, len(block.terms) + 2, 8))
    sums[:, 0, :7] = power_sums(x, cells, block.weight, 7)
    for k, column in enumerate([*block.terms, block.y], 1):
        sums[:, k, :4] = power_sums(x, cells, block.weighted(column), 4)
    return sums


def piecewise_cubic(x: Array, coefficients: Array) -> Array:
    """Evaluate a piecewise cubic, given each cell's coefficients in t, lowest power first."""
    if len(x) >= _WORTH_COMPILING:
        from kernwise._native import cells as native

        return native.piecewise_cubic(x, -0.5, float(len(coefficients)), coefficients)
    cell, t = locate(x, len(coefficients))
    a, b, c, d = coefficients.T[:, cell]
    return a + t * (b + t * (c + t * d))


def gram(x: Array, cells: int, block: Block, cubics: Array) -> Array:
    """Return the Gram matrix [B R]' W [B R], where a row in cell j touches functions j to j + 3.

    In every cell those four are the same ``cubics`` in t: one per row, lowest power first.
    """
    sums, size, count = column_sums(x, cells, block), cells + 3, len(block.terms) + 1
    products = np.array([np.convolve(a, b) for a in cubics for b in cubics])
    width, own = size + count, np.arange(cells)[:, None] + np.arange(4)
    places, local = own[:, :, None] * width + own[:, None], sums[:, 0, :7] @ products.T
    found = np.bincount(places.ravel(), local.ravel(), width**2).reshape(width, width)
    for k in range(count):
        against = np.bincount(own.ravel(), (sums[:, 1 + k, :4] @ cubics.T).ravel())
        found[size + k, :size] = found[:size, size + k] = against
    found[size:, size:] = block.column_products()
    return found
