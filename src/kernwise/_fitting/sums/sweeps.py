"""Tunes a sum by sweeps over its terms, refining their bases as the data require.

Each term is weighed with the others at their best. Each setting of the average then draws every
term's setting independently, from that term's own table.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernwise._design.design import Design
from kernwise._errors import KernwiseError
from kernwise._fitting.dependence_search import DECISIVE, best_dependence
from kernwise._fitting.kernels.screening import subsample
from kernwise._fitting.search import climb
from kernwise._fitting.sums.conditional import weigh
from kernwise._fitting.sums.resolution import BestFit, refined
from kernwise._fitting.sums.state import State, silent
from kernwise._io.rows import Rows
from kernwise._runtime.progress import track
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._terms.prior import Effort
from kernwise._terms.sum import Sum
from kernwise._terms.table import DRAWS, Setting

_SWEEPS = 6
_SETTLED = 0.5  # the gain in log evidence per term, below which the sweeps stop
_SEARCHED = 500  # coefficients up to which every kind of serial noise is tried
# The most curves, and distinct x, at which each curve is weighed for every share of tied noise.
_CURVES, _PLACES = 4, 500
_STRETCH = 10_000  # rows of a long series on which its dependence is sought


def sweep(state: State, effort: Effort, only: Sequence[int] | None = None) -> None:
    for k in track(state.tuned if only is None else only, None, "Weighing terms"):
        weigh(state, k, effort)
    if state.amplitudes and state.design.averaged and (only is None or {*state.many} <= {*only}):
        tables: list[Any] = [state.weights[k] for k in state.many]
        state.amplitudes = state.amplitudes.learnt(tables)


def _settle(state: State) -> None:
    """Sweep over the probable settings again, until the evidence stops rising."""
    count = len(state.tuned)
    after = state.evidence() if count > 1 else 0.0
    for _ in range(_SWEEPS * (count > 1)):
        sweep(state, Effort.AGAIN)
        before, after = after, state.evidence()
        if after - before < _SETTLED * count:
            break


def first_state(rows: Rows, model: Sum, design: Design) -> State:
    state = State.start(model, rows, design, INDEPENDENT)
    if rows.n < state.unpenalised + 2:
        raise KernwiseError(
            f"Too few rows: {rows.n:g} can be used, and this model needs at least "
            f"{state.unpenalised + 2}. Add rows, use fewer terms, or put a by column in random."
        )
    return state


def _mimics(state: State) -> list[int]:
    """Terms that can take dependent noise for signal: a curve along time, or the only term.

    On few distinct x, any curve can take what tied rows share.
    """
    sample, curves = state.solver.rows.sample, [t.prior.flexible for t in state.terms]
    if state.design.tied and sum(curves) <= _CURVES and sample.clusters <= _PLACES:
        return np.flatnonzero(curves).tolist()
    if len(state.tuned) == 1 or sample.clock is None:
        return state.tuned * (len(state.tuned) == 1)
    along_time = [
        k
        for k, term in enumerate(state.terms)
        if term.piece.plain_curve
        and (np.diff(sample.x[:, term.piece.columns[0]])[sample.gaps < np.inf] >= 0).all()
    ]
    return along_time[:1]


def with_dependence(state: State) -> State:
    """Return the state under the dependence of the noise that has the most evidence."""
    design, solver, mimics = state.design, state.solver, _mimics(state)
    if design.noise == "ar1" and all(term.piece.levels == 1 for term in state.terms):
        few = subsample(solver.rows.sample, _STRETCH, serial=True)
        solver = solver if few is solver.rows.sample else solver.on(few)

    @cache
    def score(dependence: Dependence) -> float:
        trial = state.moved(solver=solver.under(dependence))
        if not mimics:
            return trial.evidence()
        gains = sum(weigh(trial, k, Effort.DRAFT).total - trial.evidence() for k in mimics[:-1])
        return gains + weigh(trial, mimics[-1], Effort.DRAFT).total

    now = solver.dependence
    if len(state.solver.gram.rest) <= _SEARCHED or not now.correlation:
        best = best_dependence(score, solver.rows.sample, design)
    else:

        def at(t: float) -> Dependence:
            return replace(now, correlation=math.tanh(t))

        start = math.atanh(now.correlation)
        best = at(climb(lambda t: score(at(t)), (start - 0.4, start, 0.3), (0.01, 4.0), 0.1))
    return state.moved(solver=state.solver.under(best))


class Resolved(NamedTuple):
    fit: BestFit
    stuck: list[int]  # terms that are crowded, and can have no finer basis
    hidden: bool = False  # whether the residuals hold detail that even the finest basis missed


def resolve(state: State, effort: Effort, probing: bool, only: list[int] | None = None) -> Resolved:
    """Weigh every term, or ``only`` some at first, on bases that hold the fit.

    A crowded basis is refined until that gains no evidence. Detail in the residuals may take
    several doublings to reach, and may be noise. If ``probing``, finer bases are tried for it, and
    kept only if the evidence gains.
    """
    kept, changed, before = None, only or state.tuned, -math.inf
    state.thorough = effort is Effort.FULL or (state.thorough and effort is Effort.AGAIN)
    while True:
        sweep(state, effort, changed)
        if effort is Effort.FULL or kept is not None:
            _settle(state)
        fit, evidence = BestFit.of(state), state.evidence()
        if evidence < before + DECISIVE * len(changed) and kept is None:
            state.exhausted |= frozenset(changed)
        gained = kept is None or evidence > kept.fit.state.evidence() + DECISIVE
        changed = fit.crowded() if gained else []
        finer, stuck = refined(state, changed)
        if gained:
            kept = None if finer else Resolved(fit, stuck)
        if kept is not None and probing:
            changed = fit.hiding()
            finer, hidden = refined(state, changed)
            kept = kept._replace(hidden=bool(hidden))
        if finer is None:
            assert kept is not None
            return kept
        state, before, effort = finer, evidence, Effort.FULL if state.thorough else Effort.DRAFT


def drawn(state: State) -> list[tuple[Setting, ...]]:
    """Draw the settings of the average.

    Terms' draws are shuffled apart, so as to be independent.
    """
    if not state.design.averaged:
        return [tuple(state.settings)]
    each = [[setting] * DRAWS for setting in state.settings]
    for turn, k in enumerate(state.tuned):
        own = state.weights[k].draw(DRAWS)
        each[k] = [own[i] for i in np.random.default_rng(turn).permutation(DRAWS)] if turn else own
    for term, rival, settings in reversed(state.doubts):
        for k, setting in enumerate(settings):
            place = (2 * k + 1) * DRAWS // (2 * len(settings))
            each[rival][place], each[term][place] = (
                setting,
                silent(each[term][place]),
            )
    return list(zip(*each, strict=True))
