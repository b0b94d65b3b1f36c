"""The average over a sum's settings: sweeps over its pieces, on bases that follow the data.

Each piece is weighed with the others held at their best. The settings of the average take each
piece's from its own table, independently.
"""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from kernwise._design.design import Design
from kernwise._errors import KernwiseError
from kernwise._fitting.dependence_search import DECISIVE, best_dependence
from kernwise._fitting.evidence import DRAWS
from kernwise._fitting.piece_tables import Weighed, drawn, weigh_piece
from kernwise._fitting.search import climb
from kernwise._fitting.sum_resolution import HeldFit, refined
from kernwise._fitting.sum_state import Held, State
from kernwise._fitting.tuned import Choice, Round, Tuned
from kernwise._io.rows import Rows
from kernwise._runtime.progress import track
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._terms.piece_priors import RandomPriors
from kernwise._terms.splines import Splines
from kernwise._terms.sum import Sum, Summand

_SWEEPS = 8
_SETTLED = 0.5  # a change in log evidence after which the other pieces need no new weighing
_SEARCHED = 500  # coefficients up to which every kind of serial noise is tried


def _start(summand: Summand) -> Held:
    if summand.priors is None or isinstance(summand.priors, RandomPriors):
        return summand.priors and summand.priors.start
    return summand.priors.start, 0.0


def sweep(state: State, thorough: bool, most: int) -> dict[int, list[Weighed]]:
    tuned = [k for k, summand in enumerate(state.summands) if summand.priors]
    stale = set(tuned)
    tables: dict[int, list[Weighed]] = {}
    for k in track(tuned * most, None, "Weighing terms"):
        if k in stale:
            before = state.evidence() if len(tuned) > 1 else 0.0
            tables[k] = weigh_piece(state, k, thorough, tables.get(k))
            moved = len(tuned) > 1 and abs(state.evidence() - before) > _SETTLED
            stale = set(tuned) if moved else stale
            if not moved or len(tables[k]) == 1:
                stale.discard(k)
    return tables


def _with_dependence(state: State) -> State:
    """A curve along time can mimic serial noise, so it is weighed afresh under each."""
    sample, design, now = state.solver.rows.sample, state.design, state.solver.dependence
    if design.noise != "ar1" and not sample.clusters:
        return state
    rivals = [
        k
        for k, summand in enumerate(state.summands)
        if sample.clock is not None
        and isinstance(basis := summand.piece.basis, Splines)
        and not (basis.period or summand.piece.times or summand.piece.levels > 1)
        and (np.diff(sample.x[:, basis.column])[sample.gaps < np.inf] >= 0).all()
    ]
    small = len(state.solver.gram.rest) <= _SEARCHED

    def under(dependence: Dependence) -> State:
        return State(state.summands, list(state.held), state.solver.under(dependence), design)

    @cache
    def score(dependence: Dependence) -> float:
        trial = under(dependence)
        return weigh_piece(trial, rivals[0], False)[0].evidence if rivals else trial.evidence()

    if small or not now.correlation:
        return under(best_dependence(score, sample, design))

    def at(t: float) -> Dependence:
        return replace(now, correlation=math.tanh(t))

    start = math.atanh(now.correlation)
    return under(at(climb(lambda t: score(at(t)), (start - 0.4, start, 0.3), (0.01, 4.0), 0.1)))


def untuned_state(rows: Rows, term: Sum, design: Design, dependence: Dependence) -> State:
    summands = list(term.summands)
    return State.of(summands, [*map(_start, summands)], rows, dependence, design)


def first_state(rows: Rows, term: Sum, design: Design) -> State:
    state = untuned_state(rows, term, design, INDEPENDENT)
    if rows.n < state.unpenalised + 2:
        raise KernwiseError(
            f"Too few rows: {rows.n:g} can be used, and this model needs at least "
            f"{state.unpenalised + 2}. Add rows, use fewer terms, or put a by column in random."
        )
    sweep(state, False, 2)
    return state


def _resolved(
    state: State, thorough: bool, probing: bool
) -> tuple[State, dict[int, list[Weighed]], list[int]]:
    """On bases that hold the fit: with its tables, and the pieces that can have no finer one.

    Detail in the residuals may take several doublings to reach, and may be noise. If ``probing``,
    finer bases are tried for it, and kept only if the evidence gains.
    """
    kept = None
    while True:
        tables, fit = sweep(state, thorough, _SWEEPS if thorough else 1), HeldFit.of(state)
        crowded = [k for k in range(len(state.held)) if fit.is_crowded(k)]
        finer, stuck = refined(state, crowded)
        if kept is None or state.evidence() > kept[0].evidence() + DECISIVE:
            kept = state, tables, stuck
        if finer is not None:
            kept = None
        elif probing:
            finer = refined(state, [k for k in range(len(state.held)) if fit.hides_detail(k)])[0]
        if finer is None:
            assert kept is not None
            return kept
        state = finer


def moved_to(rows: Rows, draft: Tuned, design: Design) -> Tuned:
    """A draft's bases and settings, on other rows."""
    state = State.of(draft.search.summands, draft.search.held, rows, INDEPENDENT, design)
    return replace(draft, mixture=state.mixture([state.held]), search=state)


def average_sum(rows: Rows, term: Sum, design: Design, round_: Round) -> Tuned:
    if round_.start is None:
        state, thorough = first_state(rows, term, design), round_.focus
    else:
        before, thorough = round_.start.search, not round_.draft
        dependence = before.solver.dependence
        state = State.of(before.summands, before.held, rows, dependence, design, before.basis)
    dependent = design.noise == "ar1" or bool(rows.sample.clusters)
    if round_.start is None and dependent:
        state = _with_dependence(state)
    state, tables, stuck = _resolved(
        state, thorough, probing=round_.start is None or round_.start.unfinished
    )
    if thorough and dependent:
        state, tables, stuck = _resolved(_with_dependence(state), True, probing=True)
    count = min(DRAWS, state.solver.most_kernels)
    settings = [state.held]
    if design.averaged and thorough:
        each = [drawn(state, k, tables.get(k, []), count) for k in range(len(state.held))]
        settings = [list(row) for row in zip(*each, strict=True)]
    names = dict.fromkeys(term.names[state.summands[k].piece.term or 0] for k in stuck)
    notes = [
        f"The term {name!r} has more detail than its finest basis holds, so its intervals may be "
        "too narrow. If the detail is a cycle, add a term with that period. If it is correlated "
        "noise, use noise='ar1' or random."
        for name in names
    ]
    best: Any = state.kernel(state.held)
    choice = Choice(best, 1.0, state.solver.dependence)
    return Tuned(state.mixture(settings), choice, notes, not thorough, state, state.unpenalised)
