"""Restate a fit as a sum of pooled terms on its working rows, on which the tests are made."""

from dataclasses import replace
from functools import partial

import numpy as np

from kernwise._design.point_design import PointDesign
from kernwise._design.schema import Schema
from kernwise._fitting.sums.state import State
from kernwise._fitting.sums.sweeps import resolve, sweep
from kernwise._io.rows import Block, Rows
from kernwise._posterior.mixture import Mixture
from kernwise._solvers.dependence import INDEPENDENT, Dependence
from kernwise._terms.assembly import sum_of
from kernwise._terms.prior import Effort
from kernwise._terms.sum import Sum
from kernwise._types import Array

_WIGGLY = 0.03  # a fit with fewer degrees of freedom per row than this has absorbed little noise
_LONGEST = 20_000  # with more rows than this, the residuals alone show serial correlation
_CORRELATIONS = (0.3, 0.55, 0.8)


def without_plane(schema: Schema, block: Block) -> Block:
    """Drop the linear columns of the smooth inputs, since a sum's terms contain those lines."""
    kept = np.array([not 0 < place < schema.first for place in schema.kept], bool)
    return replace(block, terms=block.terms[kept])


def _as_pooled(schema: Schema, rows: Rows) -> tuple[Sum, Rows, PointDesign]:
    axes = tuple(schema.axes[k] for k in schema.varied)
    names, terms = tuple(axis.name for axis in axes), [replace(t, pool=True) for t in schema.terms]
    if not schema.summed:
        none = (None,) * len(names)
        terms = [
            replace(terms[0], columns=names, period=none, warp=none, nu=None, length_scale=None)
        ]
    pooled = replace(schema, axes=axes, terms=tuple(terms), departures_apart=False)
    term = sum_of(pooled, rows.sample.x, True)
    return term, rows.mapped(partial(without_plane, schema)), PointDesign(y=schema.y, x=names)


def pooled_state(schema: Schema, mixture: Mixture) -> State:
    """Return the tuned state of the pooled sum.

    A test leaves out the term that it concerns, so a lone term needs no tuning.
    """
    state = State.start(*_as_pooled(schema, mixture.rows), mixture.solver.dependence)
    for _ in range(2 * (len(state.tuned) > 1)):
        sweep(state, Effort.DRAFT)
    return state


def serial_gain(schema: Schema, mixture: Mixture, time: Array) -> float:
    """Return the gain in log evidence from serially correlated noise along an untied ``time``."""
    if mixture.dimension < _WIGGLY * mixture.rows.n or len(time) > _LONGEST:
        return 0.0
    order = np.argsort(time)
    rows = replace(mixture.rows.sample.take(order), clock=time[order])
    start = State.start(*_as_pooled(schema, rows), INDEPENDENT)
    plain, evidences = resolve(start, Effort.DRAFT, probing=True).fit.state, []
    for correlation in _CORRELATIONS:
        state = plain.moved(solver=plain.solver.under(Dependence(correlation, by_row=True)))
        sweep(state, Effort.DRAFT)
        evidences.append(state.evidence())
    return max(evidences) - plain.evidence()
