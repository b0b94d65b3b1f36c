"""The n x n system, exactly, for any kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, eigh, lapack, solve_triangular

from kernwise._errors import KernwiseError
from kernwise._io.rows import Block, Rows, group_sums
from kernwise._kernels.questions import Kernel, Latest, Question, Term, inner, prior, representers
from kernwise._runtime.threads import threaded_blas
from kernwise._solvers.contract import Excess
from kernwise._solvers.dependence import Dependence, Whitening
from kernwise._types import Array, Points

MATRICES = 4  # n x n arrays alive at the peak


@dataclass(frozen=True, eq=False)
class DenseSolver:
    rows: Block
    name: str = "dense"

    def on(self, rows: Rows) -> "DenseSolver":
        assert isinstance(rows, Block)
        return DenseSolver(rows)

    def system(self, kernel: Kernel, dependence: Dependence) -> "DenseSystem":
        return DenseSystem(self, kernel, dependence)


class DenseSystem:
    def __init__(self, solver: DenseSolver, kernel: Kernel, dependence: Dependence) -> None:
        self.solver, self.kernel, self.dependence = solver, kernel, dependence
        self.block = block = solver.rows
        self.whiten = Whitening(block, dependence)
        self.columns = self.whiten(block.columns.T)
        self.half_white = self.whiten(kernel.matrix(block.x, block.x))

    @cached_property
    def _spectrum(self) -> tuple[Array, Array]:
        with threaded_blas(4 * len(self.block) ** 3):
            values, vectors = eigh(self.whiten(self.half_white.T), driver="evd", check_finite=False)
        return values.clip(0), vectors.T @ self.columns

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        values, rotated = self._spectrum
        shifted = values + ridges[:, None]
        logdet = np.log(shifted).sum(axis=1) + self.whiten.logdet
        logdet += (self.block.n - len(values)) * np.log(
            ridges
        )  # of repeats, if rows stand for them
        return logdet, rotated.T / shifted[:, None, :] @ rotated

    def factor(self, ridge: float) -> "DenseFactor":
        return DenseFactor(self, ridge)


class DenseFactor:
    """A load is C^-1 z, whitened."""

    def __init__(self, system: DenseSystem, ridge: float) -> None:
        self.system, self.ridge, self._latest = system, ridge, Latest()
        matrix = np.array(system.whiten(system.half_white.T), order="F")
        matrix[np.diag_indices(len(matrix))] += ridge
        with threaded_blas(len(matrix) ** 3 / 6):
            self._lower, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        if failed:
            raise KernwiseError(
                "The kernel matrix is singular to rounding at this penalty. "
                "Raise penalty, or shorten length_scale."
            )
        self.loads = self.solve(system.columns)
        self.gram = system.columns.T @ self.loads

    def solve(self, values: Array) -> Array:
        with threaded_blas(len(values) * values.size):
            return cho_solve((self._lower, True), values, check_finite=False)

    def representers(self, question: Question) -> Array:
        kernel, x, whiten = self.system.kernel, self.system.block.x, self.system.whiten
        return self._latest(lambda asked: whiten(representers(kernel, asked, x).T), question)

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        g = self.representers(question)
        with threaded_blas(len(g) * g.size / 2):
            half = solve_triangular(self._lower, g, lower=True, check_finite=False).T
        return g.T @ self.loads, prior(self.system.kernel, question, joint) - inner(
            half, half, joint
        )

    def load(self, rows: Rows) -> Array:
        assert isinstance(rows, Block)
        return self.solve(self.system.whiten(rows.y[:, None]))[:, 0]

    def cluster_loads(self, rows: Rows) -> Array:
        assert isinstance(rows, Block)
        apart = np.zeros((len(rows), rows.clusters))
        apart[np.arange(len(rows)), rows.cluster] = rows.y
        return self.solve(self.system.whiten(apart))

    def cluster_means(self) -> tuple[Array, Array, Array]:
        block = self.system.block
        assert block.cluster is not None
        shares = group_sums(block.cluster, np.diag(block.precision), block.clusters)
        shares /= shares.sum(axis=1, keepdims=True)
        linear = shares @ block.terms.T
        return linear, *self.forms(Question((Term(block.x, (), shares),), linear), False)

    def crossed(self, loads: Array) -> Array:
        return self.system.columns[:, :-1].T @ loads

    def mean(self, question: Question, loads: Array) -> Array:
        return self.representers(question).T @ loads

    def curve(self, load: Array) -> Callable[[Points], Array]:
        def values(x: Points) -> Array:
            if x is self.system.block.x:
                return load @ self.system.half_white
            return self.mean(Question.at(x, np.empty((len(x), 0))), load[:, None])[:, 0]

        return values

    def expansion(self, load: Array) -> tuple[Points, Array]:
        return self.system.block.x, load * self.system.whiten.scale

    def residual_load(self, load: Array) -> Array:
        return self.ridge * self.solve(load)

    def trace(self) -> float:
        with threaded_blas(len(self._lower) ** 3 / 6):
            inverse, _ = lapack.dtrtri(self._lower, lower=True)
        return len(inverse) - self.ridge * float(np.einsum("ij,ij", inverse, inverse))

    def sandwich(self, excess: Excess | None) -> "DenseSandwich":
        block = self.system.block
        return DenseSandwich(self, np.ones(len(block)) if excess is None else excess(block))


class DenseSandwich:
    def __init__(self, factor: DenseFactor, excess: Array) -> None:
        self._factor, self._excess = factor, excess
        self.gram = factor.loads.T * excess @ factor.loads

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        weights = self._factor.solve(self._factor.representers(question)).T
        scaled = weights * self._excess
        return scaled @ self._factor.loads, inner(scaled, weights, joint)
