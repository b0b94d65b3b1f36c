"""A sum's normal equations during tuning. A change to one term updates only one block."""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from kernwise._solvers.sum_equations import Equations
from kernwise._solvers.sum_gram import Gram
from kernwise._terms.sum_basis import SumBasis
from kernwise._terms.sum_kernel import by_level, side_by_side
from kernwise._types import Array

_LINEAR = 1e12  # the data's information on a linear term, divided by its prior precision
_FIXED = -1  # the block of the linear terms and of all the shared terms' fixed columns


class RunningSystem:
    """The blocks of T'GT for the shared terms, with the rows T'G from which each is updated.

    G is the Gram matrix of the basis, and T is the root of the prior covariance.
    """

    def __init__(
        self, basis: SumBasis, gram: Gram, fixed: Sequence[Array], tuned: Sequence[Array]
    ) -> None:
        """Each term's root is its ``fixed`` columns, and then its ``tuned`` ones."""
        self.basis, self.gram, self._fixed, self._tuned = basis, gram, fixed, list(tuned)
        start = len(gram.cross)
        self._own = {
            k: (slice(run.start - start, run.stop - start), levels)
            for k, (run, levels) in zip(basis.shared, basis.segments[1:], strict=True)
        }
        linear = slice(basis.size - start, len(gram.rest) - 1)
        scale = np.sqrt(_LINEAR / gram.rest.diagonal()[linear].clip(1e-300))[:, None]
        # Take the scale out of the determinant: it depends on the noise, and a flat prior does not.
        self._logdet = gram.logdet - 2 * float(np.log(scale).sum())

        def fixed_rows(matrix: Array) -> Array:
            each = [self._reduced(k, fixed[k], matrix) for k in basis.shared]
            return np.concatenate([scale * matrix[linear], *each])

        self._rows = {_FIXED: fixed_rows(gram.rest)}
        self._cross = {_FIXED: fixed_rows(gram.cross.T)}  # products with the local coefficients
        self._matrix = fixed_rows(self._rows[_FIXED].T)
        for k in basis.shared:
            self.change(k, tuned[k])

    def copy(self) -> "RunningSystem":
        """Return a system that can change without affecting this one."""
        found = copy(self)
        found._tuned, found._rows, found._cross = [*self._tuned], {**self._rows}, {**self._cross}
        return found

    def _reduced(self, k: int, root: Array, matrix: Array) -> Array:
        own, levels = self._own[k]
        return by_level(root.T, levels, matrix[own])

    def _without(self, k: int | None) -> tuple[list[int], Array]:
        """Return the keys of all blocks but k, and the matrix without block k."""
        keys = [key for key in self._rows if key != k]
        if k not in self._rows:
            return keys, self._matrix
        start = sum(len(self._rows[key]) for key in list(self._rows)[: list(self._rows).index(k)])
        whole, end = self._matrix, start + len(self._rows[k])
        rest = np.empty((len(whole) - len(self._rows[k]),) * 2)
        rest[:start, :start], rest[:start, start:] = whole[:start, :start], whole[:start, end:]
        rest[start:, :start], rest[start:, start:] = whole[end:, :start], whole[end:, end:]
        return keys, rest

    def change(self, k: int, root: Array) -> None:
        """Replace term k's tuned columns with ``root``, and update its block."""
        self._tuned[k] = root
        if k not in self._own or not (root.size or k in self._rows):
            return
        keys, others = self._without(k)
        self._rows.pop(k, None)  # so that it becomes the last block
        self._rows[k] = self._reduced(k, root, self.gram.rest)
        self._cross[k] = self._reduced(k, root, self.gram.cross.T)
        own, levels = self._own[k]
        beside = np.concatenate([self._rows[key][:, own] for key in (*keys, k)])
        border, count = by_level(root.T, levels, beside.T), len(others)
        self._matrix = np.empty((border.shape[1],) * 2)
        self._matrix[:count, :count], self._matrix[count:] = others, border
        self._matrix[:count, count:] = border[:, :count].T

    def _eliminating(
        self, k: int | None, columns: Array
    ) -> Callable[[Sequence[Array]], tuple[Array, float]]:
        """Return a function that eliminates all blocks but k from the Gram matrix of ``columns``.

        It takes the terms' tuned roots, of which it uses the local ones, and returns the Schur
        complement and the log determinant.
        """
        gram, basis, (keys, matrix) = self.gram, self.basis, self._without(k)
        shared = np.concatenate([self._rows[key][:, columns] for key in keys])
        cross = np.concatenate(
            [*(self._cross[key] for key in keys), gram.cross.T[columns]]
        ).T.copy()
        plain = gram.rest[columns[:, None], columns]

        def given(tuned: Sequence[Array]) -> tuple[Array, float]:
            blocks, local = gram.blocks, cross
            if basis.locals:
                root = side_by_side([np.hstack([self._fixed[j], tuned[j]]) for j in basis.locals])
                blocks, local = root.T @ blocks @ root, by_level(root.T, basis.levels, cross)
            equations = Equations(blocks, local[:, : len(matrix)], matrix, 1.0)
            half = equations.half(np.concatenate([local[:, len(matrix) :], shared]))
            return plain - half.T @ half, equations.logdet + self._logdet

        return given

    def conditional(self, k: int) -> tuple[Array, float]:
        """Return the Gram matrix of shared term k's basis and y, given the rest, and the log det.

        Everything but that term's tuned columns is eliminated.
        """
        own = self._own[k][0]
        return self._eliminating(k, np.append(np.arange(own.start, own.stop), -1))(self._tuned)

    def pieces(self) -> tuple[float, float]:
        """The log determinant and the penalised sum of squares."""
        return self.varying(0)(self._tuned[0])

    def varying(self, k: int) -> Callable[[Array], tuple[float, float]]:
        """Return ``pieces`` as a function of the tuned root of local term k."""
        given = self._eliminating(None, np.array([-1]))

        def at(root: Array) -> tuple[float, float]:
            squares, logdet = given([root if j == k else own for j, own in enumerate(self._tuned)])
            return logdet, float(squares[0, 0])

        return at

    def free_rank(self) -> int:
        """Return the joint rank of the fixed columns and the linear terms."""
        basis, count = self.basis, len(self._rows[_FIXED])
        root = side_by_side([self._fixed[k] for k in basis.locals])
        cross = by_level(root.T, basis.levels, self._cross[_FIXED].T)
        blocks = root.T @ self.gram.blocks @ root
        return round(Equations(blocks, cross, self._matrix[:count, :count], 1.0).edf.sum())
