"""One round of tuning a sum of terms, which may be a lone curve."""

import math
from dataclasses import replace
from typing import Any

from kernwise._design.design import Design
from kernwise._fitting.kernels import one_kernel
from kernwise._fitting.sums import exact_curve
from kernwise._fitting.sums.additions import with_additions, without_doubts
from kernwise._fitting.sums.pair_search import with_pairs
from kernwise._fitting.sums.resolution import BestFit
from kernwise._fitting.sums.state import State
from kernwise._fitting.sums.sweeps import (
    Resolved,
    drawn,
    first_state,
    resolve,
    sweep,
    with_dependence,
)
from kernwise._fitting.tuned import Choice, Round, Tuned
from kernwise._io.rows import Rows
from kernwise._solvers.dependence import INDEPENDENT
from kernwise._terms.prior import Effort
from kernwise._terms.sum import Sum
from kernwise._terms.table import Setting


def _takes_terms(model: Sum, design: Design) -> bool:
    """Return whether terms may be added: not to a lone curve tied to a solver or smoothness."""
    return model.lone is None or exact_curve.suits_splines(model.lone, design)


def _weighed(rows: Rows, model: Sum, design: Design, round_: Round) -> Resolved:
    dependent = design.noise == "ar1" or bool(rows.sample.clusters)
    if round_.start is None:
        state = first_state(rows, model, design)
        if len(state.tuned) > 1 and round_.draft and not dependent:
            round_ = replace(round_, effort=Effort.DRAFT)
        elif len(state.tuned) > 1:  # so that no term is weighed in full beside untuned ones
            sweep(state, Effort.DRAFT)
        state = with_dependence(state) if dependent else state
    else:
        before: Resolved = round_.start.search
        state = before.fit.state
        if rows is state.solver.rows and design is state.design and state.thorough:
            return before
        state = state.moved(solver=state.solver.on(rows), design=design)
        state = without_doubts(state) if round_.effort is Effort.FULL else state
    effort = round_.effort
    found = resolve(state, effort, probing=round_.start is None or effort is Effort.FULL)
    first_of_one = round_.start is None and len(state.tuned) == 1
    if dependent and effort is Effort.FULL and not (first_of_one and found.fit.state is state):
        found = resolve(with_dependence(found.fit.state), Effort.FULL, probing=True)
    # A noise model would take a missing pair for noise, so least squares looks in its first draft.
    if effort is Effort.FULL or (round_.start is None and design.support is None):
        found = with_pairs(found, effort)
    if not (effort is Effort.FULL and design.averaged and _takes_terms(model, design)):
        return found
    extended = with_additions(found)
    if dependent and extended is not found:  # a step also passes for noise with a long memory
        return resolve(with_dependence(extended.fit.state), Effort.AGAIN, probing=False)
    return extended


def _stationary(state: State) -> Choice:
    """Return the most probable single setting. A lone curve's is stationary, with unit variance."""
    settings = list(state.settings)
    if not state.model.lone:
        kernel: Any = state.kernel(settings)
        return Choice(kernel, 1.0, state.solver.dependence)
    settings[0] = state.terms[0].prior.stationary(state.weights[0])
    ridge = exact_curve.ridge_of(state, settings[0])
    louder = [Setting(own.shape, own.log_amplitude + math.log(ridge) / 2) for own in settings]
    kernel = state.kernel(louder, True)
    return Choice(kernel, ridge, state.solver.dependence)


def _too_detailed(state: State, stuck: list[int]) -> list[str]:
    names = dict.fromkeys(state.model.names[state.terms[k].piece.term or 0] for k in stuck)
    return [
        f"The {'curve' if state.model.lone else f'term {name!r}'} has more detail than its finest "
        "basis holds, so its intervals may be too narrow. If the detail is a jump, name its place "
        "in breaks. If it is a cycle, add a term with that period. If it is correlated noise, use "
        "noise='ar1' or random."
        for name in names
    ]


def _on_basis(found: Resolved, final: bool) -> Tuned:
    state = found.fit.state
    averaged = final and state.design.averaged
    mixture = state.mixture(drawn(state)) if averaged else found.fit.mixture
    notes = _too_detailed(state, found.stuck)
    return Tuned(
        mixture, _stationary(state), notes, not final, found, state.unpenalised, found.fit.mixture
    )


def _lone(rows: Rows, model: Sum, design: Design, round_: Round) -> Tuned:
    assert model.lone is not None
    plan = one_kernel.plan_for(rows, model.lone, design)
    if round_.start is None or round_.start.search is not None:
        found = _weighed(rows, model, design, round_)
        state, rows = found.fit.state, found.fit.state.solver.rows
        if len(state.terms) > 1:  # the other solvers hold one kernel
            return _on_basis(found, not round_.draft)
        # So many degrees of freedom that no basis holds them also pin the kernel down.
        if not (found.hidden or (found.stuck and found.fit.edf[0] > state.solver.rank / 3.3)):
            on_basis = exact_curve.suits_splines(model.lone, design) and not found.stuck
            if round_.draft or on_basis:
                tuned = _on_basis(found, not round_.draft)
                return replace(tuned, notes=one_kernel.bound_notes(tuned.choice, rows, design))
            mixture, best, notes = exact_curve.handed_over(state, plan)
            if mixture is not None:
                notes += one_kernel.bound_notes(best, rows, design)
                return Tuned(mixture, best, notes, search=found)
            # One stationary kernel would spread the detail of one place over the whole curve.
            if state.settings[0].shape.focus and exact_curve.suits_splines(model.lone, design):
                return _on_basis(found, True)
        round_ = Round(draft=round_.draft)
    return one_kernel.over_amplitude(one_kernel.one_kernel(rows, model.lone, design, round_))


def tune_sum(rows: Rows, model: Sum, design: Design, round_: Round) -> Tuned:
    if model.lone:
        return _lone(rows, model, design, round_)
    return _on_basis(_weighed(rows, model, design, round_), not round_.draft)


def moved_to(rows: Rows, draft: Tuned, design: Design) -> Tuned:
    """Carry a draft's bases and settings over to other rows."""
    before: State = draft.search.fit.state
    state = before.moved(design=design, thorough=False).rebound(rows, before.terms, INDEPENDENT)
    return _on_basis(Resolved(BestFit.of(state), []), False)
