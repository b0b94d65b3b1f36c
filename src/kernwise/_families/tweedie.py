"""Amounts with zeros: a Poisson number of gamma amounts. The variance is phi mean^power."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, gammainc, gammaln, logit, logsumexp

from kernwise._errors import KernwiseError
from kernwise._families.distribution import Distribution, Size
from kernwise._saving import saved
from kernwise._types import Array

_TERMS, _CDF_TERMS = 20, 48  # terms of each series, centred on its largest term
_ROWS = 2000  # the most rows on which the power and the dispersion are estimated
_POWERS = 1.02, 1.98


def _series(centre: Array, spread: Array, count: int) -> tuple[Array, Array]:
    """Return ``count`` evenly spaced positive integers about ``centre``, and their spacing."""
    stride = np.maximum(np.round(12 * spread / count), 1)
    first = np.maximum(np.round(centre) - stride * (count // 2), 1)
    return first + stride * np.arange(count).reshape(-1, *[1] * first.ndim), stride


@saved("tweedie")
@dataclass(frozen=True)
class Tweedie(Distribution):
    power: float = 1.5
    excess: float = 1.0  # the residuals' variance over that of the maximum likelihood fit

    name, links, precise = "tweedie", ("log",), False

    @property
    def scale(self) -> float:
        return self.dispersion * self.excess

    @property
    def exact(self) -> Self:
        return replace(self, excess=1.0)

    @property
    def settings(self) -> dict[str, Any]:
        return {"power": self.power}

    def variance(self, mean: Array, size: Size) -> Array:
        return self.scale * size * mean**self.power

    def _parts(self, mean: Array, size: Size) -> tuple[Array, float, Array]:
        """Return the Poisson mean, and the gamma shape and scale, of the compound distribution."""
        p, phi = self.power, self.dispersion
        return (
            size * mean ** (2 - p) / (phi * (2 - p)),
            (2 - p) / (p - 1),
            phi * (p - 1) * mean ** (p - 1),
        )

    def objective(self, y: Array, mean: Array, size: Size) -> Array:
        p = self.power
        return (y * mean ** (1 - p) / (1 - p) - size * mean ** (2 - p) / (2 - p)) / self.scale

    def log_density(self, y: Array, mean: Array, size: Size) -> Array:
        """Return the log density, by Dunn and Smyth's (2005) series.

        The series is summed at a mean of one. Any other mean is an exponential tilt of that.
        """
        one, exact = np.ones(()), self.exact
        return (
            self._at_one(y, size) + exact.objective(y, mean, size) - exact.objective(y, one, size)
        )

    def _at_one(self, y: Array, size: Size) -> Array:
        rate, shape, scale = self._parts(np.ones(()), size)
        amount = np.where(y > 0, y, 1.0) / scale
        peak = np.exp((np.log(rate) + shape * np.log(amount / shape)) / (1 + shape))
        counts, stride = _series(peak, np.sqrt(peak / (1 + shape)), _TERMS)
        terms = (
            counts * (np.log(rate) + shape * np.log(amount))
            - gammaln(counts + 1)
            - gammaln(counts * shape)
        )
        return (
            np.where(
                y > 0, logsumexp(terms, axis=0) - amount + np.log(stride / (amount * scale)), 0
            )
            - rate
        )

    def cdf(self, y: Array, mean: Array, size: Size) -> Array:
        rate, shape, scale = self._parts(mean, size)
        amount = np.maximum(y, 0) / scale
        rate = rate + 0 * amount
        counts, stride = _series(rate, np.sqrt(rate), _CDF_TERMS)
        chances = stride * np.exp(counts * np.log(rate) - rate - gammaln(counts + 1))
        return (np.exp(-rate) + (chances * gammainc(counts * shape, amount)).sum(axis=0)).clip(
            0, 1
        ) * (y >= 0)

    def dispersion_information(self, mean: Array, size: Size) -> Array:
        """Approximate the information between its limits for mostly zero and for never zero y."""
        rate, shape, _ = self._parts(mean, size)
        return 1 / (2 + 1 / (rate * (1 + shape)))

    def faults(self, y: Array) -> list[tuple[Array, str]]:
        return [
            (
                y < 0,
                "The Tweedie family needs amounts of zero or more. Correct it, or leave it empty.",
            )
        ]

    def _moments(self, y: Array, mean: Array, size: Size, weight: Array) -> float:
        return max(
            float(np.mean(weight * (y - size * mean) ** 2 / (size * mean**self.power))), 1e-20
        )

    def fitted(self, y: Array, mean: Array, size: Size, weight: Array, share: float) -> Self:
        """Estimate the power and the dispersion by maximum likelihood.

        If the residuals show a larger variance than those give, the standard errors follow it.
        """
        from scipy.optimize import minimize

        some, (low, high) = slice(None, None, len(y) // _ROWS + 1), _POWERS
        rows, usual = (
            [np.broadcast_to(own, len(y))[some] for own in (y, mean, size)],
            float(mean.mean()),
        )

        def trial(values: Array) -> "Tweedie":
            power = low + (high - low) * float(expit(values[0]))
            return replace(
                self, power=power, dispersion=math.exp(values[1]) * usual ** (2 - power), excess=1.0
            )

        def loss(values: Array) -> float:
            own: Any = trial(values)  # with a dispersion for each row
            return -float(
                replace(own, dispersion=own.dispersion / weight[some]).log_density(*rows).mean()
            )

        dispersion = self.dispersion if share else self._moments(y, mean, size, weight)
        start = (
            logit((self.power - low) / (high - low)),
            math.log(dispersion / usual ** (2 - self.power)),
        )
        bounds = [(-5, 5), (start[1] - 15, start[1] + 15)]
        best = minimize(
            loss, start, method="L-BFGS-B", bounds=bounds, options={"gtol": 1e-3, "eps": 1e-6}
        )
        if not math.isfinite(best.fun):
            raise KernwiseError(
                "The Tweedie power could not be estimated. Use zeros=True with family='gamma'."
            )
        found = trial(best.x)
        excess = found._moments(y, mean, size, weight) / found.dispersion
        return replace(
            self,
            power=found.power,
            dispersion=found.dispersion / (1 - share),
            excess=max(excess, 1.0),
        )
