"""The interface of a term's basis. A new basis overrides only a few of these methods."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from kernwise._types import Array


class Cells(NamedTuple):
    """A basis of local cubics along one input, as tables for the compiled pass."""

    column: int
    cells: int  # the number of cells across the data's range
    tables: list[Array]
    mapped: bool  # whether the input must first go through ``Basis.place``
    # Indices of the functions that overlap the data, if the cells there are all equal.
    reached: Array | None


class Basis(ABC):
    """A set of functions of some columns, each of which is a product of one factor per column."""

    @property
    @abstractmethod
    def columns(self) -> tuple[int, ...]:
        """The indices of the input columns that the basis depends on."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def factor(self, column: int, x: Array, order: int) -> Any:
        """Return one column's factor of every function, differentiated ``order`` times.

        The shape is (rows, size). The result may be sparse if the basis has only one column.
        """

    def product(self, points: Array) -> Array | None:
        """Return the product of all the columns' factors, if there is a quicker way to it."""
        return None

    def finish(self, product: Any) -> Any:
        """Apply the linear map that turns the product of the factors into the basis functions."""
        return product

    @property
    def constant(self) -> Array:
        """The coefficients that represent the constant function 1, of shape (size,)."""
        return np.eye(self.size, 1)[:, 0]

    @property
    def straight(self) -> Array:
        """The coefficients of the lines and steps that count as no curvature: (size, count)."""
        return np.empty((self.size, 0))

    @property
    def open_curve(self) -> bool:
        """Whether it is a flexible curve along one input, without a period."""
        return False

    @property
    def local_cubics(self) -> Cells | None:
        """The basis as tables of cubics, or None unless each row touches just four neighbours."""
        return None

    @property
    def runs(self) -> int:
        """How many runs of four adjacent functions cover all those that are nonzero in a row.

        It applies to sparse bases that have no ``local_cubics``, and is zero for the others.
        """
        return 0

    def in_runs(self, x: Array) -> tuple[Array, Array]:
        """Return the values in each run, (rows, 4 * runs), and each run's first index.

        ``x`` holds training points.
        """
        raise NotImplementedError

    def place(self, x: Array) -> Array:
        """Map values of the input to the axis on which the knots lie, such as a cycle's phase."""
        return x

    def evened(self, x: Array) -> Array:
        """Map values of the input to the scale, from -1/2 to 1/2, on which the cells are equal."""
        return x

    def seams(self, column: int, low: float, high: float) -> Array:
        """Return points that split an input's range into pieces where the basis is about cubic."""
        return np.empty(0)

    def turns(self, column: int) -> Array:
        """Return points at which a quadrature must be split, so as not to miss a quick change."""
        return np.empty(0)

    def finer(self, data: Array, levels: int) -> Self | None:
        """Return the basis at twice the resolution, or None if it cannot be refined.

        The limit depends on the rows in ``data``, and on how many ``levels`` each have a copy.
        """
        return None

    @property
    def coarsest(self) -> Self:
        """The basis at about the resolution that it had before any refinement."""
        return self

    @property
    def may_step(self) -> bool:
        """Whether a step along its one input is worth seeking."""
        return False

    def across(self, count: int) -> Any:
        """Evaluate the basis at the midpoints of ``count`` equal bins of the ``evened`` scale."""
        raise NotImplementedError

    def carried(self, coefficients: Array, finer: Self) -> Array:
        """Re-express the coefficients of constants, steps and lines in a finer or coarser basis."""
        return np.pad(coefficients, ((0, finer.size - self.size), (0, 0)))
