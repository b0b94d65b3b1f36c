"""The dense solver, which factorises the n x n system exactly, for any kernel."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from kernwise._errors import KernwiseError
from kernwise._io.rows import group_sums
from kernwise._kernels.questions import (
    Evaluation,
    Kernel,
    Latest,
    Question,
    inner,
    prior,
    representers,
)
from kernwise._runtime.threads import threaded_blas
from kernwise._saving import saved
from kernwise._solvers.contract import BATCH, Excess, Function
from kernwise._solvers.exact import ExactSolver
from kernwise._solvers.profiles import Tridiagonal
from kernwise._types import Array, Points

MATRICES = 4  # n x n arrays alive at the peak
_AT_ONCE = 12e6  # entries of the kernel matrices of an average, together


@saved("dense solver")
class DenseSolver(ExactSolver):
    name, batch = "dense", BATCH
    any_kernel = cubic = True

    @property
    def most_kernels(self) -> int:
        return max(int(_AT_ONCE / len(self.rows) ** 2), 1)

    @property
    def most_ridges(self) -> int:
        return max(self.most_kernels, 2)

    def system(self, kernel: Kernel) -> "DenseSystem":
        return DenseSystem(self, kernel)


@dataclass(frozen=True, eq=False)
class DenseSystem:
    solver: DenseSolver
    kernel: Kernel

    least_ridge = 0.0

    @cached_property
    def half_white(self) -> Array:
        x = self.solver.rows.x
        return self.solver.whiten(self.kernel.matrix(x, x))

    @cached_property
    def latest(self) -> Latest:
        return Latest()

    @cached_property
    def _tridiagonal(self) -> Tridiagonal:
        return Tridiagonal.of(self.solver.whiten(self.half_white.T), self.solver.columns)

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        logdet, gram = self._tridiagonal.likelihood(ridges)
        # This is nonzero if a row stands for several repeated observations.
        repeats = (self.solver.rows.n - len(self.solver.rows)) * np.log(ridges)
        return logdet + self.solver.whiten.logdet + repeats, gram

    def factor(self, ridge: float) -> "DenseFactor":
        return DenseFactor(self, ridge)


class DenseFactor:
    """The Cholesky factor of the whitened C. A solution is C^-1 z, whitened."""

    def __init__(self, system: DenseSystem, ridge: float) -> None:
        self.system, self.solver, self.ridge = system, system.solver, ridge
        self._halved = Latest()
        matrix = np.array(self.solver.whiten(system.half_white.T), order="F")
        matrix[np.diag_indices(len(matrix))] += ridge
        with threaded_blas(len(matrix) ** 3 / 6):
            self._lower, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        if failed:
            raise KernwiseError(
                "The kernel matrix is singular to rounding at this penalty. "
                "Raise penalty, or shorten length_scale."
            )
        self.solutions = self._inverse_times(self.solver.columns)
        self.gram = self.solver.columns.T @ self.solutions

    def _inverse_times(self, values: Array) -> Array:
        with threaded_blas(len(values) * values.size):
            return cho_solve((self._lower, True), values, check_finite=False)

    def solve(self, rhs: Array) -> tuple[Array, Array]:
        solutions = self._inverse_times(rhs)
        return solutions, self.solver.columns[:, :-1].T @ solutions

    def _representers(self, question: Question) -> Array:
        kernel, x, whiten = self.system.kernel, self.solver.rows.x, self.solver.whiten
        first, *others = question.evaluations
        if first.points is x and first.pointwise and not others and not first.order:
            return self.system.half_white * first.weights
        return self.system.latest(lambda asked: whiten(representers(kernel, asked, x).T), question)

    def _half_solve(self, values: Array, trans: Literal["N", "T"] = "N") -> Array:
        """Solve with the Cholesky factor, or with its transpose."""
        with threaded_blas(len(values) * values.size / 2):
            return solve_triangular(self._lower, values, trans, lower=True, check_finite=False)

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        g = self._representers(question)
        half = self._halved(self._half_solve, g).T
        form = prior(self.system.kernel, question, joint) - inner(half, half, joint)
        return g.T @ self.solutions, form

    def weights(self, question: Question) -> tuple[Array, Array]:
        half = self._halved(self._half_solve, self._representers(question))
        return self._half_solve(half, "T").T, self.solutions[:, :-1].T

    def cluster_means(self) -> tuple[Array, Array, Array]:
        block = self.solver.rows
        assert block.cluster is not None
        shares = group_sums(block.cluster, np.diag(block.precision), block.clusters)
        shares /= shares.sum(axis=1, keepdims=True)
        linear = shares @ block.terms.T
        return linear, *self.forms(Question((Evaluation(block.x, (), shares),), linear), False)

    def mean(self, question: Question, solutions: Array) -> Array:
        return self._representers(question).T @ solutions

    def _values(self, solution: Array, x: Points) -> Array:
        if x is self.solver.rows.x:
            return solution @ self.system.half_white
        return self.mean(Question.at(x, np.empty((len(x), 0))), solution)

    def curve(self, solution: Array) -> Function:
        return partial(self._values, solution)

    def expansion(self, solution: Array) -> tuple[Points, Array]:
        return self.solver.rows.x, solution * self.solver.whiten.scale

    def trace(self) -> float:
        with threaded_blas(len(self._lower) ** 3 / 6):
            inverse, _ = lapack.dtrtri(self._lower, lower=True)
        return len(inverse) - self.ridge * float(np.einsum("ij,ij", inverse, inverse))

    def sandwich(self, excess: Excess | None) -> "DenseSandwich":
        return DenseSandwich(self, self.solver.excess(excess))


class DenseSandwich:
    def __init__(self, factor: DenseFactor, excess: Array) -> None:
        self._factor, self._excess = factor, excess
        self.gram = factor.solutions.T * excess @ factor.solutions

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        weights = self._factor.weights(question)[0]
        scaled = weights * self._excess
        return scaled @ self._factor.solutions, inner(scaled, weights, joint)
