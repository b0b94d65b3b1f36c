"""The restricted likelihood's pieces for many roots on one basis, each at many amplitudes.

A root L leaves the Gram matrix A = L'GL and the vector c = L'b. Tridiagonalising A with c as its
border costs a fifth of an eigendecomposition. After it a continued fraction gives the determinant
and the sum of squares at each amplitude, in O(rank).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from kernwise._runtime.threads import threaded_blas
from kernwise._types import Array

_FACTORS = 10  # pivots whose product cannot overflow
_PANEL = 12  # columns that LAPACK reduces together


def _tridiagonal_forms(gram: Array, roots: Sequence[Array]) -> tuple[Array, Array]:
    """Tridiagonalise each root's bordered Gram matrix.

    Returns the diagonals and the squared off-diagonals, each (steps, roots). Shorter ones are
    padded with zeros at the top, and the last step belongs to y.
    """
    # A curve's outer splines meet no row, so their sums are zero.
    met = np.flatnonzero(gram.diagonal()[:-1])
    used = slice(met[0], met[-1] + 1) if len(met) else slice(0, 1)
    ranks = np.array([len(root) for root in roots])
    ends, last = np.cumsum(ranks + 1), np.zeros((1, used.stop - used.start))
    stacked = np.concatenate([part for root in roots for part in (root[:, used], last)])
    product, border = stacked @ gram[used, used], stacked @ gram[used, -1]
    diagonals, beside = np.zeros((2, len(roots), ranks.max() + 1))
    for k, (rank, end) in enumerate(zip(ranks.tolist(), ends.tolist(), strict=True)):
        rows = slice(end - rank - 1, end)
        bordered = product[rows] @ stacked[rows].T
        bordered[-1] = border[rows]
        form = lapack.dsytrd(bordered.T, False, _PANEL * (rank + 1), True)
        diagonals[k, -1 - rank :], beside[k, -rank:] = form[1], form[2]
    return diagonals.T, beside.T**2


def profiles(gram: Array, roots: Sequence[Array], log_amplitudes: Array) -> tuple[Array, Array]:
    """log det(I + t^2 A), and the penalised sum of squares, at unit noise variance.

    ``gram`` holds the sums of the basis and then y. Each root is given as L', and has a row of log
    amplitudes t. Both results are (roots, amplitudes).
    """
    order = np.argsort([-len(root) for root in roots], kind="stable")
    diagonals, squares = _tridiagonal_forms(gram, [roots[k] for k in order])
    steps, ranks = len(diagonals) - 1, np.array([len(roots[k]) for k in order])
    # Each root joins the recursion when its own rank is left.
    counts = (ranks >= np.arange(steps, 0, -1)[:, None]).sum(axis=1).tolist()
    ridges = np.exp(-2 * log_amplitudes[order])
    pivots, product, logdet = ridges.copy(), np.ones(ridges.shape), np.zeros(ridges.shape)
    for step, count in enumerate(counts):
        own = pivots[:count]
        np.divide(squares[step, :count, None], own, out=own)
        np.subtract(diagonals[step, :count, None], own, out=own)
        np.maximum(own, 0.0, out=own)  # only rounding can make it negative
        own += ridges[:count]
        product[:count] *= own
        if step % _FACTORS == _FACTORS - 1 or step == steps - 1:
            logdet += np.log(product)
            product[:] = 1
    logdet += 2 * ranks[:, None] * log_amplitudes[order]
    back = np.argsort(order)
    return logdet[back], (gram[-1, -1] - squares[-1, :, None] / pivots)[back]


class Tridiagonal(NamedTuple):
    """A large matrix in tridiagonal form, K = Q T Q', with columns R held as Q'R.

    It gives the likelihood's pieces cheaply at many ridges.
    """

    diagonal: Array
    beside: Array
    rotated: Array

    @staticmethod
    def of(matrix: Array, columns: Array) -> "Tridiagonal":
        size, rotated = len(matrix), columns.copy()
        with threaded_blas(size**3):
            reflectors, diagonal, beside, scales, _ = lapack.dsytrd(matrix.T, True, 32 * size)
        room = 64 * columns.shape[1]
        rotated[1:] = lapack.dormqr("L", "T", reflectors[1:, :-1], scales, columns[1:], room)[0]
        return Tridiagonal(diagonal, beside, rotated)

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        """log det(K + aI) and R'(K + aI)^-1 R at each ridge a."""
        logdets, grams = np.empty(len(ridges)), np.empty((len(ridges), *self.rotated.shape[1:] * 2))
        jitters = [0.0, *((self.diagonal.sum() + 1e-280) * np.geomspace(1e-15, 1, 16)).tolist()]
        for k, ridge in enumerate(ridges.tolist()):
            for jitter in jitters:
                pivots, _, solved, failed = lapack.dptsv(
                    self.diagonal + (ridge + jitter), self.beside, self.rotated
                )
                if not failed:  # it fails if rounding made K negative by more than the ridge
                    break
            logdets[k], grams[k] = np.log(pivots).sum(), self.rotated.T @ solved
        return logdets, grams
