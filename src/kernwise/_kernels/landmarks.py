"""Nyström features: whitened kernel values at a few well-spread landmarks."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from kernwise._kernels.questions import Kernel, Question, representers
from kernwise._runtime.threads import threaded_blas
from kernwise._saving import saved
from kernwise._types import Array, Points


@saved("landmarks")
@dataclass(frozen=True, eq=False)
class Landmarks:
    """Points Z and L with LL' = k(Z, Z). The features of x are L^-1 k(Z, x)."""

    kernel: Kernel
    points: Points
    lower: Array

    def __len__(self) -> int:
        return len(self.lower)

    def first(self, rank: int) -> "Landmarks":
        return Landmarks(self.kernel, self.points[:rank], self.lower[:rank, :rank].copy())

    def whiten(self, values: Array) -> Array:
        """Turn rows of kernel values at the landmarks into rows of features."""
        with threaded_blas(values.size * len(self) / 2):
            return blas.dtrsm(1.0, self.lower.T, values, side=1)

    def whitening(self) -> Array:
        """The matrix by which ``whiten`` multiplies."""
        return lapack.dtrtri(self.lower.T)[0]

    def unwhiten(self, coefficients: Array) -> Array:
        """Turn coefficients of the features into coefficients of the kernel at the landmarks."""
        return blas.dtrsv(self.lower.T, coefficients)

    def features(self, question: Question) -> Array:
        return self.whiten(representers(self.kernel, question, self.points))

    def combination(self, question: Question, coefficients: Array) -> Array:
        """Return the question's answers for the function with these feature coefficients."""
        return representers(self.kernel, question, self.points) @ self.unwhiten(coefficients)


def pivoted(
    kernel: Kernel, pool: Points, tolerance: float, most: int, need: Array | None = None
) -> tuple[Landmarks, Array]:
    """Choose landmarks by pivoted Cholesky, and return them with the pool's features.

    Each step takes the point whose unexplained variance, times its ``need``, is largest.
    """
    matrix = kernel.matrix(pool, pool)
    scale = np.ones(len(pool)) if need is None else np.sqrt(need / need.max())
    if need is not None:
        matrix *= scale
        matrix *= scale[:, None]
    limit = tolerance * matrix.diagonal().max()
    with threaded_blas(len(matrix) ** 3 / 6):
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=limit, lower=True, overwrite_a=True)
    order, rank = pivots - 1, min(rank, most)
    lower = factor[:, :rank]
    lower[:rank] = np.tril(lower[:rank])
    if need is not None:
        lower /= scale[order, None]
    return Landmarks(kernel, pool[order[:rank]], lower[:rank].copy()), lower[np.argsort(order)]


def candidates(x: Array, count: int) -> Array:
    """Return ``count`` row indices: up to half from distinct grid cells, the rest in order."""
    if len(x) <= count:
        return np.arange(len(x))
    lead = x[:, np.argsort(-x.std(axis=0).round(9), kind="stable")[:8]]
    lead = lead - lead.min(axis=0)
    width, mix = lead.max() * 1.001 or 1.0, np.sqrt([2, 3, 5, 7, 11, 13, 17, 19])[: lead.shape[1]]
    apart = np.arange(1)
    for _ in range(60):
        width /= 2 ** min(1, 2 / lead.shape[1])
        firsts = np.unique(np.floor(lead / width) @ mix, return_index=True)[1]
        if len(firsts) > count // 2:
            break
        apart = firsts
    rest = np.setdiff1d(np.arange(count), apart, assume_unique=True)
    return np.concatenate([apart, rest])[:count]
