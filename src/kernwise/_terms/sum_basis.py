"""The pieces of a sum side by side.

One group's pieces may be *local*: each of their levels meets no other level in any row, so a
solver can eliminate them level by level. Their coefficients come first, ordered by level.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array, hstack, issparse, vstack

from kernwise._kernels.questions import Evaluation, Latest, Question
from kernwise._runtime.threads import slices
from kernwise._saving import saved
from kernwise._terms.cell_sums import piecewise_cubic, power_sums
from kernwise._terms.piece import Piece, Population
from kernwise._terms.splines import EQUAL_CUBICS
from kernwise._terms.stencils import Stencils
from kernwise._types import Array, Order

_ROWS = 20_000  # rows whose design matrix is computed at once
_ENTRIES = 8_000_000  # the most entries of a design matrix that are held at once
# The compiled pass is used from this many rows, or this many multiplications in their dense sums.
_COMPILED_ROWS, _COMPILED_WORK = 5000, 5e8
_DENSE = 60_000  # numbers up to which answers are held as a dense matrix


def scoped(points: Array, term: int, width: int) -> Array:
    """Restrict points to one term, by writing its number after their ``width`` input columns."""
    return np.column_stack([points[:, :width], np.full(len(points), term), points[:, width + 1 :]])


def loaded(points: Array, loadings: Array) -> Array:
    """Append ``loadings`` to points, so that they ask for a weighted sum of the predictors.

    Points without loadings ask for the first predictor.
    """
    weights = np.broadcast_to(loadings, (len(points), loadings.shape[-1]))
    return np.column_stack([points, np.full(len(points), np.nan), weights])


@saved("sum basis")
@dataclass(frozen=True, eq=False)
class SumBasis:
    pieces: tuple[Piece, ...]
    data: Array  # the training points, over which omitted columns are averaged
    local: int | None = None  # the column of the group that is eliminated
    means: Array | None = None  # the basis's means over all rows; ``data`` may be a sample
    masses: Array | None = None  # the training points' weights, or None if they are equal
    _asked: Latest = field(default_factory=Latest, init=False)
    _split: Latest = field(default_factory=Latest, init=False)
    _trained: Latest = field(default_factory=Latest, init=False)

    @property
    def population(self) -> Population:
        return Population(self.data, self.masses)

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
    def predictors(self) -> int:
        return 1 + max(piece.predictor for piece in self.pieces)

    @cached_property
    def width(self) -> int:
        """The number of local coefficients in one level."""
        return sum(self.pieces[k].basis.size for k in self.locals)

    @cached_property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @cached_property
    def places(self) -> list[Array]:
        """For each piece, the indices of its coefficients: (levels, basis size)."""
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

    @cached_property
    def segments(self) -> list[tuple[slice, int]]:
        """The coefficients' slice and number of levels: for all local pieces, then each shared."""
        ends = np.cumsum([self.levels * self.width, *(self.pieces[k].size for k in self.shared)])
        runs = map(slice, [0, *ends[:-1].tolist()], ends.tolist())
        levels = [self.levels, *(self.pieces[k].levels for k in self.shared)]
        return list(zip(runs, levels, strict=True))

    @cached_property
    def _order(self) -> Array:
        return np.concatenate(self.places, axis=None)

    def _by_kind(self, piece: Piece, points: Array, order: Order, kinds: Array) -> csr_array:
        """Return a piece's design for points that differ in omitted columns or in scope."""
        codes = np.unique(kinds, axis=0, return_inverse=True)[1]
        parts = [
            piece.design(points[codes == k], order, self.population) for k in range(codes.max() + 1)
        ]
        return vstack(parts, "csr")[np.argsort(np.argsort(codes, kind="stable"))]

    def split(self, rows: csr_array) -> list[Any]:
        """Split rows over the coefficients by segment, each as (rows * levels, level size)."""
        count, whole = rows.shape[0], rows.toarray() if math.prod(rows.shape) <= _DENSE else rows
        parts = []
        for run, levels in self.segments[not self.locals :]:
            part = whole[:, run] if run.stop - run.start < self.size else whole
            part = part.reshape(count * levels, -1) if levels > 1 else part
            parts.append(part.tocsr() if issparse(part) else part)
        return parts

    def design(self, points: Array, order: Order = ()) -> csr_array:
        """Return the sparse design matrix at points, differentiated by ``order``: (rows, size)."""
        if points.ndim == 1:
            entries = np.ones(len(points)), (np.arange(len(points)), points)
            return csr_array(entries, (len(points), self.size))
        if len(points) > _ROWS:
            return vstack(
                [self.design(points[s], order) for s in slices(len(points), _ROWS)], "csr"
            )
        width, omitted = self.data.shape[1], np.isnan(points)
        kinds = np.column_stack(
            [omitted[:, :width], np.nan_to_num(points[:, width:][:, :1], nan=-1)]
        )
        mixed = (kinds != kinds[:1]).any(axis=0)
        scopes = set(np.unique(kinds[:, width:]).tolist())
        parts = [
            csr_array((len(points), piece.size))
            if scopes and not scopes & {-1, piece.term}
            else self._by_kind(piece, points, order, kinds[:, own])
            if mixed[own := [*piece.reads, *range(width, len(mixed))]].any()
            else piece.design(points, order, self.population)
            for piece in self.pieces
        ]
        joined = hstack(parts, "csr") if len(parts) > 1 else parts[0]
        if not self.locals:
            return joined
        return csr_array((joined.data, self._order[joined.indices], joined.indptr), joined.shape)

    def runs(self, count: int) -> list[slice]:
        """Split ``count`` rows into slices whose design matrix is small enough to hold at once."""
        dense = [p.basis.size for p in self.pieces if p.window or not p.basis.local_cubics]
        return slices(count, _ENTRIES // (4 * len(self.pieces) + sum(dense)))

    @cached_property
    def _stencils(self) -> Stencils | None:
        return Stencils.of(self.pieces, self.places, self.locals, self.data.shape[1])

    def stencils(self, x: Array) -> Stencils | None:
        """Return the compiled pass's tables if it suits these training points, or else None."""
        width = self.data.shape[1]
        plain = x.ndim == 2 and x.shape[1] != width + 1 and not np.isnan(x[:1, :width]).any()
        work = len(x) * (self.size - (self.levels - 1) * self.width) ** 2
        worthwhile = len(x) >= _COMPILED_ROWS or work >= _COMPILED_WORK
        return self._stencils if plain and worthwhile else None

    def equal_cells(self, x: Array) -> tuple[Array, int, Array] | None:
        """Return the input, number of cells and reached functions of a lone curve on equal cells.

        Power sums can then replace the design matrix. For any other sum the result is None.
        """
        (piece, *others), plain = self.pieces, x.shape[1:] == self.data.shape[1:]
        cells = piece.basis.local_cubics if plain and piece.plain_curve and not others else None
        if cells is None or cells.reached is None or piece.window:
            return None
        return x[:, cells.column], cells.cells, cells.reached

    def values(self, x: Array, coefficients: Array) -> Array:
        """B times the coefficients, at training points."""
        if own := self.equal_cells(x):
            places, _, reached = own
            return piecewise_cubic(
                places, sliding_window_view(coefficients[reached], 4) @ EQUAL_CUBICS
            )
        if stencils := self.stencils(x):
            return stencils.values(x, coefficients)
        if len(runs := self.runs(len(x))) == 1:
            return self.at_rows(x) @ coefficients
        return np.concatenate([self.design(x[rows]) @ coefficients for rows in runs])

    def project(self, x: Array, values: Array) -> Array:
        """Return B' times ``values``, which has one entry for each training point."""
        if own := self.equal_cells(x):
            (places, cells, reached), found = own, np.zeros(self.size)
            for k, sums in enumerate(EQUAL_CUBICS @ power_sums(places, cells, values, 4).T):
                found[reached[k : k + cells]] += sums
            return found
        if stencils := self.stencils(x):
            return stencils.project(x, values)
        if len(runs := self.runs(len(x))) == 1:
            return values @ self.at_rows(x)
        return np.asarray(sum(values[rows] @ self.design(x[rows]) for rows in runs))

    def knowing(self, means: Array) -> "SumBasis":
        """Return a copy that holds the basis's means over all rows, sparing most pieces a pass."""
        pieces = (p.knowing(means[own]) for p, own in zip(self.pieces, self.places, strict=True))
        known = SumBasis(tuple(pieces), self.data, self.local, means, self.masses)
        vars(known)["portable"] = self.portable  # with its tables
        return known

    def from_file(self) -> "SumBasis":
        return self if self.means is None else self.knowing(self.means)

    @cached_property
    def portable(self) -> "SumBasis":
        """A light copy for a worker, without the training points or the cached questions."""
        return SumBasis(self.pieces, self.data[:0].copy(), self.local)

    def at_rows(self, x: Array) -> csr_array:
        """Return the design at training points, cached for the next pass over the same rows."""
        return self._trained(self.design, x)

    def _sum(self, question: Question) -> csr_array:
        first, *others = question.evaluations
        if first.points.ndim == 1 and not (others or first.pointwise):  # as ``condensed`` gives
            return csr_array(first.weights)
        if first.pointwise and not others:
            design = self.design(first.points, first.order)
            design.data = design.data * np.repeat(first.weights, np.diff(design.indptr))
            return design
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
        """Return each answer as a row that multiplies the coefficients: (answers, size)."""
        return self._asked(self._sum, question)

    def parts_of(self, question: Question) -> list[Any]:
        """Return ``rows_of(question)``, divided into segments by ``split``."""
        return self._split(self.split, self.rows_of(question))

    def condensed(self, question: Question) -> Question:
        """Restate a question as weights on the coefficients, whose indices serve as its points."""
        whole = Evaluation(np.arange(self.size), (), self.rows_of(question).toarray())
        return replace(question, evaluations=(whole,))

    def mean(self, k: int) -> Array:
        """Return the means of piece k's basis functions over the data, ignoring the levels."""
        return self.pieces[k].basis_mean(self.population)
