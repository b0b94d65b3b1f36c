"""Describe a fit to points in the form that the residual checks take (``Diagnosed``)."""

from functools import partial
from typing import Any

import numpy as np

from kernwise._checks.pooled import serial_gain
from kernwise._checks.residuals import Column, Diagnosed
from kernwise._design.linear import Covariate
from kernwise._design.periods import Period
from kernwise._design.schema import Schema
from kernwise._fitting.model import Model
from kernwise._io.rows import Block
from kernwise._io.table import MISSING_LEVEL
from kernwise._types import Array


def _columns(schema: Schema, block: Block) -> list[Column]:
    points, full, found = schema.widened(block.x), schema.training_rows(block), {}
    for k in (k for k in schema.varied if schema.names[k] not in schema.embedding):
        axis, terms = schema.axes[k], [t for t in schema.terms if schema.names[k] in t.columns]
        cycles = {term.period[term.columns.index(axis.name)] for term in terms}
        phases = tuple(
            Period(axis, cycle).phase(points[:, k])[0]
            for cycle in sorted(filter(None, cycles), key=str)
        )
        shown = axis.unit.restore(axis.unscaled(points[:, k]))
        found[axis.name] = Column(
            axis.name, "input" if terms else "linear", points[:, k], shown, 0, phases
        )
    for group in schema.groups:
        codes, role = points[:, schema.place(group.name)], "random" if group.random else "by"
        shown = np.array(group.levels, dtype=object)[codes.astype(int)]
        found[group.name] = Column(group.name, role, codes, shown, len(group.levels))
    for covariate in schema.covariates:
        places = schema.rows_of(covariate.name)
        if covariate.name not in found and places and set(places) <= set(schema.kept):
            found[covariate.name] = linear_column(covariate, full[places])
    return list(found.values())


def linear_column(covariate: Covariate, rows: Array) -> Column:
    """Build the ``Column`` of a linear covariate from its rows of the design matrix."""
    if covariate.unit:
        shown = covariate.unit.restore(rows[0] * covariate.scale + covariate.centre)
        return Column(covariate.name, "linear", rows[0], shown)
    codes = np.arange(1, len(covariate.levels)) @ rows
    shown = np.array(covariate.levels, dtype=object)[codes.astype(int)]
    return Column(covariate.name, "linear", codes, shown, len(covariate.levels))


def _effects(schema: Schema, model: Model) -> dict[str, tuple[frozenset[str], Array]]:
    """Return the columns and fitted values of each significant term, for the overlap check."""
    if not schema.summed or (tested := model.terms()) is None:
        return {}
    mixture: Any = model.posterior.mixture
    basis, x = mixture.solver.basis, model.observed.sample.x
    coefficients, owners = mixture.fitted().smooth_part.coefficients, np.full(basis.size, -1)
    for piece, places in zip(basis.pieces, basis.places, strict=True):
        owners[places] = -1 if piece.term is None or piece.random else piece.term
    return {
        term.name: (
            frozenset([*term.columns, term.by or ""]),
            basis.values(x, coefficients * (owners == k)),
        )
        for k, term in enumerate(schema.terms)
        if tested[k, 1] < 0.05
    }


def _serial_gain(schema: Schema, model: Model, column: Column) -> float:
    own = [term for term in schema.terms if term.columns == (column.name,) and not any(term.period)]
    return serial_gain(schema, model.posterior.mixture, column.values) if own else 0.0


def of_points(schema: Schema, model: Model) -> Diagnosed:
    together = [frozenset([*term.columns, term.by or ""]) for term in schema.terms]
    together += [
        frozenset([group.name, slope]) for group in schema.groups for slope in group.every_slope
    ]
    return Diagnosed(
        model,
        schema.y,
        schema.level,
        tuple(c for c in _columns(schema, model.observed.sample) if c.distinct > 1),
        tuple(together),
        partial(_effects, schema, model),
        partial(_serial_gain, schema, model),
        schema.spread is not None or bool(model.law and model.law.name == "box-cox"),
    )


def columns_at(schema: Schema, model: Model, rows: Array) -> dict[str, Array]:
    """Return the user's columns at some rows of their table, or ``{}`` for a streamed fit."""
    if not isinstance(model.observed, Block) or not len(rows):
        return {}
    ((positions, block),) = model.blocks()
    order = np.argsort(positions)
    few = block.take(order[positions[order].searchsorted(rows)])
    found = {column.name: column.shown for column in _columns(schema, few)}
    for name in schema.fills.keys() & found.keys():
        found[name] = np.where(
            few.x[:, schema.flag(name)] == 1, MISSING_LEVEL, found[name].astype(object)
        )
    if classes := schema.outcome.classes:
        return found | {schema.y: np.array(classes, dtype=object)[few.y.astype(int)]}
    return found | {schema.y: (few.y + schema.level) * schema.divisors(few.x)}
