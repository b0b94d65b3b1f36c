"""The distribution of the noise, from the residuals, where it is plainly not normal.

A row's *score* is (f / s) ((y / f)^p - 1) / p, for its fit f and noise deviation s. With the power
p = 1 that is its standardised residual. A lower one suits amounts whose spread goes with their
size.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from kernwise._types import Array

_FEWEST, _KNOTS = 30, 400  # the fewest rows needed; the most order statistics kept
_POWERS = (1.0, 1 / 3, 0.05)
# The critical value of the Jarque-Bera test, which normal noise exceeds once in several hundred.
_DECISIVE = 18.0
_LEAST_FIT = 0.2  # The fit to a positive y is taken as at least this many noise deviations.


def _scores(y: Array, fit: Array, spread: Array, power: float) -> Array:
    if power == 1:
        return (y - fit) / spread
    fit = np.maximum(fit, _LEAST_FIT * spread)
    return fit / spread * ((y.clip(0) / fit) ** power - 1) / power


def _is_normal(y: Array, fit: Array, spread: Array) -> bool:
    """Whether the noise passes a Jarque-Bera test, and would rarely take an amount below zero."""
    scores = (y - fit) / spread
    scores = (scores - scores.mean()) / scores.std()
    statistic = len(y) * (np.mean(scores**3) ** 2 / 6 + (np.mean(scores**4) - 3) ** 2 / 24)
    return bool(statistic < _DECISIVE and (y.min() < 0 or ndtr(-fit / spread).sum() < 6))


def _log_likelihood(y: Array, fit: Array, spread: Array, power: float) -> float:
    """Return the mean log likelihood of a power, by Vasicek's estimate of the scores' entropy."""
    scores, reach = np.sort(_scores(y, fit, spread, power)), round(math.sqrt(len(y)) / 2)
    spacings = np.maximum(scores[2 * reach :] - scores[: -2 * reach], 1e-9)
    stretch = (power - 1) * np.log(y / np.maximum(fit, _LEAST_FIT * spread)) if power != 1 else 0
    return float(np.mean(stretch) - np.log(spacings).mean())


@dataclass(frozen=True, eq=False)
class NoiseShape:
    power: float
    scores: Array  # order statistics, with one extrapolated far out at each end
    normal: Array  # the normal quantiles that go with them
    least: float  # the lower limit of y: zero for an amount
    zeros: float  # the share of an amount's rows at zero

    @staticmethod
    def of(y: Array, fit: Array, spread: Array, used: float) -> "NoiseShape | None":
        """Estimate the distribution, or return None if it is normal or there are too few rows.

        ``used`` is the share of the rows' degrees of freedom that the fit has used.
        """
        if len(y) < _FEWEST or not (spread > 0).all() or not np.ptp((y - fit) / spread):
            return None
        if _is_normal(y, fit, spread):
            return None
        amount = bool(y.min() >= 0)
        kept = y > 0 if amount else np.ones(len(y), bool)
        if kept.sum() < _FEWEST / 2:
            return None
        own = y[kept], fit[kept], spread[kept]
        power = max(_POWERS if amount else [1.0], key=lambda p: _log_likelihood(*own, p))
        scores = np.sort(_scores(*own, power))
        scores = scores.mean() + (scores - scores.mean()) / math.sqrt(1 - min(used, 0.9))
        ranks = np.unique(
            (ndtr(np.linspace(-4, 4, _KNOTS)) * (len(scores) - 1)).round().astype(int)
        )
        scores, normal = scores[ranks], ndtri((ranks + 1) / (len(scores) + 1))
        # Extrapolate each tail linearly in the normal quantile, at the slope of its outer part.
        inner = normal.searchsorted([0.6 * normal[0], 0.6 * normal[-1]])
        rates = (scores[[0, -1]] - scores[inner]) / (normal[[0, -1]] - normal[inner]) + 1e-9
        scores = np.concatenate([[scores[0] - 9 * rates[0]], scores, [scores[-1] + 9 * rates[1]]])
        normal = np.concatenate([[normal[0] - 9], normal, [normal[-1] + 9]])
        return NoiseShape(power, scores, normal, 0.0 if amount else -math.inf, 1 - kept.mean())

    def cdf(self, y: Array, fit: Array, spread: Array) -> Array:
        """The chance of y or less."""
        normal = np.interp(_scores(y, fit, spread, self.power), self.scores, self.normal)
        return (self.zeros + (1 - self.zeros) * ndtr(normal)) * (y >= self.least)
