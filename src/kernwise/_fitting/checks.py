"""What the residuals say about the options chosen."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from kernwise._families.losses import Pinball, Windowed, robust_spread
from kernwise._fitting.binning import stretch
from kernwise._fitting.likelihood import ridge_bounds
from kernwise._fitting.recipe import Recipe
from kernwise._fitting.robust import Pull
from kernwise._fitting.smoother import Smoother
from kernwise._fitting.tuning import screen_for
from kernwise._io.rows import Block
from kernwise._solvers.dependence import Dependence
from kernwise._types import Array

FAR = 3.5  # robust standard deviations beyond which a row is listed as an outlier


def interpolation(smoother: Smoother) -> list[str]:
    if smoother.dimension < 0.85 * smoother.rows.n:
        return []
    return [
        f"The fit nearly interpolates: it uses {smoother.dimension:.1f} degrees of freedom on "
        f"{smoother.rows.n:,.0f} rows, so the noise is poorly known. Add rows, raise penalty, "
        "or give the noise's standard deviation as noise."
    ]


def long_memory(smoother: Smoother) -> list[str]:
    phi, n = smoother.system.dependence.correlation, smoother.rows.n
    worth = n * (1 - phi) / (1 + phi)
    if phi < 0.5 or worth >= 20:
        return []
    return [
        f"The noise has a long memory: with a correlation of {phi:.2f}, the {n:,.0f} rows are "
        f"worth about {worth:.0f} independent ones. Slow noise and signal are then hard to tell "
        "apart, and intervals may be too narrow. A longer series helps; closer rows do not."
    ]


def gross_rows(residuals: Array) -> list[str]:
    """For least squares."""
    spread = robust_spread(residuals[:: len(residuals) // 5000 + 1])
    sizes = np.abs(residuals)
    far = np.count_nonzero(sizes > (5 + 20 / len(sizes)) * spread)
    if far < max(1, len(sizes) / 5000):
        return []
    return [
        f"Some rows look like outliers: {far / len(sizes):.2%} of them lie over 5 robust standard "
        "deviations "
        "from the fit, and least squares follows them. See outliers(), and consider loss='welsch'."
    ]


def one_sided(residuals: Array, pull: Pull) -> list[str]:
    """For a loss that still feels far rows."""
    if not isinstance(pull.loss, Windowed) or pull.loss.weight(np.array([6.0]), 1.0)[0] < 1e-4:
        return []
    far = residuals[np.abs(residuals) > FAR * robust_spread(residuals)]
    above = np.count_nonzero(far > 0)
    fewer = min(above, len(far) - above)
    if fewer > 0.35 * len(far) or 2 * bdtr(fewer, len(far), 0.5) > 0.01:
        return []
    return [
        f"The outliers are one-sided: {above} lie above the fit and {len(far) - above} below. "
        f"The {pull.loss.name} loss keeps a bias toward them that more rows will not remove. "
        "Use loss='welsch', which ignores them."
    ]


def few_rows_pull(residuals: Array, recipe: Recipe, n: float) -> list[str]:
    """The error of a robust fit is read from the rows near it, or beyond it."""
    loss, scale = recipe.loss, recipe.loss_scale
    if isinstance(loss, Pinball) and loss.tail * n < 5:
        return [
            f"Only about {loss.tail * n:.2g} rows lie beyond the {loss.level:g} quantile, so it is "
            "mostly an extrapolation, and its intervals are too narrow. Ask for a less extreme "
            "one, or add rows."
        ]
    if isinstance(loss, Windowed) and scale and scale < (usual := loss.sigma(residuals, 0.0)) / 4:
        return [
            f"loss_scale={scale:g} is far below the noise, for which {usual:.2g} is usual, and "
            "intervals may be too narrow. Raise it or, for a median, use quantile=0.5."
        ]
    return []


def serial_correlation(
    smoother: Smoother, recipe: Recipe, block: Block, residuals: Array
) -> list[str]:
    """For one input without ties. A fit absorbs much of it, so a wiggly one is tuned again."""
    if not recipe.on_a_line or len(block) < 20:
        return []
    x = block.x[:, 0]
    order = stretch(x, x[len(x) // 2], 1e4 / len(x))
    gaps, ordered = np.diff(x[order]), residuals[order]
    if len(gaps) < 19 or np.mean(gaps <= 0) > 0.05 or not ordered.any():
        return []
    share = smoother.dimension / smoother.rows.n
    lagged = ordered[1:] @ ordered[:-1] / (ordered @ ordered) + 1.2 * min(share, 0.15)
    found = lagged > 0.05 and lagged * math.sqrt(len(ordered)) > 3
    if not found and share > 0.07 and gaps.min() > 0:
        trial = replace(recipe, noise="ar1", penalty=None)
        screen = screen_for(block.take(order[:2000]), trial, ridge_bounds(len(order)))
        plain, *serial = (
            screen(Dependence(phi, float(np.median(gaps)))).score for phi in (0.0, 0.55, 0.75)
        )
        found = max(serial) > plain + 1.5
    return [
        "The noise looks serially correlated along the input. It may have been fitted as signal, "
        "and intervals may be too narrow. Use noise='ar1', unless the curve itself really changes "
        "within a few rows."
    ] * bool(found)
