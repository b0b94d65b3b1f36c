"""Seek a length scale and a ridge on a cheap stand-in for the rows.

The ridge is noise variance over prior variance, so it carries over from a sample to the whole.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from kernwise._fitting import likelihood
from kernwise._fitting.binning import Bins, binned, hides_structure, is_even, stretch
from kernwise._fitting.recipe import Recipe
from kernwise._fitting.search import Bounds, search
from kernwise._io.rows import Block
from kernwise._kernels.questions import Kernel
from kernwise._kernels.stationary import Stationary
from kernwise._solvers.choice import SMALL, is_markov
from kernwise._solvers.contract import Solver
from kernwise._solvers.dense import DenseSolver
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._solvers.features import FeatureSolver
from kernwise._solvers.grid import GridBasis, cells_needed
from kernwise._solvers.state_space import StateSpaceSolver
from kernwise._types import Array

# The longest length scale for one input, in ranges. Longer ones fit no better, and their bias term
# overlooks fine structure.
LONGEST = 0.35
_UNBINNED = 600  # rows
_CELLS = 400  # of a grid that is solved at many length scales


@dataclass(frozen=True, eq=False)
class Choice:
    """Settings found by tuning."""

    kernel: Kernel
    ridge: float
    dependence: Dependence = INDEPENDENT
    score: float = 0.0
    shortest: bool = False  # a length scale stopped at its lower bound


Screen = Callable[[Dependence], Choice]


def shortest_scale(x: Array) -> float:
    """About the gap between neighbouring values, below which a fit only interpolates."""
    gaps = np.diff(np.sort(x))
    gaps = np.sort(
        gaps[gaps > 1e-7 * (np.ptp(x[len(x) // 4 : -len(x) // 4 or None]) or 1e-7) + 1e-14]
    )
    # Weighted toward wide gaps, so that near-ties count as ties, but blind to a few stray values.
    usual = gaps[: max(int(0.95 * len(gaps)), 1)]
    return min(float(usual @ usual / usual.sum()), 1.0) if len(gaps) else 1.0


def common_scale(
    solver: Solver,
    recipe: Recipe,
    dependence: Dependence,
    scales: Bounds,
    ridges: Bounds,
    bins: Bins | None = None,
) -> Choice:
    """Search the ridge and one factor on the recipe's length scales."""
    criterion = likelihood.Restricted.of(solver.rows, recipe, bins.freedom if bins else 0)

    system = cache(lambda scale: solver.system(recipe.kernel.rescaled(math.exp(scale)), dependence))
    leaning = likelihood.LENGTH_PRIOR * recipe.on_a_line

    def together(log_scales: list[float], log_ridges: Array) -> Array:
        ridges = np.exp(log_ridges)
        parts = [(ridges, *system(scale).likelihood(ridges)) for scale in log_scales]
        ridges, logdet, gram = map(np.concatenate, zip(*parts, strict=True))
        if bins:
            logdet, gram = bins.restore(ridges, logdet, gram)
        scores = criterion(ridges, logdet, gram).reshape(len(parts), -1)
        return scores + leaning * np.array(log_scales)[:, None]

    def in_turn(log_scales: list[float], log_ridges: Array) -> Array:
        return np.vstack([together([scale], log_ridges) for scale in log_scales])

    table = together if len(solver.rows.sample.terms) <= 30 else in_turn  # which bounds the memory
    ridges = likelihood.bounds_under(dependence, solver.rows.sample, ridges)
    scale, ridge, score = search(table, scales, ridges)
    kernel = recipe.kernel.rescaled(math.exp(scale)) if scale else recipe.kernel
    return Choice(kernel, math.exp(ridge), dependence, score, scale == scales[0] < scales[1])


def subsample(block: Block, count: int, serial: bool = False) -> Block:
    """Rows that keep the dependence in view: a run of a series, or whole clusters."""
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


def _exact(block: Block, recipe: Recipe, compiling: bool) -> Solver:
    filtered = compiling and is_markov(recipe.kernel) and not block.clusters
    return StateSpaceSolver(block) if filtered else DenseSolver(block)


def _scales(block: Block, recipe: Recipe) -> Bounds:
    if not recipe.free_scale:
        return 0.0, 0.0
    return math.log(min(shortest_scale(block.x[:, 0]), LONGEST)), math.log(LONGEST)


def _on_bins(sample: Block, recipe: Recipe, ridges: Bounds) -> Choice:
    count, most = 200, len(sample) if is_markov(recipe.kernel) else 1000
    hidden = False
    while True:
        bins = binned(sample, count)
        solver = _exact(bins.means, recipe, True)
        choice = common_scale(
            solver, recipe, INDEPENDENT, _scales(bins.means, recipe), ridges, bins
        )
        # The slope of the log determinant in log a is the number of rows less the fit's dimension.
        logdet = solver.system(choice.kernel, INDEPENDENT).likelihood(
            choice.ridge * np.exp([0, 0.01])
        )[0]
        smooth = len(bins.means) - (logdet[1] - logdet[0]) / 0.01 < count / 4
        # What one size of bin hides, the next still blurs.
        blurred, hidden = hidden, hides_structure(sample, bins)
        if count >= most or (smooth and not hidden and not blurred):
            return choice
        count *= 5
        if count >= len(sample) / 2 and is_markov(recipe.kernel):
            return common_scale(
                StateSpaceSolver(sample), recipe, INDEPENDENT, _scales(sample, recipe), ridges
            )


def _dependent_stand_in(
    sample: Block, recipe: Recipe, scales: Bounds, ridges: Bounds
) -> tuple[Solver, Bounds]:
    """A grid or, for a curve too fine for one, a stretch of the rows. Also the scales it sees."""

    def cells_for(choice: Choice) -> int:
        assert isinstance(choice.kernel, Stationary)
        return cells_needed(sample, choice.kernel, choice.ridge)

    cells = cells_for(_on_bins(replace(sample, cluster=None, clusters=0), recipe, ridges))
    if cells > _CELLS:
        x = sample.x[:, 0]
        rows = stretch(x, float(np.quantile(x, 0.5, method="lower")), 200 / len(x))
        near = DenseSolver(sample.take(rows[:_UNBINNED]))
        # Dependence also passes for fine detail, so ask again with it allowed.
        kinds = [Dependence(phi, 1 / len(sample)) for phi in (0.3, 0.7, 0.95)]
        kinds = [Dependence(ratio=r) for r in (0.3, 10.0, 300.0)] if sample.clusters else kinds
        choices = [common_scale(near, recipe, kind, scales, ridges) for kind in kinds]
        if cells_for(max(choices, key=lambda choice: choice.score)) > 2 * _CELLS:
            return near, scales
    cells = min(max(cells, 40), _CELLS)
    shortest = max(scales[0], math.log(2 / cells)) if recipe.free_scale else scales[0]
    return FeatureSolver("grid", sample, GridBasis(cells)), (shortest, scales[1])


def line_screen(sample: Block, recipe: Recipe, ridges: Bounds) -> Screen:
    """The search for one input, as a function of the noise's dependence."""
    serial, compiling = recipe.noise == "ar1", len(sample) > SMALL or recipe.solver == "state-space"
    if not serial and not sample.clusters and len(sample) > _UNBINNED:
        return lambda _: _on_bins(sample, recipe, ridges)
    solver, scales = _exact(sample, recipe, compiling), _scales(sample, recipe)
    if isinstance(solver, DenseSolver) and len(sample) > SMALL and (serial or sample.clusters):
        if is_even(sample.x[:, 0]):
            solver, scales = _dependent_stand_in(sample, recipe, scales, ridges)
        else:
            solver = DenseSolver(subsample(sample, _UNBINNED, serial))
    return lambda dependence: common_scale(solver, recipe, dependence, scales, ridges)
