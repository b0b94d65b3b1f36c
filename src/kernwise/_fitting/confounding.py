"""Linear columns that are nearly a function of the inputs.

Such a column explains the curve's shape at no cost, so the evidence gives it the curve's effect.
The prior then also lets f hold any multiple of that function, and the column's coefficient rests
on the part of it that the inputs do not explain.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._design.design import Design
from kernwise._design.linear import LinearTerm
from kernwise._fitting.kernels.screening import subsample
from kernwise._fitting.sums.state import State
from kernwise._kernels.shapes import Expansions, WithShapes
from kernwise._kernels.stationary import Stationary
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._solvers.dense import DenseSolver
from kernwise._terms.kernel_term import KernelTerm
from kernwise._terms.sum import Sum, as_one_kernel
from kernwise._terms.table import Setting
from kernwise._types import Array

# The length scale and penalty of a flexible fit, with about ten degrees of freedom along one input,
# which shows what the inputs can explain.
_LENGTH, _PENALTY = 0.3, 1e-4
_INFLATED = 1.5  # the least ratio of a coefficient's variance in that fit to that in the average


def _supple(x: Array) -> Stationary:
    return Stationary(2.5, np.full(x.shape[1], _LENGTH * x.shape[1] ** 0.5))


def confounded(mixture: Mixture, term: KernelTerm) -> list[int]:
    """Return the indices, among the linear terms, of user columns confounded with the inputs."""
    if not term.covariates:
        return []
    solver, rows, typical = mixture.solver, mixture.rows, mixture.typical
    if solver.any_kernel and term.of_points:
        rough = Smoother(solver.system(_supple(rows.sample.x)), _PENALTY * rows.n)
    else:
        rough = Smoother(typical.system, min(_PENALTY * rows.n, typical.ridge))
    return _inflated(mixture, rough, term.covariates)


def _supple_sum(mixture: Mixture, state: State) -> Smoother:
    """Refit a sum with a fixed, lightly penalised prior on each curve or surface."""
    settings = list(state.settings)
    for k, term in enumerate(state.terms):
        if term.prior.flexible and term.piece.levels == 1:
            shape = term.prior.start.shape
            variance = term.prior.root(shape, term.piece.basis).variance
            settings[k] = Setting(shape, math.log(variance / (_PENALTY * mixture.rows.n)) / 2)
    kernel: Any = state.kernel(settings)
    return Smoother(mixture.solver.system(kernel), 1.0)


def _loudness(mixture: Mixture) -> float:
    """Return the variance of y divided by that of the noise, capped at 1e6."""
    noise = mixture.typical.penalised_squares / mixture.rows.n
    return min(float(mixture.rows.sample.y.var()) / max(noise, 1e-300), 1e6)


def confounded_in_sum(mixture: Mixture, state: State) -> tuple[Mixture, list[int]]:
    """Return a sum's mixture with an allowance for confounding, and the confounded columns.

    Each flexible term may then hold its part of the functions that those columns follow.
    """
    covariates = state.model.covariates
    if not covariates:
        return mixture, []
    rough = _supple_sum(mixture, state)
    places = _inflated(mixture, rough, covariates)
    if not places or not state.design.averaged:
        return mixture, places
    factor, sample = rough.factor, mixture.rows.sample
    trend = slice(len(sample.terms) - covariates)
    lines = np.linalg.lstsq(factor.gram[trend, trend], factor.gram[trend, places])[0]
    shapes = factor.solutions[:, places] - factor.solutions[:, trend] @ lines
    shapes *= _loudness(mixture) ** 0.5 / np.maximum(sample.terms[places].std(axis=1), 1e-6)
    terms = tuple(
        replace(term, extra=shapes[own[0]]) if term.prior.flexible and len(own) == 1 else term
        for term, own in zip(state.terms, state.solver.basis.places, strict=True)
    )
    kernels: list[Any] = [kernel for kernel, _ in mixture.settings]
    settings = [(replace(kernel, terms=terms), 1.0) for kernel in kernels]
    return Mixture.of(mixture.solver, settings, mixture.shares), places


def _inflated(mixture: Mixture, rough: Smoother, covariates: int) -> list[int]:
    rows = mixture.rows
    # Any column loses some precision to the extra dimensions, and more if it is a cluster's.
    units = rows.sample.clusters or rows.n
    chance = max(units - mixture.dimension, 1) / max(units - rough.dimension, units / 4)
    usual = mixture.average(lambda part: part.slope_forms)
    flagged = np.flatnonzero(rough.slope_forms > _INFLATED * max(chance, 1) * usual)
    return [k for k in flagged.tolist() if k >= len(usual) - covariates]


def with_confounders(mixture: Mixture, places: list[int], term: KernelTerm) -> Mixture:
    """Add to each kernel the functions of the inputs that the confounded columns follow.

    Each function's coefficient has the standard deviation of y as its prior's.
    """
    if not places or not mixture.solver.any_kernel or not term.of_points:
        return mixture
    sample = mixture.rows.sample
    few = subsample(replace(sample, cluster=None, clusters=0), 400)
    trend, kernel = few.terms[: len(few.terms) - term.covariates], _supple(few.x)
    solver = DenseSolver(replace(few, terms=trend))
    smoother = Smoother(solver.system(kernel), _PENALTY * len(few))
    solved = smoother.solve(solver.whiten(few.terms[places].T))
    coefficients = solved.smooth * solver.whiten.scale[:, None]
    spreads = np.maximum(few.terms[places].std(axis=1), 1e-6)
    shapes = Expansions(kernel, few.x, coefficients / spreads)
    loudness = _loudness(mixture)
    settings = [(WithShapes(k, shapes, loudness * ridge), ridge) for k, ridge in mixture.settings]
    return Mixture.of(mixture.solver, settings, mixture.shares)


def allowing_for_confounders(
    mixture: Mixture, state: State | None, term: KernelTerm | Sum, design: Design
) -> tuple[Mixture, list[int]]:
    """Return the mixture with an allowance for confounding, and the confounded terms' indices."""
    if state is not None:
        return confounded_in_sum(mixture, state)
    places = confounded(mixture, as_one_kernel(term)) if design.penalty is None else []
    return with_confounders(mixture, places * design.averaged, as_one_kernel(term)), places


def confounding_notes(terms: list[LinearTerm], places: list[int]) -> list[str]:
    labels = [term.label for term in terms if term.place in places]
    if not labels:
        return []
    return [
        f"The linear term {' and '.join(map(repr, labels[:5]))} follows the inputs closely, so its "
        "effect is told from theirs only by how smooth the fit is. Its coefficient, the slopes, "
        "and values at unusual combinations of the two are uncertain, and may be off. Add rows in "
        "which it varies apart from the inputs, or leave it out unless its own effect is wanted."
    ]
