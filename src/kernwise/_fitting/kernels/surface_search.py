"""One length scale for each of several inputs, by gradient ascent on the restricted likelihood.

Many rows are cut into blocks whose likelihoods are added. Scattered blocks show how f varies over
the whole range, and compact ones how it varies between close neighbours.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.linalg import lapack, orth

from kernwise._design.design import Design
from kernwise._fitting.kernels.screening import Screen, common_scale, held_screen, subsample
from kernwise._fitting.likelihood import Restricted
from kernwise._fitting.search import Bounds, found_by
from kernwise._fitting.tuned import Choice
from kernwise._io.rows import Block
from kernwise._kernels.stationary import MARKOV, Stationary
from kernwise._solvers.dense import DenseSolver
from kernwise._solvers.dependence import Dependence
from kernwise._terms.curve import usual_gap
from kernwise._terms.surface import Surface, log_length_prior
from kernwise._terms.table import log_amplitude_prior
from kernwise._types import Array

WHOLE = 500  # rows up to which the likelihood is exact
_BLOCK, _SCATTERED, _COMPACT = 250, 4, 3
# The longest length scale in ranges, at which an input hardly matters: with noise, and without.
_LONGEST = 30.0, 1000.0
_SCANNED, _SCAN_STEP = 8, 0.9  # inputs up to which each is scanned, and the step in its log scale
_PROMISING = 15.0  # how far below the best a scanned local maximum may score and still be climbed


def _blocks(sample: Block, scales: Array) -> list[Block]:
    if len(sample) <= WHOLE:
        return [sample]
    if sample.clusters:
        return [subsample(sample, WHOLE)]
    order = sample.shuffled
    if len(sample) <= _BLOCK * _SCATTERED:
        return [sample.take(part) for part in np.array_split(order, -(-len(order) // 350))]
    parts = np.array_split(order[: _BLOCK * _SCATTERED], _SCATTERED)
    x = sample.x[order] / scales
    for centre in x[-_COMPACT:]:
        parts.append(order[np.argsort(((x - centre) ** 2).sum(axis=1), kind="stable")[:_BLOCK]])
    return [sample.take(part) for part in parts]


def _matrices(x: Array, kernel: Stationary) -> tuple[Array, Array]:
    """Return K, and the matrix that gives dK / dlog l when multiplied by squared scaled gaps."""
    if kernel.eager and kernel.nu - 1 in (*MARKOV, math.inf):
        rougher, ratio = kernel.rougher()
        return kernel.matrix(x, x), rougher.matrix(x, x) / ratio
    x = x / kernel.length_scale
    norms = (x * x).sum(axis=1)
    square = np.maximum(norms + norms[:, None] - 2 * x @ x.T, 0)
    np.fill_diagonal(square, 0)
    return kernel.radial(square), np.where(square > 1e-24, -kernel.radial(square, 1), 0)


def likelihood_pieces(
    block: Block, kernel: Stationary, ridge: float, dependence: Dependence
) -> Array:
    """Return the restricted likelihood's pieces with their gradients: (3, inputs + 2).

    The rows are the log determinants, y'Py and its degrees of freedom. The columns are the value,
    then its derivatives in each log length scale and in the log ridge.
    """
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
    product = projector @ basis
    projector -= product @ np.linalg.solve(basis.T @ product, product.T)
    logdet += np.linalg.slogdet(basis.T @ product)[1]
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


@dataclass(frozen=True, eq=False)
class Objective:
    """The log posterior of a point that holds the log length scales and then the log ridge."""

    blocks: list[Block]
    term: Surface
    design: Design
    dependence: Dependence
    limits: Array  # (inputs + 1, 2): the bounds of each coordinate

    def kernel(self, point: Array) -> Stationary:
        return replace(self.term.kernel, length_scale=np.exp(point[:-1]))

    def _log_prior(self, point: Array) -> tuple[float, Array]:
        """Return the log prior and its gradient, which are zero unless settings are averaged."""
        if not self.design.averaged:
            return 0.0, np.zeros(len(point))
        lengths, gradient = log_length_prior(point[:-1], self.term.exact)
        below, at, above = log_amplitude_prior(-(point[-1] + np.array([-1e-4, 0, 1e-4])) / 2)
        return lengths + at, np.append(gradient, (above - below) / 2e-4)

    def cost(self, point: Array) -> tuple[float, Array]:
        """Minus the log posterior, and its gradient."""
        ridge, kernel, noise_sd = math.exp(point[-1]), self.kernel(point), self.design.noise_sd
        kernel = kernel.compiling() if len(self.blocks) > 1 else kernel
        try:
            pieces = [
                likelihood_pieces(block, kernel, ridge, self.dependence) for block in self.blocks
            ]
        except np.linalg.LinAlgError:
            return 1e12, np.zeros_like(point)
        total, square, (dof, *_) = np.sum(pieces, axis=0)
        square[0] = max(square[0], 1e-200)
        if noise_sd is None:
            total += dof * np.append(math.log(square[0]), square[1:] / square[0])
        else:
            amplitude = noise_sd**2 / ridge
            total += square / amplitude
            total[0] += dof * math.log(amplitude)
            total[-1] += square[0] / amplitude - dof
        prior, gradient = self._log_prior(point)
        return total[0] / 2 - prior, total[1:] / 2 - gradient

    def climb(self, start: Array) -> tuple[Array, float]:
        """Return the local maximum that L-BFGS-B reaches from ``start``, and its log posterior."""
        from scipy.optimize import minimize

        size = sum(map(len, self.blocks)) ** 0.5

        def scaled(point: Array) -> tuple[float, Array]:
            value, gradient = self.cost(point)
            return value / size, gradient / size

        steps = 80 if len(self.blocks) == 1 else 25
        how: dict[str, Any] = {"jac": True, "method": "L-BFGS-B", "bounds": self.limits}
        options = {"gtol": 0.05 / size, "ftol": 0, "maxfun": steps}
        found = minimize(scaled, start.clip(*self.limits.T), options=options, **how)
        return found_by(found, "the length scales"), -found.fun * size

    def other_hills(self, top: Array) -> list[Array]:
        """Return starts near other local maxima, by scanning one length scale at a time.

        This finds, for example, a seasonal cycle on top of a trend.
        """
        solver = DenseSolver(subsample(self.blocks[0], _BLOCK), self.dependence)
        criterion = Restricted.of(solver.rows, self.design)
        log_ridges = (top[-1] + np.arange(-6.0, 16.0)).clip(*self.limits[-1])

        def best(point: Array) -> tuple[Array, float]:
            scores = criterion.at(solver.system(self.kernel(point)), np.exp(log_ridges))
            return np.append(point[:-1], log_ridges[scores.argmax()]), float(scores.max())

        starts, own = [], best(top)[1]
        for k, unit in enumerate(np.eye(len(top))[:-1]):
            shortest = max(self.limits[k, 0], math.log(2 / len(solver.rows)))
            places = np.arange(min(top[k] - _SCAN_STEP, -1.0), shortest, -_SCAN_STEP)
            trials = [best(top + (place - top[k]) * unit) for place in places]
            scores = np.array([own, *(score for _, score in trials), -np.inf])
            hills = (scores[1:-1] > np.maximum(scores[:-2], scores[2:])) & (
                scores[1:-1] > own - _PROMISING
            )
            starts += [trials[i][0] for i in np.flatnonzero(hills)]
        return starts


def _point(choice: Choice) -> Array:
    return np.log(np.append(cast(Stationary, choice.kernel).length_scale, choice.ridge))


def objective_near(
    start: Choice, sample: Block, term: Surface, design: Design, ridges: Bounds
) -> tuple[Objective, Array]:
    """Return the objective on blocks that suit ``start``, and ``start`` as a point of it."""
    floors = [max(usual_gap(column[:5000]), 1e-6) for column in sample.x.T]
    longest = math.log(_LONGEST[term.exact])
    limits = np.array([*((math.log(floor), longest) for floor in floors), ridges])
    point = _point(start)
    blocks = _blocks(sample, np.exp(point[:-1]))
    return Objective(blocks, term, design, start.dependence, limits), point


def _first_guess(sample: Block, term: Surface, design: Design, ridges: Bounds) -> Choice:
    spread = np.subtract(*np.quantile(sample.x, [0.95, 0.05], axis=0))
    kernel = replace(term.kernel, length_scale=np.where(spread > 0, spread, 1))
    widths = np.log(np.array([0.05, 2.0]) * len(spread) ** 0.5)
    return common_scale(DenseSolver(subsample(sample, 250)), kernel, design, tuple(widths), ridges)


def surface_screen(
    sample: Block, term: Surface, design: Design, ridges: Bounds, start: Choice | None = None
) -> Screen:
    """The search for several inputs, as a function of the noise's dependence."""
    if not term.free_scale:
        return held_screen(DenseSolver(subsample(sample, WHOLE)), term, design, ridges)
    scan = start is None and sample.x.shape[1] <= _SCANNED
    start = start or _first_guess(sample, term, design, ridges)
    objective, point = objective_near(start, sample, term, design, ridges)
    # A flat start has no gradient, so begin where the kernel still explains something.
    point[-1] = min(point[-1], 1.1)

    def screen(dependence: Dependence) -> Choice:
        nonlocal point, scan
        under = replace(objective, dependence=dependence)
        point, score = under.climb(point)
        if scan:
            rivals = [under.climb(hill) for hill in under.other_hills(point)]
            (point, score), scan = max([(point, score), *rivals], key=lambda top: top[1]), False
        floors = objective.limits[:-1, 0]
        stuck = (point[:-1] <= floors) & (floors < math.log(0.1))
        return Choice(
            under.kernel(point), math.exp(point[-1]), dependence, score, bool(stuck.any())
        )

    return screen
