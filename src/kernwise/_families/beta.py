"""The beta family, for proportions strictly between 0 and 1. Its dispersion is the precision."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betainc, betaincinv, betaln, digamma, xlog1py, xlogy, zeta

from kernwise._families.distribution import Distribution, Size
from kernwise._saving import saved
from kernwise._types import Array

# Signs that y was nudged in from 0 or 1: this many rows tied at an end of its range, or a row with
# this small a tail probability (times n) that lies within this distance of 0 or 1.
_PILED, _WILD, _END = 3, 0.01, 0.002
_NORMAL = 1e6  # Above this precision y is nearly normal, so the method of moments loses nothing.
_ROUNDING = 1e-20


@saved("beta")
@dataclass(frozen=True)
class Beta(Distribution):
    """The beta distribution, fitted by quasi-likelihood (``by_moments``) if rows were nudged.

    The likelihood rests on log y and log(1 - y), which are arbitrary for a row that was nudged in
    from 0 or 1.
    """

    by_moments: bool = False

    name, links, limits = "beta", ("logit", "probit", "cloglog"), (0.0, 1.0)

    @property
    def scale(self) -> float:
        return 1 / (self.dispersion + self.by_moments)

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
            "counts out of a total, use family='binomial' with trials. For "
            "shares of zero, add zeros=True."
        )
        return [((y <= 0) | (y >= 1), reason)]

    def objective(self, y: Array, mean: Array, size: Size) -> Array:
        if not self.by_moments:
            return self.log_density(y, mean, size)
        return (1 + self.dispersion) * (xlogy(y, mean) + xlog1py(1 - y, -mean))

    def _has_nudged_rows(self, y: Array, mean: Array) -> bool:
        """Whether rows are tied at an end of y's range, or lie implausibly near 0 or 1."""
        tied = max(np.count_nonzero(y == y.min()), np.count_nonzero(y == y.max()))
        a, b = self._shapes(mean)
        tail = min(
            betainc(a, b, y)[y < _END].min(initial=1),
            betainc(b, a, 1 - y)[y > 1 - _END].min(initial=1),
        )
        return bool(tied >= _PILED or tail * len(y) < _WILD)

    def fitted(self, y: Array, mean: Array, size: Size, weight: Array, share: float) -> Self:
        ratio = np.mean(weight * (y - mean) ** 2 / (mean * (1 - mean))) / (1 - share)
        precision = 1 / float(np.clip(ratio, _ROUNDING, 0.999)) - 1
        moments = replace(self, dispersion=precision, by_moments=True)
        if self.by_moments or precision > _NORMAL or moments._has_nudged_rows(y, mean):
            return moments
        return super().fitted(y, mean, size, weight, share)

    def score(self, y: Array, mean: Array, size: Size) -> tuple[Array, Array]:
        if self.by_moments:
            return super().score(y, mean, size)
        a, b = self._shapes(mean)
        slope = np.log(y) - np.log1p(-y) - digamma(a) + digamma(b)
        return self.dispersion * slope, self.dispersion**2 * (zeta(2, a) + zeta(2, b))

    def dispersion_information(self, mean: Array, size: Size) -> Array:
        (a, b), both = self._shapes(mean), self.dispersion
        return a**2 * zeta(2, a) + b**2 * zeta(2, b) - both**2 * zeta(2, both)

    def cross_information(self, mean: Array, size: Size) -> Array:
        a, b = self._shapes(mean)
        return self.dispersion * (a * zeta(2, a) - b * zeta(2, b))

    @property
    def exact(self) -> Self:
        return replace(self, by_moments=False)

    def quantile(self, chance: Array, mean: Array, size: Size) -> Array:
        return betaincinv(*self._shapes(mean), chance).clip(1e-300, 1 - 1e-16)
