"""The working covariance of the noise, Omega, and the map that whitens it."""

from dataclasses import dataclass

import numpy as np

from kernwise._io.rows import Block, group_sums
from kernwise._types import Array


@dataclass(frozen=True)
class Dependence:
    """How the noise of different rows is related."""

    correlation: float = 0.0  # AR(1): between rows that are ``spacing`` apart. Rows are sorted.
    spacing: float = 1.0
    ratio: float = 0.0  # clusters: variance of a random intercept over that of a unit-weight row

    def absorbed(self, totals: Array) -> Array:
        """c, where a cluster with these summed weights has the precision W - c ww'."""
        return self.ratio / (1 + self.ratio * totals)


INDEPENDENT = Dependence()


class Whitening:
    """W with W'W = Omega^-1. Without clusters, row i is scale[i] e_i - lag[i] e_(i-1)."""

    def __init__(self, block: Block, dependence: Dependence) -> None:
        self._block, self._dependence = block, dependence
        self.scale, self.lag = np.sqrt(block.precision), np.zeros(len(block))
        self.logdet = 0.0  # of Omega, less the weights' part, which tuning never changes
        if dependence.correlation:
            steps = np.diff(block.x[:, 0]) / dependence.spacing
            decay = steps * np.log(abs(dependence.correlation))
            fresh = -np.expm1(2 * decay)
            carried = np.sign(dependence.correlation) * np.exp(decay)
            self.lag[1:] = self.scale[:-1] * carried / np.sqrt(fresh)
            self.scale[1:] /= np.sqrt(fresh)
            self.logdet = float(np.log(fresh).sum())
        if dependence.ratio and block.cluster is not None:
            self._totals = np.bincount(block.cluster, block.precision, block.clusters)
            self.logdet = float(np.log1p(dependence.ratio * self._totals).sum())

    def __call__(self, values: Array, start: int = 0) -> Array:
        """W times a matrix, whose rows may be a run that begins at ``start``."""
        block, dependence = self._block, self._dependence
        rows = slice(start, start + len(values))
        if dependence.ratio and block.cluster is not None:
            root = np.sqrt(1 + dependence.ratio * self._totals)
            sums = group_sums(block.cluster, values * block.precision[:, None], block.clusters)
            values = (
                values - (sums * (dependence.ratio / (root * (1 + root)))[:, None])[block.cluster]
            )
        if block.weight is None and not dependence.correlation:
            return values
        out = values * self.scale[rows, None]
        if dependence.correlation:
            out[1:] -= values[:-1] * self.lag[rows][1:, None]
        return out

    def serial_precision(self, values: Array) -> Array:
        """Omega^-1 times a vector, without clusters."""
        white = self(values[:, None])[:, 0]
        out = white * self.scale
        out[:-1] -= (white * self.lag)[1:]
        return out
