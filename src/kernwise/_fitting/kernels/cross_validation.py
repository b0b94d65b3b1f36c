"""Leave-one-out and generalised cross-validation, searched from the likelihood's choice."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from kernwise._fitting.search import Bounds, found_by
from kernwise._fitting.tuned import Choice
from kernwise._kernels.stationary import Stationary
from kernwise._posterior.mixture import Mixture
from kernwise._posterior.smoother import Smoother
from kernwise._solvers.contract import System
from kernwise._types import Array


def log_error(smoother: Smoother, criterion: str) -> float:
    if criterion == "gcv":
        n = smoother.rows.n
        error = smoother.residual_squares / n / max(1 - smoother.dimension / n, 1e-10) ** 2
    else:
        block = smoother.rows.sample
        residuals = Mixture.single(smoother).left_out_residuals(block)
        error = float(block.weighted(residuals**2).mean())
    return math.log(error + 1e-300)


def cross_validated(
    build: Callable[[Choice], System],
    criterion: str,
    start: Choice,
    free_scale: bool,
    ridges: Bounds,
) -> Choice:
    """Minimise the criterion over the free length scales and ridge, by Nelder-Mead."""
    from scipy.optimize import minimize

    kernel = cast(Stationary, start.kernel)  # true whenever its scales are free
    scales = kernel.length_scale if free_scale else np.empty(0)
    fixed = None if len(scales) else build(start)
    free_ridge = ridges[0] < ridges[1]

    def choice(steps: Array) -> Choice:
        ridge = start.ridge * math.exp(steps[-1]) if free_ridge else start.ridge
        if not len(scales):
            return replace(start, ridge=ridge)
        if free_ridge:  # fits are alike where ridge * scale^(2 nu) is, so move along that valley
            ridge *= math.exp(-2 * min(kernel.nu, 3.5) * steps[:-1].mean())
            ridge = min(max(ridge, math.exp(ridges[0])), math.exp(ridges[1]))
        moved = replace(kernel, length_scale=scales * np.exp(steps[: len(scales)]))
        return Choice(moved, ridge, start.dependence)

    def error(steps: Array) -> float:
        trial = choice(steps)
        return log_error(Smoother(fixed or build(trial), trial.ridge), criterion)

    bounds = [(-4.0, 2.0) for scale in scales]
    if free_ridge:
        bounds.append((ridges[0] - math.log(start.ridge), ridges[1] - math.log(start.ridge)))
    low, high = np.array(bounds).T
    line = [
        np.append(np.zeros(len(low) - 1), step).clip(low, high) for step in (-4, -2, -1, 0, 1, 2, 4)
    ]
    first = min(line, key=error)
    simplex = np.vstack([first, first + np.diag(np.where(first - 0.6 > low, -0.6, 0.6))])
    options = {
        "initial_simplex": simplex,
        "xatol": 0.05,
        "fatol": 1e-5,
        "maxfev": 40 + 20 * len(low),
    }
    best = minimize(error, first, method="Nelder-Mead", bounds=bounds, options=options)
    return choice(found_by(best, "the penalty"))
