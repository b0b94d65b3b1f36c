"""Cole and Green's (1992) distribution, behind growth charts: a power of y is normal.

The predictors are the log of the median, the log of the relative spread sigma, and the power.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import exprel, log_ndtr, ndtr, ndtri

from kernwise._families.laws.amounts import Amounts
from kernwise._families.laws.law import At, Reading
from kernwise._families.links import LINKS
from kernwise._io.rows import Block
from kernwise._saving import saved
from kernwise._types import Array

_POWER = 6.0  # the bound on the size of the power
_CHANCES = (np.arange(64) + 0.5) / 64


@saved("box-cox")
@dataclass(frozen=True, eq=False)
class BoxCox(Amounts):
    """A truncated normal on the Box-Cox scale, cut where y would be negative.

    The median that it reports is that of the untruncated normal.
    """

    name, predictors, limits = "box-cox", 3, (0.0, math.inf)

    @property
    def settings(self) -> dict[str, Any]:
        return {"family": self.name, "link": "log"}

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        return [
            (
                y <= 0,
                "The Box-Cox family needs amounts above zero. For zeros, use family='tweedie'.",
            )
        ]

    def started(self, rows: Block) -> tuple[Self, Array]:
        logs = np.log(rows.y)
        return self, np.array([np.median(logs), np.log(logs.std() + 1e-12), 0.0])

    @staticmethod
    def _parts(predictors: Array, at: At) -> tuple[Array, Array, Array]:
        """Return sigma, the power, and the z-score at which the normal is truncated."""
        sigma = np.exp(predictors[1].clip(-25, 5)) / np.sqrt(at.weight)
        power = predictors[2].clip(-_POWER, _POWER)
        return sigma, power, 1 / (sigma * np.abs(power) + 1e-9)

    def _scores(self, predictors: Array, at: At) -> tuple[Array, Array]:
        """Return the z-scores of y, and log(y / median)."""
        sigma, power, _ = self._parts(predictors, at)
        logs = np.log(np.maximum(at.y, 1e-300)) - predictors[0]
        return logs * exprel((power * logs).clip(max=100)) / sigma, logs

    def density_at(self, predictors: Array, at: At) -> Array:
        (sigma, power, cut), (scores, logs) = (
            self._parts(predictors, at),
            self._scores(predictors, at),
        )
        scale = sigma * np.maximum(at.y, 1e-300) * math.sqrt(2 * math.pi)
        return power * logs - scores**2 / 2 - np.log(scale) - log_ndtr(cut)

    def cdf_at(self, predictors: Array, at: At) -> Array:
        _, power, cut = self._parts(predictors, at)
        return (
            (ndtr(self._scores(predictors, at)[0]) - (power > 0) * ndtr(-cut)) / ndtr(cut)
        ).clip(0, 1)

    def quantile_at(self, predictors: Array, at: At, chance: Array) -> Array:
        sigma, power, cut = self._parts(predictors, at)
        spread = sigma * ndtri(chance * ndtr(cut) + (power > 0) * ndtr(-cut))
        power = np.where(np.abs(power) < 1e-9, 1e-9, power)
        return np.exp(
            (predictors[0] + np.log1p((power * spread).clip(-1 + 1e-12)) / power).clip(max=200)
        )

    def centre(self, predictors: Array, at: At) -> Array:
        return np.exp(predictors[0].clip(max=200))

    def deviation(self, predictors: Array, at: At) -> Array:
        """Return a standard deviation from 64 quantiles, scaled to be exact for a normal.

        The true variance may be infinite, because of the far tail.
        """
        each = np.array([self.quantile_at(predictors, at, chance) for chance in _CHANCES])
        return each.std(axis=0) / ndtri(_CHANCES).std()

    def reading(self, part: str | None, on_link: bool) -> Reading | None:
        if part in (None, "mean") and not on_link:
            return Reading("median of {y}", self.centre, LINKS["log"])
        return super().reading(part, on_link)
