"""The average over a curve's priors, on a grid that is refined until it resolves the fit."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from kernwise._design.design import Design
from kernwise._fitting import one_kernel
from kernwise._fitting.curve_table import FIRST_CELLS, CurveTables
from kernwise._fitting.dependence_search import best_dependence
from kernwise._fitting.evidence import DRAWS, Table
from kernwise._fitting.lack_of_fit import hides_detail, whitened
from kernwise._fitting.likelihood import Restricted
from kernwise._fitting.mixture import Mixture
from kernwise._fitting.screening import shortest_scale, subsample
from kernwise._fitting.smoother import Smoother
from kernwise._fitting.tuned import Choice, Round, Tuned
from kernwise._io.rows import Block, Rows
from kernwise._kernels.respacing import Respacing
from kernwise._kernels.stationary import MARKOV
from kernwise._solvers import choice, grid
from kernwise._solvers.contract import Solver
from kernwise._solvers.dense import DenseSolver
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.features import FeatureFactor, FeatureSolver
from kernwise._solvers.grid import GridBasis
from kernwise._solvers.state_space import StateSpaceSolver
from kernwise._terms.curve import Curve, Prior, evening, narrower, thinned
from kernwise._types import Array

_LAST = 256  # cells
_SLACK = 16.0  # on a grid's squared errors: 3% of a variance, and a fifth of a standard error
_KEPT, _NARROWED = 5, 2  # of the most probable focuses, on a finer grid or in a draft
_SCOUTED = 200  # priors beyond which only the most probable focuses are tried with every nu
_LIKELY = 0.01  # the weight below which a focus is not kept


def _focus_weights(priors: dict[Prior, float], table: Table) -> Counter[Respacing]:
    totals: Counter[Respacing] = Counter()
    for prior, weight in zip(priors, table.weights.sum(axis=1), strict=True):
        if prior.focus is not None:
            totals[prior.focus] += weight
    return totals


@dataclass(frozen=True, eq=False)
class _Search:
    """One grid, with the priors that were weighed on it."""

    basis: GridBasis
    focuses: dict[Respacing, float]
    priors: dict[Prior, float]
    table: Table
    mixture: Mixture

    def likely(self, count: int) -> dict[Respacing, float]:
        ranked = _focus_weights(self.priors, self.table).most_common()
        kept = [focus for focus, weight in ranked if focus in self.focuses and weight > _LIKELY]
        return {focus: self.focuses[focus] for focus in kept[:count]}

    def finer_focuses(self) -> dict[Respacing, float]:
        best = self.likely(_NARROWED).items()
        fresh = {child: weight / 3 for focus, weight in best for child in narrower(focus)}
        return fresh | self.likely(_KEPT)

    @property
    def choice(self) -> Choice:
        """Of a finite nu, unless only the Gaussian kernel was tried."""
        nus = {prior.nu for prior in self.priors if prior.focus is None}
        nus = nus - {np.inf} or nus
        eligible = [prior.focus is None and prior.nu in nus for prior in self.priors]
        return Choice(*self.table.among(eligible).most_probable, self.mixture.solver.dependence)

    def on(self, solver: Solver) -> "_Search":
        return replace(self, mixture=self.table.drawn(solver))


def _weighed(
    rows: Rows, term: Curve, design: Design, basis: GridBasis, focuses: dict[Respacing, float]
) -> _Search:
    sample, criterion = rows.sample, Restricted.of(rows, design)
    places = basis.places(sample.x[:: len(sample) // 5000 + 1])
    priors = term.priors(basis.spacing, focuses, max(shortest_scale(places), 1 / basis.cells))
    solver = FeatureSolver(rows, basis)
    if design.noise == "ar1" or sample.clusters:
        solver = solver.under(_dependence(solver, basis, design, priors))
    tables = CurveTables(solver, basis, criterion)
    if len(priors) > _SCOUTED:
        scouts = thinned(priors, [None])
        totals = _focus_weights(scouts, tables(scouts))
        priors = thinned(priors, {None, *(focus for focus, _ in totals.most_common(_KEPT))})
    table = tables(priors)
    return _Search(basis, focuses, priors, table, table.drawn(solver))


def _dependence(
    solver: FeatureSolver, basis: GridBasis, design: Design, priors: dict[Prior, float]
) -> Dependence:
    """By the evidence of the stationary priors, on a stretch of a long series."""
    sample = solver.rows.sample
    few = thinned({prior: weight for prior, weight in priors.items() if not prior.focus}, [])
    if design.noise == "ar1":
        solver = FeatureSolver(subsample(sample, 10_000, serial=True), basis)
    criterion = Restricted.of(solver.rows, design)

    def score(dependence: Dependence) -> float:
        return CurveTables(solver.under(dependence), basis, criterion)(few).evidence

    return best_dependence(score, solver.rows.sample, design)


def _is_accurate(mixture: Mixture, basis: GridBasis) -> bool:
    def errors(part: Smoother) -> Array:
        assert isinstance(part.factor, FeatureFactor)
        return grid.errors(basis, part.factor)

    return grid.is_fine_enough(mixture.average(errors), _SLACK)


def _misses_detail(search: _Search, design: Design) -> bool:
    mixture, sample = search.mixture, search.mixture.rows.sample.distinct()
    residuals = sample.y - mixture.fitted()(sample)
    white = whitened(sample, mixture.solver.dependence, residuals, design.support is not None)
    crowded = mixture.dimension - len(sample.terms) > search.basis.cells / 3
    return crowded or hides_detail(
        search.basis.places(sample.x), white, search.basis.cells, design.support is not None
    )


def _refined(rows: Rows, term: Curve, design: Design, round_: Round) -> tuple[_Search, bool, bool]:
    """The last grid's search, whether it saw all the detail, and whether it is also accurate."""
    before = round_.start.search if round_.start else None
    spacing = before.basis.spacing if before else evening(rows.sample.x[:, 0])
    basis, focuses = GridBasis(FIRST_CELLS, spacing), term.focuses(spacing) if round_.focus else {}
    if before and before.focuses and round_.draft:
        basis, focuses = before.basis, before.likely(_KEPT)
    while True:
        search = _weighed(rows, term, design, basis, focuses)
        seen = not _misses_detail(search, design)
        accurate = seen and (round_.draft or _is_accurate(search.mixture, basis))
        if accurate or basis.cells >= _LAST:
            return search, seen, accurate
        basis, focuses = replace(basis, cells=2 * basis.cells), search.finer_focuses()


def _filtered(search: _Search) -> _Search | None:
    """The average over those kernels that the state-space solver takes, if it can afford them."""
    rows, table = search.mixture.rows, search.table
    taken = [choice.filterable(rows, kernel) for kernel in table.kernels]
    if not isinstance(rows, Block) or not any(taken):
        return None
    solver = StateSpaceSolver(rows, search.mixture.solver.dependence)
    narrowed = replace(search, table=table.among(taken))
    return narrowed.on(solver) if solver.most_kernels >= DRAWS / 2 else None


def _finished(
    search: _Search, accurate: bool, plan: choice.Plan
) -> tuple[_Search | None, list[str]]:
    """The drawn settings on the solver that was named, or on one that is accurate."""
    rows, dependence = search.mixture.rows, search.mixture.solver.dependence
    if plan.method in choice.EXACT and not plan.automatic:
        assert isinstance(rows, Block)
        return search.on(choice.EXACT[plan.method](rows, dependence)), []
    if plan.method == "nystrom":  # with landmarks that suit the most probable stationary kernel
        best = search.choice
        system, notes = plan.system(rows, best.kernel, dependence, best.ridge)
        return search.on(system.solver), notes
    if accurate and plan.rank is None:
        return search, []
    exact: list[Solver] = []
    if plan.automatic and plan.rank is None and isinstance(rows, Block):
        exact.append(DenseSolver(rows, dependence))
        if all(choice.filterable(rows, kernel) for kernel in search.table.kernels):
            exact.append(StateSpaceSolver(rows, dependence))
    for solver in exact:
        if solver.most_kernels >= DRAWS / 2:
            return search.on(solver), []
    basis = replace(search.basis, cells=max(plan.rank - 3, 1) if plan.rank else 2 * _LAST)
    regridded = search.on(FeatureSolver(rows, basis, dependence))
    if _is_accurate(regridded.mixture, basis):
        return regridded, []
    if plan.rank:
        return regridded, [choice.too_coarse(plan.rank)]
    return _filtered(search), [] if plan.automatic else [choice.no_grid("state-space")]


def average_curve(rows: Rows, term: Curve, design: Design, round_: Round) -> Tuned:
    plan = one_kernel.plan_for(rows, term, design)
    if not plan.automatic and plan.needs_markov and len(term.smoothnesses) > 1:
        term = replace(term, smoothnesses=MARKOV[2:])
    if round_.start is None and round_.focus and plan.automatic and plan.rank is None:
        round_ = Round()  # a first draft weighs every prior anyway, and is often the last
    if round_.start is None or round_.start.search is not None:
        search, seen, accurate = _refined(rows, term, design, round_)
        if seen and round_.draft:
            return Tuned(search.mixture, search.choice, unfinished=True, search=search)
        if seen:
            final, notes = _finished(search, accurate, plan)
            if final is not None:
                best = final.choice
                notes += one_kernel.bound_notes(best, rows, design)
                return Tuned(final.mixture, best, notes, search=search)
        round_ = Round(draft=round_.draft)
    # More detail than a grid holds: so many dimensions pin the kernel down.
    return one_kernel.over_amplitude(one_kernel.one_kernel(rows, term, design, round_))
