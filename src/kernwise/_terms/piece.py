"""A piece of a sum: one basis, perhaps times a column, perhaps once for each level of a group.

A column that is NaN in a point is averaged over the data. Every basis is a product of one factor
for each column, so that average is exact, and costs one pass however many points are asked for.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from kernwise._kernels.questions import Evaluation
from kernwise._runtime.threads import slices
from kernwise._saving import saved
from kernwise._terms.basis import Basis
from kernwise._terms.slopes import Slope
from kernwise._terms.window_means import window_means
from kernwise._types import Array, Order

_AT_ONCE = 2_000_000  # the most basis values computed at once
# The ``predictor`` of a reference class's own piece, which is subtracted from every predictor.
REFERENCE = -1


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if issparse(matrix) else matrix


def _key(omitted: list[int], order: dict[int, int]) -> tuple[int | None, ...]:
    return (*omitted, None, *(order.get(k, 0) for k in omitted))


class Population(NamedTuple):
    """The training points, over which a column that is left out is averaged."""

    points: Array
    masses: Array | None = None  # each point's weight, or None if they are equal

    @property
    def shares(self) -> Array:
        masses = np.ones(len(self.points)) if self.masses is None else self.masses
        return masses / masses.sum()


@saved("piece")
@dataclass(frozen=True, eq=False)
class Piece:
    """One block of a sum's design.

    Its coefficients are ordered by level, then by basis function.
    """

    basis: Basis
    term: int | None = None  # the user's term that it is part of
    times: Slope | None = None
    group: int | None = None  # the column of its levels
    levels: int = 1
    random: bool = False  # if true, the piece is zero where its group is left out or new
    predictor: int = 0  # the index of the family's predictor that it belongs to
    # If rows are means over intervals of an input: that input, and the column of the intervals'
    # lengths.
    window: tuple[int, int] | None = None
    _means: dict[Any, Array] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return self.levels * self.basis.size

    @property
    def columns(self) -> tuple[int, ...]:
        """The columns that the piece depends on, apart from its group."""
        return (*self.basis.columns, *([self.times.column] if self.times else []))

    @property
    def reads(self) -> tuple[int, ...]:
        """The columns that the piece depends on, including its group."""
        return self.columns if self.group is None else (*self.columns, self.group)

    @property
    def functions(self) -> Hashable:
        """A key that two pieces share only if their columns of the design are the same."""
        own = self.times, self.group, self.levels, self.predictor, self.window
        return id(self.basis), *own

    @property
    def plain_curve(self) -> bool:
        """Whether it is one curve along one input, without a period, for all rows alike."""
        return self.basis.open_curve and self.levels == 1 and not (self.times or self.predictor)

    def loading(self, points: Array, width: int) -> Array | float:
        """Return the weight of the piece's predictor at each point: see ``sum_basis.loaded``."""
        given, against = points[:, width + 1 :], self.predictor == REFERENCE
        if not given.shape[1]:
            return -1.0 if against else float(not self.predictor)
        return -given.sum(axis=1) if against else given[:, self.predictor]

    def counts_in(self, points: Array, width: int) -> bool:
        """Return whether the piece contributes at these points, which all share one scope.

        A scope restricts a point to one term: see ``sum_basis.scoped``.
        """
        scope = points[0, width] if points.shape[1] > width else np.nan
        return bool((np.isnan(scope) or scope == self.term) and np.any(self.loading(points, width)))

    def _lengths(self, k: int, points: Array) -> Array:
        return points[:, self.window[1]] if self.window and self.window[0] == k else np.zeros(1)

    def _factor(self, k: int, points: Array, order: int) -> Any:
        return window_means(self.basis, k, points[:, k], self._lengths(k, points), order)

    def _product(self, points: Array, order: dict[int, int], columns: list[int]) -> Any:
        own = [k for k in self.basis.columns if k in columns]
        plain = len(own) == len(self.basis.columns) and not (order or self.window)
        if (product := self.basis.product(points) if plain else None) is None:
            factors = [self._factor(k, points, order.get(k, 0)) for k in own]
            product = reduce(np.multiply, factors or [np.ones((len(points), self.basis.size))])
        if self.times and (k := self.times.column) in columns:
            middles = points[:, k] + np.nan_to_num(self._lengths(k, points)) / 2
            return product * self.times(middles, order.get(k, 0))[:, None]
        return product

    def _mean(self, data: Population, order: dict[int, int], omitted: list[int]) -> Array:
        """Return the mean over the data of the product of the omitted columns' factors.

        The shape is (levels, size) if the group is omitted too, and otherwise (1, size).
        """
        key = _key(omitted, order)
        if key not in self._means:
            by_level, shares = self.group in omitted, data.shares
            total = np.zeros((self.levels if by_level else 1, self.basis.size))
            for rows in slices(len(data.points), _AT_ONCE // self.basis.size):
                part = data.points[rows]
                codes = part[:, self.group].astype(int) if by_level else np.zeros(len(part), int)
                entries = shares[rows], (codes, np.arange(len(part)))
                members = csr_array(entries, (len(total), len(part)))
                total += _dense(members @ self._product(part, order, omitted))
            self._means[key] = total
        return self._means[key]

    def knowing(self, means: Array) -> "Piece":
        """Return a copy whose cached means over the data are ``means``, of shape (levels, size)."""
        piece, columns = replace(self), list(self.columns)
        if len(self.basis.columns) <= 1:
            piece._means[_key(columns, {})] = means.sum(axis=0, keepdims=True)
            if self.group is not None:
                piece._means[_key([*columns, self.group], {})] = means
        return piece

    def basis_mean(self, data: Population) -> Array:
        return self.basis.finish(self._mean(data, {}, list(self.basis.columns)))[0]

    def values(self, points: Array, order: Order, data: Population, omitted: list[int]) -> Any:
        """Evaluate the basis at points, averaging over the ``omitted`` columns.

        The shape is (rows, basis size), or (rows, levels * basis size) if the group is omitted.
        """
        orders = {k: count for k, count in enumerate(order) if count}
        product = self._product(points, orders, [k for k in self.columns if k not in omitted])
        if not omitted:
            return self.basis.finish(product)
        each = _dense(product)[:, None] * self._mean(data, orders, omitted)
        return self.basis.finish(each).reshape(len(points), -1)

    def depends_on(self, order: Order) -> bool:
        return all(k in self.columns for k, count in enumerate(order) if count)

    def omitted(self, point: Array) -> list[int]:
        own = [*self.columns, *([] if self.group is None or self.random else [self.group])]
        return [k for k in own if np.isnan(point[k])]

    def in_any_level(self, part: Evaluation, data: Population) -> Array:
        """Apply a pointwise evaluation to the basis functions of one level, ignoring the group."""
        if not (self.counts_in(part.points, data.points.shape[1]) and self.depends_on(part.order)):
            return np.zeros((len(part.points), self.basis.size))
        values = self.values(part.points, part.order, data, self.omitted(part.points[0]))
        loading = np.reshape(self.loading(part.points, data.points.shape[1]), (-1, 1))
        return part.reduce(_dense(values) * loading)

    def design(self, points: Array, order: Order, data: Population) -> csr_array:
        """Return the sparse design, (rows, size), for points that all omit the same columns."""
        omitted, shape, width = (
            self.omitted(points[0]),
            (len(points), self.size),
            data.points.shape[1],
        )
        typical = self.random and np.isnan(points[0, self.group])
        if typical or not (self.depends_on(order) and self.counts_in(points, width)):
            return csr_array(shape)
        step = _AT_ONCE // (self.size if self.group in omitted else self.basis.size) + 1
        if (omitted or len(self.basis.columns) > 1) and len(points) > step:
            parts = [self.design(points[rows], order, data) for rows in slices(len(points), step)]
            return vstack(parts, "csr")
        values = self.values(points, order, data, omitted)
        values = values if issparse(values) else csr_array(values)
        if points.shape[1] > width + 1 or self.predictor:
            loading = np.broadcast_to(self.loading(points, width), len(points))
            values.data *= np.repeat(loading, np.diff(values.indptr))
        if self.group is None or self.group in omitted:
            return values
        codes = np.repeat(points[:, self.group].astype(np.intp), np.diff(values.indptr))
        places = values.indices + codes.clip(0) * self.basis.size
        return csr_array((values.data * (codes >= 0), places, values.indptr), shape)
