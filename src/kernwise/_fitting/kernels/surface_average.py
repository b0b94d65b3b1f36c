"""Averages a surface over its smoothness, length scales and amplitude, near their best values."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from kernwise._design.design import Design
from kernwise._fitting.kernels import one_kernel
from kernwise._fitting.kernels.designed import odds_on_quadratic
from kernwise._fitting.kernels.kernel_table import averaged, weigh
from kernwise._fitting.kernels.main_effects import with_main_effects
from kernwise._fitting.kernels.surface_search import WHOLE, Objective, objective_near
from kernwise._fitting.likelihood import Restricted, ridge_bounds
from kernwise._fitting.tuned import Choice, Round, Tuned
from kernwise._io.rows import Rows
from kernwise._kernels.questions import Kernel
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._terms.surface import Surface, is_designed, log_length_prior, quadratic_kernels
from kernwise._terms.table import SettingTable
from kernwise._types import Array

TABULATED = 2000  # rows up to which the dense solver decomposes several kernels
_PAIRS = 4  # antithetic pairs of draws of the length scales, for each smoothness
_HOPELESS = 8.0  # a smoothness this far below the best log posterior is dropped
_STEP = 0.05  # the step of finite differences
_EACH = 10  # rows for each coefficient of a quadratic, up to which it is among the priors
_NOTICED = 0.05  # the fit's degrees of freedom per row, below which the noise is not corrected


def _laplace_draws(objective: Objective, top: Array) -> list[tuple[Kernel, float]]:
    """Draw kernels from a Laplace approximation, each with its log importance weight."""
    gradient, inputs = objective.cost(top)[1], len(top) - 1
    hessian = np.array(
        [objective.cost(top + _STEP * unit)[1] - gradient for unit in np.eye(len(top))]
    )
    values, vectors = np.linalg.eigh((hessian + hessian.T) / (2 * _STEP))
    covariance = (vectors / np.maximum(values, 0.1) @ vectors.T)[:-1, :-1]
    values, vectors = np.linalg.eigh(covariance)
    spreads = np.sqrt(values.clip(1e-6, 1.0))  # no wider than the prior
    root = vectors * spreads @ vectors.T  # symmetric, and so free of the eigenvectors' signs
    steps = np.random.default_rng(0).normal(size=(_PAIRS, inputs))
    steps /= np.sqrt(np.mean(steps**2, axis=0))
    draws = []
    for step in np.vstack([steps, -steps]):
        point = (top + np.append(root @ step, 0)).clip(*objective.limits.T)
        density = -step @ step / 2 - np.log(spreads).sum()
        prior = log_length_prior(point[:-1], objective.term.exact)[0]
        draws.append((objective.kernel(point), prior - density))
    return [(kernel, float(weight)) for kernel, weight in draws]


def _kernels(rows: Rows, term: Surface, design: Design, best: Choice) -> list[tuple[Kernel, float]]:
    terms = [replace(term, kernel=replace(term.kernel, nu=nu)) for nu in term.smoothnesses]
    if not term.free_scale:
        return [(each.kernel, 0.0) for each in terms]
    tops, sample = [], rows.sample
    for each in terms:
        objective, point = objective_near(best, sample, each, design, ridge_bounds(rows.n))
        if each.kernel.nu != term.kernel.nu:  # a smoother kernel needs shorter scales
            tops.append((objective, *objective.climb(point - np.append(0 * point[1:] + 0.5, 0))))
        else:
            tops.append((objective, point, -objective.cost(point)[0]))
    if len(sample) > WHOLE:  # so many rows leave the length scales little room
        return [(o.kernel(top), log_length_prior(top[:-1], term.exact)[0]) for o, top, _ in tops]
    least = max(score for *_, score in tops) - _HOPELESS
    return [pair for o, top, score in tops if score > least for pair in _laplace_draws(o, top)]


def _quadratics(rows: Rows, term: Surface) -> list[tuple[Kernel, float]]:
    """Return kernels that include a quadratic, with their log priors.

    With many rows per coefficient there are none, since a plain kernel then learns the same shape.
    """
    inputs, designed = rows.sample.x.shape[1], is_designed(rows.sample.x)
    few = len(rows.sample) <= min(_EACH * math.comb(inputs + 2, 2), WHOLE)
    if not (few and term.free_scale and len(term.smoothnesses) > 1):
        return []
    kernels = quadratic_kernels(inputs, designed)
    # The weights of the other draws add up to their number.
    whole = 2 * _PAIRS * len(term.smoothnesses) * odds_on_quadratic(rows.sample.x)
    return [(own, math.log(whole / len(kernels))) for own in kernels]


def _truncated(table: SettingTable, draws: int) -> SettingTable:
    """Cap the first ``draws`` shapes' importance weights at sqrt(draws) times their mean."""
    totals = logsumexp(table.scores[:draws], axis=1)
    excess = np.maximum(totals - logsumexp(totals) + math.log(draws) / 2, 0)
    return replace(
        table, log_priors=table.log_priors - np.pad(excess, (0, len(table.shapes) - draws))
    )


def _noise_factor(mixture: Mixture) -> float:
    """Return the factor by which the evidence understates the noise, once main effects are fitted.

    The residual sum of squares has the mean sigma^2 tr (I - H)^2, plus the fit's squared bias. The
    bias dominates when there is no noise, so the factor is bounded.
    """
    part, n = mixture.typical, mixture.rows.n
    if part.dimension < _NOTICED * n:
        return 1.0
    rate = (Smoother(part.system, part.ridge * math.exp(_STEP)).dimension - part.dimension) / _STEP
    usual = part.penalised_squares / (n - len(part.slopes))
    return float(
        np.clip(
            part.residual_squares / max(n - part.dimension + rate, 1e-9) / max(usual, 1e-300), 1, 2
        )
    )


def average_surface(rows: Rows, term: Surface, design: Design, round_: Round) -> Tuned:
    tuned = one_kernel.one_kernel(rows, term, design, round_)
    if round_.draft:
        return replace(tuned, unfinished=True)
    solver = tuned.mixture.solver
    if solver.most_kernels == 1 or (solver.cubic and len(rows.sample) > TABULATED):
        spread = one_kernel.over_amplitude(tuned)
    else:
        kernels = _kernels(solver.rows, term, design, tuned.choice)
        every = kernels + _quadratics(rows, term) * solver.cubic
        table = weigh(solver, Restricted.of(rows, design), every, term.covariates)
        table = _truncated(table, len(kernels)) if len(kernels) > len(term.smoothnesses) else table
        spread = replace(tuned, mixture=averaged(table, solver))
    if design.rank or not term.free_scale:
        return spread
    mixture = spread.mixture
    # In a small design, faint curves would follow the noise. Its error allows for them instead.
    if not (_quadratics(rows, term) and is_designed(rows.sample.x)):
        mixture = with_main_effects(mixture, tuned.mixture.parts[0], design)
    estimated = design.noise_sd is None and design.support is None
    return replace(spread, mixture=mixture, noise_factor=_noise_factor(mixture) if estimated else 1)
