"""Successes out of trials. One trial is a yes or a no."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaln, xlog1py, xlogy

from kernwise._families.distribution import Distribution, Size, count_faults
from kernwise._saving import saved
from kernwise._types import Array

_SUMMED = 40  # trials up to which chances are added one by one


@saved("binomial")
@dataclass(frozen=True)
class Binomial(Distribution):
    name, links, limits = "binomial", ("logit", "probit", "cloglog", "log", "identity"), (0.0, 1.0)
    whole = fixed = True

    def variance(self, mean: Array, size: Size) -> Array:
        return size * mean * (1 - mean)

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        single = np.ndim(size) == 0 and size == 1 and ((y == 0) | (y == 1)).all()
        if single:
            return np.log(np.where(y == 1, mean, 1 - mean).clip(1e-300))
        ways = -betaln(y + 1, size - y + 1) - np.log(size + 1)
        return ways + xlogy(y, mean) + xlog1py(size - y, -mean)

    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        inside = betainc(np.maximum(size - y, 1), np.maximum(y + 1, 1), 1 - mean)
        return np.where(y >= size, 1.0, inside * (y >= 0))

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        return count_faults(y)


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """The trials of a row share a chance, which is beta with the dispersion as its precision."""

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        a, b, failures = self.dispersion * mean, self.dispersion * (1 - mean), size - y
        ways = -betaln(y + 1, failures + 1) - np.log(size + 1)
        return ways + betaln(y + a, failures + b) - betaln(a, b)

    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        """For many trials, by the beta distribution with the same mean and variance."""
        inflation = 1 + (size - 1) / (1 + self.dispersion)
        centre = (size * mean + 0.5) / (size + 1)
        spread = (self.variance(mean, size) * inflation + 1 / 12) / (size + 1) ** 2
        precision = np.maximum(centre * (1 - centre) / spread - 1, 1e-3)
        share = np.clip((y + 1) / (size + 1), 0, 1)
        found = betainc(precision * centre, precision * (1 - centre), share)
        if np.min(size) > _SUMMED:
            return found
        counts = (np.minimum(count, size) for count in range(int(min(np.max(size), _SUMMED)) + 1))
        each = (
            np.exp(self.log_density(own, mean, size)) * (k <= np.minimum(y, size))
            for k, own in enumerate(counts)
        )
        return np.where(size <= _SUMMED, sum(each), found)
