"""Cubic B-splines along one input. A kernel is a prior on their coefficients, at their nodes.

Cells are equal over the data, or equal once respaced. Beyond the data they widen, so that an
extrapolation has the kernel's own uncertainty. A break is a knot at which the curve may jump.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kernwise._design.periods import Period
from kernwise._kernels.respacing import Respacing
from kernwise._types import Array

DEGREE = 3
_REACH = 4.0  # ranges beyond the data, past which the curve is level


def _design(x: Array, knots: Array, order: int) -> csr_array:
    """A derivative is a spline of one degree less, in the differences of the coefficients."""
    from scipy.interpolate import BSpline

    inner = knots[order : len(knots) - order]
    # x is within the knots, and SciPy's check of that takes longer than the splines do.
    design = csr_array(BSpline.design_matrix(x, inner, DEGREE - order, extrapolate=True))
    for degree in range(DEGREE - order + 1, DEGREE + 1):
        own = knots[DEGREE - degree : len(knots) - DEGREE + degree]
        spans = own[degree + 1 : -1] - own[1 : -degree - 1]
        rates = np.divide(degree, spans, out=np.zeros(len(spans)), where=spans > 0)
        places = np.arange(len(spans))
        entries = np.append(-rates, rates), (np.tile(places, 2), np.append(places, places + 1))
        design = design @ csr_array(entries)
    return design


@dataclass(frozen=True)
class Splines:
    """Over the scaled input, or over its phase. Either runs from -1/2 to 1/2."""

    column: int
    cells: int
    spacing: Respacing | None = None
    period: Period | None = None
    breaks: tuple[float, ...] = ()
    joined: bool = False  # whether the two ends of a period meet smoothly

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def refined(self) -> "Splines":
        return replace(self, cells=2 * self.cells)

    @cached_property
    def knots(self) -> Array:
        if self.joined:
            return np.arange(-DEGREE, self.cells + DEGREE + 1) / self.cells - 0.5
        edges = np.linspace(-0.5, 0.5, self.cells + 1)
        if self.spacing:
            edges[1:-1] = self.spacing.inverse(edges[1:-1])
        if self.period is None:
            below, above = (
                first * 2 ** np.arange(np.log2(_REACH / first) + 0.01)
                for first in np.diff(edges)[[0, -1]].clip(1e-4)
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
        """Greville's: coefficients that are a line in these give that line."""
        return np.convolve(self.knots[1:-1], np.ones(DEGREE) / DEGREE, "valid")[: self.size]

    @cached_property
    def stretches(self) -> Array:
        """For each coefficient, the number of breaks below it."""
        return np.searchsorted(self.breaks, self.knots[: self.size], "right")

    @cached_property
    def inside(self) -> Array:
        """Which coefficients the rows can reach."""
        return (self.knots[: self.size] < 0.5) & (self.knots[DEGREE + 1 :][: self.size] > -0.5)

    @property
    def constant(self) -> Array:
        return np.ones(self.size)

    def lines(self) -> Array:
        """The coefficients of a straight line within each stretch: (size, stretches)."""
        if self.joined:
            return np.empty((self.size, 0))
        return self.steps() * self.nodes[:, None]

    def steps(self) -> Array:
        """The same for a constant."""
        return 1.0 * (self.stretches[:, None] == np.arange(len(self.breaks) + 1))

    def along(self, x: Array) -> Array:
        """The place of a scaled input among the knots."""
        return self.period.phase(x)[0] if self.period else x

    def at(self, places: Array, order: int = 0) -> csr_array:
        within = places.clip(self.knots[DEGREE], self.knots[-DEGREE - 1])
        design = _design(within, self.knots, order)
        if order:
            design.data *= np.repeat(within == places, np.diff(design.indptr))
        if not self.joined:
            return design
        wrapped = design.data, design.indices % self.size, design.indptr
        return csr_array(wrapped, (len(places), self.size))

    def factor(self, column: int, x: Array, order: int) -> csr_array:
        if self.period is None:
            return self.at(x, order)
        phase, rate = self.period.phase(x)
        design = self.at(phase, order)
        design.data *= np.repeat(np.broadcast_to(rate**order, len(x)), np.diff(design.indptr))
        return design

    def finish(self, product: Array) -> Array:
        return product
