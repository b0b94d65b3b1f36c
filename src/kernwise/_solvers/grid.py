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
from kernwise._kernels.questions import Evaluation, Kernel, Question
from kernwise._kernels.respacing import Respacing
from kernwise._kernels.stationary import Stationary
from kernwise._saving import saved
from kernwise._solvers.features import FeatureFactor
from kernwise._terms import cell_sums
from kernwise._types import Array, Points

# Row j: the cubic in t that is one at node j - 1 and zero at the other three, lowest power first.
_LAGRANGE = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0], increasing=True)).T
MISSED = 0.002  # the share of a value's variance that may be missed; a slope loses a few percent
SHIFT = 0.05  # the gap allowed between the cubics and the kernel's own curve, in standard errors


@saved("grid")
@dataclass(frozen=True)
class GridBasis:
    """Cells over the scaled input, which runs from -1/2 to 1/2: equal, or equal once respaced."""

    cells: int
    spacing: Respacing | None = None

    name = "grid"

    @property
    def size(self) -> int:
        return self.cells + 3

    def places(self, x: Points) -> Array:
        """The input on the scale on which the cells are equal."""
        return self.spacing(x[:, 0]) if self.spacing else x[:, 0]

    def points(self, cells: Array) -> Array:
        """Return x at positions that are counted in cells from the low end: (positions, 1)."""
        places = cells[:, None] / self.cells - 0.5
        return self.spacing.inverse(places) if self.spacing else places

    @cached_property
    def nodes(self) -> Array:
        return self.points(np.arange(self.size) - 1.0)

    @cached_property
    def middles(self) -> Question:
        """The question for f at the middle of each cell, where the grid errs most."""
        return Question.at(self.points(np.arange(self.cells) + 0.5), np.empty((self.cells, 0)))

    @cached_property
    def _stencils(self) -> Array:
        """The four nodes of each cell."""
        return np.arange(self.cells)[:, None] + np.arange(4)

    def _at_nodes(self, sums: Array) -> Array:
        """Turn four power sums per cell into the sums against each node's basis function."""
        return np.bincount(self._stencils.ravel(), (sums @ _LAGRANGE.T).ravel())

    def design(self, x: Points) -> Array:
        cell, within = cell_sums.locate(self.places(x), self.cells)
        design = np.zeros((len(x), self.size))
        values = np.vander(within, 4, increasing=True) @ _LAGRANGE.T
        np.put_along_axis(design, self._stencils[cell], values, axis=1)
        return design

    def project(self, x: Points, values: Array) -> Array:
        return self._at_nodes(cell_sums.power_sums(self.places(x), self.cells, values, 4))

    def evaluate(self, coefficients: Array, x: Points) -> Array:
        return cell_sums.piecewise_cubic(self.places(x), coefficients[self._stencils] @ _LAGRANGE)

    def gram(self, block: Block) -> Sums:
        return (cell_sums.gram(self.places(block.x), self.cells, block, _LAGRANGE),)

    def features(self, kernel: Kernel) -> tuple[Landmarks, Array]:
        return pivoted(kernel, self.nodes, 2e-15, self.size)

    def condensed(self, question: Question) -> Question:
        finer = replace(self, cells=2 * self.cells)

        def on_nodes(part: Evaluation) -> Evaluation:
            if part.pointwise or len(part.points) <= finer.size:
                return part
            if np.abs(self.places(part.points)).max() > 0.5 + 0.5 / finer.cells:
                return part
            weights = [finer.project(part.points, row) for row in part.weights]
            return Evaluation(finer.nodes, part.order, np.array(weights))

        return replace(question, evaluations=tuple(map(on_nodes, question.evaluations)))


def cells_needed(rows: Rows, kernel: Stationary, ridge: float) -> int:
    """Return enough cells to resolve the frequency at which the fit stops following the data."""
    sample, scale, nu = rows.sample, float(kernel.length_scale[0]), min(kernel.nu, 50.0)
    few = sample.take(slice(None, None, len(sample) // 4000 + 1))
    weights = np.bincount(((few.x[:, 0] + 0.5) * 15.999).astype(np.intp).clip(0, 15), few.weight)
    density = 16 * rows.n * weights.max() / len(few)
    power = scale * math.sqrt(2 * math.pi / nu) * math.exp(math.lgamma(nu + 0.5) - math.lgamma(nu))
    growth = (1 + power * density / ridge) ** (1 / (nu + 0.5))
    frequency = math.sqrt(2 * nu * (growth - 1) + 1) / scale
    phase = min(0.7, 2.5 * MISSED ** min(0.5 / nu, 5))  # radians in a cell at that frequency
    return max(12, math.ceil(min(frequency / phase, 1e9)))


def errors(basis: GridBasis, factor: FeatureFactor) -> Array:
    """Return the grid's approximation errors at the middle of each cell: (3, cells).

    The rows are the variance that the nodes carry, the variance that they miss, and the gap from
    the kernel's own curve to the cubics.
    """
    question = basis.middles
    features, (blend, amplitude) = factor.system.features(question), factor.whole_fit()
    carried = factor.ridge * features**2 @ factor.gain
    missed = factor.system.missed(question, False) - 1e-14  # less its rounding
    solution = factor.solutions @ blend
    gap = factor.curve(solution)(question.evaluations[0].points) - features @ solution
    return np.array([amplitude * carried, amplitude * missed, gap])


def is_fine_enough(errors: Array, slack: float = 1.0) -> bool:
    """Return whether ``errors`` are within tolerance.

    ``slack`` multiplies the squared tolerance.
    """
    carried, missed, gap = errors
    allowed = slack * carried
    return bool((missed <= MISSED * allowed).all() and (gap**2 <= SHIFT**2 * allowed).all())
