"""Puts a sum together from the terms of each predictor."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernwise._design.schema import Schema
from kernwise._design.spread import SpreadTerms
from kernwise._terms import curve
from kernwise._terms.builder import TermBuilder, free_functions
from kernwise._terms.curve import usual_gap
from kernwise._terms.curve_prior import CurvePrior
from kernwise._terms.piece import REFERENCE, Piece
from kernwise._terms.random_prior import RandomPrior
from kernwise._terms.slopes import Slope, Slopes
from kernwise._terms.splines import FIRST_CELLS, Splines
from kernwise._terms.sum import Sum
from kernwise._terms.term import Term
from kernwise._types import Array


def _spread_terms(
    schema: Schema, spread: SpreadTerms, data: Array, averaged: bool
) -> Iterator[Term]:
    """Yield the terms of the predictor of the spread.

    A level with few rows says little about its own spread, so the levels' shifts share a prior.
    """
    builder = TermBuilder(
        replace(schema, terms=spread.terms, covariates=(), left_out=None), data, averaged
    )
    for number, term in sorted(enumerate(spread.terms), key=lambda pair: len(pair[1].columns)):
        yield from builder.term(number, term)
    numeric = [name for name in spread.linear if name in schema.names]
    lines = Slopes(tuple(Slope.of(data, schema.place(name)) for name in numeric))
    yield Term(Piece(lines), np.eye(lines.size))
    for group in (group for group in schema.groups if group.name in spread.linear):
        piece = Piece(Slopes(), None, None, schema.place(group.name), len(group.levels))
        yield Term(piece, free_functions(piece.basis), RandomPrior(1))


def _declared(builder: TermBuilder) -> list[Term]:
    """The user's terms, with the effects of being missing and the random effects."""
    schema, numbered = builder.schema, list(enumerate(builder.terms))
    numbered.sort(key=lambda pair: (not pair[1].shape, len(pair[1].columns), bool(pair[1].by)))
    terms = [each for pair in numbered for each in builder.term(*pair)]
    terms += map(builder.flag, schema.fills)
    if factor := schema.absorbed:
        terms += builder.heights(None, factor.name, len(factor.levels))
    random = [group for group in schema.groups if group.random]
    return terms + [
        each for group in random for each in builder.random(group.name, group.every_slope)
    ]


def _copied(schema: Schema, data: Array, averaged: bool) -> Iterator[Term]:
    """Yield the declared terms for a later predictor, plus its constant and linear columns."""
    builder, names = TermBuilder(schema, data, averaged), schema.linear_names
    yield from _declared(builder)
    lines = Slopes(
        tuple(Slope.of(data, schema.place(name)) for name in names if name in schema.names)
    )
    yield Term(Piece(lines), np.eye(lines.size))
    for group in (group for group in schema.groups if group.name in names):
        yield Term(
            Piece(Slopes(), None, None, schema.place(group.name), len(group.levels)),
            np.ones((1, 1)),
        )


def _of_reference(declared: list[Term]) -> Iterator[Term]:
    """Yield the reference class's own curves, so that the prior treats every class alike.

    Without them, a bend in that class would have to be found in each of the others.
    """
    for term in (term for term in declared if term.prior.flexible):
        piece = replace(term.piece, predictor=REFERENCE)
        yield replace(term, piece=piece, free=free_functions(piece.basis))


def sum_of(schema: Schema, data: Array, averaged: bool, pairs: int = 0) -> Sum:
    """Build the sum for the training points ``data``. It may gain up to ``pairs`` interactions."""
    terms = _declared(builder := TermBuilder(schema, data, averaged))
    for k, own in enumerate((schema.spread,) if schema.spread else schema.further, 1):
        each = (
            _spread_terms(schema, own, data, averaged) if own else _copied(schema, data, averaged)
        )
        # A class's or an event's part of a term is tested and drawn with it.
        terms += [
            replace(
                t,
                piece=replace(
                    t.piece, term=t.piece.term if schema.asked and not own else None, predictor=k
                ),
            )
            for t in each
        ]
    if schema.outcome.classes and schema.further and schema.further[0] is None and averaged:
        terms += _of_reference(_declared(TermBuilder(schema, data, averaged)))
    terms = terms or [Term(Piece(Slopes()), np.empty((1, 0)))]  # only the linear terms are fitted
    for k, term in enumerate(terms):
        if schema.window and (start := schema.place(schema.window.start)) in term.piece.columns:
            terms[k] = replace(term, piece=replace(term.piece, window=(start, schema.first - 2)))
    return Sum(
        tuple(terms),
        {k: (term.name, term.shape) for k, term in enumerate(schema.terms) if term.shape},
        tuple(term.name for term in schema.terms),
        sum(place >= schema.first for place in schema.kept),
        pairing=builder.pairing(pairs) if pairs else None,
    )


def bend_of(line: Piece, data: Array) -> Term:
    """Build a term for the nonlinear part of a column that so far has only a line."""
    x = data[:, line.columns[0]]
    basis = Splines(line.columns[0], FIRST_CELLS)
    prior = CurvePrior(curve.SMOOTHNESSES, None, usual_gap(x[:: len(x) // 50_000 + 1]), True)
    return Term(Piece(basis, line.term), free_functions(basis), prior)


def lone_curve(term: curve.Curve, data: Array) -> Sum:
    """One plain curve on splines. Its constant and its line are among the linear terms."""
    x = data[:, 0]
    basis = Splines(0, FIRST_CELLS, curve.evening(x))
    length = None if term.free_scale else float(term.kernel.length_scale[0])
    gap = usual_gap(basis.evened(x[:: len(x) // 50_000 + 1]))
    own = Term(
        Piece(basis, 0), free_functions(basis), CurvePrior(term.smoothnesses, length, gap, True)
    )
    return Sum((own,), {}, ("x",), term.covariates, term)
