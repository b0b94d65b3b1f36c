"""Counts that vary more than their family allows."""

import math

import numpy as np

from kernwise._families.response import Overdispersion, Response, size_of
from kernwise._io.rows import Block
from kernwise._types import Array

_SURE = 1.645  # standard errors, in a one-sided test at 5%
# A variance that grows with the count must fit better by this much, in twice the log likelihood.
_BETTER = 3.0


def overdispersion(
    response: Response, block: Block, predictor: Array, share: float, may_grow: bool
) -> Overdispersion:
    """Estimate the overdispersion from Pearson residuals. ``share`` is the fit's edf / n.

    Each square loses a multiple of its residual, as in Fletcher (2012). That keeps its mean, and
    removes the huge value of a lone event where few were expected.
    """
    from scipy.optimize import brentq

    mean, size, family = response.mean(predictor), size_of(block), response.distribution
    variance, growth = family.variance(mean, size), response.growth(mean, size)
    residuals, slope = block.y - size * mean, 1 - 2 * mean * (family.limits[1] == 1)
    squares = residuals * (residuals / (1 - share) - slope) / variance
    # Downweight rows whose outcome is almost certain: their residuals are occasionally huge, and
    # they have little effect on any answer.
    trust = variance / (1 + 2 * variance) * (growth > 0)
    if not trust.any():
        return Overdispersion()
    even = float(trust @ squares / trust.sum()) - 1
    if even <= _SURE / math.sqrt(trust.sum() * (1 - share)):
        return Overdispersion()

    def surplus(growing: float) -> float:
        return float(trust @ (squares / (1 + growing * growth) - 1))

    def misfit(inflation: Array | float) -> float:
        return 2 * float(trust @ (squares / inflation + np.log(inflation)))

    if may_grow and surplus(most := 1e6 * even / growth.max()) < 0:
        growing = brentq(surplus, 0, most, rtol=1e-6)
        if misfit(1 + growing * growth) < misfit(1 + even) - _BETTER:
            return Overdispersion(0.0, growing)
    return Overdispersion(even)
