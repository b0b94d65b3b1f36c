"""Critical values: for one answer, for one with a bounded bias, and for many at once."""

import math

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from kernwise._runtime.threads import serial_blas, slices
from kernwise._types import Array

_DRAWS = 10_000


def below(t: Array, freedom: float) -> Array:
    """The distribution function of Student's t, which is normal at infinite freedom."""
    return ndtr(t) if freedom == math.inf else stdtr(freedom, t)


def two_sided(level: float, freedom: float) -> float:
    tail = (1 - level) / 2
    return -float(ndtri(tail) if freedom == math.inf else stdtrit(freedom, tail))


def standardised(gap: Array, error: Array) -> Array:
    """gap / error, where a zero error makes any gap infinite and no gap zero."""
    return np.divide(
        gap, error, out=np.where(gap == 0, 0, np.copysign(np.inf, gap)), where=error > 0
    )


def biased_half_width(error: Array, bias: Array, level: float, freedom: float) -> Array:
    """The quantile of |bias + error T|, which is shorter than adding the bias to an interval."""
    shift = np.minimum(standardised(bias, error), 1e6)
    low, high = -shift, np.full(len(shift), two_sided(level, freedom))
    for _ in range(64):
        extra = (low + high) / 2
        enough = below(extra, freedom) - below(-extra - 2 * shift, freedom) >= level
        low, high = np.where(enough, low, extra), np.where(enough, extra, high)
    return bias + high * error


@serial_blas
def largest_t(
    covariance: Array, freedom: float, seed: int, signed: bool = False, draws: int = _DRAWS
) -> Array:
    """Sorted draws of the largest (absolute) t among answers. The covariance may be singular."""
    errors = np.sqrt(covariance.diagonal().clip(0))
    live = np.flatnonzero(errors > 0)
    if not len(live):
        return np.zeros(draws)
    # Equal variances would leave the order of pivots, and so the draws, to rounding.
    ramp = np.linspace(1.01, 1, len(live))
    scale = ramp / errors[live]
    tilted = covariance[np.ix_(live, live)] * scale * scale[:, None]
    factor, pivots, rank, _ = lapack.dpstrf(tilted, tol=1e-5, lower=True)
    root = np.tril(factor[:, :rank]).T / ramp[pivots - 1]
    rng, parts = np.random.default_rng(seed), []
    scales = 1.0 if freedom == math.inf else np.sqrt(rng.chisquare(freedom, draws) / freedom)
    for rows in slices(draws, 200_000 // len(live)):
        values = rng.standard_normal((rows.stop - rows.start, rank)) @ root
        parts.append(values.max(axis=1) if signed else np.abs(values).max(axis=1))
    return np.sort(np.concatenate(parts) / scales)


def joint_critical(draws: Array, level: float, freedom: float, count: int) -> float:
    """Between the pointwise value and Bonferroni's, which also serves beyond the draws' reach."""
    position = math.ceil(level * len(draws) - 1e-9)
    simulated = draws[position] if position < len(draws) else math.inf
    return min(
        max(simulated, two_sided(level, freedom)), two_sided(1 - (1 - level) / count, freedom)
    )


def joint_p_value(draws: Array, t: Array, freedom: float, count: int) -> Array:
    """The inverse of ``joint_critical``."""
    simulated = (len(draws) - np.searchsorted(draws, np.abs(t)) + 0.0).clip(0.5) / len(draws)
    alone = 2 * below(-np.abs(t), freedom)
    return np.clip(simulated, alone, count * alone).clip(max=1)
