"""Counts of independent events."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc, gammaln, xlogy

from kernwise._families.distribution import Distribution, Size, count_faults
from kernwise._saving import saved
from kernwise._types import Array


@saved("poisson")
@dataclass(frozen=True)
class Poisson(Distribution):
    name = "poisson"
    whole = fixed = True

    def variance(self, mean: Array, size: Size) -> Array:
        return size * mean

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        count = size * mean
        if ((y == 0) | (y == 1)).all():  # as for times to events, and far quicker
            return np.log(np.where(y == 1, count, 1.0).clip(1e-300)) - count
        return xlogy(y, count) - count - gammaln(y + 1)

    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        return gammaincc(np.maximum(y + 1, 1), size * mean) * (y >= 0)

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        return count_faults(y)
