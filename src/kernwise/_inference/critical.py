"""Critical values: for one answer, for one with a bounded bias, and for many at once."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from kernwise._runtime.threads import serial_blas, slices
from kernwise._types import Array

_DRAWS = 10_000


def cdf(t: Array, dof: float) -> Array:
    """The distribution function of Student's t, which is normal at infinite degrees of freedom."""
    return ndtr(t) if dof == math.inf else stdtr(dof, t)


def two_sided(level: float, dof: float) -> float:
    tail = (1 - level) / 2
    return -float(ndtri(tail) if dof == math.inf else stdtrit(dof, tail))


def standardised(gap: Array, error: Array) -> Array:
    """gap / error, where a zero error makes any gap infinite and no gap zero."""
    return np.divide(
        gap, error, out=np.where(gap == 0, 0, np.copysign(np.inf, gap)), where=error > 0
    )


def biased_half_width(error: Array, bias: Array, level: float, dof: float) -> Array:
    """The quantile of |bias + error T|, which is shorter than adding the bias to an interval."""
    shift = np.minimum(standardised(bias, error), 1e6)
    low, high = -shift, np.full(len(shift), two_sided(level, dof))
    for _ in range(64):
        extra = (low + high) / 2
        enough = cdf(extra, dof) - cdf(-extra - 2 * shift, dof) >= level
        low, high = np.where(enough, low, extra), np.where(enough, extra, high)
    return bias + high * error


class Correlated(NamedTuple):
    """One normal component of a mixture, with its weight. The covariance may be singular."""

    share: float
    mean: Array
    covariance: Array


def _root(correlation: Array) -> tuple[Array, Array]:
    """Return a pivoted Cholesky factor R, and the order of answers in which R'R is the matrix."""
    # Equal variances would leave the order of pivots, and so the draws, to rounding.
    ramp = np.linspace(1.01, 1, len(correlation))
    factor, pivots, rank, _ = lapack.dpstrf(
        correlation * ramp * ramp[:, None], tol=1e-5, lower=True
    )
    return np.tril(factor[:, :rank]).T / ramp[pivots - 1], pivots - 1


@serial_blas
def largest_t(
    parts: Iterable[Correlated],
    errors: Array,
    dof: float,
    seed: int,
    signed: bool = False,
    draws: int = _DRAWS,
) -> Array:
    """Sorted draws of the largest (absolute) t among answers with these standard errors."""
    live = np.flatnonzero((errors > 0) & (errors < np.inf))
    if not len(live):
        return np.zeros(draws)
    rng, found, scale = np.random.default_rng(seed), [], 1 / errors[live]
    for share, mean, covariance in parts:
        root, order = _root(covariance[np.ix_(live, live)] * scale * scale[:, None])
        count, centre = round(share * draws), (mean[live] * scale)[order]
        sigmas = np.ones(count) if dof == math.inf else np.sqrt(rng.chisquare(dof, count) / dof)
        for rows in slices(count, 200_000 // len(live)):
            values = rng.standard_normal((rows.stop - rows.start, len(root))) / sigmas[rows, None]
            values = values @ root + centre
            found.append(values.max(axis=1) if signed else np.abs(values).max(axis=1))
    return np.sort(np.concatenate(found))


def joint_critical(draws: Array, level: float, dof: float, count: int) -> float:
    """Return the critical value of a simultaneous band, from sorted draws of the largest t.

    It is kept between the pointwise value and Bonferroni's, which is also used at levels too high
    for the number of draws.
    """
    position = math.ceil(level * len(draws) - 1e-9)
    simulated = draws[position] if position < len(draws) else math.inf
    return min(max(simulated, two_sided(level, dof)), two_sided(1 - (1 - level) / count, dof))


def share_above(draws: Array, t: Array) -> Array:
    """Return the share of the sorted draws at or above ``t``, counting at least half a draw."""
    return (len(draws) - np.searchsorted(draws, t) + 0.0).clip(0.5) / len(draws)


def joint_p_value(draws: Array, t: Array, dof: float, count: int) -> Array:
    """Return p-values adjusted for ``count`` answers, by inverting ``joint_critical``."""
    alone = 2 * cdf(-np.abs(t), dof)
    return np.clip(share_above(draws, np.abs(t)), alone, count * alone).clip(max=1)
