"""The empirical distribution of the columns that a question leaves out, for averaging over.

Those that share a term with a given column are *linked*: their effect differs from one asked row
to the next. The others add the same amount to every row, so they are worked out once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from kernwise._design.schema import Schema
from kernwise._design.smooth import Smooth
from kernwise._fitting.model import Model
from kernwise._kernels.questions import Evaluation, Question
from kernwise._kernels.stationary import Stationary
from kernwise._questions.asking import Places, ask
from kernwise._types import Array

_NODES = (16, 32, 64)  # numbers of interpolation nodes that a one-kernel fit tries in turn
_CLOSE = 0.02  # the interpolation error that is accepted, in standard errors
# The most rows from which nodes are chosen, and on which they are checked.
_POOL, _CHECKED = 500, 3000
# Bins of the predictor; the most numbers that the bins' means may hold.
_BINS, _AT_ONCE = 2048, 20_000_000


def linked_to(schema: Schema, given: frozenset[str]) -> set[str]:
    """The given columns, and every other that a chain of terms joins to them."""
    typical = {group.name for group in schema.groups if group.random} - given
    terms = [{*term.columns, *filter(None, [term.by])} - typical for term in schema.every_term]
    terms += [{group.name, *group.every_slope} for group in schema.groups if group.name in given]
    linked = set(given)
    for term in terms * len(terms):
        linked |= term if term & linked else set()
    return linked


def stands_alone(schema: Schema, term: Smooth) -> bool:
    """Whether no other term, and no number in ``by``, changes the fit along a term's columns."""
    shared = any(other is not term and {*other.columns} & {*term.columns} for other in schema.terms)
    return not shared and term.by not in schema.names


def known_part(schema: Schema, question: Question) -> Question:
    """Drop the evaluations at points with an omitted (NaN) input, for a one-kernel fit.

    One kernel cannot evaluate those. A sum averages over them, so its question is unchanged.
    """
    if schema.summed:
        return question
    parts = [part for part in question.evaluations if not np.isnan(part.points).any()]
    first = question.evaluations[0]
    nothing = replace(first, points=np.zeros_like(first.points), weights=0 * first.weights)
    return replace(question, evaluations=tuple(parts) or (nothing,))


def equally_likely(values: Array, shares: Array, count: int) -> Array:
    """Summarise each row of weighted ``values`` by ``count`` equally likely quantiles.

    The result has shape (count, rows), or (1, rows) if each row has only one value.
    """
    if len(shares) == 1:
        return values.T
    order = np.argsort(values, axis=1)
    levels = (np.arange(count) + 0.5) / count
    pairs = zip(np.take_along_axis(values, order, 1), shares[order].cumsum(axis=1), strict=True)
    return np.array([own[np.searchsorted(below, levels)] for own, below in pairs]).T


def _without_zeros(question: Question) -> Question:
    """Replace the evaluations by one point of zero weight, if only linear terms are asked for."""
    if any(part.weights.any() for part in question.evaluations):
        return question
    idle = Evaluation(question.evaluations[0].points[:1], (), np.zeros((len(question), 1)))
    return replace(question, evaluations=(idle,))


def _interpolation(
    model: Model, values: Array, inputs: list[int], count: int
) -> tuple[Array, Array]:
    """Choose up to ``count`` nodes among the rows, by pivoted Cholesky.

    Return them, and the kernel interpolation matrix from them to all rows, shape (rows, nodes).
    """
    fitted: Any = model.posterior.smoother.system.kernel
    kernel = Stationary(2.5, np.minimum(fitted.stationary.length_scale[inputs], 1.0))

    def matrix(a: Array, b: Array) -> Array:
        return kernel.matrix(a, b) + 1e3 * (1 + a @ b.T)  # which makes it exact for a plane

    pool = values[:: len(values) // _POOL + 1]
    _, pivots, rank, _ = lapack.dpstrf(matrix(pool, pool), tol=1e-8)
    nodes = pool[pivots[: min(rank, count)] - 1]
    return nodes, np.linalg.solve(matrix(nodes, nodes), matrix(nodes, values)).T


@dataclass(frozen=True, eq=False)
class Omitted:
    """The distribution of the omitted columns over the distinct rows of the data.

    Each row's linked columns are a weighted combination of ``nodes``, and the unlinked ones add
    ``others`` to the predictor.
    """

    places: list[int]  # positions of the linked columns in the full row
    nodes: Array  # (nodes, places)
    blend: Any  # (rows, nodes)
    others: Question | None  # what the unlinked columns add to the predictor, for each row
    shares: Array  # the weight of each row
    error: float = 0.0  # from interpolating between the nodes, in standard errors

    @staticmethod
    def of(schema: Schema, model: Model, given: frozenset[str], moving: set[str]) -> "Omitted":
        """Collect the columns that are not ``given``. ``moving`` are those being differentiated."""
        random = {group.name for group in schema.groups if group.random}
        omitted = [name for name in schema.every_column if name not in given | random]
        linked = linked_to(schema, given | moving)
        places = [k for name in omitted if name in linked for k in schema.rows_of(name)]
        rest = [k for name in omitted if name not in linked for k in schema.rows_of(name)]
        if not places + rest:
            return Omitted([], np.empty((1, 0)), np.ones((1, 1)), None, np.ones(1))
        sample = model.observed.sample
        sample = sample if sample.masses.all() else sample.take(np.flatnonzero(sample.masses))
        data = schema.training_rows(sample)
        rows, alike = np.unique(data[places + rest].T, axis=0, return_inverse=True)
        shares = np.bincount(alike, sample.shares)
        nodes, codes = np.unique(rows[:, : len(places)], axis=0, return_inverse=True)
        blend, others = csr_array((np.ones(len(rows)), (np.arange(len(rows)), codes))), None
        if rest:
            usual = Places.nowhere(schema).full
            if schema.summed:  # any value of a linked column cancels, and costs less than its mean
                fixed = [k for name in linked - random for k in schema.rows_of(name)]
                usual[fixed] = data[fixed, :1]
            usual = usual.repeat(len(rows), axis=1)
            changed = usual.copy()
            changed[rest] = rows[:, len(places) :].T
            each, base = (known_part(schema, ask(schema, f).question) for f in (changed, usual))
            others = _without_zeros(each + base.take(slice(None), -1.0))
        found = Omitted(places, nodes, blend, others, shares)
        return found if schema.summed else found._on_few_nodes(schema, model, data)

    def _on_few_nodes(self, schema: Schema, model: Model, data: Array) -> "Omitted":
        """Interpolate from a few nodes, since one kernel's cost is quadratic in their number.

        The error of doing so is measured with the other columns at their medians.
        """
        live = [k for k, place in enumerate(self.places) if place - 1 in schema.varied]
        inputs = [schema.varied.index(self.places[k] - 1) for k in live]
        usual, part = np.median(data, axis=1)[:, None], model.posterior.mixture.typical

        def at(nodes: Array) -> Question:
            full = usual.repeat(len(nodes), axis=1)
            full[self.places] = nodes.T
            return ask(schema, full).question

        found, some = self, slice(None, None, len(self.nodes) // _CHECKED + 1)
        shares = (self.shares @ self.blend)[some]
        exact = part.mean(at(self.nodes[some])) @ shares if len(self.nodes) > _NODES[0] else 0.0
        for count in _NODES:
            if len(self.nodes) <= count:
                return self
            few, matrix = _interpolation(model, self.nodes[:, live], inputs, count)
            nodes = np.zeros((len(few), len(self.places)))
            nodes[:, live] = few
            mean, form = part.answer(at(nodes).combine((shares @ matrix[some])[None]), False)
            spread = np.sqrt(max(form[0] * model.posterior.variance / part.ridge, 1e-300))
            error = float(abs(mean[0] - exact) / spread)
            found = replace(self, nodes=nodes, blend=self.blend @ matrix, error=error)
            if error < _CLOSE and count >= 2 ** (len(live) + 2):
                break
        return found

    def averaged(self) -> "Omitted":
        """Collapse the rows into their weighted mean, which is all that a linear question needs."""
        others = self.others and self.others.combine(self.shares[None])
        return replace(
            self, blend=(self.shares @ self.blend)[None], others=others, shares=np.ones(1)
        )

    def at_nodes(self, schema: Schema, places: Places) -> Array:
        """Return full rows for every asked row at the first node, then at the second, and so on."""
        full = np.tile(places.full, len(self.nodes))
        full[self.places] = self.nodes.T.repeat(len(places), axis=1)
        return schema.aligned(full)


def merged(each: Sequence[Omitted], model: Model, bins: int = _BINS) -> Sequence[Omitted]:
    """Merge the data rows of a sum that share a node and a bin of every predictor into their mean.

    A link bends so little within a bin that an answer moves by a tiny part of its error.
    """
    first, solver = each[0], cast(Any, model.posterior.mixture.solver)
    questions = [own.others for own in each if own.others is not None]
    if not questions or len(first.shares) < 4 * bins:
        return each
    codes = first.blend.indices
    for predictor in map(model.posterior.mean, questions):
        own = np.digitize(predictor, np.linspace(predictor.min(), predictor.max() + 1e-9, bins))
        kept, codes = np.unique(own + (bins + 1.0) * codes, return_inverse=True)
    if 2 * len(kept) > len(codes) or len(kept) * solver.basis.size > _AT_ONCE:
        return each
    shares = np.bincount(codes, first.shares)
    means = csr_array((first.shares / shares[codes], (codes, np.arange(len(codes)))))

    def mean_of(others: Question) -> Question:
        rows = (means @ solver.basis.rows_of(others)).toarray()
        sums = Evaluation(np.arange(solver.basis.size), (), rows)
        return replace(replace(others, evaluations=()).combine(means), evaluations=(sums,))

    return [
        replace(first, blend=means @ first.blend, others=mean_of(own), shares=shares)
        for own in questions
    ]
