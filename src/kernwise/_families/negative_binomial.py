"""Counts whose rate varies from row to row. The dispersion is theta: larger is nearer Poisson."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaln, xlogy, zeta

from kernwise._families.distribution import Distribution, Size, count_faults
from kernwise._saving import saved
from kernwise._types import Array

_SUMMED = 60  # terms in the series for the dispersion's information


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

    def dispersion_information(self, mean: Array, size: Size) -> Array:
        """Return the information in log theta by a series, or its gamma limit for large counts."""
        theta, count = self.dispersion + 0 * mean, size * mean
        chance, above, total = (theta / (theta + count)) ** theta, 1.0, 0.0
        for k in range(_SUMMED):
            above = above - chance
            total, chance = (
                total + above / (theta + k) ** 2,
                chance * (theta + k) * count / ((k + 1) * (theta + count)),
            )
        exact = theta**2 * total - theta * count / (theta + count)
        limit = (theta**2 * zeta(2, theta) - theta) * (count / (count + theta)) ** 2
        return np.where(
            (above < 1e-3 / (1 + theta) ** 2) & (theta < 1e4), np.maximum(exact, 0), limit
        )
