"""The penalised normal equations of a sum, by block elimination.

With T the root of the prior and G the Gram matrix, A = T'GT + aI. The local levels are eliminated
one by one, and what is left is dense. S = T A^-1 T' takes a right-hand side to the coefficients.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, lapack, solve_triangular

from kernwise._runtime.threads import slices, threaded_blas
from kernwise._solvers.sum_gram import Gram
from kernwise._terms.sum_basis import SumBasis
from kernwise._types import Array

_HELD = 4_000_000  # numbers


def _cholesky(matrix: Array, ridge: float) -> Array:
    """Of matrix + ridge I. Where rounding outweighs the ridge, the diagonal grows until it fits."""
    diagonal, eye = np.abs(np.diagonal(matrix, 0, -2, -1)), np.arange(matrix.shape[-1])
    for share in (0.0, *np.geomspace(1e-14, 1.0, 15)):
        matrix[..., eye, eye] = diagonal * (1 + share) + ridge * (1 + 1e10 * share)
        if matrix.ndim == 2:
            lower, failed = lapack.dpotrf(matrix.T, lower=True)
            if not failed and np.isfinite(lower.diagonal()).all():
                return lower
            continue
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("the sums of the rows are not finite")


def _logdet(lower: Array) -> float:
    return 2 * float(np.log(np.diagonal(lower, 0, -2, -1)).sum())


class Elimination:
    """The local levels, under the roots of the local pieces."""

    def __init__(self, basis: SumBasis, gram: Gram, roots: Sequence[Array], ridge: float) -> None:
        self.basis, self.gram, self.ridge = basis, gram, ridge
        self.root = block_diag(np.empty((0, 0)), *(roots[k] for k in basis.locals))
        lower = _cholesky(self.root.T @ gram.blocks @ self.root, ridge)
        self.inverse, self.logdet = np.linalg.inv(lower), _logdet(lower)
        self.half = self.inverse @ self.root.T  # (levels, rank, width)

    def reduced(self) -> Array:
        """The Gram matrix of everything else, given the local levels."""
        gram, (levels, rank, width) = self.gram, self.half.shape
        cross, reduced = gram.cross.reshape(levels, width, len(gram.rest)), gram.rest
        for some in slices(levels, _HELD // (max(rank, 1) * len(gram.rest))):
            part = (self.half[some] @ cross[some]).reshape(-1, len(gram.rest))
            with threaded_blas(part.size * len(gram.rest) / 2):
                reduced = reduced - part.T @ part
        return reduced

    def down(self, rhs: Array) -> Array:
        levels, _, width = self.half.shape
        return (self.half @ rhs.reshape(levels, width, rhs.shape[1])).reshape(-1, rhs.shape[1])

    def up(self, values: Array) -> Array:
        levels, rank, _ = self.half.shape
        each = values.reshape(levels, rank, values.shape[1])
        return (self.half.transpose(0, 2, 1) @ each).reshape(-1, values.shape[1])


class Equations:
    def __init__(self, local: Elimination, reduced: Array, roots: Sequence[Array]) -> None:
        self.local, self.basis, self.roots = local, local.basis, roots
        self.start = len(local.gram.cross)  # of the shared coefficients
        self.count = self.basis.size - self.start
        turned = self.turn(reduced)
        with threaded_blas(len(turned) ** 3 / 6):
            self.lower = _cholesky(self.turn(turned.T), local.ridge)
        self.logdet = local.logdet + _logdet(self.lower) + local.gram.logdet

    @cached_property
    def _each(self) -> list[tuple[slice, int, Array]]:
        """Each shared piece's rows, levels and root."""
        places, start = self.basis.places, self.start
        return [
            (slice(own.flat[0] - start, own.flat[-1] + 1 - start), len(own), self.roots[k])
            for k, own in ((k, places[k]) for k in self.basis.shared)
        ]

    def turn(self, matrix: Array) -> Array:
        """T' times the rows of the shared coefficients."""
        width, start = matrix.shape[1], 0
        found = np.empty((sum(levels * root.shape[1] for _, levels, root in self._each), width))
        for rows, levels, root in self._each:
            own = found[start : (start := start + levels * root.shape[1])]
            each = matrix[rows].reshape(levels, len(root), width)
            np.matmul(root.T, each, out=own.reshape(levels, root.shape[1], width))
        return found

    def _back(self, values: Array) -> Array:
        found, start = np.empty((self.count, values.shape[1])), 0
        for rows, levels, root in self._each:
            own = values[start : start + levels * root.shape[1]]
            each = root @ own.reshape(levels, root.shape[1], values.shape[1])
            found[rows], start = each.reshape(-1, values.shape[1]), start + len(own)
        return found

    def _solve(self, values: Array, transposed: bool = False) -> Array:
        if not len(self.lower):
            return values
        return solve_triangular(self.lower, values, int(transposed), True, check_finite=False)

    def given(self, reduced: Array, columns: Array) -> Array:
        """The Gram matrix of some columns of ``reduced``, given every piece."""
        explained = self._solve(self.turn(reduced[:, columns]))
        return reduced[np.ix_(columns, columns)] - explained.T @ explained

    def halves(self, rhs: Array) -> tuple[Array, Array]:
        """The local and the shared rows of H, where H'H = rhs' S rhs."""
        local = self.local.down(rhs[: self.start])
        shared = rhs[self.start : self.basis.size]
        if self.start:
            shared = shared - self.local.gram.cross[:, : self.count].T @ self.local.up(local)
        return local, self._solve(self.turn(shared))

    def solve(self, rhs: Array) -> Array:
        """S times right-hand sides."""
        local, shared = self.halves(rhs)
        shared = self._back(self._solve(shared, True))
        local = local - self.local.down(self.local.gram.cross[:, : self.count] @ shared)
        return np.vstack([self.local.up(local), shared])

    @cached_property
    def dimensions(self) -> Array:
        """Each piece's degrees of freedom: its part of the trace of I - a A^-1."""
        basis, local, found = self.basis, self.local, np.zeros(len(self.roots))
        inverse = lapack.dtrtri(self.lower, lower=True)[0] if len(self.lower) else self.lower
        ranks = [basis.pieces[k].levels * self.roots[k].shape[1] for k in basis.shared]
        used = 1 - local.ridge * (inverse**2).sum(axis=0)
        found[basis.shared] = [part.sum() for part in np.split(used, np.cumsum(ranks))[:-1]]
        if basis.locals:
            cross = local.down(local.gram.cross[:, : self.count] @ self._back(inverse.T))
            back = local.inverse.transpose(0, 2, 1)
            through = back @ cross.reshape(*back.shape[:2], len(inverse))
            used = 1 - local.ridge * ((back**2).sum(axis=2) + (through**2).sum(axis=2))
            ends = np.cumsum([self.roots[k].shape[1] for k in basis.locals])
            found[basis.locals] = [part.sum() for part in np.split(used, ends, axis=1)[:-1]]
        return found
