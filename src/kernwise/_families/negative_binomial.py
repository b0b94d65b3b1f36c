"""Counts whose rate varies from row to row. The dispersion is theta: larger is nearer Poisson."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaln, xlogy

from kernwise._families.distribution import Distribution, Size, count_faults
from kernwise._saving import saved
from kernwise._types import Array


@saved("negative binomial")
@dataclass(frozen=True)
class NegativeBinomial(Distribution):
    name, whole = "negative-binomial", True

    def variance(self, mean: Array, size: Size) -> Array:
        return size * mean * (1 + size * mean / self.dispersion)

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        theta, count = self.dispersion, size * mean
        ways = -betaln(y + 1, theta) - np.log(y + theta)
        return ways + xlogy(y, count / (count + theta)) - theta * np.log1p(count / theta)

    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        theta = self.dispersion
        return betainc(theta, np.maximum(y + 1, 1), theta / (theta + size * mean)) * (y >= 0)

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        return count_faults(y)
