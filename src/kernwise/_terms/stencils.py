"""A sum's pieces as tables for the compiled pass, which sums their moments without rounding x."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernwise._runtime.threads import in_order, slices
from kernwise._terms.piece import Piece, Population
from kernwise._types import Array

_TASK, _RUN = 65_536, 2048  # the least rows for a thread, and the rows in one compiled call
_PREPARED = 16_384  # rows whose inputs are laid out at once
_WIDEST = 40  # the size of a dense basis beyond which BLAS is faster
_GUESSES = 32  # entries per cell in the lookup table that gives a first guess at a row's cell


class _Slot(NamedTuple):
    """A row of the compiled pass's table. Minus one stands for none."""

    source: int  # the column of the input, or the first of four that hold the values
    times: int
    group: int
    table: int  # where its entries start in the lookup table of guesses
    guesses: int
    row: int
    row_step: int  # from one level to the next
    column: int
    column_step: int


def _small_values(piece: Piece, x: Array) -> Array:
    """Return a small dense basis's values, padded with zeros to a multiple of four columns."""
    return np.pad(piece.values(x, (), Population(x), []), ((0, 0), (0, -piece.basis.size % 4)))


@dataclass(frozen=True, eq=False)
class Stencils:
    pieces: list[Piece]  # the local ones first
    size: int
    local: int  # the number of local coefficients
    inputs: int  # the number of columns in a training point
    loads: bool  # whether each piece is multiplied by its predictor's loading
    tables: tuple[Array, Array, Array]  # the slots, the guesses and the cells

    @staticmethod
    def of(
        pieces: Sequence[Piece], places: list[Array], local: list[int], inputs: int
    ) -> "Stencils | None":
        """Build the tables, or return None if the compiled pass does not suit some piece.

        That is a wide, dense basis such as a surface's, or a mean over intervals.
        """
        dense = (p.basis.size for p in pieces if not (p.basis.local_cubics or p.basis.runs))
        if any(p.window for p in pieces) or max(dense, default=0) > _WIDEST:
            return None
        slots, guesses, cells = [], [np.empty(0, np.intp)], [np.empty((0, 20))]
        width, loads = sum(pieces[k].basis.size for k in local), any(p.predictor for p in pieces)
        extra, folded = inputs, sum(pieces[k].size for k in local) - width
        for k in (order := local + [k for k in range(len(pieces)) if k not in local]):
            piece, row = pieces[k], int(places[k][0, 0])
            size, group = piece.basis.size, -1 if piece.group is None else piece.group
            steps = (width, row, 0) if k in local else (size, row - folded, size)
            if runs := piece.basis.runs:  # a run's start is passed as a level, with a stride of one
                for j in range(runs):
                    slots.append(
                        _Slot(extra + 4 * j, -1, extra + 4 * runs + j, -1, 0, row, 1, steps[1], 1)
                    )
                extra += 5 * runs
                continue
            if (own := piece.basis.local_cubics) is None:
                for j in range(0, size, 4):
                    where = row + j, steps[0], steps[1] + j, steps[2]
                    slots.append(_Slot(extra, -1, group, -1, 0, *where))
                    extra += 4
                continue
            source, extra = (extra, extra + 1) if own.mapped else (own.column, extra)
            times, extra = (extra, extra + 1) if piece.times or loads else (-1, extra)
            for table in own.tables:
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
        size = sum(piece.size for piece in pieces)
        return Stencils([pieces[k] for k in order], size, folded + width, inputs, loads, tables)

    def _inputs(self, x: Array) -> Array:
        """Return x with extra columns for the values that the compiled pass cannot derive."""
        extras = []
        for piece in self.pieces:
            loading = np.broadcast_to(piece.loading(x, self.inputs), len(x))
            if piece.basis.runs:
                values, starts = piece.basis.in_runs(x)
                extras += [values * loading[:, None], starts]
                continue
            if (own := piece.basis.local_cubics) is None:
                extras.append(_small_values(piece, x) * loading[:, None])
                continue
            extras += [piece.basis.place(x[:, own.column])] if own.mapped else []
            if piece.times:
                extras.append(piece.times(x[:, piece.times.column], 0) * loading)
            elif self.loads:
                extras.append(loading)
        x = x[:, : self.inputs]
        return np.column_stack([x, *extras]) if extras else np.ascontiguousarray(x)

    def _located(self, x: Array, rows: slice) -> Iterator[tuple[slice, Array, Array]]:
        """Yield cache-sized runs of rows, with their basis values and indices."""
        from kernwise._native.stencils import locate

        slots = len(self.tables[0])
        values, places = np.empty(4 * slots * _RUN), np.empty(2 * slots * _RUN, np.intp)
        for start in range(rows.start, rows.stop, _PREPARED):
            inputs = self._inputs(x[start : min(start + _PREPARED, rows.stop)])
            for run in slices(len(inputs), _RUN):
                locate(inputs[run], *self.tables, values, places)
                whole = slice(start + run.start, start + run.stop)
                yield whole, values, places[: 2 * slots * (run.stop - run.start)]

    def _total(self, x: Array, shape: tuple[int, ...], add: Callable[..., None]) -> Array:
        """Call ``add`` on each run of located rows, and return the total that it accumulates."""

        def task(rows: slice) -> Array:
            out = np.zeros(shape)
            for located in self._located(x, rows):
                add(*located, out)
            return out

        size = min(max(_TASK, math.prod(shape) // 2), 16 * _TASK)
        parts = in_order(task, slices(len(x), size), "Summing rows")
        total = next(parts)
        for part in parts:
            total += part
        return total

    def sums(self, x: Array, weights: Array | None, terms: Array, y: Array, folded: int) -> Array:
        """Return [B R]' W [B R] without its block R' W R, where R holds the terms and then y.

        B takes only ``folded`` columns, because all local levels share the same ones. Each level's
        diagonal block holds only half of its sums: add its transpose to complete it.
        """
        from kernwise._native.stencils import add_sums, mirror

        def add(run: slice, values: Array, places: Array, out: Array) -> None:
            columns = np.zeros((run.stop - run.start, (len(terms) + 4) // 4 * 4))
            columns[:, : len(terms)], columns[:, len(terms)] = terms[:, run].T, y[run]
            own = np.ones(len(columns)) if weights is None else np.array(weights[run], float)
            add_sums(values, places, own, columns, folded, out)

        sums = self._total(x, (self.size + len(terms) + 4, folded + len(terms) + 4), add)
        mirror(sums, self.local, self.local - (self.size - folded))
        return sums[:-3, :-3]

    def project(self, x: Array, column: Array) -> Array:
        """Return B' times a column that has one value per row."""
        from kernwise._native.stencils import project

        def add(run: slice, values: Array, places: Array, out: Array) -> None:
            project(values, places, np.array(column[run], float), out)

        return self._total(x, (self.size + 3,), add)[:-3]

    def values(self, x: Array, coefficients: Array) -> Array:
        from kernwise._native.stencils import evaluate

        out, padded = np.zeros(len(x)), np.append(coefficients, np.zeros(3))

        def task(rows: slice) -> None:
            for run, *located in self._located(x, rows):
                evaluate(*located, padded, out[run])

        list(in_order(task, slices(len(x), _TASK), "Fitting"))
        return out
