"""A bag is a noisy sample of its distribution: the covariance of that noise, and shrinkage.

With W the covariance of features within bags and B that of the true embeddings, a bag of m points
maps to mean + S (embedding - mean), where S = B (B + W / m)^-1. Its error is then (I - S) B.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from kernwise._io.bags import codes_of
from kernwise._io.rows import Block
from kernwise._kernels.embeddings import FeatureMap
from kernwise._runtime.threads import slices
from kernwise._types import Array


def within_covariance(
    features: FeatureMap, points: Block, coordinates: Array, sizes: Array
) -> Array:
    """W, from a sample of points. It is zero if no bag has two."""
    size, rank = sizes[codes_of(points)], coordinates.shape[1]
    used = np.flatnonzero(size > 1.01)
    if not len(used):
        return np.zeros((rank, rank))
    points, size = points.take(used), size[used]
    roots = np.sqrt(points.precision / points.precision.sum() * size / (size - 1))[:, None]
    within, dof = np.zeros((rank, rank)), ((size - 1) / size).sum()
    for rows in slices(len(points), 4000):
        gaps = (features.points(points.x[rows]) - coordinates[codes_of(points)[rows]]) * roots[rows]
        within += gaps.T @ gaps
    # Few points leave directions in which they happen not to vary.
    floor = np.trace(within) * (0.5 / dof if dof < 5 * rank else 0)
    return within + floor * np.eye(rank)


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """In the basis where W is the identity and B is the diagonal ``between``."""

    mean: Array
    forward: Array  # coordinates to that basis
    backward: Array
    between: Array

    @staticmethod
    def of(within: Array, coordinates: Array, sizes: Array) -> "Shrinkage":
        # Where W is nearly singular, S would magnify a new bag's unusual points without limit.
        floor = np.maximum(
            1e-3 * within.diagonal(),
            1e-12 * (np.trace(within) + coordinates.var(axis=0).sum()) or 1.0,
        )
        within = within + np.diag(floor + 1e-3 * np.trace(within) / len(within))
        noise = 1 / sizes
        # Small bags say little about B, so they count for less.
        trust = 1 / (1 + noise / np.quantile(noise, 0.3, method="lower")) ** 2
        trust /= trust.sum()
        mean = trust @ coordinates
        gaps = (coordinates - mean) * np.sqrt(trust / (1 - min(float(trust @ trust), 0.5)))[:, None]
        values, forward = eigh(gaps.T @ gaps, within)
        # A direction's variance is never known to be zero, only to be below its own standard error.
        between = np.maximum(values - trust @ noise, (trust @ noise) * np.sqrt(2 * trust @ trust))
        # Few bags exaggerate how unequal the variances are, so move them toward their mean.
        share = min((between.sum() ** 2 / (between @ between) + 1) / len(sizes), 1.0)
        between += share * (between.mean() - between)
        return Shrinkage(mean, forward, forward.T @ within, between)

    def _kept(self, sizes: Array) -> Array:
        return self.between / (self.between + 1 / sizes[:, None])

    def apply(self, coordinates: Array, sizes: Array) -> Array:
        return (
            self.mean
            + ((coordinates - self.mean) @ self.forward * self._kept(sizes)) @ self.backward
        )

    def error(self, gradients: Array, sizes: Array) -> tuple[Array, Array]:
        """g' (I - S) B g; and S' g, the gradient with respect to the unshrunk embedding."""
        turned, kept = gradients @ self.backward.T, self._kept(sizes)
        return (turned**2 * (1 - kept)) @ self.between, (turned * kept) @ self.forward.T
