"""The working covariance of the noise, Omega, and the map that whitens it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from kernwise._io.rows import Block, group_sums
from kernwise._saving import saved
from kernwise._types import Array


@saved("dependence")
@dataclass(frozen=True)
class Dependence:
    """How the noise of different rows is related. For serial noise the rows are sorted."""

    correlation: float = 0.0  # the serial part's, between rows that are ``spacing`` apart
    spacing: float = 1.0
    ratio: float = 0.0  # clusters: variance of a random intercept over that of a unit-weight row
    independent: float = 0.0  # the share of serial noise's variance that no two rows share
    by_row: bool = False  # whether each row is one step from the last, whatever their gap in x
    probability: float = 1.0  # that clusters share any noise, which is sure if they were declared

    @property
    def neighbours(self) -> float:
        """The correlation of the whole noise, one step apart."""
        return self.correlation * (1 - self.independent)

    @property
    def inflation(self) -> float:
        """The variance of a long series' mean, divided by that for independent rows."""
        return 1 + 2 * self.neighbours / (1 - self.correlation)

    def absorbed(self, totals: Array) -> Array:
        """Return c for each cluster, such that its precision matrix is W - c ww'.

        ``totals`` holds the sum of each cluster's weights w.
        """
        return self.ratio / (1 + self.ratio * totals)


INDEPENDENT = Dependence()


def _innovations(gaps: Array, dependence: Dependence) -> tuple[Array, Array]:
    """Each row's correlation with the serial part before it, and its variance given the past.

    Taking that multiple of the row before from each row leaves a tridiagonal covariance, whose
    Cholesky pivots are those variances.
    """
    steps = np.where(gaps < np.inf, 1.0, gaps) if dependence.by_row else gaps / dependence.spacing
    decay = steps * np.log(abs(dependence.correlation))
    carried = np.append(0.0, np.sign(dependence.correlation) * np.exp(decay))
    fresh, own = np.append(1.0, -np.expm1(2 * decay)), dependence.independent
    if not own:
        return carried, fresh
    return carried, lapack.dpttrf((1 - own) * fresh + own * (1 + carried**2), -own * carried[1:])[0]


class Whitening:
    """The whitening map W, with W'W = Omega^-1.

    Without clusters, row i of W e is scale[i] e[i] - lag[i] s[i - 1], where
    s[i] = keep[i] s[i - 1] + gain[i] e[i] is the serial part's estimate from the rows so far.
    """

    def __init__(self, block: Block, dependence: Dependence) -> None:
        self._block, self._dependence = block, dependence
        self.scale = np.sqrt(block.precision)
        self.lag = self.keep = self.gain = np.zeros(len(block))
        self.logdet = 0.0  # log det Omega, less the weights' part, which tuning never changes
        if dependence.correlation:
            carried, variance = _innovations(block.gaps, dependence)
            share = 1 - dependence.independent / variance
            self.keep, self.gain = (1 - share) * carried, share * self.scale
            self.scale, self.lag = self.scale / np.sqrt(variance), carried / np.sqrt(variance)
            self.logdet = float(np.log(variance).sum())
        if dependence.ratio and block.cluster is not None:
            self._totals = np.bincount(block.cluster, block.precision, block.clusters)
            self.logdet = float(np.log1p(dependence.ratio * self._totals).sum())

    def __call__(self, values: Array) -> Array:
        """W times a matrix."""
        block, dependence = self._block, self._dependence
        if dependence.correlation:
            return self.run(values, slice(None), 0.0)[0]
        if dependence.ratio and block.cluster is not None:
            root = np.sqrt(1 + dependence.ratio * self._totals)
            sums = group_sums(block.cluster, values * block.precision[:, None], block.clusters)
            shared = sums * (dependence.ratio / (root * (1 + root)))[:, None]
            values = values - shared[block.cluster]
        return values if block.weight is None else values * self.scale[:, None]

    def _accumulate(self, values: Array, rows: slice, backward: bool = False) -> Array:
        """Run s[i] = keep[i] s[i - 1] + values[i], or its transpose."""
        if not self._dependence.independent:
            return values
        bands = np.ones((2, len(values)))
        bands[1, :-1] = -self.keep[rows][1:]
        values = values + 1e-100  # or a decaying zero turns denormal, which is slow
        return lapack.dtbtrs(bands, values, uplo="L", trans="T" if backward else "N", diag="U")[0]

    def run(self, values: Array, rows: slice, before: Array | float) -> tuple[Array, Array]:
        """Whiten a run of serial rows given the state s before it, and also return its last s."""
        state = values * self.gain[rows, None]
        state[0] += self.keep[rows][0] * before
        state = self._accumulate(state, rows)
        out = values * self.scale[rows, None]
        out[0] -= self.lag[rows][0] * before
        out[1:] -= state[:-1] * self.lag[rows][1:, None]
        return out, state[-1]

    def serial_precision(self, values: Array) -> Array:
        """Omega^-1 times a vector or a matrix, for serial noise."""
        white = self(values.reshape(len(values), -1))
        later = np.zeros_like(white)
        later[:-1] = white[1:] * self.lag[1:, None]
        white *= self.scale[:, None]
        white -= self.gain[:, None] * self._accumulate(later, slice(None), True)
        return white.reshape(values.shape)
