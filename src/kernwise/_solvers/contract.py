"""What every solver offers.

With a ridge a = n lambda, C = K + a Omega. R holds the unpenalised columns H and then y, and g
holds the representers of a question at the rows. Results have q or q x q numbers, never n x q.
"""

from collections.abc import Callable
from typing import Protocol

from kernwise._io.rows import Block, Rows
from kernwise._kernels.questions import Kernel, Question
from kernwise._solvers.dependence import Dependence
from kernwise._types import Array, Points

# Each row's noise variance, as a multiple of the working model's.
Excess = Callable[[Block], Array]


class Forms(Protocol):
    """Quadratic forms in one matrix M."""

    @property
    def gram(self) -> Array:
        """R' M R."""

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        """g' M R, and a q x q form in g (its diagonal, unless ``joint``)."""


class Factor(Forms, Protocol):
    """A system at one ridge. M is C^-1, and the form is <g, g> - g' C^-1 g.

    A *load* is what the solver keeps of a right-hand side z. It is linear in z.
    """

    @property
    def loads(self) -> Array:
        """The load of each column of R."""

    def load(self, rows: Rows) -> Array:
        """The load of the same rows with another y."""

    def crossed(self, loads: Array) -> Array:
        """H' C^-1 z."""

    def mean(self, question: Question, loads: Array) -> Array:
        """g' C^-1 z."""

    def curve(self, load: Array) -> Callable[[Points], Array]:
        """K C^-1 z, as a function of training points."""

    def residual_load(self, load: Array) -> Array:
        """The load of z - K C^-1 z."""

    def trace(self) -> float:
        """The trace of K C^-1."""

    def sandwich(self, excess: Excess | None) -> Forms:
        """M is C^-1 V C^-1, where V is Omega times the excess, and the form is g' M g."""


class Expanded(Factor, Protocol):
    """What every solver but the state-space one adds: clusters and bags need it."""

    def cluster_loads(self, rows: Rows) -> Array:
        """The load of each cluster's part of y, with zeros elsewhere."""

    def cluster_means(self) -> tuple[Array, Array, Array]:
        """For the weighted mean of f over each cluster: H's mean there, then its two forms."""

    def expansion(self, load: Array) -> tuple[Points, Array]:
        """Points z_j and coefficients c_j of the curve sum c_j k(., z_j), for independent rows."""


class System(Protocol):
    """Rows under one kernel and one noise model, decomposed once for many ridges."""

    @property
    def solver(self) -> "Solver": ...

    @property
    def kernel(self) -> Kernel: ...

    @property
    def dependence(self) -> Dependence: ...

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        """log det C and R' C^-1 R at each ridge."""

    def factor(self, ridge: float) -> Factor: ...


class Solver(Protocol):
    """A method bound to rows."""

    @property
    def name(self) -> str: ...

    @property
    def rows(self) -> Rows: ...

    def on(self, rows: Rows) -> "Solver":
        """The same method and basis, for the same x with other responses or weights."""

    def system(self, kernel: Kernel, dependence: Dependence) -> System: ...
