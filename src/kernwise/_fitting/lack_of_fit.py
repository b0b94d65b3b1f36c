"""Whether residuals still hold detail, such as a cycle finer than a grid's cells."""

import numpy as np

from kernwise._types import Array

_CHANCE = 3  # bins
_SURE = 4.5  # standard errors, allowing for the several sizes of bin that are tried


def are_alike(groups: Array, residuals: Array, spared: int = 0) -> bool:
    """Zheng's test: products of residuals in one group have mean zero, under any variances.

    The ``spared`` groups that are most alike do not count.
    """
    residuals = residuals / (np.abs(residuals).max() or 1.0)
    sums, squares = np.bincount(groups, residuals), np.bincount(groups, residuals**2)
    counts = np.bincount(groups)
    variance = 2 * max(
        squares @ squares - np.square(residuals**2).sum(),
        (counts @ counts - len(groups)) * np.mean(residuals**2) ** 2,  # rare events seldom pair
    )
    products = np.sort(sums**2 - squares)[: len(sums) - spared] if spared else sums**2 - squares
    return bool(products.sum() > _SURE * np.sqrt(variance) + 1e-9)


def hides_detail(places: Array, residuals: Array, coarsest: int, rare: bool = False) -> bool:
    """The test on ever finer bins of places from -1/2 to 1/2. The residuals are whitened.

    Where events may be ``rare``, a few that fall together by chance are no sign of detail.
    """
    bins = coarsest
    while bins <= max(len(places), coarsest):
        if are_alike(
            ((places + 0.5) * bins).astype(np.intp).clip(0, bins - 1), residuals, _CHANCE * rare
        ):
            return True
        bins *= 4
    return False
