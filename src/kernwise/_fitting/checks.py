"""Warnings about serial dependence in the noise, from the fit and its residuals."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kernwise._design.design import Design
from kernwise._fitting.kernels.binning import stretch
from kernwise._fitting.kernels.one_kernel import screen_for
from kernwise._fitting.loop import Loop
from kernwise._posterior.mixture import Mixture
from kernwise._solvers.dependence import Dependence
from kernwise._terms.kernel_term import KernelTerm
from kernwise._terms.sum import Sum, as_one_kernel
from kernwise._types import Array


def long_memory(mixture: Mixture) -> list[str]:
    dependence, n = mixture.solver.dependence, mixture.rows.n
    worth = n / dependence.inflation
    if dependence.inflation < 3 or worth >= 20:
        return []
    return [
        f"The noise has a long memory: with a correlation of {dependence.correlation:.2f}, the "
        f"{n:,.0f} rows are worth about {worth:.0f} independent ones. Slow noise and signal are "
        "then hard to tell apart, and intervals may be too narrow. A longer series helps; closer "
        "rows do not."
    ]


def serial_correlation(
    mixture: Mixture, term: KernelTerm, design: Design, residuals: Array
) -> list[str]:
    """Warn of undeclared serial correlation along a single input that has few ties.

    A fit absorbs much of that correlation, so a wiggly one is tuned again under AR(1) noise.
    """
    block = mixture.rows.sample
    if not term.kernel.on_line or len(block) < 20:
        return []
    x = block.x[:, 0]
    order = stretch(x, x[len(x) // 2], 1e4 / len(x))
    gaps, ordered = np.diff(x[order]), residuals[order]
    if len(gaps) < 19 or np.mean(gaps <= 0) > 0.05 or not ordered.any():
        return []
    share = mixture.dimension / mixture.rows.n
    lagged = ordered[1:] @ ordered[:-1] / (ordered @ ordered) + 1.2 * min(share, 0.15)
    found = lagged > 0.05 and lagged * math.sqrt(len(ordered)) > 3
    if not found and share > 0.07 and gaps.min() > 0:
        trial = replace(design, noise="ar1", penalty=None)
        screen, gap = screen_for(block.take(order[:2000]), term, trial), float(np.median(gaps))
        plain, *serial = (screen(Dependence(phi, gap)).score for phi in (0.0, 0.55, 0.75))
        found = max(serial) > plain - 2  # a likelihood-ratio test at 5% does not rule it out
    if not found:
        return []
    return [
        "The noise looks serially correlated along the input. It may have been fitted as signal, "
        "and intervals may be too narrow. Use noise='ar1', unless the curve itself really changes "
        "within a few rows."
    ]


def serial_residuals(mixture: Mixture, term: Sum, residuals: Array) -> list[str]:
    """Warn if a sum's residuals have lag-one correlation along any input that has few ties."""
    factor: Any = mixture.typical.factor
    x, shares = mixture.rows.sample.x, factor.edf / mixture.rows.n
    curves = [
        (piece.basis.column, term.names[piece.term or 0], share)
        for piece, share in zip(factor.basis.pieces, shares, strict=True)
        if piece.basis.open_curve and piece.levels == 1 and not piece.predictor
    ]
    for column, name, share in curves if len(x) >= 20 and residuals.any() else ():
        order = stretch(x[:, column], x[len(x) // 2, column], 1e4 / len(x))
        ordered = residuals[order]
        lagged = ordered[1:] @ ordered[:-1] / (ordered @ ordered) + 1.2 * min(share, 0.15)
        untied = len(order) > 1 and np.mean(np.diff(x[order, column]) <= 0) <= 0.05
        if untied and lagged > 0.05 and lagged * math.sqrt(len(order)) > 3 + len(curves) / 10:
            return [
                f"The noise looks serially correlated along {name!r}. It may have been fitted as "
                "signal, and intervals may be too narrow. Use noise='ar1', which runs along the "
                "date column or else the first input."
            ]
    return []


def of_dependence(loop: Loop) -> list[str]:
    """Return warnings of noise with a long memory, and of undeclared serial correlation."""
    mixture, term, notes = loop.mixture, loop.term, long_memory(loop.mixture)
    if (
        loop.rows.sample.clusters
        or loop.family.design.by_law
        or (scores := loop.family.scores(loop)) is None
    ):
        return notes
    if isinstance(term, Sum) and not term.lone:
        return notes + serial_residuals(mixture, term, scores)
    design = replace(loop.family.design, noise_sd=None)
    return notes + serial_correlation(mixture, as_one_kernel(term), design, scores)
