"""Tests of a term: that it has no effect, that it is straight, and that its levels share a shape.

Each is a score test, made under the null hypothesis with the other terms at their best settings.
A few kernels each give a quadratic form in the residuals, whose null distribution is known. Their
p-values are joined by the Cauchy rule, which allows for their dependence.
"""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.special import chdtrc, fdtrc

from kernwise._design.schema import Schema
from kernwise._fitting.clusters import ClusterScores
from kernwise._fitting.posterior import Posterior
from kernwise._fitting.smoother import Smoother
from kernwise._fitting.sum_state import State
from kernwise._fitting.twin import pooled_state
from kernwise._solvers.sum_solver import SumSolver
from kernwise._terms.bends import Bends
from kernwise._terms.curve import Prior
from kernwise._terms.piece_priors import Scales
from kernwise._terms.splines import Splines
from kernwise._terms.sum_basis import SumKernel
from kernwise._types import Array

_LENGTHS = (1.0, 0.3, 0.1, 0.03, 0.01)  # of the kernels, in ranges
_CERTAIN = 1e-16  # the least p-value that is reported
_COLUMNS = 400  # of one kernel, over all of a piece's levels


def _quadratic_p(statistic: float, covariance: Array, dof: float) -> float:
    """For the squared length of a normal vector, by matching three moments."""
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

    def _lines(self, k: int) -> Array:
        """What a piece may keep if it is straight."""
        basis: Any = self.state.summands[k].piece.basis
        if isinstance(basis, Bends):
            return self._level(k)
        if isinstance(basis, Splines):
            lines = np.hstack([basis.steps()[:, 1:], basis.lines()])
        else:
            lines = np.eye(basis.size)[:, 1 : basis.plane][:, ~basis.cyclic]
        return np.hstack([self._level(k), self.state.flat(k, lines)])

    def _level(self, k: int) -> Array:
        """What it keeps without any effect of its inputs: the slope of a number in ``by``."""
        root, constant = self.state.root(k, None), self.state.summands[k].piece.basis.constant
        free = self.state.summands[k].free
        return root[:, np.abs(free - constant[:, None]).max(axis=0, initial=0) < 1e-9]

    def _kernels(self, k: int) -> list[Array]:
        summand, found = self.state.summands[k], []
        basis: Any = summand.piece.basis
        if isinstance(basis, Bends):
            return []
        curve = isinstance(basis, Splines)
        finest = 1 / basis.cells if curve else 0.5 * len(basis.nodes) ** (-1 / len(basis.columns))
        for length in (length for length in _LENGTHS if length >= finest):
            prior = Prior(2.5, length) if curve else Scales(2.5, (length,) * len(basis.columns))
            root = self.state.centred(k, summand.priors.root(prior, basis).matrix)
            found.append(root[:, : max(min(_COLUMNS // summand.piece.levels, 100), 3)])
        return found

    def _p_value(self, null: Smoother, k: int, root: Array) -> list[float]:
        """Or none, where the null hypothesis already holds all that this kernel could show."""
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
            covariance -= solver.covariance(weights.T, True, None)
            if not self.clusters:
                covariance += solver.covariance(weights.T, True, posterior.excess)
        covariance *= posterior.variance
        if self.clusters:
            scores = weights.T @ self.clusters.rhs
            covariance += scores @ scores.T
        size = covariance.trace()
        if size <= 0:
            return []
        statistic = float(np.square(solver.rhs @ weights).sum())
        return [_quadratic_p(statistic / size, covariance / size, posterior.dof)]

    def _test(self, kept: dict[int, Array]) -> float:
        """``kept`` are the roots that the null hypothesis leaves to the pieces that it concerns."""
        state = self.state
        roots = tuple(kept.get(k, root) for k, root in enumerate(state.roots))
        null = Smoother(state.solver.system(SumKernel(state.basis, roots, ())), 1.0)
        each = []
        for k in kept:
            own: list[float] = []
            for root in self._kernels(k):
                own += self._p_value(null, k, root)
                if own and own[-1] < _CERTAIN:
                    return _CERTAIN
            each += [_joined(own)] if own else []
        return _joined(each)

    def term(self, number: int) -> list[float]:
        summands = self.state.summands
        own = [k for k, each in enumerate(summands) if each.piece.term == number and each.priors]
        varying = {
            k: self._level(k) for k in own[1:] if not isinstance(summands[k].piece.basis, Bends)
        }
        return [
            self._test({k: self._level(k) for k in own}),
            self._test({k: self._lines(k) for k in own}),
            self._test(varying) if varying else math.nan,
        ]


def tested_terms(schema: Schema, posterior: Posterior, state: State | None = None) -> Array:
    """A row for each term: its degrees of freedom, and then the three p-values."""
    mixture, clusters = posterior.mixture, posterior.clusters
    if state is None:
        others = sum(place == 0 or place >= schema.first for place in schema.kept)
        dimensions = [mixture.dimension - others]
    else:
        parts: list[Any] = [part.factor for part in mixture.parts]
        each = mixture.shares @ np.array([factor.equations.dimensions for factor in parts])
        owners = np.array([s.piece.term if s.priors else None for s in state.summands])
        dimensions = [each[owners == number].sum() for number in range(len(schema.terms))]
    if state is None or not all(term.pool for term in schema.terms):
        state = pooled_state(schema, mixture)
    else:
        state = State(state.summands, state.held, cast(SumSolver, mixture.solver), state.design)
    if clusters and state.solver is not mixture.solver:
        clusters = ClusterScores.of(state.mixture([state.held]))
    tester = _Tester(state, posterior, clusters)
    return np.array([[size, *tester.term(k)] for k, size in enumerate(dimensions)])
