"""The interaction of two columns: products of a few functions of each, with a product prior.

Each column's part has mean zero over the data, so a pair holds nothing of either column alone.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from kernwise._design.periods import Period
from kernwise._kernels.stationary import Stationary
from kernwise._saving import saved
from kernwise._terms import curve
from kernwise._terms.basis import Basis
from kernwise._terms.curve_roots import on_circle
from kernwise._terms.piece import Piece
from kernwise._terms.prior import Effort, Evidence, Prior, Root
from kernwise._terms.splines import Splines
from kernwise._terms.table import Setting, SettingTable
from kernwise._terms.term import Term
from kernwise._types import Array

# A column's initial number of cells, and the most coefficients that a pair may have.
_CELLS, _LARGEST = 4, 400
_LENGTHS = (3.0, 0.8, 0.35, 0.15, 0.07)  # in ranges of the data; the first is nearly a line
_SMOOTHNESSES = (2.5, math.inf)
_SAMPLED = 20_000  # rows sampled to represent a column's distribution
_BEYOND = 0.1  # the furthest that a margin extrapolates linearly, in ranges of the data
_SURVIVORS = 8


@saved("margin")
@dataclass(frozen=True, eq=False)
class Margin:
    """One column of an interaction: splines for numbers, or indicators for levels."""

    name: str
    column: int
    splines: Splines | None
    means: Array  # the mean of each function over the data
    distinct: int  # the number of distinct values or levels

    @staticmethod
    def of_numbers(name: str, column: int, data: Array, period: Period | None) -> "Margin":
        """Build a numeric margin. Beyond the data it is linear for a short way, then constant."""
        x = data[:: len(data) // _SAMPLED + 1, column]
        distinct = len(np.unique(x))
        spacing = None if period or distinct <= _CELLS else curve.evening(x)
        cells = _CELLS if distinct > _CELLS or period else 1
        splines = Splines(column, cells, spacing, period, margins=((), ()))
        return Margin(name, column, splines, np.empty(0), distinct).over(data)

    @staticmethod
    def of_levels(name: str, column: int, data: Array, count: int) -> "Margin":
        shares = np.bincount(data[:, column].astype(np.intp), minlength=count) / len(data)
        return Margin(name, column, None, shares, count)

    def over(self, data: Array) -> "Margin":
        x = data[:: len(data) // _SAMPLED + 1, self.column]
        return replace(self, means=self.values(x, 0).mean(axis=0))

    @property
    def size(self) -> int:
        return len(self.means)

    def values(self, x: Array, order: int) -> Array:
        if self.splines is None:
            return 1.0 * (x[:, None] == np.arange(self.size))
        splines, edges = self.splines, np.unique(self.splines.knots)
        if splines.period or not (outside := np.abs(x) > 0.5).any():
            return splines.factor(self.column, x, order).toarray()
        found, ends = splines.at(x, order).toarray(), x[outside].clip(-0.5, 0.5)
        reach = np.where(ends < 0, edges[1] - edges[0], edges[-1] - edges[-2]).clip(max=_BEYOND)
        apart = x[outside] - ends
        rates = apart.clip(-reach, reach), np.abs(apart) < reach, 0 * apart
        found[outside] += splines.at(ends, 1).toarray() * rates[min(order, 2)][:, None]
        return found

    def touched(self, x: Array) -> tuple[Array, Array]:
        """Return the index of each row's first nonzero function, and the values from there on."""
        if self.splines:
            return self.splines.touched(self.splines.place(x))
        return x, np.ones((len(x), 1))

    def finer(self, data: Array) -> "Margin":
        if self.splines is None or self.size >= self.distinct:
            return self
        return replace(self, splines=replace(self.splines, cells=2 * self.splines.cells)).over(data)

    @property
    def lengths(self) -> tuple[float, ...]:
        """The length scales that its cells resolve. A factor or a binary column has only one."""
        if self.splines is None or self.distinct < 3:
            return _LENGTHS[:1]
        return tuple(own for own in _LENGTHS if own > 0.5 / self.splines.cells)

    def root(self, nu: float, length: float) -> Array:
        """Return a root of the margin's centred prior covariance, with the largest columns first.

        It is scaled to a mean variance of one.
        """
        covariance = np.eye(self.size)
        if self.splines:
            nodes, spacing = self.splines.nodes, self.splines.spacing
            nodes = spacing(nodes) if spacing else nodes
            places = on_circle(nodes) if self.splines.period else nodes[:, None]
            covariance = Stationary(nu, np.full(places.shape[1], length)).matrix(places, places)
            through = np.linalg.inv(self.splines.at(self.splines.nodes).toarray())
            covariance = through @ covariance @ through.T  # so the splines interpolate the kernel
        centring = np.eye(self.size) - self.means
        covariance = centring @ covariance @ centring.T
        sizes, vectors = np.linalg.eigh(covariance / (self.means @ covariance.diagonal()))
        kept = sizes > 1e-13 * sizes[-1]
        return (vectors[:, kept] * np.sqrt(sizes[kept]))[:, ::-1]


@saved("products")
@dataclass(frozen=True, eq=False)
class Products(Basis):
    """The tensor product of two margins' functions.

    A margin of levels comes before a numeric one.
    """

    first: Margin
    second: Margin

    @property
    def columns(self) -> tuple[int, ...]:
        return self.first.column, self.second.column

    @property
    def size(self) -> int:
        return self.first.size * self.second.size

    @property
    def constant(self) -> Array:
        return np.ones(self.size)

    def factor(self, column: int, x: Array, order: int) -> Array:
        if column == self.first.column:
            return self.first.values(x, order).repeat(self.second.size, axis=1)
        return np.tile(self.second.values(x, order), self.first.size)

    @property
    def runs(self) -> int:
        return 4 if self.first.splines else 1

    def in_runs(self, x: Array) -> tuple[Array, Array]:
        (row, down), (start, across) = (
            m.touched(x[:, m.column]) for m in (self.first, self.second)
        )
        across = np.pad(across, ((0, 0), (0, 4 - across.shape[1])))
        starts = (row[:, None] + np.arange(self.runs)) * self.second.size + start[:, None]
        return (down[:, :, None] * across[:, None]).reshape(len(x), -1), starts

    def finer(self, data: Array, levels: int) -> "Products | None":
        found = Products(self.first.finer(data), self.second.finer(data))
        return found if self.size < found.size <= min(_LARGEST, len(data)) else None


@saved("pair shape")
class PairShape(NamedTuple):
    nu: float
    lengths: tuple[float, float]


@saved("pair prior")
@dataclass(frozen=True, eq=False)
class PairPrior(Prior):
    """A product of the two margins' kernels, uniform over smoothnesses and pairs of lengths."""

    _roots: dict[tuple[Any, int], Any] = field(default_factory=dict, init=False)

    start, flexible = Setting(PairShape(_SMOOTHNESSES[0], (_LENGTHS[1],) * 2), -1.0), True
    centres = may_bend = False

    def _margin(self, margin: Margin, nu: float, length: float) -> Array:
        if (key := ((margin.column, nu, length), margin.size)) not in self._roots:
            self._roots[key] = margin.root(nu, length)
        return np.asarray(self._roots[key])

    def root(self, shape: PairShape, basis: Products) -> Root:
        if (key := (shape, basis.size)) not in self._roots:
            margins = zip((basis.first, basis.second), shape.lengths, strict=True)
            root = np.kron(*(self._margin(own, shape.nu, length) for own, length in margins))
            sizes = np.square(root).sum(axis=0)
            order = np.argsort(-sizes, kind="stable")
            self._roots[key] = Root(root[:, order[sizes[order] > 1e-14 * sizes.max()]])
        found: Root = self._roots[key]
        return found

    def weigh(
        self, evidence: Evidence, basis: Products, current: Setting, earlier: Any, effort: Effort
    ) -> SettingTable:
        if effort is Effort.AGAIN and earlier is not None:
            return evidence.table(earlier.resampled(_SURVIVORS))
        lengths = list(product(basis.first.lengths, basis.second.lengths))
        nus = _SMOOTHNESSES[: len(lengths)]
        shapes = [PairShape(nu, own) for own in lengths for nu in nus]
        return evidence.table(dict.fromkeys(shapes, -math.log(len(shapes))))

    def probes(self, basis: Products) -> list[Array]:
        shapes = (PairShape(_SMOOTHNESSES[0], (own, own)) for own in _LENGTHS[:3])
        return [self.root(shape, basis).matrix for shape in shapes]

    def is_crowded(self, basis: Products, setting: Setting, edf: float, rows: int) -> bool:
        """Return whether the fit uses over half of the usable products, and a margin can grow.

        A binary column or a factor leaves fewer products usable.
        """
        margins = basis.first, basis.second
        usable = math.prod(min(own.size, own.distinct) - 1 for own in margins)
        return edf > max(usable / 2, 3) and any(own.size < own.distinct for own in margins)


def can_pair(first: Margin, second: Margin) -> bool:
    return first.size * second.size <= _LARGEST


def pair_term(first: Margin, second: Margin, number: int, predictor: int = 0) -> Term:
    basis = Products(*sorted((first, second), key=lambda own: own.splines is not None))
    return Term(Piece(basis, number, predictor=predictor), np.empty((basis.size, 0)), PairPrior())
