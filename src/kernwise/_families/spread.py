"""A measure of spread that outliers cannot move."""

import numpy as np

from kernwise._types import Array

FAR = 3.5  # robust standard deviations beyond which a row is an outlier
_NORMAL_MAD = 0.6744897501960817


def robust_spread(residuals: Array) -> float:
    """Return the MAD about zero, scaled to a standard deviation, or the mean size if that is 0."""
    sizes = np.abs(residuals)
    middle = len(sizes) // 2
    return float(np.partition(sizes, middle)[middle] / _NORMAL_MAD or 1.25 * sizes.mean())
