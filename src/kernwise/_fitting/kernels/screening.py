"""Seek a length scale and a ridge on a cheap stand-in for the rows.

The ridge is noise variance over prior variance, so it carries over from a sample to the whole.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np

from kernwise._design.design import Design
from kernwise._fitting.kernels.binning import Bins, binned, hides_structure, is_even, stretch
from kernwise._fitting.likelihood import Restricted
from kernwise._fitting.search import Bounds, search
from kernwise._fitting.tuned import Choice
from kernwise._io.rows import Block
from kernwise._kernels.questions import Kernel
from kernwise._kernels.stationary import Stationary
from kernwise._solvers.choice import SMALL
from kernwise._solvers.contract import Solver
from kernwise._solvers.dense import DenseSolver
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.features import FeatureSolver
from kernwise._solvers.grid import GridBasis, cells_needed
from kernwise._solvers.state_space import StateSpaceSolver
from kernwise._terms.curve import usual_gap
from kernwise._terms.kernel_term import KernelTerm
from kernwise._types import Array

_LONGEST = 5.0  # in ranges of the data; with one input, longer scales differ only by rounding
_UNBINNED = 600  # rows up to which the search does not bin them
_CELLS = 400  # the most cells in a grid that is solved at many length scales
HELD = (0.0, 0.0)  # the bounds of a scale that is not searched

Screen = Callable[[Dependence], Choice]


def common_scale(
    solver: Solver,
    kernel: Kernel,
    design: Design,
    scales: Bounds,
    ridges: Bounds,
    bins: Bins | None = None,
) -> Choice:
    """Maximise the evidence over the ridge and one common factor on the length scales."""
    criterion = Restricted.of(solver.rows, design)
    criterion = replace(criterion, dof=criterion.dof + bins.dof) if bins else criterion
    system = cache(lambda scale: solver.system(kernel.rescaled(math.exp(scale))))

    def together(log_scales: list[float], log_ridges: Array) -> Array:
        ridges = np.exp(log_ridges)
        parts = [(ridges, *system(scale).likelihood(ridges)) for scale in log_scales]
        ridges, logdet, gram = map(np.concatenate, zip(*parts, strict=True))
        if bins:
            logdet, gram = bins.restore(ridges, logdet, gram)
        return criterion(ridges, logdet, gram).reshape(len(parts), -1)

    def in_turn(log_scales: list[float], log_ridges: Array) -> Array:
        return np.vstack([together([scale], log_ridges) for scale in log_scales])

    table = together if len(solver.rows.sample.terms) <= 30 else in_turn  # to bound the memory
    scale, ridge, score = search(table, scales, ridges)
    chosen = kernel.rescaled(math.exp(scale)) if scale else kernel
    return Choice(chosen, math.exp(ridge), solver.dependence, score, scale == scales[0] < scales[1])


def held_screen(solver: Solver, term: KernelTerm, design: Design, ridges: Bounds) -> Screen:
    """Return a search over the ridge alone, with the length scales fixed."""
    return lambda noise: common_scale(solver.under(noise), term.kernel, design, HELD, ridges)


def subsample(block: Block, count: int, serial: bool = False) -> Block:
    """Return up to ``count`` rows that preserve dependence: runs of a series, or whole clusters."""
    if len(block) <= count:
        return block
    if serial:
        runs = np.linspace(0, len(block) - count // 20, 20).astype(np.intp)
        return block.take(np.unique(runs[:, None] + np.arange(count // 20)))
    order = block.shuffled
    if block.cluster is None:
        return block.take(order[:count])
    _, first, codes = np.unique(block.cluster[order], return_index=True, return_inverse=True)
    chosen = first[codes] <= np.sort(first)[: count // 5][-1]
    part = block.take(order[chosen][:count])
    present, codes = np.unique(np.asarray(part.cluster), return_inverse=True)
    return replace(part, cluster=codes, clusters=len(present))


def _exact(block: Block, term: KernelTerm, compiling: bool) -> Solver:
    filtered = compiling and term.kernel.markov and not block.clusters
    return StateSpaceSolver(block) if filtered else DenseSolver(block)


def _scales(block: Block, term: KernelTerm) -> Bounds:
    if not term.free_scale:
        return HELD
    return math.log(min(usual_gap(block.x[:, 0]), 0.3)), math.log(_LONGEST)


def _on_bins(sample: Block, term: KernelTerm, design: Design, ridges: Bounds) -> Choice:
    count, most, hidden = 200, len(sample) if term.kernel.markov else 1000, False
    while True:
        bins = binned(sample, count)
        solver = _exact(bins.means, term, True)
        choice = common_scale(solver, term.kernel, design, _scales(bins.means, term), ridges, bins)
        # The slope of the log determinant in log a is the number of rows less the fit's dimension.
        logdet = solver.system(choice.kernel).likelihood(choice.ridge * np.exp([0, 0.01]))[0]
        smooth = len(bins.means) - (logdet[1] - logdet[0]) / 0.01 < count / 4
        # What one size of bin hides, the next still blurs.
        blurred, hidden = hidden, hides_structure(sample, bins)
        if count >= most or (smooth and not hidden and not blurred):
            return choice
        count *= 5
        if count >= len(sample) / 2 and term.kernel.markov:
            solver = StateSpaceSolver(sample)
            return common_scale(solver, term.kernel, design, _scales(sample, term), ridges)


def _dependent_stand_in(
    sample: Block, term: KernelTerm, design: Design, ridges: Bounds
) -> tuple[Solver, Bounds]:
    """Return a cheap solver for dependent rows, and the bounds of the log scales that it resolves.

    It is a grid or, for a curve too fine for one, a dense solver on a stretch of the rows.
    """

    def cells_for(choice: Choice) -> int:
        return cells_needed(sample, cast(Stationary, choice.kernel), choice.ridge)

    scales = _scales(sample, term)
    cells = cells_for(_on_bins(replace(sample, cluster=None, clusters=0), term, design, ridges))
    if cells > _CELLS:
        x = sample.x[:, 0]
        rows = stretch(x, float(np.quantile(x, 0.5, method="lower")), 200 / len(x))
        near = DenseSolver(sample.take(rows[:_UNBINNED]))
        # Dependence also passes for fine detail, so ask again with it allowed.
        kinds = [Dependence(phi, by_row=True) for phi in (0.3, 0.7, 0.95)]
        kinds = [Dependence(ratio=r) for r in (0.3, 10.0, 300.0)] if sample.clusters else kinds
        choices = [common_scale(near.under(k), term.kernel, design, scales, ridges) for k in kinds]
        if cells_for(max(choices, key=lambda choice: choice.score)) > 2 * _CELLS:
            return near, scales
    cells = min(max(cells, 40), _CELLS)
    shortest = max(scales[0], math.log(2 / cells)) if term.free_scale else scales[0]
    return FeatureSolver(sample, GridBasis(cells)), (shortest, scales[1])


def line_screen(
    sample: Block, term: KernelTerm, design: Design, ridges: Bounds, start: Choice | None = None
) -> Screen:
    """The search for one input, as a function of the noise's dependence. It needs no start."""
    serial, compiling = design.noise == "ar1", len(sample) > SMALL or design.solver == "state-space"
    if not serial and not sample.clusters and len(sample) > _UNBINNED:
        return lambda _: _on_bins(sample, term, design, ridges)
    solver, scales = _exact(sample, term, compiling), _scales(sample, term)
    if len(sample) > SMALL and (sample.clusters or (serial and not term.kernel.markov)):
        if is_even(sample.x[:, 0]):
            solver, scales = _dependent_stand_in(sample, term, design, ridges)
        else:
            solver = DenseSolver(subsample(sample, _UNBINNED, serial))
    # Sums the clusters once.
    solver = solver.under(Dependence(ratio=1.0)) if sample.clusters else solver
    return lambda noise: common_scale(solver.under(noise), term.kernel, design, scales, ridges)
