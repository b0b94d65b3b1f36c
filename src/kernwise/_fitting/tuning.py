"""The entry to tuning, which turns rows, a term and a design into weighted settings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kernwise._design.design import Design
from kernwise._fitting.kernels.kernel_table import averaged, weigh, with_ridge
from kernwise._fitting.kernels.one_kernel import one_kernel, over_amplitude
from kernwise._fitting.kernels.surface_average import average_surface
from kernwise._fitting.kernels.term_weights import weigh_terms
from kernwise._fitting.likelihood import Restricted
from kernwise._fitting.sums.sum_tuning import tune_sum
from kernwise._fitting.tuned import Round, Tuned
from kernwise._io.rows import Rows
from kernwise._terms.embedding import Embedding
from kernwise._terms.embedding_sum import EmbeddingSum
from kernwise._terms.kernel_term import KernelTerm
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
    kernel, ridge = with_ridge(table.best)
    choice = replace(tuned.choice, kernel=kernel, ridge=ridge)
    return replace(tuned, mixture=averaged(table, solver), choice=choice)


_AVERAGES: dict[type, Callable[[Rows, Any, Design, Round], Tuned]] = {
    Surface: average_surface,
    Embedding: _average_bags,
}


def tune(rows: Rows, term: KernelTerm | Sum, design: Design, round_: Round) -> Tuned:
    if isinstance(term, Sum):
        return tune_sum(rows, term, design, round_)
    if isinstance(term, EmbeddingSum):
        return weigh_terms(rows, term, design, round_)
    method = _AVERAGES[type(term)] if design.averaged else one_kernel
    return method(rows, term, design, round_)
