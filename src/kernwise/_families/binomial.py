"""Successes out of trials. One trial is a yes or a no."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaln, xlog1py, xlogy

from kernwise._families.distribution import Distribution, Size, count_faults
from kernwise._types import Array


@dataclass(frozen=True)
class Binomial(Distribution):
    name, links, limits = "binomial", ("logit", "probit", "cloglog", "log", "identity"), (0.0, 1.0)
    whole = fixed = True

    def variance(self, mean: Array, size: Size) -> Array:
        return size * mean * (1 - mean)

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        ways = -betaln(y + 1, size - y + 1) - np.log(size + 1)
        return ways + xlogy(y, mean) + xlog1py(size - y, -mean)

    def below(self, y: Array, mean: Array, size: Size) -> Array:
        inside = betainc(np.maximum(size - y, 1), np.maximum(y + 1, 1), 1 - mean)
        return np.where(y >= size, 1.0, inside * (y >= 0))

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        return count_faults(y)
