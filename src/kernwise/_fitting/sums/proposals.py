"""Terms that a sum may lack: a step in a curve, or one level that departs from all the others.

These are quick looks at a fit. The evidence decides: see ``additions``.
"""

import math
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from kernwise._fitting.dependence_search import DECISIVE
from kernwise._fitting.sums.resolution import BestFit
from kernwise._terms.piece import Piece
from kernwise._terms.slopes import Slope
from kernwise._terms.steps import StepPlace, step_term
from kernwise._terms.term import Term
from kernwise._types import Array

_BINS, _WINDOWS = 512, (4, 8, 16, 32, 64, 128)  # along an input; and on each side of a step
_SUSPECT, _ALIKE = 4.0, 0.4  # standard errors; and the share of its height in half the window
_BENT, _FEWEST = 3.0, 40  # degrees of freedom, and rows, without which no step would show
_WILD, _ROBUST = (
    2,
    0.6,
)  # rows on each side, without which a step must keep this share of its height
_APART = 2.5  # a level's departure, over the others' mean one, in squares


class Proposal(NamedTuple):
    term: Term
    rival: int  # the term that has stood in for it
    log_prior: float
    name: Hashable  # by which it is known if it is proposed again


@cache
def _contrast(window: int) -> Array:
    """Weights that give the height of a step in their middle, whatever cubic lies under it."""
    x = np.linspace(-1, 1, 2 * window)
    return np.linalg.pinv(np.column_stack([x > 0, np.vander(x, 4)]))[0]


def _suspects(curve: Array, weights: Array, sums: Array) -> list[tuple[int, int]]:
    """The bins that may follow a step, with their windows, from the surest down.

    Each bin has the fitted curve, and its rows' weights and weighted residuals, at unit noise.
    A smooth bend also passes for a step in a wide window, but not for as high a one in half of it.
    """
    reach = _WINDOWS[-1]
    curve = np.pad(curve, reach, "reflect", reflect_type="odd")
    weights, sums = np.pad(weights, reach), np.pad(sums, reach)
    heights, scores = np.zeros((2, len(_WINDOWS), _BINS + 1))
    for k, window in enumerate(_WINDOWS):
        own, contrast = slice(reach - window, reach + _BINS + window), _contrast(window)
        squares = contrast[window:] ** 2
        before = np.correlate(weights[own][:-window], squares[::-1])
        after = np.correlate(weights[own][window:], squares)
        usual = (before + after) / (2 * squares.sum()) + 1e-300
        heights[k] = np.correlate(curve[own], contrast) + np.correlate(sums[own], contrast) / usual
        scores[k] = (
            np.abs(heights[k])
            * usual
            * 2
            * np.sqrt(before * after)
            / (before + after + 1e-100) ** 1.5
        )
    scores[1:] *= heights[:-1] * heights[1:] > _ALIKE * heights[1:] ** 2
    found, best = [], scores[1:].max(axis=0)
    while best.max() > _SUSPECT and len(found) < 3:
        place = int(best.argmax())
        window = _WINDOWS[1 + int(np.argmax(scores[1:, place] > _SUSPECT))]
        widest = _WINDOWS[1 + int(scores[1:, place].argmax())]
        found.append((place, window))
        best[max(place - widest, 0) : place + widest + 1] = 0
    return found


def _trimmed_mean(values: Array, weights: Array) -> float:
    kept = np.argsort(np.abs(values - np.median(values)) * np.sqrt(weights))[:-_WILD]
    return float(np.average(values[kept], weights=weights[kept]))


def _place(x: Array, weights: Array, values: Array) -> StepPlace | None:
    """The neighbouring rows between which some values change most, unless outliers do that."""
    order = np.argsort(x, kind="stable")
    x, weights, values = x[order], weights[order], values[order]
    totals = weights.cumsum()
    sums = (weights * (values - np.average(values, weights=weights))).cumsum()
    splits = np.flatnonzero(np.diff(x) > 0)
    splits = splits[(splits >= 2 * _WILD) & (splits < len(x) - 2 * _WILD - 1)]
    if not len(splits):
        return None
    sizes = totals[splits] * (totals[-1] - totals[splits]) / totals[-1] + 1e-300
    best = int(np.argmax(sums[splits] ** 2 / sizes))
    k, height = splits[best] + 1, -sums[splits[best]] / sizes[best]
    trimmed = _trimmed_mean(values[k:], weights[k:]) - _trimmed_mean(values[:k], weights[:k])
    if trimmed * height < _ROBUST * height**2:
        return None
    return StepPlace(*x[[k - 1, k]].tolist(), float(np.ptp(x)) / np.count_nonzero(np.diff(x)))


def _steps(fit: BestFit, k: int, noise: float) -> Iterator[Proposal]:
    state, piece = fit.state, fit.state.terms[k].piece
    sample, basis = state.solver.rows.sample, piece.basis
    x, coefficients = sample.x[:, piece.columns[0]], fit.coefficients(k)[0]
    bins = ((basis.evened(x) + 0.5) * _BINS).astype(np.intp).clip(0, _BINS - 1)
    weights = np.bincount(bins, sample.weight, _BINS) / noise
    sums = np.bincount(bins, sample.weighted(fit.gaps), _BINS) / noise
    for edge, window in _suspects(basis.across(_BINS) @ coefficients, weights, sums):
        reach = max(window / 2, 5 * _WILD * _BINS / len(x))
        near = np.flatnonzero(np.abs(bins + 0.5 - edge) < reach)
        values = basis.factor(piece.columns[0], x[near], 0) @ coefficients + fit.gaps[near]
        if len(near) and (place := _place(x[near], sample.precision[near], values)):
            yield Proposal(step_term(piece, place), k, -DECISIVE, (k, round(edge / 8)))


def _odd_level(fit: BestFit, k: int, noise: float) -> Iterator[Proposal]:
    """The level whose departure is far the largest gets one of its own, like the shared term."""
    state, piece, coefficients = fit.state, fit.state.terms[k].piece, fit.coefficients(k)
    sizes = np.einsum("li,lij,lj->l", coefficients, state.own_sums[k], coefficients) / noise
    level = int(sizes.argmax())
    if sizes[level] > max(_APART * np.delete(sizes, level).mean(), _SUSPECT):
        shared = next(term for term in state.terms if term.piece.term == piece.term)
        assert piece.group is not None
        own = Piece(shared.piece.basis.coarsest, piece.term, Slope(piece.group, level, 0.0, 1.0))
        term = Term(own, np.empty((own.size, 0)), state.terms[k].prior)
        yield Proposal(term, k, -math.log(piece.levels), (k, level))


def proposals(fit: BestFit) -> Iterator[Proposal]:
    state = fit.state
    sample = state.solver.rows.sample
    if len(sample) < _FEWEST:
        return
    noise = max(float(sample.weighted(fit.gaps) @ fit.gaps) / len(sample), 1e-300)
    for k, (term, edf) in enumerate(zip(state.terms, fit.edf.tolist(), strict=True)):
        piece = term.piece
        if (
            not term.prior.flexible
            or piece.term in state.model.shapes
            or piece.window
            or piece.predictor
        ):
            continue
        if piece.plain_curve and piece.basis.may_step and edf > _BENT:
            yield from _steps(fit, k, noise)
        elif piece.levels > 2 and not piece.random:
            yield from _odd_level(fit, k, noise)
