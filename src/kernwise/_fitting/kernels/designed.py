"""Uncertainty about a surface between the runs of a designed experiment, which no data inform.

Two settings of an input cannot tell a line from a parabola, and a few cannot tell a parabola from a
bell. So the fit's error gains a part that is zero at every run. If the design cannot estimate some
squared terms, that part is those terms, with a total variance equal to that among the runs.
Otherwise it is a smooth surface from a kernel that would bend as much as the runs do, unless their
lack of fit rules that out.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtri

from kernwise._io.rows import inverse_root
from kernwise._kernels.shapes import Expansions, Squares, WithShapes
from kernwise._kernels.stationary import Stationary
from kernwise._posterior.posterior import Between, Posterior
from kernwise._terms.surface import is_designed, usual_length
from kernwise._types import Array

_RUNS = 500  # distinct runs beyond which almost nothing is unseen between them
_LIKELY, _CERTAIN = 9.0, 1e6  # prior odds on a quadratic


def _beyond(values: Array, columns: Array) -> Array:
    basis = orth(columns)
    return values - basis @ (basis.T @ values)


def _quadratic(runs: Array) -> Array:
    first, second = np.triu_indices(runs.shape[1])
    return np.column_stack([np.ones(len(runs)), runs, runs[:, first] * runs[:, second]])


def _blind_to_bells(quadratic: Array) -> bool:
    """Return whether the runs cannot tell a bell from a parabola, as in a Box-Behnken design.

    The two differ by fourth powers, which such runs confound with the quadratic.
    """
    return bool(np.abs(_beyond(quadratic**2, quadratic)).max() < 1e-9)


def odds_on_quadratic(x: Array) -> float:
    """Return the prior odds of a quadratic against a plain kernel.

    A designed experiment is laid out to fit a quadratic, and may be unable to fit more.
    """
    if not is_designed(x):
        return 1.0
    quadratic = _quadratic(np.unique(x, axis=0))
    only = np.linalg.matrix_rank(quadratic) == quadratic.shape[1] and _blind_to_bells(quadratic)
    return _CERTAIN if only else _LIKELY


def _hidden(squares: Array) -> Array:
    """The combinations of some centred columns that are zero in every row."""
    values, vectors = np.linalg.eigh(squares.T @ squares)
    return vectors[:, values < 1e-12 * len(squares)]


def _most_beyond_quadratic(runs: Array, heights: Array, matrix: Array) -> float:
    """Return a 99% upper bound on the kernel's variance, from the residuals of a quadratic."""
    if _blind_to_bells(quadratic := _quadratic(runs)):
        return math.inf
    total = np.trace(left := _beyond(_beyond(matrix, quadratic).T, quadratic))
    dof = total**2 / np.sum(left**2)  # Satterthwaite's approximation
    return float(np.sum(_beyond(heights, quadratic) ** 2) / total * dof / chdtri(dof, 0.99))


def allowing_between_runs(posterior: Posterior, covariates: int) -> Posterior:
    sample, slopes = posterior.mixture.rows.sample, posterior.mixture.slopes
    runs, codes = np.unique(sample.x, axis=0, return_inverse=True)
    if (count := len(runs)) > _RUNS:
        return posterior
    own = slice(len(slopes) - covariates, None)
    y = sample.y - slopes[own] @ sample.terms[own]
    heights = np.bincount(codes, sample.weighted(y)) / np.bincount(codes, sample.precision)
    means = np.mean(runs**2, axis=0)
    if (hidden := _hidden(runs**2 - means)).size:
        squares = Squares(means, 4 * hidden)  # each of which rises by one across the range
        return replace(
            posterior, between=Between(squares, float(heights.var()) / hidden.shape[1], True)
        )
    kernel = Stationary(math.inf, np.full(runs.shape[1], usual_length(runs.shape[1])))
    matrix, plane = kernel.matrix(runs, runs), np.column_stack([np.ones(count), runs])
    variance = np.sum(_beyond(heights, plane) ** 2) / np.trace(_beyond(matrix, plane))
    variance = min(variance, _most_beyond_quadratic(runs, heights, matrix))
    seen = Expansions(kernel, runs, inverse_root(matrix + 1e-9 * np.eye(count)))
    # Without a bound from the lack of fit it is loud, and would leave every peak unlocated.
    blind = _blind_to_bells(_quadratic(runs))
    pinned = WithShapes(kernel, seen, -1.0)
    return replace(posterior, between=Between(pinned, float(variance), not blind))
