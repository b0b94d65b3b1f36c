"""Normal noise about a mean that has a link or an offset. The dispersion is its variance."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import (
    ndtr,
    ndtri,
)

from kernwise._families.distribution import Distribution, Size
from kernwise._saving import saved
from kernwise._types import Array


@saved("normal")
@dataclass(frozen=True)
class Normal(Distribution):
    name, links, limits = "gaussian", ("identity", "log"), (-math.inf, math.inf)
    precise = False

    @property
    def scale(self) -> float:
        return self.dispersion

    def variance(self, mean: Array, size: Size) -> Array:
        return self.dispersion + 0 * mean

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        return -(self.pearson(y, mean, size) + np.log(2 * math.pi * self.dispersion)) / 2

    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        return ndtr((y - size * mean) / np.sqrt(self.dispersion))

    def fitted(self, y: Array, mean: Array, size: Size, weight: Array, share: float) -> Self:
        variance = np.mean(weight * (y - size * mean) ** 2) / (1 - share)
        return replace(self, dispersion=max(float(variance), 1e-20 * float(np.mean(y**2)), 1e-200))

    def quantile(self, chance: Array, mean: Array, size: Size) -> Array:
        return size * mean + np.sqrt(self.dispersion) * ndtri(np.clip(chance, 1e-300, 1 - 1e-16))

    def dispersion_information(self, mean: Array, size: Size) -> float:
        return 0.5
