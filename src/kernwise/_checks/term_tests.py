"""Tests of a term: that it has no effect, that it is straight, and that its levels share a shape.

Each is a score test, made under the null hypothesis with the other terms at their best settings.
A few kernels each give a quadratic form in the residuals, whose null distribution is known. Their
p-values are joined by the Cauchy rule, which allows for their dependence.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from kernwise._checks.pooled import pooled_state, without_plane
from kernwise._design.schema import Schema
from kernwise._fitting.sums.conditional import weigh
from kernwise._fitting.sums.state import State, silent
from kernwise._io.rows import Block, Rows
from kernwise._posterior.clusters import ClusterScores
from kernwise._posterior.posterior import Posterior
from kernwise._posterior.smoother import Smoother
from kernwise._terms.prior import Effort, FixedPrior
from kernwise._terms.sum_kernel import SumKernel
from kernwise._terms.term import Term
from kernwise._types import Array

_ROWS, _INPUTS = 50_000, 12
_CERTAIN = 1e-16  # the least p-value that is reported
_COLUMNS = 400  # the most columns of one kernel's root, over all of a piece's levels


def _quadratic_p(statistic: float, covariance: Array, dof: float) -> float:
    """Return the p-value of a normal vector's squared length, by matching three moments."""
    squared = covariance @ covariance
    first, second, third = covariance.trace(), squared.trace(), np.vdot(squared, covariance)
    count = second**3 / third**2
    matched = max((statistic - first) * second / third + count, 0.0)
    return float(chdtrc(count, matched) if dof == math.inf else fdtrc(count, dof, matched / count))


def _joined(p_values: list[float]) -> float:
    if not p_values:
        return 1.0
    each = np.minimum(p_values, 0.99)  # near one, a single test would cancel the others
    return math.atan2(1, float(np.mean(1 / np.tan(np.pi * each)))) / math.pi


@dataclass(frozen=True, eq=False)
class _Tester:
    state: State
    posterior: Posterior
    clusters: ClusterScores | None
    retunes: bool  # false for older files, whose tests must not change

    def _level(self, k: int) -> Array:
        """Return the root that term ``k`` keeps if its inputs have no effect.

        That is the slope of a numeric ``by``.
        """
        term = self.state.terms[k]
        return term.fixed_root[:, : term.free.shape[1]][:, term.is_constant]

    def _lines(self, k: int) -> Array:
        """Return the root that term ``k`` keeps under the hypothesis that it is a straight line."""
        term = self.state.terms[k]
        return np.hstack([self._level(k), term.flat * term.centred(term.piece.basis.straight)])

    def _probes(self, k: int) -> list[Array]:
        term = self.state.terms[k]
        count = max(min(_COLUMNS // term.piece.levels, 100), 3)
        return [term.centred(root[:, :count]) for root in term.prior.probes(term.piece.basis)]

    def _p_value(self, null: Smoother, k: int, root: Array) -> list[float]:
        """Return the score test's p-value for one kernel, as a list of one.

        The list is empty if the null model already spans all that this kernel could show.
        """
        solver, posterior = self.state.solver, self.posterior
        places = solver.basis.places[k][: max(2 * _COLUMNS // root.shape[1], 1)]
        columns = np.zeros((len(solver.rhs), len(places) * root.shape[1]))
        columns[places.ravel()] = np.kron(np.eye(len(places)), root)
        crossed = solver.gram.times(columns)[:-1]
        weights = columns - np.vstack(null.solve(crossed))
        covariance = weights.T @ crossed
        if covariance.trace() < 1e-8 * np.vdot(columns, crossed):
            return []
        if self.clusters or posterior.excess:
            share = self.clusters.share if self.clusters else 1.0
            covariance -= share * solver.covariance(weights.T, True, None)
            if not self.clusters:
                covariance += solver.covariance(weights.T, True, posterior.excess)
        covariance *= posterior.variance
        if self.clusters:
            scores = weights.T @ self.clusters.rhs
            covariance += share * scores @ scores.T
        size = covariance.trace()
        if size <= 0:
            return []
        statistic = float(np.square(solver.rhs @ weights).sum())
        return [_quadratic_p(statistic / size, covariance / size, posterior.dof)]

    def _test(self, kept: dict[int, Array]) -> float:
        """Return the p-value of the null in which each piece in ``kept`` has only that root."""
        state = self.state
        terms, settings = list(state.terms), list(state.settings)
        ranks = [state.rank(k, setting) for k, setting in enumerate(settings)]
        for k, root in kept.items():
            terms[k], settings[k], ranks[k] = Term(terms[k].piece, root), FixedPrior.start, None
        kernel = SumKernel(state.solver.basis, tuple(terms), tuple(settings), tuple(ranks))
        null = Smoother(state.solver.system(kernel), 1.0)
        each = []
        for k in kept:
            own: list[float] = []
            for root in self._probes(k):
                own += self._p_value(null, k, root)
                if own and own[-1] < _CERTAIN:
                    return _CERTAIN
            each += [_joined(own)] if own else []
        return _joined(each)

    def _without(self, departures: Collection[int], shared: int) -> "_Tester":
        """Retune a shared curve alone, where the levels' own priors may have taken over from it."""
        if all(self.state.terms[k].piece.levels > 1 for k in departures) or not self.retunes:
            return self
        state = self.state.moved()
        for k in departures:
            state.choose(k, silent(state.settings[k]))
        weigh(state, shared, Effort.FULL)
        return replace(self, state=state)

    def term(self, number: int) -> list[float]:
        terms = self.state.terms
        own = [k for k in self.state.tuned if terms[k].piece.term == number]
        varying = {
            k: self._level(k)
            for k in own[1:]
            if terms[k].prior.flexible and (terms[k].piece.times or terms[k].piece.levels > 1)
        }
        bent = {k: self._lines(k) for k in own if terms[k].prior.may_bend}
        return [
            self._test({k: self._level(k) for k in own}),
            self._test(bent) if bent else math.nan,
            self._without(varying, own[0])._test(varying) if varying else math.nan,
        ]


def is_quick(schema: Schema, rows: Rows) -> bool:
    """Whether a one-kernel fit's term tests are quick enough to run for a summary or a save."""
    return isinstance(rows, Block) and len(rows) <= _ROWS and len(schema.axes) <= _INPUTS


def tested_terms(schema: Schema, posterior: Posterior, state: State | None = None) -> Array:
    """Return each term's degrees of freedom and its three p-values, shape (terms, 4)."""
    mixture, clusters = posterior.mixture, posterior.clusters
    if not schema.summed:
        others = sum(place == 0 or place >= schema.first for place in schema.kept)
        dimensions = [mixture.dimension - others]
    else:
        assert state is not None
        factors: list[Any] = [part.factor for part in mixture.parts]
        each = mixture.shares @ np.array([factor.edf for factor in factors])
        owners = np.array([t.piece.term if t.prior.tuned else None for t in state.terms])
        dimensions = [each[owners == number].sum() for number in range(len(schema.terms))]
    if state is None or not schema.summed or not all(term.pool for term in schema.terms):
        state = pooled_state(schema, mixture)
    else:
        state = state.moved(solver=mixture.solver)
    if clusters and state.solver is not mixture.solver:
        clusters = ClusterScores.of(mixture, (state.solver, partial(without_plane, schema)))
    tester = _Tester(state, posterior, clusters, schema.departures_apart)
    return np.reshape([[size, *tester.term(k)] for k, size in enumerate(dimensions)], (-1, 4))
