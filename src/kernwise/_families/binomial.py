"""Successes out of trials. One trial is a yes or a no."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaln, expit, log_expit, xlog1py, xlogy

from kernwise._families.distribution import Distribution, Size, count_faults
from kernwise._saving import saved
from kernwise._types import Array

# Quadrature nodes, which are in standard deviations near the middle and are stretched further out.
_STEPS = np.linspace(-6, 6, 41)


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
    """A binomial whose probability is beta distributed, with the dispersion as its precision."""

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        a, b, failures = self.dispersion * mean, self.dispersion * (1 - mean), size - y
        ways = -betaln(y + 1, failures + 1) - np.log(size + 1)
        return ways + betaln(y + a, failures + b) - betaln(a, b)

    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        """Return P(Y <= y), as P(p < B) for the row's probability p and B ~ Beta(y + 1, size - y).

        The narrower of the two is integrated out, by the trapezoid rule in its logit.
        """
        own = self.dispersion * mean, self.dispersion * (1 - mean)
        a, b, c, d = np.broadcast_arrays(*own, np.maximum(y + 1, 1), np.maximum(size - y, 1))
        narrow = 1 / a + 1 / b < 1 / c + 1 / d
        a, b, c, d = np.where(narrow, [b, a, d, c], [c, d, a, b])
        total, mass = np.zeros(a.shape), np.zeros(a.shape)
        middle, spread = np.log(a / b), np.sqrt(1 / a + 1 / b)
        for step in _STEPS:
            logit = middle + spread * 2 * np.sinh(step / 2)
            rise = a * (log_expit(logit) - log_expit(middle))
            density = np.exp(rise + b * (log_expit(-logit) - log_expit(-middle))) * np.cosh(
                step / 2
            )
            below = betainc(c, d, expit(logit))
            total, mass = total + density * below, mass + density
        return np.where(y >= size, 1.0, total / mass * (y >= 0))
