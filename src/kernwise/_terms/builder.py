"""Builds the pieces and priors of one of the user's terms, or of a random effect.

A straight line in each input, a step at each break and each level's intercept are *free*: they have
a flat prior. Each belongs to the first term that has it, so that no two terms share one.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from kernwise._design.periods import Period
from kernwise._design.schema import Schema
from kernwise._design.smooth import Smooth
from kernwise._errors import KernwiseError
from kernwise._runtime.limits import PAIRED_LEVELS
from kernwise._terms import curve, surface
from kernwise._terms.bends import BendPrior, Bends
from kernwise._terms.curve import usual_gap
from kernwise._terms.curve_prior import CurvePrior
from kernwise._terms.pairs import Margin, can_pair, pair_term
from kernwise._terms.patches import Patches, spread_nodes
from kernwise._terms.piece import Piece
from kernwise._terms.points import DEFAULT_NU
from kernwise._terms.prior import Prior
from kernwise._terms.random_prior import RandomPrior
from kernwise._terms.slopes import EffectPrior, Slope, Slopes
from kernwise._terms.splines import FIRST_CELLS, Splines
from kernwise._terms.sum import Pairing
from kernwise._terms.surface_prior import SurfacePrior, quantiles_of
from kernwise._terms.term import Term
from kernwise._types import Array

FIRST_NODES = 200
# A jump is estimated at the ends of two curves, where a smoother kernel would extrapolate the trend
# of distant rows.
_BROKEN_NU = 1.5
_ROWS_EACH = 4  # a sparse sum's least rows per length scale, divided by sqrt(number of terms)
_SHARED = 5  # levels up to which each starts with a basis as fine as the shared one


def free_functions(basis: Any, *columns: Array) -> Array:
    """Return the coefficients of a term's free functions, which may be none, as columns."""
    return np.column_stack([np.empty((basis.size, 0)), *columns])


class TermBuilder:
    """Builds one predictor's terms, and keeps track of which has each free function."""

    def __init__(self, schema: Schema, data: Array, averaged: bool) -> None:
        self.schema, self.data, self.averaged = schema, data, averaged
        self.terms = schema.terms
        self.linear = {covariate.name for covariate in schema.covariates}
        self.lined = set(self.linear)  # columns whose line or intercepts a term already has
        self.lined |= {group.name for group in schema.groups if group.random}

    def _periods(self, term: Smooth) -> list[Period | None]:
        axes = [self.schema.axes[self.schema.place(name)] for name in term.columns]
        return [Period(axis, p) if p else None for axis, p in zip(axes, term.period, strict=True)]

    def _splines(self, term: Smooth, cells: int) -> Splines:
        k, (period,) = self.schema.place(term.columns[0]), self._periods(term)
        axis, x = self.schema.axes[k], self.data[:, k]
        places = axis.scaled(np.array(term.breaks)) if term.breaks else np.empty(0)
        if period is not None and len(np.unique(period.phase(x)[0].round(6) % 1)) < 2:
            raise KernwiseError(
                f"With period={period.cycle!r}, every row of {axis.name!r} lies at the same point "
                "of the cycle, so the data show nothing of it. Give a longer period, in the "
                "column's units. For dates those are days, or 'day', 'week' or 'year'."
            )
        if period is None:
            basis = Splines(k, cells, curve.evening(x), None, tuple(places.tolist()))
        elif not term.breaks:
            return Splines(k, cells, None, period, joined=True)
        else:  # the cycle is cut open at its first break
            period = replace(period, start=float(period.phase(places[:1])[0][0]) + 0.5)
            others = np.unique((period.phase(places[1:])[0] - 1e-12).round(12))
            basis = Splines(k, cells, None, period, tuple(others[others > -0.5].tolist()))
        if not basis.breaks:
            return basis
        stretches = np.searchsorted(basis.breaks, basis.place(x), "right")
        beyond = any(abs(place) >= 0.5 - 1e-9 for place in basis.breaks)
        if beyond or not np.bincount(stretches, minlength=len(basis.breaks) + 1).all():
            low, high = axis.unit.restore(np.array([axis.low, axis.high])).tolist()
            raise KernwiseError(
                f"A break of {term.name!r} has no data on one side, before the next break or the "
                f"end: {axis.name} runs from {low} to {high}. Move that break, or leave it out."
            )
        return basis

    def _patches(self, term: Smooth, count: int) -> Patches:
        columns = tuple(map(self.schema.place, term.columns))
        basis = Patches(columns, tuple(self._periods(term)), np.empty((0, len(columns))))
        return replace(basis, nodes=spread_nodes(basis.along(self.data), count, basis.cyclic))

    def _basis(self, term: Smooth, levels: int = 1) -> Splines | Patches:
        """Build a term's basis. With many levels it starts coarser, to suit one level's rows."""
        coarser = 1
        if levels > _SHARED:
            coarser = int(np.clip(2 ** round(math.log2(256 * levels / len(self.data))), 4, 8))
        if len(term.columns) == 1:
            return self._splines(term, FIRST_CELLS // coarser)
        return self._patches(term, FIRST_NODES // coarser // min(levels, 2))

    def _prior(self, term: Smooth, basis: Splines | Patches, lined: bool) -> Prior:
        spans = [
            period.length if period else self.schema.axes[k].frame[1]
            for k, period in zip(basis.columns, self._periods(term), strict=True)
        ]
        lengths = term.length_scale and tuple((np.array(term.length_scale) / spans).tolist())
        # A smoother kernel could not be level along one stretch and rise along another.
        nus = (term.nu or DEFAULT_NU,) if term.nu or term.shape or not self.averaged else ()
        if term.breaks and self.averaged and not term.nu:
            nus = (_BROKEN_NU,)
        if isinstance(basis, Splines):
            gap = usual_gap(
                basis.evened(self.data[:: len(self.data) // 50_000 + 1, basis.columns[0]])
            )
            if self.schema.sparse:  # many curves as rough as the rows would pass for the noise
                gap = max(gap, _ROWS_EACH * len(self.terms) ** 0.5 / len(self.data))
            return CurvePrior(
                nus or curve.SMOOTHNESSES, lengths[0] if lengths else None, gap, lined
            )
        own = list(zip(term.columns, term.period, strict=True))
        others = [set(zip(t.columns, t.period, strict=True)) for t in self.terms]
        covered = [tuple(sorted(map(own.index, other))) for other in others if other < set(own)]
        quantiles = quantiles_of(basis.along(self.data))
        return SurfacePrior(nus or surface.SMOOTHNESSES, lengths, lined, tuple(covered), quantiles)

    def _lines(self, term: Smooth, basis: Splines | Patches, taken: set[str]) -> list[Array]:
        """Return a term's free lines and steps as coefficients, and mark its columns ``taken``.

        The line of a column that was already taken is left out.
        """
        plain = [c for c, period in zip(term.columns, term.period, strict=True) if not period]
        wanted = [column for column in plain if column not in taken]
        taken.update(plain)
        if isinstance(basis, Patches):
            return [np.eye(basis.size)[1 + term.columns.index(column)] for column in wanted]
        first = 0 if wanted or basis.period else 1
        return [*basis.steps.T[1:], *basis.lines.T[first:]]

    def heights(self, number: int | None, by: str, levels: int) -> Iterator[Term]:
        if by not in self.lined:
            self.lined.add(by)
            piece = Piece(Slopes(), number, None, self.schema.place(by), levels)
            yield Term(piece, np.ones((1, 1)))

    def _by_number(self, number: int, term: Smooth, by: str) -> Term:
        basis = self._basis(term)
        level = [] if by in self.lined else [basis.constant]
        self.lined.add(by)
        piece = Piece(basis, number, Slope.of(self.data, self.schema.place(by)))
        free = free_functions(basis, *level, *self._lines(term, basis, set()))
        return Term(piece, free, self._prior(term, basis, True))

    def _unpooled(self, number: int, term: Smooth, levels: int) -> Iterator[Term]:
        basis, column = self._basis(term, levels), self.schema.place(str(term.by))
        free = free_functions(basis, *self._lines(term, basis, set()))
        for level in range(levels):
            piece = Piece(basis, number, Slope(column, level, 0.0, 1.0))
            yield Term(piece, free, self._prior(term, basis, True))

    def margin(self, name: str) -> Margin:
        """Build a column's margin for interactions.

        It is periodic if all the column's terms have the same period.
        """
        k, schema = self.schema.place(name), self.schema
        if k >= len(schema.axes):
            levels = schema.groups[k - len(schema.axes)].levels
            return Margin.of_levels(name, k, self.data, len(levels))
        own = [t for t in self.terms if name in t.columns and t.kind != "pair"]
        cycle, *others = {t.period[t.columns.index(name)] for t in own} or {None}
        period = Period(schema.axes[k], cycle) if cycle and not others else None
        return Margin.of_numbers(name, k, self.data, period)

    def pairing(self, most: int) -> Pairing | None:
        """Return the interactions that may be sought, or None if there are none.

        Columns with a shape constraint or intervals are barred: an interaction could undo the
        shape, and cannot be averaged over an interval.
        """
        schema, terms = self.schema, self.terms
        barred = {name for t in terms if t.shape or t.until for name in t.columns}
        barred |= {g.name for g in schema.groups if g.random or len(g.levels) > PAIRED_LEVELS}
        named = [name for t in terms for name in (*t.columns, t.by) if name] + schema.linear_names
        held = {*schema.names, *(group.name for group in schema.groups)} - barred
        margins = [self.margin(name) for name in dict.fromkeys(named) if name in held]
        margins = [own for own in margins if own.distinct > 1]
        together = {frozenset(own) for t in terms for own in combinations([*t.columns, t.by], 2)}
        allowed = [
            [can_pair(a, b) and frozenset([a.name, b.name]) not in together for b in margins]
            for a in margins
        ]
        if len(margins) < 2 or not (above := np.triu(allowed, 1)).any():
            return None
        copies = (k for k, own in enumerate(schema.further, 1) if own is None)
        return Pairing(tuple(margins), above, most, len(terms), (0, *copies))

    def _chosen(self, number: int, term: Smooth) -> Term:
        """Build a term that is not a smooth: a line, levels, an interaction or an embedding."""
        if term.kind == "pair":
            first, second = map(self.margin, term.columns)
            return pair_term(first, second, number)
        if term.kind == "embedding":  # features keep their own scales, which are the prior's
            places, axes = map(self.schema.place, term.columns), self.schema.axes
            slopes = (replace(Slope.of(self.data, k), scale=1 / axes[k].frame[1]) for k in places)
            basis = Slopes(tuple(slopes))
            return Term(Piece(basis, number), free_functions(basis), EffectPrior())
        k = self.schema.place(term.name)
        self.lined.add(term.name)
        if term.kind == "line":
            piece = Piece(Slopes((Slope.of(self.data, k),)), number)
        else:
            levels = self.schema.groups[k - len(self.schema.axes)].levels
            piece = Piece(Slopes(), number, None, k, len(levels))
        return Term(
            piece, free_functions(piece.basis), EffectPrior(), one_of_many=self.schema.sparse
        )

    def flag(self, name: str) -> Term:
        """Build the effect of a column's being missing, as part of its own term if it has one."""
        own = (k for k, term in enumerate(self.terms) if term.columns == (name,))
        basis = Slopes((Slope.of(self.data, self.schema.flag(name)),))
        return Term(Piece(basis, next(own, None)), free_functions(basis), EffectPrior())

    def term(self, number: int, term: Smooth) -> Iterator[Term]:
        if term.kind != "smooth":
            yield self._chosen(number, term)
            return
        if self.schema.left_out is not None:  # free lines would fit noise among similar columns
            basis = self._basis(term)
            self.lined.update(term.columns)
            yield Term(
                Piece(basis, number),
                free_functions(basis),
                self._prior(term, basis, False),
                one_of_many=self.schema.sparse,
            )
            return
        group = next((group for group in self.schema.groups if group.name == term.by), None)
        if not term.pool and (group is None or group.random):
            raise KernwiseError(
                f"pool=False gives each level a curve of its own, and {term.by!r} holds "
                f"{'random groups, which share a population' if group else 'numbers'}. Leave "
                "pool out, or use a column of fixed categories."
            )
        if term.pool:
            basis = self._basis(term)
            free = free_functions(basis, *self._lines(term, basis, self.lined))
            yield Term(Piece(basis, number), free, self._prior(term, basis, True))
        if term.breaks and self.averaged and not (term.shape or any(term.period)):
            k = self.schema.place(term.columns[0])
            bends = Bends(k, self._splines(term, FIRST_CELLS).breaks)
            yield Term(Piece(bends, number), free_functions(bends), BendPrior())
        if group is None:
            yield from [self._by_number(number, term, term.by)] if term.by else []
            return
        levels = len(group.levels)
        yield from self.heights(number, group.name, levels)
        if not term.pool:
            yield from self._unpooled(number, term, levels)
            return
        basis = self._basis(term, levels)
        # Under one prior, a bend in one of two levels would be split among three curves.
        if self.schema.departures_apart and levels == 2 and self.averaged and not group.random:
            for level in range(levels):
                piece = Piece(basis, number, Slope(self.schema.place(group.name), level, 0.0, 1.0))
                yield Term(piece, free_functions(basis), self._prior(term, basis, False))
            return
        piece = Piece(basis, number, None, self.schema.place(group.name), levels, group.random)
        yield Term(piece, free_functions(basis), self._prior(term, basis, False))

    def _slopes(self, name: str) -> list[Slope]:
        k = self.schema.place(name)
        if k < len(self.schema.axes):
            return [Slope.of(self.data, k)]
        levels = self.schema.groups[k - len(self.schema.axes)].levels
        return [Slope.of(self.data, k, level) for level in range(1, len(levels))]

    def random(self, name: str, slopes: tuple[str, ...]) -> Iterator[Term]:
        """Yield a group's random effects, after a free mean slope for any that no term has yet."""
        for slope in (slope for slope in slopes if slope not in self.lined):
            self.lined.add(slope)
            basis = Slopes(tuple(self._slopes(slope)))
            yield Term(Piece(basis), np.eye(basis.size)[:, 1:])
        k, basis = (
            self.schema.place(name),
            Slopes(tuple(s for n in slopes for s in self._slopes(n))),
        )
        levels = len(self.schema.groups[k - len(self.schema.axes)].levels)
        piece = Piece(basis, None, None, k, levels, random=True)
        yield Term(piece, free_functions(basis), RandomPrior(basis.size))
