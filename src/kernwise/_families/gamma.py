"""Positive amounts whose spread is in proportion to their mean. The dispersion is the shape."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammainc, gammaincinv, gammaln, zeta

from kernwise._families.distribution import Distribution, Size
from kernwise._saving import saved
from kernwise._types import Array

_ROUNDING = 1e-20  # the least mean squared relative residual, which stands for rounding error


@saved("gamma")
@dataclass(frozen=True)
class Gamma(Distribution):
    name = "gamma"

    @property
    def scale(self) -> float:
        return 1 / self.dispersion

    def variance(self, mean: Array, size: Size) -> Array:
        return (size * mean) ** 2 / self.dispersion

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        shape, ratio = self.dispersion, y / (size * mean)
        return shape * (np.log(shape * ratio) - ratio) - np.log(y) - gammaln(shape)

    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        return gammainc(self.dispersion, self.dispersion * np.maximum(y, 0) / (size * mean))

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        remedy = "For amounts with zeros, add zeros=True or use family='tweedie'."
        return [(y <= 0, f"The gamma family needs amounts above zero. {remedy}")]

    def fitted(self, y: Array, mean: Array, size: Size, weight: Array, share: float) -> Self:
        """Estimate the shape by moments, so that intervals hold if y is not quite gamma."""
        inflation = np.mean(weight * self.pearson(y, mean, size)) / (1 - share)
        return replace(
            self, dispersion=self.dispersion / max(inflation, _ROUNDING * self.dispersion)
        )

    def quantile(self, chance: Array, mean: Array, size: Size) -> Array:
        unit = gammaincinv(self.dispersion, np.minimum(chance, 1 - 1e-16)).clip(1e-300)
        return size * mean * unit / self.dispersion

    def dispersion_information(self, mean: Array, size: Size) -> Array:
        return self.dispersion**2 * zeta(2, self.dispersion) - self.dispersion
