"""One length scale for each of several inputs, by gradient ascent on the restricted likelihood.

Many rows are cut into blocks whose likelihoods are added. Scattered blocks show how f varies over
the whole range, and compact ones how it varies between close neighbours.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, orth

from kernwise._fitting.recipe import Recipe
from kernwise._fitting.screening import Choice, Screen, common_scale, shortest_scale, subsample
from kernwise._fitting.search import Bounds
from kernwise._io.rows import Block
from kernwise._kernels.stationary import MARKOV, Stationary
from kernwise._solvers.dense import DenseSolver
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._types import Array

_WHOLE, _BLOCK, _SCATTERED, _COMPACT = 700, 400, 3, 3
_LONGEST = 30.0  # ranges: an input with this length scale hardly matters
# A normal prior on each log length scale, about _USUAL sqrt(inputs) ranges. Without it, a faint
# effect is declared absent, and the intervals leave no room for it.
_USUAL, _DOUBT = 0.3, 1.0


def _blocks(sample: Block, scales: Array) -> list[Block]:
    if len(sample) <= _WHOLE:
        return [sample]
    if sample.clusters:
        return [subsample(sample, _WHOLE)]
    order = sample.shuffled
    if len(sample) <= _BLOCK * _SCATTERED:
        return [sample.take(part) for part in np.array_split(order, 2)]
    parts = np.array_split(order[: _BLOCK * _SCATTERED], _SCATTERED)
    x = sample.x[order] / scales
    for centre in x[-_COMPACT:]:
        parts.append(order[np.argsort(((x - centre) ** 2).sum(axis=1), kind="stable")[:_BLOCK]])
    return [sample.take(part) for part in parts]


def _matrices(x: Array, kernel: Stationary) -> tuple[Array, Array]:
    """K, and what multiplies an input's squared scaled gap to give dK / dlog l."""
    if kernel.eager and kernel.nu - 1 in (*MARKOV, math.inf):
        rougher, ratio = kernel.rougher()
        return kernel.matrix(x, x), rougher.matrix(x, x) / ratio
    x = x / kernel.length_scale
    norms = (x * x).sum(axis=1)
    square = np.maximum(norms + norms[:, None] - 2 * x @ x.T, 0)
    np.fill_diagonal(square, 0)
    return kernel.radial(square), np.where(square > 1e-24, -kernel.radial(square, 1), 0)


def _pieces(block: Block, kernel: Stationary, ridge: float, dependence: Dependence) -> Array:
    """Rows: the log determinants, y'Py and the freedom. Columns: value, then the gradient."""
    x = block.x - block.x.mean(axis=0)
    (matrix, slope), x = _matrices(x, kernel), x / kernel.length_scale
    np.fill_diagonal(slope, 0)
    matrix[np.diag_indices(len(block))] += ridge / block.precision
    if dependence.ratio and block.cluster is not None:
        shared = dependence.ratio * (block.cluster == block.cluster[:, None])
        matrix += ridge * shared
    lower, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError
    logdet = 2 * np.log(lower.diagonal()).sum()
    half = lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
    projector = half + half.T
    np.fill_diagonal(projector, half.diagonal())
    basis = orth(block.terms.T, 1e-9) if len(block.terms) else block.terms.T
    pushed = projector @ basis
    projector -= pushed @ np.linalg.solve(basis.T @ pushed, pushed.T)
    logdet += np.linalg.slogdet(basis.T @ pushed)[1]
    solved = projector @ block.y
    out = np.zeros((3, x.shape[1] + 2))
    out[:, 0] = logdet, solved @ block.y, len(block) - basis.shape[1]
    out[:2, -1] = ridge * np.array([projector.diagonal(), -(solved**2)]) @ (1 / block.precision)
    if dependence.ratio:
        out[:2, -1] += ridge * np.array([np.vdot(projector, shared), -solved @ shared @ solved])
    # Each gradient sums weight x slope x gap^2 over pairs, with weights P, then -Py y'P.
    sides, solved = np.column_stack([np.ones(len(x)), x]), solved[:, None]
    projector *= slope
    for row, sums in enumerate((projector @ sides, -solved * (slope @ (solved * sides)))):
        out[row, 1:-1] = 2 * (sums[:, 0] @ x**2 - (x * sums[:, 1:]).sum(axis=0))
    return out


def _cost(
    point: Array, blocks: list[Block], recipe: Recipe, dependence: Dependence, units: Stationary
) -> tuple[float, Array]:
    """Minus the log posterior, at log factors on the length scales and a log ridge."""
    ridge, kernel = math.exp(point[-1]), replace(units, length_scale=np.exp(point[:-1]))
    try:
        total, square, (freedom, *_) = np.sum(
            [_pieces(b, kernel, ridge, dependence) for b in blocks], axis=0
        )
    except np.linalg.LinAlgError:
        return 1e12, np.zeros_like(point)
    square[0] = max(square[0], 1e-200)
    if recipe.noise_sd is None:
        total += freedom * np.append(math.log(square[0]), square[1:] / square[0])
    else:
        amplitude = recipe.noise_sd**2 / ridge
        total += square / amplitude
        total[0] += freedom * math.log(amplitude)
        total[-1] += square[0] / amplitude - freedom
    apart = (point[:-1] - math.log(_USUAL * math.sqrt(len(point) - 1))) / _DOUBT
    return total[0] / 2 + apart @ apart / 2, total[1:] / 2 + np.append(apart / _DOUBT, 0)


def surface_screen(sample: Block, recipe: Recipe, ridges: Bounds, start: Choice | None) -> Screen:
    """The search for several inputs, as a function of the noise's dependence."""
    from scipy.optimize import minimize

    assert isinstance(recipe.kernel, Stationary)
    if not recipe.free_scale:
        solver = DenseSolver(subsample(sample, _WHOLE))
        return lambda dependence: common_scale(solver, recipe, dependence, (0.0, 0.0), ridges)
    units = recipe.kernel
    floors = np.array([shortest_scale(column[:5000]) for column in sample.x.T])
    bounds = [(math.log(max(floor, 1e-6)), math.log(_LONGEST)) for floor in floors]
    if start is None:
        few = subsample(sample, 250)
        spread = np.subtract(*np.quantile(sample.x, [0.95, 0.05], axis=0))
        guess = replace(recipe, kernel=replace(units, length_scale=np.where(spread > 0, spread, 1)))
        widths = np.log(np.array([0.05, 2.0]) * len(floors) ** 0.5)
        start = common_scale(DenseSolver(few), guess, INDEPENDENT, tuple(widths), ridges)
    assert isinstance(start.kernel, Stationary)
    blocks = _blocks(sample, start.kernel.length_scale)
    # A flat start has no gradient, so begin where the kernel still explains something.
    point = np.log(np.append(start.kernel.length_scale, min(start.ridge, 3.0)))
    size = sum(map(len, blocks)) ** 0.5
    searched = replace(units, eager=len(blocks) > 1)

    def screen(dependence: Dependence) -> Choice:
        nonlocal point

        def cost(at: Array) -> tuple[float, Array]:
            value, gradient = _cost(at, blocks, recipe, dependence, searched)
            return value / size, gradient / size

        options = {"gtol": 0.05 / size, "ftol": 0, "maxfun": 80 if len(blocks) == 1 else 25}
        limits = np.array([*bounds, ridges])
        found = minimize(
            cost, point.clip(*limits.T), jac=True, method="L-BFGS-B", bounds=limits, options=options
        )
        point = found.x
        kernel = replace(units, length_scale=np.exp(point[:-1]))
        stuck = (point[:-1] <= limits[:-1, 0]) & (floors < 0.1)
        return Choice(kernel, math.exp(point[-1]), dependence, -found.fun * size, bool(stuck.any()))

    return screen
