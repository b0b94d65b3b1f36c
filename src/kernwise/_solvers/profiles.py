"""The restricted likelihood's pieces for many priors on one basis, each at many ridges.

The linear terms are eliminated once. A prior with the root L then leaves the Gram matrix
A = L'GL and the vector c = L'b. Tridiagonalising A with c as its border costs a fifth of an
eigendecomposition, and after it each ridge takes O(rank).
"""

import numpy as np
from scipy.linalg import lapack

from kernwise._io.rows import floored_inverse
from kernwise._types import Array


class Profiles:
    def __init__(self, gram: Array, logdet: float, size: int) -> None:
        """From the sums of a basis of this size, the linear terms and y; and log det Omega."""
        kept, linear = np.append(np.arange(size), len(gram) - 1), slice(size, -1)
        cross = gram[kept, linear]
        rest = gram[np.ix_(kept, kept)] - cross @ floored_inverse(gram[linear, linear]) @ cross.T
        self.gram, self.rhs, self.squares = rest[:-1, :-1], rest[:-1, -1], rest[-1, -1]
        self.logdet = logdet + np.linalg.slogdet(gram[linear, linear])[1]

    def __call__(self, root: Array, ridges: Array) -> tuple[Array, Array]:
        """At unit noise variance: the log determinant, and the penalised sum of squares."""
        rank = root.shape[1]
        bordered = np.zeros((rank + 1, rank + 1), order="F")
        bordered[:-1, :-1], bordered[:-1, -1] = root.T @ (self.gram @ root), self.rhs @ root
        _, diagonal, beside, _, _ = lapack.dsytrd(bordered, lower=False, overwrite_a=True)
        # One long factorisation serves every ridge, with zeros to keep them apart.
        links = np.zeros((len(ridges), rank))
        links[:, :-1] = beside[:-1]
        shifted = diagonal[:-1] + ridges[:, None]
        pivots, _, failed = lapack.dpttrf(shifted.ravel(), links.ravel()[:-1], True, True)
        if failed:  # rounding has left A below zero by more than the least ridge
            return self(root, np.maximum(ridges, 10 * ridges.min()))
        pivots = pivots.reshape(shifted.shape)
        logdet = np.log(pivots).sum(axis=1) - rank * np.log(ridges) + self.logdet
        return logdet, self.squares - beside[-1] ** 2 / pivots[:, -1]
