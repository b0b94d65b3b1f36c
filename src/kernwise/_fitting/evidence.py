"""Weighing settings by their evidence, and drawing the few that stand for them all.

A kernel's *amplitude* is the standard deviation of its part beyond the free linear terms, in units
of the noise. Every kernel has the same prior on it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from kernwise._fitting.likelihood import LOWEST, Restricted
from kernwise._fitting.mixture import Mixture
from kernwise._fitting.smoother import Smoother
from kernwise._io.rows import Block, Rows
from kernwise._kernels.questions import Kernel
from kernwise._runtime.progress import track
from kernwise._solvers.contract import Solver
from kernwise._types import Array

DRAWS = 16
_STEP = 0.43  # between log amplitudes
_LOUD = 30.0  # the amplitude beyond which its prior falls


def log_amplitude_prior(log_amplitude: Array) -> Array:
    """Even in the amplitude below one, even in its logarithm up to _LOUD, and then falling."""
    return -np.logaddexp(0, -log_amplitude) - np.logaddexp(0, log_amplitude - math.log(_LOUD))


def log_amplitudes(rows: Rows, fineness: float = 1.0) -> Array:
    """From well below what the rows can show, to where the ridge reaches its bound."""
    weight = rows.sample.weight  # whose mean is one, unless a row holds several trials
    worth = rows.n * (1 if weight is None or weight.mean() < 1.5 else weight.mean())
    low, high = math.log(min(0.02, 0.3 / worth**0.5)), _STEP - math.log(rows.n * LOWEST) / 2
    return np.arange(low, high, _STEP / fineness)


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


class Scored:
    """Settings in a table."""

    scores: Array  # log prior plus log evidence

    @cached_property
    def weights(self) -> Array:
        weights = np.exp(np.maximum(self.scores - self.scores.max(), -500))
        return weights / weights.sum()

    @property
    def evidence(self) -> float:
        """Of the whole table, as a logarithm."""
        return float(self.scores.max() - np.log(self.weights.max()))

    def picks(self, count: int) -> Array:
        """Systematic resampling: the flat places at evenly spaced quantiles of the weights."""
        return np.searchsorted(self.weights.ravel().cumsum(), (np.arange(count) + 0.5) / count)


@dataclass(frozen=True, eq=False)
class Table(Scored):
    """A row for each kernel and a column for each amplitude."""

    kernels: Sequence[Kernel]
    ridges: Array
    scores: Array

    def among(self, eligible: Sequence[bool]) -> "Table":
        """With no weight on the other kernels."""
        return replace(self, scores=np.where(np.array(eligible)[:, None], self.scores, -np.inf))

    @property
    def most_probable(self) -> tuple[Kernel, float]:
        row, column = divmod(int(self.scores.argmax()), self.scores.shape[1])
        return self.kernels[row], float(self.ridges[row, column])

    def drawn(self, solver: Solver) -> Mixture:
        count = min(DRAWS, solver.most_kernels)
        places, times = np.unique(self.picks(count), return_counts=True)
        rows, columns = np.unravel_index(places, self.scores.shape)
        kernels = [self.kernels[row] for row in rows]
        settings = zip(kernels, self.ridges[rows, columns].tolist(), strict=True)
        found = Mixture.of(solver, settings, times / count)
        parts = (Smoother(p.system, max(p.ridge, p.system.least_ridge)) for p in found.parts)
        return Mixture(tuple(parts), found.shares)


def amplitude_grid(solver: Solver, variances: Array, fineness: float = 1.0) -> tuple[Array, Array]:
    """For kernels with these bend variances: each amplitude's ridge, and its log prior."""
    n, amplitudes = solver.rows.n, log_amplitudes(solver.rows, fineness)
    noise = 1 + solver.dependence.ratio  # in units of the variance of a row's own part
    ridges = variances[:, None] / noise * np.exp(-2 * amplitudes)
    beyond = ridges < n * LOWEST * math.exp(-2 * _STEP)
    return np.maximum(ridges, n * LOWEST), np.where(
        beyond, -np.inf, log_amplitude_prior(amplitudes)
    )


def weigh(
    solver: Solver, criterion: Restricted, priors: Sequence[tuple[Kernel, float]], covariates: int
) -> Table:
    """Kernels with their log prior weights, at one decomposition each."""
    kernels, weights = zip(*priors, strict=True)
    variances = [bend_variance(kernel, solver.rows.sample, covariates) for kernel in kernels]
    ridges, scores = amplitude_grid(solver, np.array(variances), 3.0)  # which cost little here
    for row, kernel in enumerate(track(kernels, len(kernels), "Weighing kernels")):
        system = solver.system(kernel)
        scores[row] += weights[row] + criterion.at(system, ridges[row])
        scores[row, 1:][ridges[row, 1:] < system.least_ridge] = -np.inf
    return Table(kernels, ridges, scores)
