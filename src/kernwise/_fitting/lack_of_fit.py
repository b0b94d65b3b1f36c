"""Whether residuals still hold detail, such as a cycle finer than a grid's cells."""

import numpy as np

from kernwise._types import Array

_SURE = 4.5  # standard errors, allowing for the several sizes of bin that are tried


def are_alike(groups: Array, residuals: Array) -> bool:
    """Zheng's test: products of residuals in one group have mean zero, under any variances."""
    residuals = residuals / (np.abs(residuals).max() or 1.0)
    sums, squares = np.bincount(groups, residuals), np.bincount(groups, residuals**2)
    counts = np.bincount(groups)
    variance = 2 * max(
        squares @ squares - np.square(residuals**2).sum(),
        (counts @ counts - len(groups)) * np.mean(residuals**2) ** 2,  # rare events seldom pair
    )
    return bool(sums @ sums - squares.sum() > _SURE * np.sqrt(variance) + 1e-9)


def hides_detail(places: Array, residuals: Array, coarsest: int) -> bool:
    """The test on ever finer bins of places from -1/2 to 1/2. The residuals are whitened."""
    bins = coarsest
    while bins <= max(len(places), coarsest):
        if are_alike(((places + 0.5) * bins).astype(np.intp).clip(0, bins - 1), residuals):
            return True
        bins *= 4
    return False
