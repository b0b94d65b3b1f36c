"""Weighing kernels by their evidence on any solver, at one decomposition each."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import orth

from kernwise._fitting.likelihood import LOWEST, Restricted, log_amplitudes
from kernwise._io.rows import Block
from kernwise._kernels.questions import Kernel
from kernwise._posterior.mixture import Mixture
from kernwise._runtime.progress import track
from kernwise._solvers.contract import Solver
from kernwise._terms.table import AMPLITUDE_STEP, DRAWS, Setting, SettingTable, log_amplitude_prior


def bend_variance(kernel: Kernel, sample: Block, covariates: int) -> float:
    """The kernel's mean variance at some rows, beyond the constant and the plane."""
    sample = (
        sample.take(slice(None, None, len(sample) // 5000 + 1)) if len(sample) > 5000 else sample
    )
    few = sample.take(sample.shuffled[:200])
    matrix, free = kernel.matrix(few.x, few.x), few.terms[: len(few.terms) - covariates]
    trend = orth(free.T) if len(free) else free.T
    whole = np.trace(matrix)
    return float(max(whole - np.vdot(trend, matrix @ trend), 1e-6 * whole, 1e-200) / len(few))


def weigh(
    solver: Solver, criterion: Restricted, priors: Sequence[tuple[Kernel, float]], covariates: int
) -> SettingTable:
    """Score kernels, given with their log priors, over a grid of ridges.

    In the table, a shape is a kernel and an amplitude is ridge^-1/2.
    """
    kernels, log_priors = zip(*priors, strict=True)
    n, amplitudes = solver.rows.n, log_amplitudes(solver.rows, 3.0)  # a fine grid is cheap here
    variances = [bend_variance(kernel, solver.rows.sample, covariates) for kernel in kernels]
    noise = 1 + solver.dependence.ratio  # in units of the variance of a row's own part
    ridges = np.array(variances)[:, None] / noise * np.exp(-2 * amplitudes)
    beyond = ridges < n * LOWEST * math.exp(-2 * AMPLITUDE_STEP)
    ridges, scores = (
        ridges.clip(n * LOWEST),
        np.where(beyond, -np.inf, log_amplitude_prior(amplitudes)),
    )
    for row, kernel in enumerate(track(kernels, len(kernels), "Weighing kernels")):
        system = solver.system(kernel)
        scores[row] += criterion.at(system, ridges[row])
        scores[row, 1:][ridges[row, 1:] < system.least_ridge] = -np.inf
    return SettingTable(kernels, -np.log(ridges) / 2, scores, np.array(log_priors))


def with_ridge(setting: Setting) -> tuple[Kernel, float]:
    return setting.shape, math.exp(-2 * setting.log_amplitude)


def averaged(table: SettingTable, solver: Solver) -> Mixture:
    """Return a mixture drawn from the table, with as many settings as the solver can afford."""
    drawn = table.draw(DRAWS)
    if (
        len({setting.shape for setting in drawn}) > solver.most_kernels
        or len({*drawn}) > solver.most_ridges
    ):
        drawn = table.draw(min(DRAWS, solver.most_kernels))
    return Mixture.drawn(solver, drawn, with_ridge).above_rounding()
