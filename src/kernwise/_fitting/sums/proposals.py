"""Terms that a sum may lack: a step, faint detail, a bend in a line, or one level's departure.

These are quick looks at a fit. The evidence decides: see ``additions``.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from kernwise._fitting.lack_of_fit import hints_at_detail
from kernwise._fitting.sums.resolution import BestFit
from kernwise._fitting.sums.step_search import BINS, FittedCurve, LikelyStep, binned, step_places
from kernwise._io.rows import Block
from kernwise._solvers.dependence import INDEPENDENT
from kernwise._terms.assembly import bend_of
from kernwise._terms.slopes import EffectPrior, Slope
from kernwise._terms.splines import Splines
from kernwise._terms.steps import step_term
from kernwise._terms.term import Term
from kernwise._types import Array

_CLEAR = 3.0  # the least size of a step in standard errors, and of a level's departure in squares
_BENT, _FEWEST = 3.0, 40  # degrees of freedom, and rows, without which none of these would show
# The log amplitude above which detail is sought, and the log prior odds of detail.
_LOUD, _DETAIL_ODDS = 0.0, math.log(0.5)
_STEP_ODDS = math.log(0.02)  # the log prior odds that a curve has an undeclared step
# A curve is stiff if it leaves this share of the information on a step that a cubic leaves.
_STIFF = 0.25
_HINT = 0.05  # the p-value below which a bend is proposed
_APART = 2.5  # the least ratio of a level's squared departure to the others' mean


class Proposal(NamedTuple):
    term: Term
    rival: int  # the index of the term that has so far fitted this feature
    log_prior: float
    name: Hashable  # identifies the proposal if it is made again
    afresh: bool = True  # whether the rival must be retuned, having been fitted to this feature
    clearness: float = 0.0  # a step's t statistic


def _ruled_out(fit: BestFit, k: int, step: LikelyStep, noise: float) -> bool:
    """Return whether a score test finds no step, though curve k is too stiff to have absorbed one.

    That is far quicker than weighing the step. It is tried for independent rows in memory.
    """
    solver, part, piece = fit.state.solver, fit.mixture.typical, fit.state.terms[k].piece
    rows = solver.rows
    plain = solver.dependence == INDEPENDENT and not piece.window
    if not (plain and isinstance(rows, Block) and rows.predictors == 1):
        return False
    beyond = 1.0 * (rows.x[:, piece.columns[0]] > (step.place.below + step.place.above) / 2)
    sums, weighted = solver.project(replace(rows, y=beyond)), rows.weighted(beyond)
    score = weighted @ rows.y - sums @ np.append(*part.solved)
    information = max(weighted.sum() - sums @ np.append(*part.solve(sums[:, None])), 0.0)
    stiff = information * step.height**2 > _STIFF * step.t**2 * noise
    return bool(stiff and score**2 < _CLEAR**2 * information * noise)


def _steps(fit: BestFit, k: int, turn: float, noise: float) -> Iterator[Proposal]:
    """Propose steps in curve k. The more terms there are, the clearer a step must be.

    A periodic curve is first rotated by the share ``turn`` of its cycle, and is searched only away
    from where it is then cut.
    """
    state, piece, (coefficients,) = fit.state, fit.state.terms[k].piece, fit.coefficients(k)
    sample, basis = state.solver.rows.sample, piece.basis
    assert isinstance(basis, Splines)

    def at(places: Array) -> Array:
        return basis.at((places + 0.5 + turn) % 1 - 0.5 if turn else places) @ coefficients

    x = sample.x[:, basis.column]
    if basis.period:
        x = (basis.place(x) + 0.5 - turn) % 1 - 0.5
    evened, weights = x if basis.period else basis.evened(x), sample.precision / noise
    curve = FittedCurve(np.roll(basis.across(BINS) @ coefficients, -round(turn * BINS)), at)
    clear = math.sqrt(_CLEAR**2 + 4 * math.log(len(state.model.names)))
    for step in step_places(x, evened, weights, fit.gaps, curve, clear):
        edge, place, t, _ = step
        if abs(edge / BINS - 0.5) < 0.3 if basis.period else not _ruled_out(fit, k, step, noise):
            name = k, round((edge + turn * BINS) / 8) % (BINS // 8 + 1 - bool(basis.period))
            yield Proposal(step_term(piece, place, turn), k, _STEP_ODDS, name, clearness=t)


def _detail(fit: BestFit, k: int) -> Iterator[Proposal]:
    """Propose a second kernel for fine detail, if curve k is large and its residuals hint at any.

    A curve of large amplitude takes a smooth kernel, which cuts such detail off.
    """
    piece, prior = fit.state.terms[k].piece, fit.state.terms[k].prior.for_detail
    loud = fit.state.settings[k].log_amplitude > _LOUD
    places = piece.basis.evened(fit.state.solver.rows.sample.x[:, piece.columns[0]])
    if prior and loud and hints_at_detail(binned(places), fit.residuals, BINS):
        term = Term(replace(piece), np.empty((piece.size, 0)), prior)
        yield Proposal(term, k, _DETAIL_ODDS, k, afresh=False)


def _odd_level(fit: BestFit, k: int, noise: float) -> Iterator[Proposal]:
    """Propose a separate curve for the level that departs far more than the others do."""
    state, piece, coefficients = fit.state, fit.state.terms[k].piece, fit.coefficients(k)
    sizes = np.einsum("li,lij,lj->l", coefficients, state.own_sums[k], coefficients) / noise
    level = int(sizes.argmax())
    if sizes[level] > max(_APART * np.delete(sizes, level).mean(), _CLEAR):
        shared = next(term for term in state.terms if term.piece.term == piece.term)
        assert piece.group is not None
        own = replace(
            shared.piece,
            basis=shared.piece.basis.coarsest,
            times=Slope(piece.group, level, 0.0, 1.0),
        )
        term = Term(own, np.empty((own.size, 0)), state.terms[k].prior)
        yield Proposal(term, k, -math.log(piece.levels), (k, level))


def _bend(fit: BestFit, k: int, noise: float) -> Iterator[Proposal]:
    """Propose a curve for a column that has only a line, if mean residuals differ by its value."""
    piece, sample = fit.state.terms[k].piece, fit.state.solver.rows.sample
    values, codes = np.unique(sample.x[:, piece.columns[0]], return_inverse=True)
    sums, weights = (
        np.bincount(codes, own) for own in (sample.weighted(fit.gaps), sample.precision)
    )
    if len(values) > 2 and chdtrc(len(values) - 2, sums**2 @ (1 / weights) / noise) < _HINT:
        yield Proposal(bend_of(piece, sample.x), k, _DETAIL_ODDS, k, afresh=False)


def proposals(fit: BestFit) -> Iterator[Proposal]:
    state = fit.state
    sample = state.solver.rows.sample
    if len(sample) < _FEWEST:
        return
    noise = max(float(sample.weighted(fit.gaps) @ fit.gaps) / len(sample), 1e-300)
    for k, (term, edf) in enumerate(zip(state.terms, fit.edf.tolist(), strict=True)):
        piece = term.piece
        if isinstance(term.prior, EffectPrior) and len(piece.columns) == 1 and not piece.predictor:
            yield from _bend(fit, k, noise)
        if not term.prior.flexible or k >= len(state.terms) - state.added or piece.predictor:
            continue
        if edf > _BENT and piece.basis.may_step and piece.levels == 1 and not piece.times:
            for turn in (0.0,) if piece.basis.open_curve else (0.0, 0.5):
                yield from _steps(fit, k, turn, noise)
        if piece.term in state.model.shapes:
            continue
        if piece.plain_curve and edf > _BENT:
            yield from _detail(fit, k)
        elif piece.levels > 2 and not piece.random:
            yield from _odd_level(fit, k, noise)
