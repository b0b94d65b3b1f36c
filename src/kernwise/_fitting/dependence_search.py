"""Chooses the noise's dependence by its evidence. If ignored, dependence is fitted as signal."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import expit, softmax

from kernwise._design.design import Design
from kernwise._fitting.search import climb, found_by
from kernwise._io.rows import Block
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._types import Array

Score = Callable[[Dependence], float]

DECISIVE = math.log(100)  # a gain in log evidence
_CORRELATIONS = (-2.0, 4.0)  # bounds on the atanh of the correlation
# The least independent share of the noise if rows share a time, since they would otherwise need the
# same y.
_LEAST_INDEPENDENT = 1e-3
# The least independent share under a family, where each row is a separate draw however near its
# neighbours lie.
_OWN_DRAW = 0.1
# The log of shared over own variance in the mean of tied rows. Less than the first counts as none.
_SHARED = (-2.5, -1.0, 0.0, 1.0, 2.0, 3.0, 4.5, 6.0, 8.0, 10.0, 13.0, 16.0)


def _with_independent_part(score: Score, plain: Dependence, least: float) -> Dependence:
    from scipy.optimize import minimize

    def at(point: tuple[float, float] | Array) -> Dependence:
        return Dependence(math.tanh(point[0]), plain.spacing, 0.0, float(point[1]), plain.by_row)

    first = math.atanh(max(plain.correlation, 0.1))
    lattice = [(first, 0.05), (first + 0.3, 0.2), (first + 0.7, 0.3), (first + 1.2, 0.6)]
    starts = [(min(t, _CORRELATIONS[1]), max(share, least)) for t, share in lattice]
    start = np.array(max(starts, key=lambda point: score(at(point))))
    if not least and score(at(start)) < score(plain) - 0.5:
        return plain
    simplex = start + np.array([[0.0, 0.0], [-0.09, 0.0], [0.2, 0.12]])
    options = {"initial_simplex": simplex, "xatol": 0.1, "fatol": 0.1, "maxfev": 30}
    bounds = [(0.01, _CORRELATIONS[1]), (least, 0.95)]
    found = minimize(
        lambda point: -score(at(point)), start, method="Nelder-Mead", bounds=bounds, options=options
    )
    return at(found_by(found, "the serial correlation"))


def _serial(score: Score, sample: Block, margin: float, family: bool) -> Dependence:
    """Return the best serial dependence, which by default is AR(1) in x.

    An added independent part, or steps counted in rows, must gain ``margin`` in log evidence.
    """
    gaps = sample.gaps[sample.gaps < np.inf]
    tied, spacing = bool(gaps.min() <= 0), float(np.median(gaps[gaps > 0]))

    def plain(by_row: bool) -> Dependence:
        def at(t: float) -> Dependence:
            return Dependence(math.tanh(t), spacing, by_row=by_row)

        return at(climb(lambda t: score(at(t)), (0.0, 0.4, 0.8, 1.2, 1.7), _CORRELATIONS, 0.03))

    uneven = bool(np.ptp(gaps) > 0.01 * spacing)
    least = _OWN_DRAW if family and uneven else _LEAST_INDEPENDENT if tied else 0.0
    usual = Dependence(0.5, spacing) if least else plain(False)
    rivals = [_with_independent_part(score, usual, least)]
    if uneven:
        by_row = plain(True)
        rivals += [by_row, _with_independent_part(score, by_row, 0.0)]
    best = max(rivals, key=score)
    return best if least or score(best) > score(usual) + margin else usual


def _best_ratio(score: Score) -> Dependence:
    """Return the best-scoring ratio of the clusters' variance to the rows' own."""
    best = climb(lambda t: score(Dependence(ratio=math.exp(t))), (-3, -0.5, 2), (-8, 12), 0.15)
    return Dependence(ratio=math.exp(best))


def among_ties(score: Score, sample: Block) -> Dependence:
    """Average over the noise that rows with the same x share.

    Sharing multiplies the variance of their mean by an inflation. The prior gives even odds to
    none, and otherwise one over the inflation is uniform (Daniels, 1999). The ratio returned is
    the one at the posterior mean of the log inflation.
    """
    from scipy.interpolate import CubicSpline

    assert sample.cluster is not None
    own, none = np.mean(1 / np.bincount(sample.cluster, sample.precision)), score(INDEPENDENT)
    logs: list[float] = []
    for log_ratio in _SHARED:
        gain = score(Dependence(ratio=float(own) * math.exp(log_ratio))) - none
        logs.append(gain - 2 * math.log(2 * math.cosh(log_ratio / 2)))
        if len(logs) > 2 and logs[-1] < max(logs) - 2 * DECISIVE:
            break
    fine, step = np.linspace(_SHARED[0], _SHARED[len(logs) - 1], 400, retstep=True)
    each = CubicSpline(_SHARED[: len(logs)], logs)(fine) + math.log(step)
    weights = softmax(np.append(math.log1p(expit(_SHARED[0])), each))[1:]
    ratio = float(own) * max(math.expm1(weights @ np.logaddexp(0, fine)), 1e-9)
    return Dependence(ratio=ratio, probability=min(float(weights.sum()), 1.0))


def best_dependence(score: Score, sample: Block, design: Design) -> Dependence:
    if design.tied:
        return among_ties(score, sample)
    if design.outcome.sampled:  # a shared level would even out the clusters' sampling weights
        return INDEPENDENT
    if design.noise != "ar1":
        return _best_ratio(score) if sample.clusters else INDEPENDENT
    # One kernel has no prior to keep a needless part small, so there it must be decisive.
    return _serial(
        cache(score), sample, 0.0 if design.averaged else DECISIVE, design.support is not None
    )
