"""The pieces of a sum side by side, and a setting of their priors.

One group's pieces may be *local*: each of their levels meets no other level in any row, so a
solver can eliminate them level by level. Their coefficients come first, ordered by level.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from kernwise._kernels.questions import Evaluation, Latest, Question
from kernwise._runtime.threads import slices
from kernwise._terms.piece import Piece
from kernwise._terms.stencils import WORTH_COMPILING, Stencils
from kernwise._types import Array, Order

_ROWS = 20_000  # whose design is worked out at once
_ENTRIES = 8_000_000  # of a design that is held
_BROAD = 100.0  # a free coefficient's standard deviation, where it must be finite, over the others'


def scoped(points: Array, term: int) -> Array:
    """Points at which one term alone is asked for. Its number is an extra column."""
    return np.column_stack([points, np.full(len(points), term)])


@dataclass(frozen=True, eq=False)
class SumBasis:
    pieces: tuple[Piece, ...]
    data: Array  # the training points, over which omitted columns are averaged
    local: int | None = None  # the column of the group that is eliminated
    means: Array | None = None  # over all rows, of which ``data`` may be a sample
    _asked: Latest = field(default_factory=Latest, init=False)
    _trained: Latest = field(default_factory=Latest, init=False)

    def is_local(self, k: int) -> bool:
        return self.local is not None and self.pieces[k].group == self.local

    @cached_property
    def locals(self) -> list[int]:
        return [k for k in range(len(self.pieces)) if self.is_local(k)]

    @cached_property
    def shared(self) -> list[int]:
        return [k for k in range(len(self.pieces)) if not self.is_local(k)]

    @property
    def levels(self) -> int:
        return self.pieces[self.locals[0]].levels if self.locals else 0

    @cached_property
    def width(self) -> int:
        """The local coefficients of one level."""
        return sum(self.pieces[k].basis.size for k in self.locals)

    @cached_property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @cached_property
    def places(self) -> list[Array]:
        """Of each piece's coefficients: (its levels, its basis)."""
        found, start = {}, 0
        for k in self.locals:
            own = np.arange(self.pieces[k].basis.size)
            found[k] = start + own + self.width * np.arange(self.levels)[:, None]
            start += len(own)
        start = self.levels * self.width
        for k in self.shared:
            found[k] = start + np.arange(self.pieces[k].size).reshape(self.pieces[k].levels, -1)
            start += found[k].size
        return [found[k] for k in range(len(self.pieces))]

    def _alike(self, points: Array, order: Order) -> csr_array:
        scope = points[0, -1] if points.shape[1] > self.data.shape[1] else None
        parts = [
            piece.design(points, order, self.data)
            if scope in (None, piece.term)
            else csr_array((len(points), piece.size))
            for piece in self.pieces
        ]
        joined, places = hstack(parts, "csr"), np.concatenate(self.places, axis=None)
        return csr_array((joined.data, places[joined.indices], joined.indptr), joined.shape)

    def design(self, points: Array, order: Order = ()) -> csr_array:
        """(rows, size)."""
        if points.ndim == 1:
            entries = np.ones(len(points)), (np.arange(len(points)), points)
            return csr_array(entries, (len(points), self.size))
        if len(points) > _ROWS:
            return vstack(
                [self.design(points[s], order) for s in slices(len(points), _ROWS)], "csr"
            )
        kinds = np.column_stack([np.isnan(points), points[:, self.data.shape[1] :]])
        if (kinds == kinds[0]).all():
            return self._alike(points, order)
        codes = np.unique(kinds, axis=0, return_inverse=True)[1]
        parts = [self._alike(points[codes == k], order) for k in range(codes.max() + 1)]
        return vstack(parts, "csr")[np.argsort(np.argsort(codes, kind="stable"))]

    def runs(self, count: int) -> list[slice]:
        """Of so many rows, those whose design is held at once."""
        dense = [piece.basis.size for piece in self.pieces if len(piece.basis.columns) > 1]
        return slices(count, _ENTRIES // (4 * len(self.pieces) + sum(dense)))

    @cached_property
    def _stencils(self) -> Stencils | None:
        return Stencils.of(self)

    def stencils(self, x: Array) -> Stencils | None:
        """For these training points, if the compiled pass suits them."""
        plain = x.shape[1:] == self.data.shape[1:] and not np.isnan(x[:1]).any()
        return self._stencils if plain and len(x) >= WORTH_COMPILING else None

    def values(self, x: Array, coefficients: Array) -> Array:
        """B times the coefficients, at training points."""
        if stencils := self.stencils(x):
            return stencils.values(x, coefficients)
        if len(runs := self.runs(len(x))) == 1:
            return self.at_rows(x) @ coefficients
        return np.concatenate([self.design(x[rows]) @ coefficients for rows in runs])

    def project(self, x: Array, values: Array) -> Array:
        """B' times some values."""
        if stencils := self.stencils(x):
            return stencils.sums(x, values, np.broadcast_to(1.0, (1, len(x))))[:, 0]
        if len(runs := self.runs(len(x))) == 1:
            return values @ self.at_rows(x)
        return np.asarray(sum(values[rows] @ self.design(x[rows]) for rows in runs))

    def knowing(self, means: Array) -> "SumBasis":
        """With its functions' means over all rows, which spare most pieces a pass of their own."""
        pieces = (p.knowing(means[own]) for p, own in zip(self.pieces, self.places, strict=True))
        known = SumBasis(tuple(pieces), self.data, self.local, means)
        vars(known)["portable"] = self.portable  # with its tables
        return known

    @cached_property
    def portable(self) -> "SumBasis":
        """For a worker, which needs neither the training points nor what was last asked."""
        return SumBasis(self.pieces, self.data[:0].copy(), self.local)

    def at_rows(self, x: Array) -> csr_array:
        """The same, kept for the next pass over these rows."""
        return self._trained(self.design, x)

    def _sum(self, question: Question) -> csr_array:
        count, total = len(question), csr_array((len(question), self.size))
        alike: dict[Any, list[Evaluation]] = {}
        for part in question.evaluations:
            if part.pointwise:
                alike.setdefault((part.order, part.points.shape[1:]), []).append(part)
            else:
                for rows in self.runs(len(part.points)):
                    design = self.design(part.points[rows], part.order)
                    total += csr_array(part.weights[:, rows] @ design)
        for (order, _), parts in alike.items():
            for some in (parts[run] for run in slices(len(parts), 10 * _ROWS // count)):
                weights = np.concatenate([part.weights for part in some])
                places = np.arange(len(weights))
                design = self.design(np.concatenate([part.points for part in some]), order)
                total += csr_array((weights, (places % count, places))) @ design
        return total

    def rows_of(self, question: Question) -> csr_array:
        """Each answer, as a row that multiplies the coefficients."""
        return self._asked(self._sum, question)

    def condensed(self, question: Question) -> Question:
        """The same answers as sums of the coefficients, whose *points* are their numbers."""
        whole = Evaluation(np.arange(self.size), (), self.rows_of(question).toarray())
        return replace(question, evaluations=(whole,))

    def mean(self, k: int) -> Array:
        """Of a piece's basis functions over the data, whatever their level."""
        return self.pieces[k].basis_mean(self.data)


@dataclass(frozen=True, eq=False)
class SumKernel:
    """A setting: a root of each piece's prior covariance, which all its levels share.

    The first ``free`` columns of a root are so large that their prior tells nothing.
    """

    basis: SumBasis
    roots: tuple[Array, ...]
    free: tuple[int, ...]
    push: Array | None = None  # on the right-hand side, which holds a shape's constraints

    on_line = markov = False

    def _features(self, points: Array, order: Order) -> Array:
        design = self.basis.design(points, order).toarray()
        pairs = list(zip(self.roots, self.free, strict=True))
        loudest = max(np.abs(root[:, free:]).max(initial=1e-3) for root, free in pairs)
        parts = []
        for places, (root, free) in zip(self.basis.places, pairs, strict=True):
            root = root.copy()
            root[:, :free] *= _BROAD * loudest / np.abs(root[:, :free]).max(initial=1e-300)
            parts.append((design[:, places] @ root).reshape(len(points), -1))
        return np.hstack(parts)

    def matrix(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        return self._features(a, order_a) @ self._features(b, order_b).T

    def paired(self, a: Array, b: Array, order_a: Order = (), order_b: Order = ()) -> Array:
        return np.vecdot(self._features(a, order_a), self._features(b, order_b))
