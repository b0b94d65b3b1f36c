"""A bag is a noisy sample of its distribution: the covariance of that noise, and shrinkage.

With W the covariance of features within bags and B that of the true embeddings, a bag of m points
maps to mean + S (embedding - mean), where S = B (B + W / m)^-1. Its error is then (I - S) B.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from kernwise._io.bags import codes_of
from kernwise._io.rows import Block
from kernwise._runtime.threads import slices
from kernwise._saving import saved
from kernwise._types import Array


def scatter(influence: Callable[[Block], Array], points: Block, sizes: Array, rank: int) -> Array:
    """Estimate W from sampled points' influence on their bags. It is zero if no bag has two."""
    within, points = np.zeros((rank, rank)), points.take(_in_company(points, sizes))
    size = sizes[codes_of(points)]
    roots = np.sqrt(points.precision / points.precision.sum() * size / (size - 1))[:, None]
    for rows in slices(len(points), 4000):
        gaps = influence(points.take(rows)) * roots[rows]
        within += gaps.T @ gaps
    return within


def _in_company(points: Block, sizes: Array) -> Array:
    return np.flatnonzero(sizes[codes_of(points)] > 1.01)


def within_covariance(
    influence: Callable[[Block], Array], points: Block, sizes: Array, rank: int
) -> Array:
    """Return ``scatter`` plus a ridge, since few points miss some directions by chance."""
    within = scatter(influence, points, sizes, rank)
    dof = (1 - 1 / sizes[codes_of(points)[_in_company(points, sizes)]]).sum()
    return within + np.trace(within) * (0.5 / dof if 0 < dof < 5 * rank else 0) * np.eye(rank)


def reliabilities(sizes: Array) -> Array:
    """Return each bag's weight in the estimate of B, which is low for small bags."""
    shares = 1 / (1 + 1 / sizes / np.quantile(1 / sizes, 0.3, method="lower")) ** 2
    return shares / shares.sum()


@saved("shrinkage")
@dataclass(frozen=True, eq=False)
class Shrinkage:
    """The shrinkage map, in the basis where W is the identity and B is the diagonal ``between``."""

    mean: Array
    forward: Array  # maps coordinates to that basis
    backward: Array
    between: Array

    @staticmethod
    def of(within: Array, coordinates: Array, sizes: Array, strict: bool) -> "Shrinkage":
        """Estimate B from the bags' coordinates, by a generalised eigendecomposition against W.

        If ``strict``, a direction counts only where bags differ by more than chance. Noise that is
        kept would seem to show that f is flat in that direction.
        """
        # Where W is nearly singular, S would magnify a new bag's unusual points without limit.
        floor = np.maximum(
            1e-3 * within.diagonal(),
            1e-12 * (np.trace(within) + coordinates.var(axis=0).sum()) or 1.0,
        )
        within = within + np.diag(floor + 1e-3 * np.trace(within) / len(within))
        noise, trust = 1 / sizes, reliabilities(sizes)
        mean = trust @ coordinates
        gaps = (coordinates - mean) * np.sqrt(trust / (1 - min(float(trust @ trust), 0.5)))[:, None]
        values, forward = eigh(gaps.T @ gaps, within)
        if strict:  # keep eigenvalues beyond the edge of the Marchenko-Pastur law
            chance = (trust @ noise) * (1 + np.sqrt(len(values) * trust @ trust)) ** 2
            between = np.where(values > chance, values - trust @ noise, 1e-3 * noise.min())
            return Shrinkage(mean, forward, forward.T @ within, between)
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

    def spread(self, gradients: Array) -> Array:
        """Return g' B g for each gradient g: the variance between bags along it."""
        return (gradients @ self.backward.T) ** 2 @ self.between

    def error(self, gradients: Array, sizes: Array) -> tuple[Array, Array]:
        """Return the error variance g' (I - S) B g, and the gradient S' g in the raw embedding."""
        turned, kept = gradients @ self.backward.T, self._kept(sizes)
        return (turned**2 * (1 - kept)) @ self.between, (turned * kept) @ self.forward.T
