"""A distribution with its link: the working response of a fit, and the spread of a new row."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import ndtri

from kernwise._families.binomial import BetaBinomial
from kernwise._families.distribution import Distribution, Size
from kernwise._families.links import Link
from kernwise._families.negative_binomial import NegativeBinomial
from kernwise._io.rows import Block
from kernwise._saving import saved
from kernwise._types import Array

_EDGE = 1e-13  # the margin by which a mean stays within its limits
_EXACT = 0.02  # Below this mean deviance the data count as noise-free. Noise gives about one.
_NEAR = 1e-3  # a wider margin than _EDGE, for links that could take the mean past a limit
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(7)
_MASSES = _MASSES / _MASSES.sum()


@saved("overdispersion")
class Overdispersion(NamedTuple):
    """A count's variance is 1 + even + growing * s times its family's.

    s is the count's mean or, out of trials, their number less one.
    """

    even: float = 0.0
    growing: float = 0.0


def size_of(block: Block) -> Size:
    return 1.0 if block.size is None else block.size


def offset_of(block: Block) -> Array | float:
    return 0.0 if block.offset is None else block.offset


@saved("response")
@dataclass(frozen=True)
class Response:
    distribution: Distribution
    link: Link
    overdispersion: Overdispersion = field(default_factory=Overdispersion)

    @cached_property
    def scale(self) -> Link:
        """The link, with its mean held within the family's limits."""
        return self.link.within(*self.distribution.limits)

    @cached_property
    def _predictors(self) -> tuple[float, float]:
        """The least and the greatest predictor that are used in fitting."""
        (low, high), name = self.distribution.limits, self.link.name
        low = max(low, 0.0) if name == "log" else low
        low += _NEAR if name == "identity" and high == 1 else _EDGE if high == 1 else 1e-100
        high -= _NEAR if name in ("identity", "log") else _EDGE
        return float(self.link.of(np.array(low))), min(float(self.link.of(np.array(high))), 1e100)

    def mean(self, predictor: Array) -> Array:
        """Return the mean at each predictor, kept strictly within the family's limits."""
        return self.link.mean(np.clip(predictor, *self._predictors))

    def growth(self, mean: Array, size: Size) -> Array:
        """Return the s of ``Overdispersion``: the expected count, or the trials less one."""
        return size - 1 + 0 * mean if self.distribution.limits[1] == 1 else size * mean

    def inflation(self, mean: Array, size: Size) -> Array:
        return 1 + self.overdispersion.even + self.overdispersion.growing * self.growth(mean, size)

    @property
    def variance(self) -> float:
        """The part of every row's variance that its working weight leaves out."""
        return self.distribution.scale * (1 + self.overdispersion.even)

    def _over(self, predictor: Array, spread: Array | None) -> tuple[Array, Array]:
        """Return Gauss-Hermite nodes about each predictor, (nodes, rows), and their weights."""
        if spread is None:
            return predictor[None], np.ones(1)
        return predictor + _NODES[:, None] * np.sqrt(spread), _MASSES

    def weight_of(self, block: Block, predictor: Array) -> Array:
        """Return the weight on each row's log density, at unit dispersion."""
        inflation = self.inflation(self.mean(predictor), size_of(block))
        return block.weighted(self.variance / inflation)

    def _held(self, block: Block, values: Array) -> tuple[Array, Array, Array]:
        """Return the clipped predictors, with the score and the information at them.

        Beyond a limit, the log density is continued as that quadratic.
        """
        held = np.clip(values, *self._predictors)
        if self.link.name == "identity" and self.distribution.limits == (0, math.inf):
            held = np.maximum(held, _NEAR * np.mean(block.y / size_of(block)))
        slope, curvature = self.distribution.score(block.y, self.link.mean(held), size_of(block))
        rate = self.link.mean(held, 1)
        return held, slope * rate, curvature * rate**2

    def log_density(self, block: Block, predictor: Array, spread: Array | None = None) -> Array:
        """Return each row's log density, averaged over a predictor of variance ``spread``."""
        values, masses = self._over(predictor, spread)
        held, slope, curvature = self._held(block, values)
        own = self.distribution.objective(block.y, self.link.mean(held), size_of(block))
        return masses @ (own + (values - held) * (slope - curvature * (values - held) / 2))

    def working(
        self, block: Block, predictor: Array, spread: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each row's working residual, and its weight at unit dispersion.

        The score and information are averaged over a normal predictor of variance ``spread``.
        """
        values, masses = self._over(predictor, spread)
        held, slope, curvature = self._held(block, values)
        slope, curvature = masses @ (slope - curvature * (values - held)), masses @ curvature
        return slope / curvature, curvature * self.weight_of(block, predictor)

    def deviance(self, block: Block, predictor: Array) -> Array:
        """Return each row's deviance: twice the log density that a saturated fit would add."""
        family, size = self.distribution, size_of(block)
        own = block.y / size
        if family.name != "gaussian":
            with np.errstate(divide="ignore"):
                own = self.mean(self.link.of(own))
        return 2 * (family.objective(block.y, own, size) - self.log_density(block, predictor))

    def _widened(self, mean: Array, size: Size) -> Distribution:
        """Return a negative binomial or beta-binomial with the overdispersed variance, if any."""
        if not any(self.overdispersion):
            return self.distribution
        extra = np.maximum(self.inflation(mean, size) - 1, 1e-9)
        if self.distribution.limits[1] != 1:
            return NegativeBinomial(cast(float, size * mean / extra))
        return BetaBinomial(cast(float, np.maximum((size - 1) / extra - 1, 1e-6)))

    def with_weight(self, weight: Array | float) -> "Response":
        """Return a copy for rows of these precisions.

        Counts are unchanged, since their variance follows from the mean alone.
        """
        family = self.distribution
        if family.whole:
            return self
        dispersion: Any = family.dispersion * weight ** (1 if family.precise else -1)
        return replace(self, distribution=replace(family, dispersion=dispersion))

    def cdf(self, y: Array, predictor: Array, size: Size) -> Array:
        """The chance of y or less, overdispersion included."""
        mean = self.mean(predictor)
        return self._widened(mean, size).cdf(y, mean, size)

    def normal_scores(self, block: Block, predictor: Array, place: Array | float = 0.5) -> Array:
        """Return quantile residuals.

        A count's CDF jumps at y, and ``place``, from 0 to 1, says where in that jump to read it.
        """
        own, size = self.with_weight(block.own_precision), size_of(block)
        chance = own.cdf(block.y, predictor, size)
        if self.distribution.whole:
            chance = place * chance + (1 - place) * own.cdf(block.y - 1, predictor, size)
        return ndtri(chance.clip(1e-15, 1 - 1e-15))


def is_exact(response: Response, block: Block, predictor: Array) -> bool:
    """Whether a fit leaves so little deviance that the data look free of noise."""
    spread = np.ptp(block.y / size_of(block))
    return bool(not spread or response.deviance(block, predictor).mean() < _EXACT)
