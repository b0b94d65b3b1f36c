"""A lone curve's settings on a solver that works with the kernels themselves.

That is needed for a solver that was named, for derivatives beyond the splines' second, and for
detail that is finer than their cells.
"""

import math
from dataclasses import replace

from kernwise._design.design import Design
from kernwise._fitting.sums.state import State
from kernwise._fitting.tuned import Choice
from kernwise._io.rows import Block
from kernwise._kernels.questions import Kernel
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._solvers import choice, grid
from kernwise._solvers.contract import Solver
from kernwise._solvers.dense import DenseSolver
from kernwise._solvers.features import FeatureFactor, FeatureSolver
from kernwise._solvers.state_space import StateSpaceSolver
from kernwise._terms.curve import Curve, CurveShape
from kernwise._terms.points import DEFAULT_NU
from kernwise._terms.splines import Splines
from kernwise._terms.table import DRAWS, Setting, SettingTable
from kernwise._types import Array

_CELLS = 512  # cells in the finest grid
# A factor on a grid's tolerances, giving 3% of a variance and a fifth of a standard error.
_SLACK = 16.0


def suits_splines(term: Curve, design: Design) -> bool:
    """Return whether the options let a lone curve stay on splines.

    Cubic splines have two derivatives, which is just what nu = 5/2 has.
    """
    return design.solver == "auto" and not design.rank and min(term.smoothnesses) == DEFAULT_NU


def ridge_of(state: State, setting: Setting) -> float:
    """Return the ridge that matches a setting, when its kernel has unit variance."""
    term = state.terms[0]
    variance = term.prior.root(setting.shape, term.piece.basis).variance
    return variance * math.exp(-2 * setting.log_amplitude)


class _Handover:
    def __init__(self, state: State) -> None:
        (term,), self.state, self.rows = state.terms, state, state.solver.rows
        assert isinstance(term.piece.basis, Splines)
        self.basis, self.prior = term.piece.basis, term.prior
        self.dependence = state.solver.dependence
        self.table: SettingTable = state.weights[0]  # type: ignore[assignment]
        self.kernels: dict[CurveShape, Kernel] = {
            shape: shape.kernel(self.basis.spacing) for shape in self.table.shapes
        }

    def _setting(self, setting: Setting) -> tuple[Kernel, float]:
        return self.kernels[setting.shape], ridge_of(self.state, setting)

    def stationary(self) -> Choice:
        return Choice(*self._setting(self.prior.stationary(self.table)), self.dependence)

    def on(self, solver: Solver) -> Mixture:
        drawn = self.table.draw(min(DRAWS, solver.most_kernels))
        return Mixture.drawn(solver, drawn, self._setting).above_rounding()

    def on_grid(self, cells: int) -> tuple[Mixture, bool]:
        """Return the mixture on a grid of ``cells`` cells, and whether that grid is accurate."""
        basis = grid.GridBasis(cells, self.basis.spacing)
        mixture = self.on(FeatureSolver(self.rows, basis, self.dependence))

        def errors(part: Smoother) -> Array:
            assert isinstance(part.factor, FeatureFactor)
            return grid.errors(basis, part.factor)

        return mixture, grid.is_fine_enough(mixture.average(errors), _SLACK)

    def on_exact(self) -> Mixture | None:
        """Return the mixture on an exact solver, or None if none takes and affords its kernels."""
        if not isinstance(self.rows, Block):
            return None
        exact: list[Solver] = [DenseSolver(self.rows, self.dependence)]
        if all(choice.filterable(self.rows, kernel) for kernel in self.kernels.values()):
            exact.append(StateSpaceSolver(self.rows, self.dependence))
        return next((self.on(own) for own in exact if own.most_kernels >= DRAWS / 2), None)

    def on_filter(self) -> Mixture | None:
        """Return a mixture of the kernels that the state-space solver takes, if affordable."""
        taken = [choice.filterable(self.rows, kernel) for kernel in self.kernels.values()]
        if not isinstance(self.rows, Block) or not any(taken):
            return None
        self.table, solver = self.table.among(taken), StateSpaceSolver(self.rows, self.dependence)
        return self.on(solver) if solver.most_kernels >= DRAWS / 2 else None

    def solved(self, plan: choice.Plan) -> tuple[Mixture | None, list[str]]:
        if plan.method in choice.EXACT and not plan.automatic:
            assert isinstance(self.rows, Block)
            return self.on(choice.EXACT[plan.method](self.rows, self.dependence)), []
        if plan.method == "nystrom":  # with landmarks that suit the most probable stationary kernel
            best = self.stationary()
            system, notes = plan.system(self.rows, best.kernel, self.dependence, best.ridge)
            return self.on(system.solver), notes
        if plan.rank:
            mixture, accurate = self.on_grid(max(plan.rank - 3, 1))
            return mixture, [] if accurate else [choice.too_coarse(plan.rank)]
        cells = self.basis.cells
        while cells <= _CELLS:
            exact = self.on_exact() if cells == _CELLS and plan.automatic else None
            mixture, accurate = (exact, True) if exact else self.on_grid(cells)
            if accurate:
                return mixture, []
            cells *= 2
        return self.on_filter(), [] if plan.automatic else [choice.no_grid("state-space")]


def handed_over(state: State, plan: choice.Plan) -> tuple[Mixture | None, Choice, list[str]]:
    """Move a lone curve's settings to the solver that ``plan`` names.

    Returns the mixture (None if no solver can afford it), the best stationary setting, and any
    warnings.
    """
    handover = _Handover(state)
    mixture, notes = handover.solved(replace(plan, draft=False))
    return mixture, handover.stationary(), notes
