"""The penalised normal equations of a sum, by block elimination.

In the coordinates of the prior's root they have the matrix A = T'GT + aI. The local levels are
eliminated one by one, and what is left is dense. Vectors hold the local levels first.
"""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from kernwise._runtime.threads import threaded_blas
from kernwise._types import Array

_JITTERS = (0.0, *np.geomspace(1e-14, 1.0, 15).tolist())


def _cholesky(matrix: Array, ridge: float) -> Array:
    """Return the Cholesky factor of matrix + ridge I, with jitter if rounding makes it fail."""
    if matrix.ndim == 2:
        own = matrix.copy()
        own.ravel()[:: len(own) + 1] += ridge
        lower, failed = lapack.dpotrf(own.T, lower=True, overwrite_a=True)
        if not failed and math.isfinite(lower.trace()):
            return lower
    matrix = matrix.copy()
    view = np.einsum("...ii->...i", matrix)
    diagonal = np.abs(view)
    for jitter in _JITTERS:
        view[...] = diagonal * (1 + jitter) + ridge * (1 + 1e10 * jitter)
        with suppress(np.linalg.LinAlgError):
            if np.isfinite(lower := np.linalg.cholesky(matrix)).all():
                return lower
    raise np.linalg.LinAlgError("the sums of the rows are not finite")


def _logdet(lower: Array) -> float:
    return 2 * float(np.log(lower.diagonal(0, -2, -1)).sum())


def _each_level(blocks: Array, values: Array) -> Array:
    levels, rank, _ = blocks.shape
    return (blocks @ values.reshape(levels, rank, values.shape[1])).reshape(values.shape)


class Equations:
    """The block Cholesky factorisation A = LL'."""

    def __init__(self, blocks: Array, cross: Array, shared: Array, ridge: float) -> None:
        """Factorise A from the three parts of T'GT.

        ``blocks`` pairs each local level with itself, ``cross`` pairs the local columns with the
        shared ones, and ``shared`` pairs the shared columns with each other.
        """
        self.ridge, self.local, self.logdet = ridge, len(cross), 0.0
        with threaded_blas(len(shared) ** 2 * (len(shared) / 6 + self.local / 2)):
            if self.local:
                lower = _cholesky(blocks, ridge)
                self._inverses, self.logdet = np.linalg.inv(lower), _logdet(lower)
                self._cross = _each_level(self._inverses, cross)
                shared = shared - self._cross.T @ self._cross
            self._lower = _cholesky(shared, ridge)
        self.logdet += _logdet(self._lower)

    @cached_property
    def _inverse(self) -> Array:
        return lapack.dtrtri(self._lower, lower=True)[0] if len(self._lower) else self._lower

    def _solve(self, values: Array, transposed: bool = False) -> Array:
        if not values.size:
            return values
        if values.shape[1] > len(values) / 2:  # a product takes half the time of a solve
            return blas.dtrmm(1.0, self._inverse, values.T, 1, True, not transposed).T
        # Solving from the right takes the rows as they lie in memory, without a copy.
        return blas.dtrsm(1.0, self._lower, values.T, 1, True, not transposed).T

    def half(self, rhs: Array) -> Array:
        """L^-1 times some columns."""
        if not self.local:
            return self._solve(rhs)
        local = _each_level(self._inverses, rhs[: self.local])
        return np.concatenate([local, self._solve(rhs[self.local :] - self._cross.T @ local)])

    def finish(self, half: Array) -> Array:
        """L'^-1 times some columns."""
        shared = self._solve(half[self.local :], True)
        if not self.local:
            return shared
        local = half[: self.local] - self._cross @ shared
        return np.concatenate([_each_level(self._inverses.mT, local), shared])

    def solve(self, rhs: Array) -> Array:
        return self.finish(self.half(rhs))

    @cached_property
    def edf(self) -> Array:
        """The degrees of freedom of each column: the diagonal of I - a A^-1."""
        inverse = self._inverse
        variances = np.einsum("ij,ij->j", inverse, inverse)
        if self.local:
            through = _each_level(self._inverses.mT, self._cross @ inverse.T)
            own = np.square(self._inverses).sum(axis=1).ravel() + np.vecdot(through, through)
            variances = np.concatenate([own, variances])
        return 1 - self.ridge * variances
