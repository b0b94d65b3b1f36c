"""A sum's pieces as tables for the compiled pass, which sums their moments without rounding x."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kernwise._runtime.threads import in_order, slices
from kernwise._terms.piece import Piece
from kernwise._terms.splines import DEGREE, Splines
from kernwise._types import Array

if TYPE_CHECKING:
    from kernwise._terms.sum_basis import SumBasis

WORTH_COMPILING = 5000  # rows
_TASK, _RUN = 65_536, 2048  # rows for a thread, at least; and for one call
_WIDEST = 40  # a basis that is dense in every row, beyond which BLAS is faster
_GUESSES = 32  # for each cell
_PROBES = np.array([0.05, 0.35, 0.65, 0.95])


class _Slot(NamedTuple):
    """A row of the compiled pass's table. Minus one stands for none."""

    source: int  # the column of the input, or the first of four that hold the values
    times: int
    group: int
    table: int  # where its guesses start
    guesses: int
    row: int
    row_step: int  # from one level to the next
    column: int
    column_step: int


@lru_cache(64)
def _cell_tables(basis: Splines) -> list[Array]:
    """A row for each cell: four cubics, its two ends, one over its width, and its first place.

    Coefficients that wrap around a cycle make a second table.
    """
    knots = basis.knots
    spans = DEGREE + np.flatnonzero(np.diff(knots[DEGREE:-DEGREE]) > 0)
    low, width, first = knots[spans], knots[spans + 1] - knots[spans], spans - DEGREE
    probes = low[:, None] + width[:, None] * _PROBES
    values = basis.at(probes.ravel()).data.reshape(-1, 4, 4)
    cubics = np.linalg.solve(np.vander(_PROBES), values)
    high = np.append(low[1:], np.inf)

    def table(cubics: Array, first: Array) -> Array:
        return np.column_stack([cubics.reshape(-1, 16), low, high, 1 / width, first])

    over = first + 4 - basis.size
    wrapped = np.zeros_like(cubics)
    for cell in np.flatnonzero(over > 0):
        wrapped[cell, :, : over[cell]] = cubics[cell, :, 4 - over[cell] :]
        cubics[cell, :, 4 - over[cell] :] = 0
    return [table(cubics, first), table(wrapped, np.where(over > 0, 0, -1))][: 1 + basis.joined]


def _small_values(piece: Piece, x: Array) -> Array:
    """In sets of four."""
    return np.pad(piece.values(x, (), x, []), ((0, 0), (0, -piece.basis.size % 4)))


@dataclass(frozen=True, eq=False)
class Stencils:
    pieces: list[Piece]  # the local ones first
    size: int
    tables: tuple[Array, Array, Array]  # the slots, the guesses and the cells

    @staticmethod
    def of(basis: "SumBasis") -> "Stencils | None":
        """None if some basis is wide and dense, as a surface's is."""
        if any(not isinstance(p.basis, Splines) and p.basis.size > _WIDEST for p in basis.pieces):
            return None
        slots, guesses, cells = [], [np.empty(0, np.intp)], [np.empty((0, 20))]
        extra, folded = basis.data.shape[1], (basis.levels - 1) * basis.width
        for k in (order := basis.locals + basis.shared):
            piece, row = basis.pieces[k], int(basis.places[k][0, 0])
            own, group = piece.basis, -1 if piece.group is None else piece.group
            steps = (
                (basis.width, row, 0) if basis.is_local(k) else (own.size, row - folded, own.size)
            )
            if not isinstance(own, Splines):
                for j in range(0, own.size, 4):
                    places = row + j, steps[0], steps[1] + j, steps[2]
                    slots.append(_Slot(extra, -1, group, -1, 0, *places))
                    extra += 4
                continue
            source, extra = (extra, extra + 1) if own.period else (own.column, extra)
            times, extra = (extra, extra + 1) if piece.times else (-1, extra)
            for table in _cell_tables(own):
                start, count = sum(map(len, guesses)), _GUESSES * own.cells
                slots.append(_Slot(source, times, group, start, count, row, *steps))
                found = np.searchsorted(table[:, 17], np.arange(count) / count - 0.5 - 1e-12)
                guesses.append(found + sum(map(len, cells)))
                cells.append(table)
        tables = (
            np.array(slots, np.intp),
            np.concatenate(guesses, dtype=np.int32),
            np.concatenate(cells),
        )
        return Stencils([basis.pieces[k] for k in order], basis.size, tables)

    def _inputs(self, x: Array) -> Array:
        """x, followed by what the slots cannot read from it."""
        extras = []
        for piece in self.pieces:
            if not isinstance(piece.basis, Splines):
                extras.append(_small_values(piece, x))
                continue
            extras += [piece.basis.along(x[:, piece.basis.column])] if piece.basis.period else []
            extras += [piece.times(x[:, piece.times.column], 0)] if piece.times else []
        return np.column_stack([x, *extras]) if extras else np.ascontiguousarray(x)

    def _located(self, x: Array, rows: slice) -> Iterator[tuple[slice, Array, Array]]:
        """For runs of these rows that stay in the processor's cache: their values and places."""
        from kernwise._native.stencils import locate

        inputs, slots = self._inputs(x[rows]), len(self.tables[0])
        values, places = np.empty(4 * slots * _RUN), np.empty(2 * slots * _RUN, np.intp)
        for run in slices(len(inputs), _RUN):
            locate(inputs[run], *self.tables, values, places)
            whole = slice(rows.start + run.start, rows.start + run.stop)
            yield whole, values, places[: 2 * slots * (run.stop - run.start)]

    def sums(self, x: Array, weights: Array, columns: Array, folded: int = 0) -> Array:
        """B' W times the columns, after half of B' W B if that has ``folded`` columns."""
        from kernwise._native.stencils import add_sums

        shape = self.size + 3, folded + len(columns) + 3

        def task(rows: slice) -> Array:
            out = np.zeros(shape)
            for run, *located in self._located(x, rows):
                own = np.array(weights[run], float), np.array(columns[:, run], float, order="C")
                add_sums(*located, *own, out)
            return out

        size = min(max(_TASK, shape[0] * shape[1] // 2), 16 * _TASK)
        parts = in_order(task, slices(len(x), size), "Summing rows")
        total = next(parts)
        for part in parts:
            total += part
        return total[:-3, :-3]

    def values(self, x: Array, coefficients: Array) -> Array:
        from kernwise._native.stencils import evaluate

        out, padded = np.empty(len(x)), np.append(coefficients, np.zeros(3))

        def task(rows: slice) -> None:
            for run, *located in self._located(x, rows):
                evaluate(*located, padded, out[run])

        list(in_order(task, slices(len(x), _TASK), "Fitting"))
        return out
