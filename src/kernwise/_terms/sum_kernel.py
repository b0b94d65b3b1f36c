"""One setting of a sum: a root of the prior covariance of all its coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kernwise._kernels.stationary import Stationary
from kernwise._saving import saved
from kernwise._terms.sum_basis import SumBasis
from kernwise._terms.table import Setting
from kernwise._terms.term import Term
from kernwise._types import Array, Order

_BROAD = 100.0  # a free coefficient's standard deviation over the others', where it must be finite


def side_by_side(roots: Sequence[Array]) -> Array:
    """Return the block diagonal matrix of some roots, which may be empty."""
    found = np.zeros((sum(map(len, roots)), sum(root.shape[1] for root in roots)))
    row = column = 0
    for root in roots:
        found[row : (row := row + len(root)), column : (column := column + root.shape[1])] = root
    return found


def by_level(root: Array, levels: int, matrix: Array) -> Array:
    """Multiply each level's block of rows of a matrix by the same root."""
    if levels == 1:
        return root @ matrix
    width = matrix.shape[1]
    each = root @ matrix.reshape(levels, root.shape[1], width)
    return each.reshape(levels * len(root), width)


class Segment(NamedTuple):
    """A run of coefficients in which every level has the same root."""

    coefficients: slice
    reduced: slice  # its place among the columns of T
    levels: int
    root: Array


class BlockRoot:
    """T, where TT' is the prior covariance. The coefficients are T times standard normals."""

    def __init__(self, basis: SumBasis, roots: Sequence[Array]) -> None:
        self.local = side_by_side([roots[k] for k in basis.locals])
        self.segments, self.rank, self.size = [], 0, basis.size
        own = [self.local, *(roots[k] for k in basis.shared)]
        for (coefficients, levels), root in zip(basis.segments, own, strict=True):
            reduced = slice(self.rank, self.rank + levels * root.shape[1])
            self.segments.append(Segment(coefficients, reduced, levels, root))
            self.rank = reduced.stop
        self.used = [segment for segment in self.segments if segment.levels]

    def reduce(self, matrix: Array) -> Array:
        """T' times a matrix with a row for each coefficient."""
        return np.concatenate(
            [by_level(s.root.T, s.levels, matrix[s.coefficients]) for s in self.used]
        )

    def expand(self, matrix: Array) -> Array:
        """T times a matrix."""
        return np.concatenate([by_level(s.root, s.levels, matrix[s.reduced]) for s in self.used])

    def features(self, parts: Sequence[Any]) -> Array:
        """Return answers times T, from the ``parts`` of ``SumBasis.split``: (answers, rank)."""
        found = []
        for part, (_, _, levels, root) in zip(parts, self.used, strict=True):
            found.append((part @ root).reshape(part.shape[0] // levels, levels * root.shape[1]))
        return np.concatenate(found, axis=1)


@saved("sum kernel")
@dataclass(frozen=True, eq=False)
class SumKernel:
    """The kernel of a sum at one setting for each term.

    Each term's root may be truncated to the columns that the rows inform: see ``unseen``.
    """

    basis: SumBasis
    terms: tuple[Term, ...]
    settings: tuple[Setting, ...]
    ranks: tuple[int | None, ...]  # how many tuned columns each term keeps; None keeps all
    shift: Array | None = None  # added to the right-hand side, to impose shape constraints

    on_line = markov = False

    @cached_property
    def roots(self) -> list[Array]:
        return list(map(Term.root, self.terms, self.settings, self.ranks))

    @cached_property
    def root(self) -> BlockRoot:
        return BlockRoot(self.basis, self.roots)

    @property
    def stationary(self) -> Stationary:
        """A lone curve's stationary kernel, ignoring any focus or step."""
        shape = self.settings[0].shape
        return Stationary(shape.nu, np.array([shape.length]))

    def unseen(self, k: int) -> Array:
        """The columns that were cut from a term's root. They keep their prior variance."""
        rank = self.ranks[k]
        return self.terms[k].tuned_root(
            self.settings[k], slice(0) if rank is None else slice(rank, None)
        )

    @cached_property
    def _proper(self) -> BlockRoot:
        """The root with a proper prior on the free columns, broad but safe from rounding."""
        pairs = [
            (root.copy(), term.free.shape[1])
            for root, term in zip(self.roots, self.terms, strict=True)
        ]
        loudest = max(np.abs(root[:, free:]).max(initial=1e-3) for root, free in pairs)
        for root, free in pairs:
            root[:, :free] *= _BROAD * loudest / np.abs(root[:, :free]).max(initial=1e-300)
        return BlockRoot(self.basis, [root for root, _ in pairs])

    def _features(self, points: Array, order: Order) -> Array:
        return self._proper.features(self.basis.split(self.basis.design(points, order)))

    def matrix(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        return self._features(a, order_a) @ self._features(b, order_b).T

    def paired(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        return np.vecdot(self._features(a, order_a), self._features(b, order_b))
