"""The restricted likelihood (REML), with the weak priors that keep a faint signal honest."""

import math
from dataclasses import dataclass

import numpy as np

from kernwise._fitting.recipe import Recipe
from kernwise._io.rows import Block, Rows
from kernwise._solvers.dependence import Dependence, Whitening
from kernwise._types import Array

# With one input, these multiply the log length scale and the log ridge. Without them, noise is now
# and then fitted as wiggles, which costs a joint test its power and a straight line its narrow
# intervals.
LENGTH_PRIOR, RIDGE_PRIOR = 1.0, 0.4
# Bounds of lambda. Below the first, rounding spoils the variances. The second keeps a bias term
# for curvature too faint to detect.
LOWEST, HIGHEST = 1e-12, 6.0


def ridge_bounds(n: float) -> tuple[float, float]:
    """Bounds of log a."""
    return math.log(n * LOWEST), math.log(n * HIGHEST)


def bounds_under(
    dependence: Dependence, sample: Block, ridges: tuple[float, float]
) -> tuple[float, float]:
    """Lower the largest ridge under dependence, which hides curvature as if rows were fewer.

    Each row counts for a share. Simulation chose the square of that: with the first power, a curve
    is still now and then taken for noise around a line with narrow intervals.
    """
    phi = max(dependence.correlation, 0.0)
    share = (1 - phi) / (1 + phi)
    if dependence.ratio:  # clusters that each span the curve hide none of it
        bend = ((sample.x - sample.x.mean(axis=0)) ** 2).sum(axis=1)
        bend -= bend.mean()
        white = Whitening(sample, dependence)(bend[:, None])[:, 0]
        share = white @ white / (sample.weighted(bend) @ bend) if np.ptp(bend) > 1e-9 else 1.0
    return ridges[0], max(ridges[1] + 2 * math.log(share), ridges[0])


@dataclass(frozen=True)
class Restricted:
    """Turns a solver's log determinants and Gram matrices into log likelihoods."""

    n: float
    noise_sd: float | None
    leaning: float
    rounding: float  # in the sum of squares. Below it, a perfect fit would be tuned on noise.

    @staticmethod
    def of(rows: Rows, recipe: Recipe, unseen: float = 0.0) -> "Restricted":
        """``unseen`` counts rows that binning has folded into these."""
        sample = rows.sample
        energy = float(sample.weighted(sample.y) @ sample.y) * rows.n / sample.n
        return Restricted(
            rows.n + unseen, recipe.noise_sd, RIDGE_PRIOR * recipe.on_a_line, 1e-14 * energy
        )

    def __call__(self, ridges: Array, logdet: Array, gram: Array) -> Array:
        rest = gram.T.copy()  # with the ridges last, NumPy's inner loops are long
        floors = 1e-14 * np.abs(rest.diagonal().T) + 1e-200 / ridges
        for floor in floors[:-1]:  # eliminate the linear terms
            pivot = np.maximum(rest[0, 0], floor)
            logdet = logdet + np.log(pivot)
            rest = rest[1:, 1:] - rest[1:, :1] * (rest[0, 1:] / pivot)
        square = np.maximum(rest[0, 0], floors[-1] + self.rounding / ridges)
        freedom = self.n - gram.shape[1] + 1
        if self.noise_sd is None:
            fit = freedom * np.log(square)
        else:
            amplitude = self.noise_sd**2 / ridges
            fit = freedom * np.log(amplitude) + square / amplitude
        return -0.5 * (logdet + fit) + self.leaning * np.log(ridges)
