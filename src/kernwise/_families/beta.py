"""Shares strictly between zero and one. The dispersion is the precision."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaln, digamma, xlog1py, xlogy, zeta

from kernwise._families.distribution import Distribution, Size
from kernwise._saving import saved
from kernwise._types import Array


@saved("beta")
@dataclass(frozen=True)
class Beta(Distribution):
    name, links, limits = "beta", ("logit", "probit", "cloglog"), (0.0, 1.0)

    @property
    def scale(self) -> float:
        return 1 / self.dispersion

    def _shapes(self, mean: Array) -> tuple[Array, Array]:
        return self.dispersion * mean, self.dispersion * (1 - mean)

    def variance(self, mean: Array, size: Size) -> Array:
        return mean * (1 - mean) / (1 + self.dispersion)

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        a, b = self._shapes(mean)
        return xlogy(a - 1, y) + xlog1py(b - 1, -y) - betaln(a, b)

    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        return betainc(*self._shapes(mean), np.clip(y, 0, 1))

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        reason = (
            "The beta family needs shares above 0 and below 1. Divide percentages by 100 or, for "
            "counts out of a total, use family='binomial' with trials."
        )
        return [((y <= 0) | (y >= 1), reason)]

    def score(self, y: Array, mean: Array, size: Size) -> tuple[Array, Array]:
        a, b = self._shapes(mean)
        slope = np.log(y) - np.log1p(-y) - digamma(a) + digamma(b)
        return self.dispersion * slope, self.dispersion**2 * (zeta(2, a) + zeta(2, b))
