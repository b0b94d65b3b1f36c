"""The restricted likelihood's pieces for many priors on one basis, each at many ridges.

The linear terms are eliminated once. A prior with the root L then leaves the Gram matrix
A = L'GL and the vector c = L'b. Tridiagonalising A with c as its border costs a fifth of an
eigendecomposition, and after it each ridge takes O(rank).
"""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import lapack

from kernwise._io.rows import floored_inverse
from kernwise._types import Array

_MANY = 12  # priors, from which their ridges are taken together
_FACTORS = 10  # pivots whose product cannot overflow


class Profiles:
    def __init__(self, gram: Array, logdet: float, size: int) -> None:
        """From the sums of a basis of this size, the linear terms and y; and log det Omega."""
        kept, linear = np.append(np.arange(size), len(gram) - 1), slice(size, -1)
        cross = gram[kept, linear]
        rest = gram[np.ix_(kept, kept)] - cross @ floored_inverse(gram[linear, linear]) @ cross.T
        self.gram, self.rhs, self.squares = rest[:-1, :-1], rest[:-1, -1], rest[-1, -1]
        self.logdet = logdet + np.linalg.slogdet(gram[linear, linear])[1]

    def _tridiagonal(self, root: Array) -> tuple[Array, Array]:
        rank = root.shape[1]
        bordered = np.zeros((rank + 1, rank + 1), order="F")
        bordered[:-1, :-1], bordered[:-1, -1] = root.T @ (self.gram @ root), self.rhs @ root
        _, diagonal, beside, _, _ = lapack.dsytrd(bordered, lower=False, overwrite_a=True)
        return diagonal[:-1], beside

    def _at_ridges(self, diagonal: Array, beside: Array, ridges: Array) -> Array:
        # One long factorisation serves every ridge, with zeros to keep them apart.
        links = np.zeros((len(ridges), len(diagonal)))
        links[:, :-1] = beside[:-1]
        shifted = diagonal + ridges[:, None]
        pivots, _, failed = lapack.dpttrf(shifted.ravel(), links.ravel()[:-1], True, True)
        if failed:  # rounding has left A below zero by more than the least ridge
            return self._at_ridges(diagonal, beside, np.maximum(ridges, 10 * ridges.min()))
        pivots = pivots.reshape(shifted.shape)
        logdet = np.log(pivots).sum(axis=1) - len(diagonal) * np.log(ridges)
        return np.array([logdet, beside[-1] ** 2 / pivots[:, -1]])

    def _together(self, forms: list[tuple[Array, Array]], ridges: Array) -> Array:
        """The same recursion for all priors at once. Each joins it when its own rank is left."""
        ranks = np.array([len(diagonal) for diagonal, _ in forms])
        order, steps = np.argsort(-ranks, kind="stable"), int(ranks.max())
        diagonals, squares = np.zeros((steps, len(forms), 1)), np.zeros((steps + 1, len(forms), 1))
        for k, (diagonal, beside) in enumerate(forms[i] for i in order):
            diagonals[steps - len(diagonal) :, k, 0] = diagonal
            squares[steps + 1 - len(diagonal) :, k, 0] = beside**2
        counts = (ranks >= np.arange(steps, 0, -1)[:, None]).sum(axis=1).tolist()
        shifts = ridges[order]
        pivots, product, logdet = shifts.copy(), np.ones(shifts.shape), np.zeros(shifts.shape)
        least, inverse = shifts.copy(), 1 / shifts
        with np.errstate(all="ignore"):
            for step, count in enumerate(counts):
                own = pivots[:count]
                np.divide(squares[step, :count], own, out=own)
                np.subtract(diagonals[step, :count], own, out=own)
                own += shifts[:count]
                np.minimum(least[:count], own, out=least[:count])
                product[:count] *= own * inverse[:count]
                if step % _FACTORS == _FACTORS - 1 or step == steps - 1:
                    logdet += np.log(product)
                    product[:] = 1
            found = np.stack([logdet, squares[-1] / pivots], axis=1)
        failed = ~((least > 0) & np.isfinite(logdet)).all(axis=1)
        for k in np.flatnonzero(failed).tolist():
            diagonal, beside = forms[order[k]]
            found[k] = self._at_ridges(diagonal, beside, shifts[k])
        return found[np.argsort(order)]

    def __call__(self, roots: Iterable[Array], ridges: Array) -> Array:
        """At unit noise variance: the log determinant, and the penalised sum of squares.

        Each root has a row of ridges. The result is (roots, 2, ridges).
        """
        forms = [self._tridiagonal(root) for root in roots]
        if len(forms) < _MANY:
            found = np.array([self._at_ridges(*f, r) for f, r in zip(forms, ridges, strict=True)])
        else:
            found = self._together(forms, ridges)
        found[:, 0] += self.logdet
        found[:, 1] = self.squares - found[:, 1]
        return found
