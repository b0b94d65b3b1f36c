"""Tunes one stationary kernel: search on a cheap summary of the rows, then fit on the solver."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from kernwise._design.design import Design
from kernwise._fitting.dependence_search import best_dependence
from kernwise._fitting.kernels.cross_validation import cross_validated
from kernwise._fitting.kernels.kernel_table import bend_variance
from kernwise._fitting.kernels.screening import Screen, held_screen, line_screen, subsample
from kernwise._fitting.kernels.surface_search import surface_screen
from kernwise._fitting.likelihood import Restricted, ridge_bounds
from kernwise._fitting.search import Bounds, refine_ridge
from kernwise._fitting.tuned import Choice, Round, Tuned
from kernwise._io.rows import Block, Rows
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._solvers.choice import Plan, plan
from kernwise._solvers.contract import System
from kernwise._solvers.dense import DenseSolver
from kernwise._terms.curve import Curve
from kernwise._terms.embedding import Embedding
from kernwise._terms.kernel_term import KernelTerm
from kernwise._terms.sum import Sum
from kernwise._terms.surface import Surface
from kernwise._terms.table import log_amplitude_prior
from kernwise._types import Array

_SPECTRAL = 1500  # rows up to which a dense eigendecomposition is worth its time


def _bag_screen(
    sample: Block, term: KernelTerm, design: Design, ridges: Bounds, start: Choice | None = None
) -> Screen:
    few = subsample(sample, 400 if len(sample) <= _SPECTRAL else 800)
    return held_screen(DenseSolver(few), term, design, ridges)


_SCREENS: dict[type, Callable[[Block, Any, Design, Bounds, Choice | None], Screen]] = {
    Curve: line_screen,
    Surface: surface_screen,
    Embedding: _bag_screen,
}


def screen_for(rows: Rows, term: KernelTerm, design: Design, start: Choice | None = None) -> Screen:
    """Return the cached search that suits the term, as a function of the noise's dependence."""
    ridges = ridge_bounds(rows.n, design.penalty)
    return cache(_SCREENS[type(term)](rows.sample, term, design, ridges, start))


def is_given(term: KernelTerm | Sum, design: Design) -> bool:
    """Whether nothing is left to tune."""
    return design.penalty is not None and not term.free_scale


def plan_for(rows: Rows, term: KernelTerm, design: Design, draft: bool = False) -> Plan:
    serial, given = design.noise == "ar1", is_given(term, design)
    found = plan(design.solver, design.rank, rows, term.kernel, serial, given, design.averaged)
    return replace(found, draft=draft)


def screened(rows: Rows, term: KernelTerm, design: Design, round_: Round) -> Choice:
    start = round_.start.choice if round_.start else None
    if start is not None and not round_.screen:
        return start
    if is_given(term, design) and design.noise != "ar1" and not rows.sample.clusters:
        return Choice(term.kernel, math.exp(ridge_bounds(rows.n, design.penalty)[0]))
    screen = screen_for(rows, term, design, start)
    return screen(best_dependence(lambda noise: screen(noise).score, rows.sample, design))


def _refined(system: System, choice: Choice, term: KernelTerm, design: Design) -> Choice:
    """Return the choice with its ridge optimised on all the rows."""
    rows, criterion = system.solver.rows, Restricted.of(system.solver.rows, design)
    variance = (
        bend_variance(choice.kernel, rows.sample, term.covariates) if design.averaged else 1.0
    )

    def profile(log_ridges: Array) -> Array:
        prior = log_amplitude_prior((math.log(variance) - log_ridges) / 2)
        return criterion.at(system, np.exp(log_ridges)) + (prior if design.averaged else 0.0)

    best = refine_ridge(profile, math.log(choice.ridge), ridge_bounds(rows.n))[0]
    return replace(choice, ridge=math.exp(best))


def bound_notes(choice: Choice, rows: Rows, design: Design) -> list[str]:
    low, high = ridge_bounds(rows.n)
    free, log_ridge = design.penalty is None, math.log(choice.ridge)
    if free and not design.averaged and log_ridge > high - 0.01:
        return [
            "Tuning stopped at a bound, the largest penalty allowed: the data show nothing beyond "
            "the fit's linear terms. A pattern too faint to detect may lie outside the intervals, "
            "for which tune='auto' allows."
        ]
    if design.support or design.noise_sd is not None:  # tuning does not then estimate the noise
        return []
    if choice.shortest or (free and log_ridge < low + 0.01):
        what = "shortest length scale" if choice.shortest else "smallest penalty"
        return [
            f"Tuning stopped at a bound, the {what} allowed: the data look free of noise, or vary "
            "faster than the rows are spaced. Intervals between rows rest on the kernel alone. "
            "If you know the noise, give its standard deviation as noise: 0 for a simulator. If "
            "it grows in proportion to y, use family='gamma'."
        ]
    return []


def solve(rows: Rows, term: KernelTerm, design: Design, round_: Round, choice: Choice) -> Tuned:
    """Fit all the rows at a screened choice, refining it where that is affordable."""
    solvers, ridges = (
        plan_for(rows, term, design, round_.draft),
        ridge_bounds(rows.n, design.penalty),
    )

    def build(trial: Choice) -> tuple[System, list[str]]:
        return solvers.system(rows, trial.kernel, trial.dependence, trial.ridge)

    if design.criterion != "reml" and not is_given(term, design) and round_.screen:
        choice = cross_validated(
            lambda trial: build(trial)[0], design.criterion, choice, term.free_scale, ridges
        )
    system, notes = build(choice)
    costly = system.solver.cubic and len(rows.sample) > _SPECTRAL
    if design.criterion == "reml" and design.penalty is None and not costly:
        before, choice = choice.ridge, _refined(system, choice, term, design)
        if choice.ridge < before / 5 and not notes and system.solver.rank:
            system, notes = build(choice)  # the basis was sized for a smoother fit
    mixture = Mixture.single(Smoother(system, choice.ridge))
    return Tuned(mixture, choice, notes + bound_notes(choice, rows, design), solvers.unfinished)


def one_kernel(rows: Rows, term: KernelTerm, design: Design, round_: Round) -> Tuned:
    """Tune whatever the design leaves open, and fit the one resulting kernel."""
    return solve(rows, term, design, round_, screened(rows, term, design, round_))


def over_amplitude(tuned: Tuned) -> Tuned:
    """Where other kernels cost too much, average over this one's amplitude.

    A fit's k dimensions beyond its linear terms are like k draws from the prior, so they leave
    its log variance near normal, with the variance 2 / k.
    """
    (best,) = tuned.mixture.parts
    count = min(best.solver.most_ridges, 4)
    if count == 1:
        return tuned
    spread = math.sqrt(2 / max(best.dimension - len(best.rows.sample.terms), 1))
    steps = ndtri((np.arange(count) + 0.5) / count)
    ridges = best.ridge * np.exp(spread * steps / steps.std())
    least = math.exp(ridge_bounds(best.rows.n)[0])
    parts = tuple(Smoother(best.system, max(ridge, least)) for ridge in ridges.tolist())
    return replace(tuned, mixture=Mixture(parts, np.full(count, 1 / count)))
