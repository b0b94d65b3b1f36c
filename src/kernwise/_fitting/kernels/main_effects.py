"""Main effects: an additive curve along each input, added to a surface's prior.

One length scale for an input cannot say "nearly a straight line, but perhaps with a faint bend".
Each curve is a short sine series. Its length scale and amplitude are weighed with the surface's
setting fixed, and each wave gets its mean prior variance under those weights.
"""

from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
from scipy.linalg import orth

from kernwise._design.design import Design
from kernwise._fitting.likelihood import Restricted, log_amplitudes
from kernwise._kernels.shapes import FREQUENCIES, Waves, WithShapes, sines
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._solvers.features import FeatureSolver, FeatureSystem
from kernwise._solvers.nystrom import NystromBasis
from kernwise._solvers.waved import WavedBasis
from kernwise._terms.curve import NUDGE, usual_gap
from kernwise._terms.table import log_amplitude_prior
from kernwise._types import Array

_LENGTHS = np.array([0.1, 0.2, 0.4, 0.8])  # with prior weights sqrt(length), as for a curve
_INPUTS, _ROWS = 12, 50_000  # beyond either, no main effects are added


@cache
def _spectra() -> Array:
    """The variance of each wave under a Matérn 5/2 prior of unit amplitude: (lengths, waves)."""
    x = np.linspace(-0.5, 0.5, 101)
    line = orth(np.vander(x, 2))
    bends = np.mean((sines(x) - line @ (line.T @ sines(x))) ** 2, axis=0)
    spectra = (5 / _LENGTHS[:, None] ** 2 + FREQUENCIES**2) ** -3
    return spectra / (spectra @ bends)[:, None]


def _on_rows(best: Smoother, x: Array) -> tuple[Array, Array]:
    """Return the Gram matrix of one input's waves, and their products with y, given the surface."""
    rows, solver = best.rows.sample, best.solver
    rhs = np.column_stack([solver.project(replace(rows, y=wave)) for wave in sines(x).T])
    # On the dense solver, a solution times the ridge is the whitened residual.
    return best.ridge * rhs.T @ best.solve(rhs).smooth, best.ridge * rhs.T @ best.solved.smooth[
        :, 0
    ]


def _from_sums(best: Smoother, solver: FeatureSolver, k: int) -> tuple[Array, Array]:
    """Return what ``_on_rows`` does for input k, from a solver whose basis includes the waves."""
    gram, rank = solver.whitened[0], cast(int, best.solver.rank)
    own = np.append(rank + k * len(FREQUENCIES) + np.arange(len(FREQUENCIES)), -1)
    rhs = np.vstack([gram[:rank, own], gram[solver.rank : -1, own]])
    solved, turn = best.solve(rhs), cast(FeatureSystem, best.system).spectrum.from_basis
    left = gram[np.ix_(own, own)] - rhs.T @ np.vstack([turn @ solved.smooth, solved.slopes])
    return left[:-1, :-1], left[:-1, -1]


def _heights(
    smoother: Smoother, criterion: Restricted, x: Array, sums: tuple[Array, Array]
) -> Array:
    """The prior standard deviation of each wave along one input, in units of the noise."""
    rows, (gram, cross) = smoother.rows.sample, sums
    shown = FREQUENCIES * usual_gap(x) * NUDGE < np.pi  # faster waves are aliases of these
    amplitudes = log_amplitudes(rows)
    amplitudes = amplitudes[amplitudes < 0]  # the surface itself fits a larger bend
    variances, scores = np.exp(2 * amplitudes), []
    for root in np.sqrt(_spectra() * shown):
        values, vectors = np.linalg.eigh(gram * root * root[:, None])
        growth = 1 + variances[:, None] * values.clip(0)
        explained = variances * (((root * cross) @ vectors) ** 2 / growth).sum(axis=1)
        squares = smoother.penalised_squares - explained
        scores.append(criterion.score(np.log(growth).sum(axis=1), squares))
    total = np.array(scores) + log_amplitude_prior(amplitudes) + np.log(_LENGTHS)[:, None] / 2
    weights = np.exp(total - total.max())
    return np.sqrt((weights / weights.sum()) @ variances @ _spectra() * shown)


def with_main_effects(mixture: Mixture, best: Smoother, design: Design) -> Mixture:
    """Add main effects to every kernel of the mixture. ``best`` is the most probable surface."""
    x, criterion = best.rows.sample.x, Restricted.of(best.rows, design)
    inputs = tuple(k for k, column in enumerate(x.T) if len(np.unique(column)) > 2)
    if not 0 < len(inputs) <= _INPUTS or best.rows.n > _ROWS:
        return mixture
    solver = mixture.solver
    if isinstance(solver, FeatureSolver):
        basis = WavedBasis(cast(NystromBasis, solver.basis), inputs)
        solver = FeatureSolver(solver.rows, basis, solver.dependence)
        sums = [_from_sums(best, solver, k) for k in range(len(inputs))]
    else:
        sums = [_on_rows(best, x[:, k]) for k in inputs]
    heights = [_heights(best, criterion, x[:, k], s) for k, s in zip(inputs, sums, strict=True)]
    waves = Waves(inputs, np.array(heights))
    # The kernel has unit variance on the scale on which the noise's variance is the ridge.
    settings = [(WithShapes(kernel, waves, ridge), ridge) for kernel, ridge in mixture.settings]
    if solver.rank:  # a kernel's amplitudes share its costly decomposition, at their mean log ridge
        for kernel in {kernel for kernel, _ in mixture.settings}:
            own = [k for k, setting in enumerate(mixture.settings) if setting[0] is kernel]
            logs = np.log([settings[k][1] for k in own])
            usual = np.exp(np.average(logs, weights=mixture.shares[own]))
            shaped = WithShapes(kernel, waves, float(usual))
            settings = [(shaped if k in own else s[0], s[1]) for k, s in enumerate(settings)]
    return Mixture.of(solver, settings, mixture.shares)
