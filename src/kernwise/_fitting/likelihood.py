"""The restricted likelihood (REML): the evidence for a setting, with sigma integrated out."""

import math
from dataclasses import dataclass

import numpy as np

from kernwise._design.design import Design
from kernwise._io.rows import Rows
from kernwise._solvers.contract import System
from kernwise._types import Array

# Bounds of lambda. Below the first, rounding spoils the variances. At the second, nothing is left
# of the kernel's part.
LOWEST, HIGHEST = 1e-12, 1e3


def ridge_bounds(n: float, penalty: float | None = None) -> tuple[float, float]:
    """Bounds of log a."""
    return math.log(n * (penalty or LOWEST)), math.log(n * (penalty or HIGHEST))


@dataclass(frozen=True)
class Restricted:
    """Turns a solver's log determinants and sums of squares into log likelihoods."""

    dof: float  # n less the linear terms
    noise_sd: float | None
    rounding: float  # in the sum of squares. Below it, a perfect fit would be tuned on noise.

    @staticmethod
    def of(rows: Rows, design: Design, unseen: float = 0.0) -> "Restricted":
        """``unseen`` counts rows that binning has folded into these."""
        sample = rows.sample
        energy = float(sample.weighted(sample.y) @ sample.y) * rows.n / sample.n
        return Restricted(rows.n + unseen - len(sample.terms), design.noise_sd, 1e-14 * energy)

    def score(self, logdet: Array, squares: Array) -> Array:
        """From the log determinant and the penalised sum of squares, at unit noise variance."""
        squares = np.maximum(squares, self.rounding + 1e-200)
        fit = self.dof * np.log(squares) if self.noise_sd is None else squares / self.noise_sd**2
        return -0.5 * (logdet + fit)

    def __call__(self, ridges: Array, logdet: Array, gram: Array) -> Array:
        """From log det C and R' C^-1 R."""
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
