"""What a term's basis must say of itself. A new one overrides a few of these."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from kernwise._types import Array


class Cells(NamedTuple):
    """A basis of local cubics along one input, as tables for the compiled pass."""

    column: int
    cells: int  # across the data
    tables: list[Array]
    mapped: bool  # whether the input must first go through ``Basis.place``
    reached: Array | None  # if the cells over the data are all alike: the functions that meet them


class Basis(ABC):
    """Functions of some columns of the points. Each is a product of one factor a column."""

    @property
    @abstractmethod
    def columns(self) -> tuple[int, ...]:
        """Of the points."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def factor(self, column: int, x: Array, order: int) -> Any:
        """(rows, size), differentiated ``order`` times. It may be sparse if it is the only one."""

    def finish(self, product: Any) -> Any:
        """The basis functions, as a linear map of the product of the factors."""
        return product

    @property
    def constant(self) -> Array:
        """The coefficients of the function one."""
        return np.eye(self.size, 1)[:, 0]

    @property
    def straight(self) -> Array:
        """The coefficients of the lines and steps that count as no bend: (size, count)."""
        return np.empty((self.size, 0))

    @property
    def open_curve(self) -> bool:
        """Whether it is a flexible curve along one input, without a period."""
        return False

    @property
    def local_cubics(self) -> Cells | None:
        """None unless a row touches only four neighbouring functions."""
        return None

    @property
    def runs(self) -> int:
        """If not ``local_cubics``: how many runs of four functions hold all that a row touches."""
        return 0

    def in_runs(self, x: Array) -> tuple[Array, Array]:
        """At training points: those functions' values, (rows, 4 runs), and each run's start."""
        raise NotImplementedError

    def place(self, x: Array) -> Array:
        """Where values of its one input fall among its cells."""
        return x

    def evened(self, x: Array) -> Array:
        """The same, on the scale from -1/2 to 1/2 on which its cells are equal."""
        return x

    def seams(self, column: int, low: float, high: float) -> Array:
        """Places along an input, over a range, between which it is a cubic or nearly so."""
        return np.empty(0)

    def turns(self, column: int) -> Array:
        """Places along an input at which a quadrature must break, not to miss a quick change."""
        return np.empty(0)

    def finer(self, data: Array, levels: int) -> Self | None:
        """One with twice the resolution, if these rows and so many copies of it allow that."""
        return None

    @property
    def coarsest(self) -> Self:
        """As it was before any refinement, or nearly."""
        return self

    @property
    def may_step(self) -> bool:
        """Whether a step along its one input is worth seeking."""
        return False

    def across(self, count: int) -> Any:
        """Its functions at the middles of so many equal parts of the ``evened`` scale."""
        raise NotImplementedError

    def carried(self, coefficients: Array, finer: Self) -> Array:
        """Coefficients of constants, steps and lines, in a finer or a coarser basis."""
        return np.pad(coefficients, ((0, finer.size - self.size), (0, 0)))
