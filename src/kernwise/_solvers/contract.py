"""What every solver offers.

With a ridge a = n lambda, C = K + a Omega. R holds the unpenalised columns H and then y, and g
holds the representers of a question at the rows. Results have q or q x q numbers, never n x q.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from kernwise._io.rows import Block, Rows
from kernwise._kernels.questions import Kernel, Question
from kernwise._solvers.dependence import Dependence
from kernwise._types import Array, Points

# Each row's noise variance, as a multiple of the working model's.
Excess = Callable[[Block], Array]
Function = Callable[[Points], Array]

# Gives the answers' covariance or, if the flag ``joint`` is false, its diagonal.
Form = Callable[[Question, bool], Array]

BATCH = 4096  # answers taken at a time, so that memory does not grow with the question


class Forms(Protocol):
    """Quadratic forms in one matrix M."""

    @property
    def gram(self) -> Array:
        """R' M R."""

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        """Return g' M R, and a q x q quadratic form in g (only its diagonal, unless ``joint``)."""


class Factor(Forms, Protocol):
    """A system at one ridge. M is C^-1, and the form is <g, g> - g' C^-1 g.

    A *solution* is what the factor keeps of C^-1 z. It is linear in z.
    """

    @property
    def solutions(self) -> Array:
        """The solutions for the columns of R, one column each."""

    def solve(self, rhs: Array) -> tuple[Array, Array]:
        """Return the solutions for columns of right-hand sides, and H' C^-1 z."""

    def mean(self, question: Question, solutions: Array) -> Array:
        """Return g' C^-1 z, with a row for each answer and a column for each solution."""

    def curve(self, solution: Array) -> Function:
        """Return the fitted kernel part K C^-1 z, as a function of training points."""

    def trace(self) -> float:
        """Return the effective degrees of freedom, which are the trace of K C^-1."""

    def sandwich(self, excess: Excess | None) -> Forms:
        """Return the forms of the sandwich covariance, in which M is C^-1 V C^-1.

        V is Omega times the excess, and the q x q form is g' M g.
        """

    def weights(self, question: Question) -> tuple[Array, Array]:
        """Return g' C^-1 and H' C^-1, as rows that multiply a right-hand side."""


class Expanded(Factor, Protocol):
    """A factor with the further methods that clusters and bags need."""

    def cluster_means(self) -> tuple[Array, Array, Array]:
        """Return H's weighted mean in each cluster, then ``forms`` for f's weighted mean there."""

    def expansion(self, solution: Array) -> tuple[Points, Array]:
        """Return the points z_j and weights c_j of f = sum c_j k(., z_j), for independent rows."""


class System(Protocol):
    """Rows under one kernel and one noise model, decomposed once for many ridges."""

    @property
    def solver(self) -> "Solver": ...

    @property
    def kernel(self) -> Kernel: ...

    @property
    def least_ridge(self) -> float:
        """The smallest safe ridge. Below it, rounding error would pass for a better fit."""

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        """Return log det C and R' C^-1 R at each ridge."""

    def factor(self, ridge: float) -> Factor: ...


class Solver(Protocol):
    """A method bound to rows and to the dependence of their noise.

    A *right-hand side* is what the method keeps of a response z: z whitened, or its sums against
    a basis. It is the same under every kernel, so the settings of an average share it.
    """

    @property
    def name(self) -> str:
        """The method's name, for display. Code should test the properties below instead."""

    @property
    def rows(self) -> Rows: ...

    @property
    def dependence(self) -> Dependence: ...

    @property
    def rank(self) -> int | None:
        """The size of its basis, or None if it is exact."""

    @property
    def batch(self) -> int:
        """How many answers it takes at a time."""

    @property
    def any_kernel(self) -> bool:
        """Whether it takes every kernel, and not only the Markov ones."""

    @property
    def common_basis(self) -> bool:
        """Whether solutions under different kernels are coefficients of the same functions."""

    @property
    def cubic(self) -> bool:
        """Whether its work grows as the cube of the rows."""

    @property
    def most_kernels(self) -> int:
        """How many kernels an average can afford on these rows."""

    @property
    def most_ridges(self) -> int:
        """How many ridges under one kernel an average can afford on these rows."""

    @property
    def rhs(self) -> Array:
        """The right-hand side of y."""

    def on(self, rows: Rows) -> "Solver":
        """Return the same method and basis, for rows with the same x but other y or weights."""

    def under(self, dependence: Dependence) -> "Solver": ...

    def system(self, kernel: Kernel) -> System: ...

    def project(self, rows: Rows) -> Array:
        """The right-hand side of the same rows with another y."""

    def project_clusters(self, rows: Rows) -> Array:
        """Return a right-hand side for each cluster, from y with all other rows set to zero."""

    def covariance(self, weights: Array, joint: bool, excess: Excess | None) -> Array:
        """Return the covariance of ``weights`` times a right-hand side.

        The noise is taken to have the covariance Omega times the excess.
        """

    def unseen(self, kernels: Sequence[Kernel], weights: Array) -> Form | None:
        """Return the prior covariance that its systems omit, averaged over kernels, or None."""

    def average(self, curves: Sequence[Function], shares: Array) -> Function: ...


def with_excess(excess: Excess, block: Block) -> Block:
    return replace(block, weight=block.weighted(excess(block)))


def _weighted_sum(curves: Sequence[Function], shares: Array, x: Points) -> Array:
    return shares @ np.array([curve(x) for curve in curves])


def averaged(curves: Sequence[Function], shares: Array) -> Function:
    return partial(_weighted_sum, curves, shares)
