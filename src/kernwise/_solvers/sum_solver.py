"""The solver of a sum. A solution is its basis's coefficients, and a setting's ridge is one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array, hstack

from kernwise._io.rows import Block, Rows, Sums
from kernwise._kernels.questions import Evaluation, Question, inner
from kernwise._solvers.contract import BATCH, Excess, Function, with_excess
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._solvers.sum_equations import Elimination, Equations
from kernwise._solvers.sum_gram import Gram, cluster_members, weighted
from kernwise._terms.sum_basis import SumBasis, SumKernel
from kernwise._types import Array, Points

_HELD = 1.5e7  # numbers in the factors of an average, together
_ASKED = 2_000_000  # numbers in the rows of a batch of answers


@dataclass(frozen=True, eq=False)
class SumCurve:
    basis: SumBasis
    coefficients: Array

    def __call__(self, x: Points) -> Array:
        return self.basis.values(x, self.coefficients)


def _projected(basis: SumBasis, dependence: Dependence, block: Block) -> Sums:
    values = weighted(block, dependence, block.y)
    return (np.append(basis.project(block.x, values), block.terms @ values),)


def _counted(basis: SumBasis, block: Block) -> Sums:
    return (np.append(basis.project(block.x, np.ones(len(block))), len(block)),)


def _by_cluster(basis: SumBasis, block: Block, values: Array) -> Array:
    """[B H]' times each cluster's part of some values."""
    members = cluster_members(replace(block, weight=values))
    return np.hstack(
        [(members @ basis.portable.at_rows(block.x)).toarray(), members @ block.terms.T]
    ).T


def _projected_clusters(basis: SumBasis, dependence: Dependence, block: Block) -> Sums:
    return (_by_cluster(basis, block, weighted(block, dependence, block.y)),)


def _cluster_sums(basis: SumBasis, block: Block) -> Sums:
    return _by_cluster(basis, block, block.precision), cluster_members(block).sum(axis=1)


@dataclass(eq=False)
class SumSolver:
    """A right-hand side is [B H]' Omega^-1 z. The sums take a pass over the rows, and are kept."""

    rows: Rows
    basis: SumBasis
    dependence: Dependence = INDEPENDENT
    summed: Gram | None = None
    inflated: Gram | None = None  # under the fit's one model of the excess

    name, most_ridges = "sum", 1
    any_kernel, cubic, common_basis = False, False, True

    @property
    def rank(self) -> int:
        return self.basis.size

    @property
    def batch(self) -> int:
        return int(np.clip(_ASKED // self.rank, 64, BATCH))

    @property
    def most_kernels(self) -> int:
        local = self.basis.levels * self.basis.width
        return max(int(_HELD / (2 * (self.rank - local) ** 2 + 2 * local * self.basis.width)), 4)

    @property
    def gram(self) -> Gram:
        self.summed = self.summed or Gram.of(self.basis, self.rows, self.dependence)
        return self.summed

    @cached_property
    def columns(self) -> Array:
        """[B R]' Omega^-1 R."""
        return self.gram.last_columns(len(self.rows.sample.terms) + 1)

    @property
    def means(self) -> Array:
        """Of the basis over the rows, unweighted. The first linear term is a one."""
        if self.rows.sample.weight is None and self.dependence == INDEPENDENT:
            sums = self.columns[: self.rank + 1, 0]
        else:
            (sums,) = self.rows.total(partial(_counted, self.basis.portable))
        return sums[:-1] / sums[-1]

    @cached_property
    def cluster_means(self) -> Array:
        """Of [B H], weighted: a column for each cluster."""
        sums, totals = self.rows.total(partial(_cluster_sums, self.basis))
        return sums / totals

    @property
    def rhs(self) -> Array:
        return self.columns[:-1, -1]

    @property
    def coefficients(self) -> Question:
        """Each of the basis's, and then each linear term's."""
        each, linear = np.split(np.eye(len(self.rhs)), [self.rank], axis=1)
        return Question((Evaluation(np.arange(self.rank), (), each),), linear)

    def on_coefficients(self, question: Question) -> csr_array:
        """Answers, as rows that multiply those."""
        return hstack([self.basis.rows_of(question), csr_array(question.linear)], "csr")

    def on(self, rows: Rows) -> "SumSolver":
        return SumSolver(rows, self.basis, self.dependence)

    def under(self, dependence: Dependence) -> "SumSolver":
        return (
            self if dependence == self.dependence else SumSolver(self.rows, self.basis, dependence)
        )

    def system(self, kernel: Any) -> "SumSystem":
        return SumSystem(self, kernel)

    def project(self, rows: Rows) -> Array:
        return rows.total(partial(_projected, self.basis.portable, self.dependence))[0]

    def project_clusters(self, rows: Rows) -> Array:
        return rows.total(partial(_projected_clusters, self.basis, self.dependence))[0]

    def meat(self, excess: Excess | None) -> Gram:
        """[B R]' Omega^-1 V Omega^-1 [B R]."""
        if excess is None:
            return self.gram
        if self.inflated is None:
            rows = self.rows.mapped(partial(with_excess, excess))
            self.inflated = Gram.of(self.basis, rows, INDEPENDENT)
        return self.inflated

    def covariance(self, weights: Array, joint: bool, excess: Excess | None) -> Array:
        return inner(self.meat(excess).times(weights.T)[:-1].T, weights, joint)

    def average(self, curves: Sequence[Function], shares: Array) -> Function:
        parts = [cast(SumCurve, curve).coefficients for curve in curves]
        return SumCurve(self.basis.portable, shares @ np.array(parts))


@dataclass(eq=False)
class SumSystem:
    solver: SumSolver
    kernel: Any  # a SumKernel

    least_ridge = 0.0

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        factors = [self.factor(ridge) for ridge in ridges.tolist()]
        pieces = zip(self.kernel.basis.pieces, self.kernel.roots, strict=True)
        rest = self.solver.rows.n - sum(piece.levels * root.shape[1] for piece, root in pieces)
        logdets = np.array([factor.equations.logdet for factor in factors]) + rest * np.log(ridges)
        return logdets, np.array([factor.gram for factor in factors])

    def factor(self, ridge: float) -> "SumFactor":
        return SumFactor(self.solver, self.kernel, ridge)


class SumFactor:
    def __init__(self, solver: SumSolver, kernel: SumKernel, ridge: float) -> None:
        self.solver, self.basis, self.ridge = solver, solver.basis, ridge
        local = Elimination(self.basis, solver.gram, kernel.roots, ridge)
        self.equations = Equations(local, local.reduced(), kernel.roots)
        cross, plain = np.split(solver.columns.copy(), [self.basis.size])
        if kernel.push is not None:
            cross[:, -1] += kernel.push
        self.solutions = self.equations.solve(cross)
        self.gram = (plain - sum(half.T @ half for half in self.equations.halves(cross))) / ridge

    def _forms(self, rows: Array, joint: bool) -> tuple[Array, Array]:
        form = sum(inner(half.T, half.T, joint) for half in self.equations.halves(rows.T))
        return rows @ self.solutions, self.ridge * np.asarray(form)

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        return self._forms(self.basis.rows_of(question).toarray(), joint)

    def solve(self, rhs: Array) -> tuple[Array, Array]:
        smooth, linear = np.split(rhs, [self.basis.size])
        crossed = (linear - self.solutions[:, :-1].T @ smooth) / self.ridge
        return self.equations.solve(smooth), crossed

    def on_basis(self, question: Question) -> Array:
        """Each answer's weights on the basis's part of a right-hand side, as a column."""
        return self.equations.solve(self.basis.rows_of(question).toarray().T)

    def weights(self, question: Question) -> tuple[Array, Array]:
        smooth, count = self.on_basis(question).T, len(self.gram) - 1
        linear = np.hstack([-self.solutions[:, :-1].T, np.eye(count)]) / self.ridge
        return np.pad(smooth, ((0, 0), (0, count))), linear

    def cluster_means(self) -> tuple[Array, Array, Array]:
        smooth, linear = np.split(self.solver.cluster_means, [self.basis.size])
        return linear.T, *self._forms(smooth.T, False)

    def mean(self, question: Question, solutions: Array) -> Array:
        return self.basis.rows_of(question) @ solutions

    def curve(self, solution: Array) -> Function:
        return SumCurve(self.basis.portable, solution)

    def trace(self) -> float:
        return float(self.equations.dimensions.sum())

    def sandwich(self, excess: Excess | None) -> "SumSandwich":
        return SumSandwich(self, self.solver.meat(excess))


@dataclass(eq=False)
class SumSandwich:
    factor: SumFactor
    meat: Gram

    @cached_property
    def _solved(self) -> Array:
        """C^-1 R, as a combination of [B R]."""
        coefficients = self.factor.solutions
        return np.vstack([-coefficients, np.eye(coefficients.shape[1])]) / self.factor.ridge

    @cached_property
    def gram(self) -> Array:
        return self._solved.T @ self.meat.times(self._solved)

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        weights = self.factor.on_basis(question)
        pushed = self.meat.times(weights).T
        return pushed @ self._solved, inner(pushed[:, : len(weights)], weights.T, joint)
