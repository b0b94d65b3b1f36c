"""From rows, a term and a design to a weighted set of settings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kernwise._design.design import Design
from kernwise._fitting.curve_average import average_curve
from kernwise._fitting.evidence import weigh
from kernwise._fitting.likelihood import Restricted
from kernwise._fitting.one_kernel import one_kernel, over_amplitude
from kernwise._fitting.sum_average import average_sum
from kernwise._fitting.surface_average import average_surface
from kernwise._fitting.term_weights import weigh_terms
from kernwise._fitting.tuned import Round, Tuned
from kernwise._io.rows import Rows
from kernwise._terms.contract import Term
from kernwise._terms.curve import Curve
from kernwise._terms.embedding import Embedding
from kernwise._terms.embedding_sum import EmbeddingSum
from kernwise._terms.sum import Sum
from kernwise._terms.surface import Surface

_TABULATED = 1000  # bags up to which every outer kernel is decomposed


def _average_bags(rows: Rows, term: Embedding, design: Design, round_: Round) -> Tuned:
    tuned = one_kernel(rows, term, design, round_)
    if round_.draft:
        return replace(tuned, unfinished=True)
    if rows.n > _TABULATED:
        return over_amplitude(tuned)
    solver, priors = tuned.mixture.solver, term.priors(rows.sample.x)
    table = weigh(solver, Restricted.of(rows, design), priors, term.covariates)
    kernel, ridge = table.most_probable
    choice = replace(tuned.choice, kernel=kernel, ridge=ridge)
    return replace(tuned, mixture=table.drawn(solver), choice=choice)


_AVERAGES: dict[type, Callable[[Rows, Any, Design, Round], Tuned]] = {
    Curve: average_curve,
    Surface: average_surface,
    Embedding: _average_bags,
}


def tune(rows: Rows, term: Term | Sum, design: Design, round_: Round) -> Tuned:
    if isinstance(term, Sum):
        return average_sum(rows, term, design, round_)
    if isinstance(term, EmbeddingSum):
        return weigh_terms(rows, term, design, round_)
    method = _AVERAGES[type(term)] if design.averaged else one_kernel
    return method(rows, term, design, round_)
