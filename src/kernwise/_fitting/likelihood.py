"""The restricted likelihood (REML): the evidence for a setting, with sigma integrated out."""

import math
from dataclasses import dataclass

import numpy as np

from kernwise._design.design import Design
from kernwise._io.rows import Rows
from kernwise._solvers.contract import System
from kernwise._terms.table import AMPLITUDE_STEP
from kernwise._types import Array

# Bounds of lambda. Below the first, rounding spoils the variances. At the second, nothing is left
# of the kernel's part.
LOWEST, HIGHEST = 1e-12, 1e3


def ridge_bounds(n: float, penalty: float | None = None) -> tuple[float, float]:
    """Return the bounds of the log ridge, log(n lambda). A given penalty makes them equal."""
    return math.log(n * (penalty or LOWEST)), math.log(n * (penalty or HIGHEST))


def log_amplitudes(rows: Rows, fineness: float = 1.0) -> Array:
    """Return a grid of log amplitudes, from well below detectable up to the ridge's bound."""
    weight = rows.sample.weight  # the mean weight is one, unless a row holds several trials
    mean = 1.0 if weight is None else float(weight[:: len(weight) // 2000 + 1].mean())
    worth, step = rows.n * (mean if mean >= 1.5 else 1), AMPLITUDE_STEP
    low, high = math.log(min(0.02, 0.3 / worth**0.5)), step - math.log(rows.n * LOWEST) / 2
    return np.arange(low, high, step / fineness)


@dataclass(frozen=True)
class Restricted:
    """Turns a solver's log determinants and sums of squares into log likelihoods."""

    dof: float  # n less the linear terms
    noise_sd: float | None
    rounding: float  # the rounding error of the sum of squares; a perfect fit would be tuned on it

    @staticmethod
    def of(rows: Rows, design: Design, free: float | None = None) -> "Restricted":
        """Build the criterion.

        ``free`` counts the dimensions with a flat prior, which by default are the linear terms.
        """
        sample = rows.sample
        energy = float(sample.weighted(sample.y) @ sample.y) * rows.n / sample.n
        dof = rows.n * sample.predictors - (len(sample.terms) if free is None else free)
        return Restricted(max(dof, 1), design.noise_sd, 1e-14 * energy)

    def score(self, logdet: Array | float, squares: Array | float) -> Array:
        """Return the log likelihood from a log determinant and a penalised sum of squares.

        Both are taken at unit noise variance.
        """
        squares = np.maximum(squares, self.rounding + 1e-200)
        fit = self.dof * np.log(squares) if self.noise_sd is None else squares / self.noise_sd**2
        return -0.5 * (logdet + fit)

    def __call__(self, ridges: Array, logdet: Array, gram: Array) -> Array:
        """Return the restricted log likelihood at each ridge, from log det C and R' C^-1 R."""
        rest = gram.T.copy()  # with the ridges last, NumPy's inner loops are long
        floors = 1e-14 * np.abs(rest.diagonal().T) + 1e-200 / ridges
        for floor in floors[:-1]:  # eliminate the linear terms
            logdet = logdet + np.log(np.maximum(np.abs(rest[0, 0]), floor))
            # A term that is lost in rounding explains nothing, or it could feign a perfect fit.
            pivot = np.where(rest[0, 0] > floor, rest[0, 0], np.inf)
            rest = rest[1:, 1:] - rest[1:, :1] * (rest[0, 1:] / pivot)
        squares = np.maximum(rest[0, 0], floors[-1] + self.rounding / ridges) * ridges
        return self.score(logdet - self.dof * np.log(ridges), squares)

    def at(self, system: System, ridges: Array) -> Array:
        return self(ridges, *system.likelihood(ridges))
