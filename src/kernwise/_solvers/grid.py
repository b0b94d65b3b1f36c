"""One input and any nu: rows are summed into the cells of a grid in one unsorted pass.

Within a cell, f at a row is the cubic through the four nearest nodes. Questions use the kernel
itself, with the nodes as landmarks, so any derivative and any location can be asked.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kernwise._io.rows import Block, Rows, Sums
from kernwise._kernels.landmarks import Landmarks, pivoted
from kernwise._kernels.questions import Kernel, Question
from kernwise._kernels.stationary import Stationary
from kernwise._solvers.features import FeatureSystem
from kernwise._types import Array, Points

# Row j: the cubic in t that is one at node j - 1 and zero at the other three, lowest power first.
_LAGRANGE = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0], increasing=True)).T
_PRODUCTS = np.array([np.convolve(a, b) for a in _LAGRANGE for b in _LAGRANGE])
_MISSED = 0.002  # of the variance of a value. A slope loses more, and stays within a few percent.
_SHIFT = 0.05  # standard errors between the cubics and the kernel's own curve


@dataclass(frozen=True)
class GridBasis:
    """Equal cells over the scaled input, which runs from -1/2 to 1/2."""

    cells: int

    @property
    def size(self) -> int:
        return self.cells + 3

    @cached_property
    def _nodes(self) -> Array:
        """The four of each cell."""
        return np.arange(self.cells)[:, None] + np.arange(4)

    def _at_nodes(self, sums: Array) -> Array:
        """From four power sums in each cell, the sums against each node's cubic."""
        return np.bincount(self._nodes.ravel(), (sums @ _LAGRANGE.T).ravel())

    def design(self, x: Points) -> Array:
        position = (x[:, 0] + 0.5) * self.cells
        cell = position.astype(np.intp).clip(0, self.cells - 1)
        design = np.zeros((len(x), self.size))
        values = np.vander(position - cell, 4, increasing=True) @ _LAGRANGE.T
        np.put_along_axis(design, cell[:, None] + np.arange(4), values, axis=1)
        return design

    def project(self, x: Points, values: Array) -> Array:
        from kernwise._native.cells import power_sums

        where = x[:, 0], -0.5, float(self.cells), self.cells
        return self._at_nodes(power_sums(*where, values, (0,) * 4))

    def evaluate(self, coefficients: Array, x: Points) -> Array:
        from kernwise._native.cells import piecewise_cubic

        local = coefficients[self._nodes] @ _LAGRANGE
        return piecewise_cubic(x[:, 0], -0.5, float(self.cells), local)

    def gram(self, block: Block) -> Sums:
        from kernwise._native.cells import column_sums

        where = block.x[:, 0], -0.5, float(self.cells), self.cells
        sums = column_sums(*where, block.weight, block.terms, block.y)
        size, columns = self.size, [*block.terms, block.y]
        width, local = size + len(columns), sums[:, 0, :7] @ _PRODUCTS.T
        places = self._nodes[:, :, None] * width + self._nodes[:, None]
        gram = np.bincount(places.ravel(), local.ravel(), width**2).reshape(width, width)
        for k, column in enumerate(columns, size):
            weighted = block.weighted(column)
            gram[k, :size] = self._at_nodes(sums[:, 1 + k - size, :4])
            gram[k, size : k + 1] = [other @ weighted for other in columns[: k - size + 1]]
            gram[:k, k] = gram[k, :k]
        return (gram,)

    def features(self, kernel: Kernel) -> tuple[Landmarks, Array]:
        assert isinstance(kernel, Stationary)
        nodes = (np.arange(self.size)[:, None] - 1) / self.cells - 0.5
        return pivoted(replace(kernel, eager=True), nodes, 2e-15, self.size)


def cells_needed(rows: Rows, kernel: Stationary, ridge: float) -> int:
    """Enough to resolve the frequency at which the fit stops following the data."""
    sample, scale, nu = rows.sample, float(kernel.length_scale[0]), min(kernel.nu, 50.0)
    few = sample.take(slice(None, None, len(sample) // 4000 + 1))
    weights = np.bincount(((few.x[:, 0] + 0.5) * 15.999).astype(np.intp).clip(0, 15), few.weight)
    density = 16 * rows.n * weights.max() / len(few)
    power = scale * math.sqrt(2 * math.pi / nu) * math.exp(math.lgamma(nu + 0.5) - math.lgamma(nu))
    growth = (1 + power * density / ridge) ** (1 / (nu + 0.5))
    frequency = math.sqrt(2 * nu * (growth - 1) + 1) / scale
    phase = min(0.7, 2.5 * _MISSED ** min(0.5 / nu, 5))  # radians in a cell at that frequency
    return max(12, math.ceil(min(frequency / phase, 1e9)))


def is_fine_enough(system: FeatureSystem, ridge: float) -> bool:
    """Check the error where it is largest, in the middle of each cell."""
    basis, factor = system.solver.basis, system.factor(ridge)
    assert isinstance(basis, GridBasis)
    middles = (np.arange(basis.cells)[:, None] + 0.5) / basis.cells - 0.5
    question = Question.at(middles, np.empty((basis.cells, 0)))
    features = system.features(question)
    spanned = ridge * features**2 @ factor.gain
    if (system.missed(question, features, False) > _MISSED * spanned + 1e-14).any():
        return False
    blend, amplitude = factor.whole_fit()
    shift = factor.curve(factor.loads @ blend)(middles) - features @ (factor.coefficients @ blend)
    return bool((shift**2 <= _SHIFT**2 * amplitude * spanned).all())
