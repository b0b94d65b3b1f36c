"""Cubic B-splines along one input. A kernel is a prior on their coefficients, at their nodes.

Cells are equal over the data, or equal once respaced. Beyond the data they widen, so that an
extrapolation has the kernel's own uncertainty. A break is a knot at which the curve may jump.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.sparse import csr_array

from kernwise._design.periods import Period
from kernwise._kernels.respacing import Respacing
from kernwise._saving import saved
from kernwise._terms.basis import Basis, Cells
from kernwise._types import Array

DEGREE, FIRST_CELLS = 3, 64
REACH = 4.0  # the distance beyond the data, in ranges, past which the curve is constant
# The most cells over all levels, and the most that any level is allowed regardless.
_MOST_CELLS, _MOST_EACH = 2048, 128
# The four splines in one of many equal cells, as cubics with the lowest power first.
EQUAL_CUBICS = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6
_PROBES = np.array([0.05, 0.35, 0.65, 0.95])  # points in a cell whose values determine its cubics


def _local_values(x: Array, knots: Array, order: int) -> tuple[Array, Array]:
    """Return each row's first nonzero spline and four values from there, by de Boor's recursion."""
    span = (knots.searchsorted(x, "right") - 1).clip(DEGREE, len(knots) - DEGREE - 2)
    near, values = knots[span + np.arange(1 - DEGREE, DEGREE + 1)[:, None]], np.ones((1, len(x)))
    for degree in range(1, DEGREE + 1):
        left, right = near[DEGREE - degree : DEGREE], near[DEGREE : DEGREE + degree]
        shares, values = values / (right - left), np.zeros((degree + 1, len(x)))
        differentiated = degree > DEGREE - order
        values[:-1] = shares * (-degree if differentiated else right - x)
        values[1:] += shares * (degree if differentiated else x - left)
    return span - DEGREE, values.T * (order <= DEGREE)


@saved("splines")
@dataclass(frozen=True)
class Splines(Basis):
    """Cubic B-splines on the scaled input or on its phase. Either runs from -1/2 to 1/2."""

    column: int
    cells: int
    spacing: Respacing | None = None
    period: Period | None = None
    breaks: tuple[float, ...] = ()
    joined: bool = False  # whether the two ends of a period meet smoothly
    margins: tuple[tuple[float, ...], ...] = ()  # knots below and above the data, if they are given

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def _margin(self, side: int) -> Array:
        """Return the distances of the knots beyond one end. Their number ignores the spacing.

        The first three continue the cells' own spacing, so that the splines over the data are
        smooth in them.
        """
        near = side * (0.5 + np.array([1, 2, 4]) / self.cells)
        near = side * (self.spacing.inverse(near) if self.spacing else near) - 0.5
        count = round(math.log2(REACH * self.cells)) - 1
        return np.append(near[:2], near[2] * max(REACH / near[2], 2) ** np.linspace(0, 1, count))

    @cached_property
    def knots(self) -> Array:
        if self.anywhere is not self:
            return self.anywhere.knots
        if self.joined:
            return np.arange(-DEGREE, self.cells + DEGREE + 1) / self.cells - 0.5
        edges = np.linspace(-0.5, 0.5, self.cells + 1)
        if self.spacing:
            edges[1:-1] = self.spacing.inverse(edges[1:-1])
        if self.period is None:
            below, above = (
                map(np.array, self.margins) if self.margins else map(self._margin, (-1, 1))
            )
            edges = np.concatenate([-0.5 - below[::-1], edges, 0.5 + above])
        for place in self.breaks:  # a sliver of a cell would have a wild slope
            apart = np.abs(edges - place) > 0.25 * np.gradient(edges)
            edges = edges[apart | (edges == edges[0]) | (edges == edges[-1])]
        repeated = np.repeat(edges[[0, -1]], DEGREE), np.repeat(self.breaks, DEGREE + 1)
        return np.sort(np.concatenate([edges, *repeated]))

    @cached_property
    def size(self) -> int:
        return self.cells if self.joined else len(self.knots) - DEGREE - 1

    @cached_property
    def nodes(self) -> Array:
        """The Greville abscissae: coefficients that are linear in these reproduce that line."""
        return np.convolve(self.knots[1:-1], np.ones(DEGREE) / DEGREE, "valid")[: self.size]

    @cached_property
    def inside(self) -> Array:
        """A mask of the coefficients whose splines overlap the data's range."""
        return (self.knots[: self.size] < 0.5) & (self.knots[DEGREE + 1 :][: self.size] > -0.5)

    @cached_property
    def at_outer_nodes(self) -> Array:
        return self.at(self.nodes[~self.inside]).toarray()

    @cached_property
    def interpolating(self) -> Array:
        """The matrix that maps values at the nodes to the interpolating spline's coefficients.

        It gives only the ``inside`` coefficients, and takes the outer ones to equal their values.
        It needs a curve without breaks.
        """
        at_nodes, inside = self.at(self.nodes[self.inside]).toarray(), self.inside
        wanted = np.where(inside, np.eye(self.size)[inside], -at_nodes)
        return np.linalg.solve(at_nodes[:, inside], wanted)

    @cached_property
    def constant(self) -> Array:
        return np.ones(self.size)

    @cached_property
    def steps(self) -> Array:
        """The coefficients of a constant within each stretch between breaks: (size, stretches)."""
        stretches = np.searchsorted(self.breaks, self.knots[: self.size], "right")
        return 1.0 * (stretches[:, None] == np.arange(len(self.breaks) + 1))

    @property
    def lines(self) -> Array:
        """The coefficients of a straight line within each stretch between breaks, as columns."""
        return np.empty((self.size, 0)) if self.joined else self.steps * self.nodes[:, None]

    @property
    def straight(self) -> Array:
        return np.hstack([self.steps[:, 1:], self.lines])

    @cached_property
    def free_span(self) -> Array:
        """The constant and then ``straight``, made orthonormal over the ``inside`` nodes."""
        return np.linalg.qr(np.column_stack([self.constant, self.straight])[self.inside])[0]

    @property
    def open_curve(self) -> bool:
        return self.period is None

    @property
    def tabulated(self) -> bool:
        """Whether its knots depend on no data."""
        return not (self.spacing or self.breaks)

    @property
    def was_refined(self) -> bool:
        return self.cells > FIRST_CELLS

    @cached_property
    def anywhere(self) -> "Splines":
        """The shared instance with these knots, for any column, so that caches are shared too."""
        own = replace(self, column=0, period=None if self.joined else self.period)
        found = _interned(own)
        return vars(found).setdefault("anywhere", found)

    @cached_property
    def unspaced(self) -> "Splines":
        return replace(self, spacing=None).anywhere

    def place(self, x: Array) -> Array:
        return self.period.phase(x)[0] if self.period else x

    def evened(self, x: Array) -> Array:
        return self.spacing(self.place(x)) if self.spacing else self.place(x)

    def seams(self, column: int, low: float, high: float) -> Array:
        if self.period is None:
            return self.knots
        return np.arange(low, high, self.period.scaled_length / (2 * self.cells))

    def touched(self, places: Array, order: int = 0) -> tuple[Array, Array]:
        """Return the index of each place's first nonzero spline, and the four values from there."""
        within = places.clip(self.knots[DEGREE], self.knots[-DEGREE - 1])
        first, values = _local_values(within, self.knots, order)
        return first, values * (within == places)[:, None] if order else values

    def at(self, places: Array, order: int = 0) -> csr_array:
        first, values = self.touched(places, order)
        columns = first.astype(np.int32)[:, None] + np.arange(DEGREE + 1, dtype=np.int32)
        starts = np.arange(0, values.size + 1, DEGREE + 1, dtype=np.int32)
        entries = values.ravel(), (columns % self.size if self.joined else columns).ravel(), starts
        return csr_array(entries, (len(places), self.size))

    def factor(self, column: int, x: Array, order: int) -> csr_array:
        if self.period is None:
            return self.at(x, order)
        phase, rate = self.period.phase(x)
        design = self.at(phase, order)
        design.data *= np.repeat(np.broadcast_to(rate**order, len(x)), DEGREE + 1)
        return design

    @cached_property
    def _cell_tables(self) -> list[Array]:
        """Tables with a row per cell: four cubics, its two ends, 1 / width, and its first spline.

        Coefficients that wrap around a cycle make a second table.
        """
        knots = self.knots
        spans = DEGREE + np.flatnonzero(np.diff(knots[DEGREE:-DEGREE]) > 0)
        low, width, first = knots[spans], knots[spans + 1] - knots[spans], spans - DEGREE
        probes = low[:, None] + width[:, None] * _PROBES
        values = _local_values(probes.ravel(), knots, 0)[1].reshape(-1, 4, 4)
        cubics, high = np.linalg.inv(np.vander(_PROBES)) @ values, np.append(low[1:], np.inf)

        def table(cubics: Array, first: Array) -> Array:
            return np.column_stack([cubics.reshape(-1, 16), low, high, 1 / width, first])

        over, wrapped = first + 4 - self.size, np.zeros_like(cubics)
        for cell in np.flatnonzero(over > 0):
            wrapped[cell, :, : over[cell]] = cubics[cell, :, 4 - over[cell] :]
            cubics[cell, :, 4 - over[cell] :] = 0
        return [table(cubics, first), table(wrapped, np.where(over > 0, 0, -1))][: 1 + self.joined]

    @cached_property
    def local_cubics(self) -> Cells:
        reached = np.flatnonzero(self.inside) if self.tabulated and self.period is None else None
        tables = self.anywhere._cell_tables
        return Cells(self.column, self.cells, tables, self.period is not None, reached)

    def finer(self, data: Array, levels: int) -> "Splines | None":
        most = min(max(_MOST_CELLS // levels, _MOST_EACH), 2 * len(data))
        return replace(self, cells=2 * self.cells) if 2 * self.cells <= most else None

    @property
    def coarsest(self) -> "Splines":
        return replace(self, cells=min(self.cells, FIRST_CELLS))

    @property
    def may_step(self) -> bool:
        return not self.breaks

    def across(self, count: int) -> csr_array:
        return _across(self.anywhere, count)

    def carried(self, coefficients: Array, finer: "Splines") -> Array:
        coarse, fine = (np.hstack([each.steps, each.lines]) for each in (self, finer))
        return fine @ np.linalg.lstsq(coarse, coefficients)[0]


@lru_cache(64)
def _across(basis: Splines, count: int) -> csr_array:
    middles = (np.arange(count) + 0.5) / count - 0.5
    return basis.at(basis.spacing.inverse(middles) if basis.spacing else middles)


@lru_cache(256)
def _interned(basis: Splines) -> Splines:
    """Return the first equal basis that was seen, so that all share its cached properties."""
    return basis
