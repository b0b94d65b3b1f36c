"""Terms that a sum may lack: a step, faint detail on a loud curve, or one level's own departure.

These are quick looks at a fit. The evidence decides: see ``additions``.
"""

import math
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from kernwise._fitting.dependence_search import DECISIVE
from kernwise._fitting.lack_of_fit import hints_at_detail
from kernwise._fitting.sums.resolution import BestFit
from kernwise._terms.piece import Piece
from kernwise._terms.slopes import Slope
from kernwise._terms.steps import StepPlace, step_term
from kernwise._terms.term import Term
from kernwise._types import Array

_BINS, _WINDOWS = 512, (4, 8, 16, 32, 64, 128)  # along an input; and on each side of a step
_SUSPECT, _ALIKE = 3.5, 0.25  # standard errors; and the share of its height in half the window
_RISE, _RISE_ROWS = 16, 25  # bins and rows, on each side of a step, over which a fit may spread it
_MISSED = 2.3  # standard errors of a step in the residuals
_BENT, _FEWEST = 3.0, 40  # degrees of freedom, and rows, without which no step would show
_WILD, _ROBUST = (
    2,
    0.6,
)  # rows on each side, without which a step must keep this share of its height
_LOUD, _DETAIL_ODDS = 0.0, math.log(0.5)  # a log amplitude; and the log prior odds of detail
_APART = 2.5  # a level's departure, over the others' mean one, in squares


class Proposal(NamedTuple):
    term: Term
    rival: int  # the term that has stood in for it
    log_prior: float
    name: Hashable  # by which it is known if it is proposed again
    afresh: bool = True  # whether the rival's basis and kernel were fitted to what it lacked


@cache
def _contrast(window: int) -> Array:
    """Weights that give the height of a step in their middle, whatever cubic lies under it."""
    x = np.linspace(-1, 1, 2 * window)
    return np.linalg.pinv(np.column_stack([x > 0, np.vander(x, 4)]))[0]


def _heights(curve: Array, weights: Array, sums: Array, window: int) -> tuple[Array, Array, Array]:
    """Of a step before each bin: in the fit, and in its residuals; and one over their error."""
    own, contrast = slice(_WINDOWS[-1] - window, _WINDOWS[-1] + _BINS + window), _contrast(window)
    squares = contrast[window:] ** 2
    before = np.correlate(weights[own][:-window], squares[::-1])
    after = np.correlate(weights[own][window:], squares)
    both = before + after + 1e-100
    left = np.correlate(sums[own], contrast) * (2 * squares.sum()) / both
    return np.correlate(curve[own], contrast), left, np.sqrt(before * after / both) / squares.sum()


def _suspects(curve: Array, weights: Array, sums: Array, rise: float) -> list[tuple[int, int]]:
    """The bins that may follow a step, with their windows, from the surest down.

    Each bin has the fitted curve, and its rows' weights and weighted residuals, at unit noise.
    A smooth bend also passes for a step in a wide window. But the fit holds it all, and shows
    nothing like it in narrower ones, down to the window that holds a quick ``rise``.
    """
    curve = np.pad(curve, _WINDOWS[-1], "reflect", reflect_type="odd")
    weights, sums = np.pad(weights, _WINDOWS[-1]), np.pad(sums, _WINDOWS[-1])
    fitted, left, precision = np.swapaxes(
        [_heights(curve, weights, sums, w) for w in _WINDOWS], 0, 1
    )
    heights = fitted + left
    scores, signs = np.abs(heights) * precision, np.sign(heights)
    for k in range(1, len(_WINDOWS)):
        narrow, least = (
            min(k - 1, int(np.searchsorted(_WINDOWS, rise))),
            _ALIKE * np.abs(heights[k]),
        )
        steep = (signs[k] * fitted[narrow:k] > least).all(axis=0)
        missed = (signs[k] * left[: k + 1] * precision[: k + 1]).max(axis=0) > _MISSED
        scores[k] *= (steep | missed) & (signs[k] * heights[k - 1] > least)
    found, best = [], scores[1:].max(axis=0)
    while best.max() > _SUSPECT and len(found) < 3:
        edge = int(best.argmax())
        window = _WINDOWS[1 + int(np.argmax(scores[1:, edge] > _SUSPECT))]
        widest = _WINDOWS[1 + int(scores[1:, edge].argmax())]
        found.append((edge, window))
        best[max(edge - widest, 0) : edge + widest + 1] = 0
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


def _steps(fit: BestFit, k: int, bins: Array, noise: float) -> Iterator[Proposal]:
    state, piece = fit.state, fit.state.terms[k].piece
    sample, basis = state.solver.rows.sample, piece.basis
    x, coefficients = sample.x[:, piece.columns[0]], fit.coefficients(k)[0]
    weights = np.bincount(bins, sample.weight, _BINS) / noise
    sums = np.bincount(bins, sample.weighted(fit.gaps), _BINS) / noise
    rise = max(_RISE, _RISE_ROWS * _BINS / len(x))
    for edge, window in _suspects(basis.across(_BINS) @ coefficients, weights, sums, rise):
        reach = max(window / 2, 5 * _WILD * _BINS / len(x))
        near = np.flatnonzero(np.abs(bins + 0.5 - edge) < reach)
        values = basis.factor(piece.columns[0], x[near], 0) @ coefficients + fit.gaps[near]
        if len(near) and (place := _place(x[near], sample.precision[near], values)):
            yield Proposal(step_term(piece, place), k, -DECISIVE, (k, round(edge / 8)))


def _detail(fit: BestFit, k: int, bins: Array) -> Iterator[Proposal]:
    """A loud curve takes a smooth kernel, which cuts detail off. A second kernel holds that."""
    piece, prior = fit.state.terms[k].piece, fit.state.terms[k].prior.for_detail
    loud = fit.state.settings[k].log_amplitude > _LOUD
    if prior and loud and hints_at_detail(bins, fit.residuals, _BINS):
        term = Term(Piece(piece.basis, piece.term), np.empty((piece.size, 0)), prior)
        yield Proposal(term, k, _DETAIL_ODDS, k, afresh=False)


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
            or k >= len(state.terms) - state.added
            or piece.term in state.model.shapes
            or piece.window
            or piece.predictor
        ):
            continue
        if piece.plain_curve and edf > _BENT:
            places = piece.basis.evened(sample.x[:, piece.columns[0]])
            bins = ((places + 0.5) * _BINS).astype(np.intp).clip(0, _BINS - 1)
            yield from _steps(fit, k, bins, noise) if piece.basis.may_step else ()
            yield from _detail(fit, k, bins)
        elif piece.levels > 2 and not piece.random:
            yield from _odd_level(fit, k, noise)
