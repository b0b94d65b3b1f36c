"""The algebra that the grid and Nyström solvers share: ridge regression on landmark features.

A question's part outside the features' span is not estimated, and its whole prior variance
stays in the inverse form. So what the approximation misses widens the interval.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import block_diag

from kernwise._io.rows import Block, Rows, floored_inverse
from kernwise._kernels.landmarks import Landmarks
from kernwise._kernels.questions import Kernel, Latest, Question, Term, inner, prior
from kernwise._runtime.threads import threaded_blas
from kernwise._solvers.contract import Excess
from kernwise._solvers.dependence import Dependence
from kernwise._solvers.moments import Basis, Moments
from kernwise._types import Array, Points

_POINTS = 1024  # of a long sum, enough to size the part that the features miss


@dataclass(eq=False)
class FeatureSolver:
    name: str
    rows: Rows
    basis: Basis
    moments: Moments | None = None  # kept between systems, unless the noise is serial

    def on(self, rows: Rows) -> "FeatureSolver":
        return FeatureSolver(self.name, rows, self.basis)

    def system(self, kernel: Kernel, dependence: Dependence) -> "FeatureSystem":
        if dependence.correlation:
            moments = Moments.of(self.basis, self.rows, dependence)
        else:
            moments = self.moments = self.moments or Moments.of(self.basis, self.rows, dependence)
        return FeatureSystem.of(self, kernel, dependence, moments)


@dataclass(eq=False)
class FeatureSystem:
    """Features rotated so that their Gram matrix is the diagonal ``values``."""

    solver: FeatureSolver
    kernel: Kernel
    dependence: Dependence
    moments: Moments
    landmarks: Landmarks
    logdet: float  # of Omega
    values: Array
    rotation: Array  # from the landmarks' features
    from_basis: Array
    cross: Array  # features' Omega^-1 R
    plain: Array  # R' Omega^-1 R
    meat: Array | None = None  # of the sandwich for the fit's one noise model, which takes a pass
    _latest: Latest = field(default_factory=Latest)

    @staticmethod
    def of(
        solver: FeatureSolver,
        kernel: Kernel,
        dependence: Dependence,
        moments: Moments,
        rank: int | None = None,
    ) -> "FeatureSystem":
        landmarks, turn = solver.basis.features(kernel)
        if rank is not None:
            landmarks, turn = landmarks.first(rank), turn[:, :rank]
        size, (gram, logdet) = solver.basis.size, moments.under(dependence)
        with threaded_blas(4 * turn.size * turn.shape[1]):
            values, rotation = np.linalg.eigh(turn.T @ gram[:size, :size] @ turn)
            turn = turn @ rotation
        parts = values.clip(0), rotation, turn, turn.T @ gram[:size, size:], gram[size:, size:]
        return FeatureSystem(solver, kernel, dependence, moments, landmarks, logdet, *parts)

    def likelihood(self, ridges: Array) -> tuple[Array, Array]:
        shifted = self.values + ridges[:, None]
        rest = self.solver.rows.n - len(self.values)
        logdet = np.log(shifted).sum(axis=1) + rest * np.log(ridges) + self.logdet
        explained = self.cross.T / shifted[:, None, :] @ self.cross
        return logdet, (self.plain - explained) / ridges[:, None, None]

    def factor(self, ridge: float) -> "FeatureFactor":
        return FeatureFactor(self, ridge)

    def features(self, question: Question) -> Array:
        return self._latest(self._features, question)

    def _features(self, question: Question) -> Array:
        whitened = self.landmarks.features(question)
        with threaded_blas(whitened.size * len(self.rotation)):
            return whitened @ self.rotation

    def missed(self, question: Question, features: Array, joint: bool) -> Array:
        """The prior covariance of the answers' parts outside the span."""
        if any(_is_long(term) for term in question.terms):
            question = replace(question, terms=tuple(map(_thinned, question.terms)))
            features = self.landmarks.features(question)
        return prior(self.kernel, question, joint) - inner(features, features, joint)


def _is_long(term: Term) -> bool:
    return not term.pointwise and len(term.points) > 4 * _POINTS


def _thinned(term: Term) -> Term:
    if not _is_long(term):
        return term
    starts = np.arange(_POINTS) * len(term.points) // _POINTS
    return Term(term.points[starts], term.order, np.add.reduceat(term.weights, starts, axis=1))


class FeatureFactor:
    """A load is [features, H]' Omega^-1 z."""

    def __init__(self, system: FeatureSystem, ridge: float) -> None:
        self.system, self.ridge = system, ridge
        self.gain, self._rank = 1 / (system.values + ridge), len(system.values)
        self.loads = np.vstack([system.cross, system.plain[:-1]])
        self.coefficients = system.cross * self.gain[:, None]
        self.gram = (system.plain - system.cross.T @ self.coefficients) / ridge

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        features = self.system.features(question)
        spanned = self.ridge * inner(features * self.gain, features, joint)
        return features @ self.coefficients, spanned + self.system.missed(question, features, joint)

    def whole_fit(self) -> tuple[Array, float]:
        """For self-checks: y less its linear part, in terms of R; and sigma^2 / a."""
        slopes = floored_inverse(self.gram[:-1, :-1]) @ self.gram[:-1, -1]
        blend = np.append(-slopes, 1.0)
        floor = 1e-14 * self.system.plain[-1, -1] / self.ridge  # rounding in a perfect fit
        return blend, max(blend @ self.gram @ blend, floor) / self.system.solver.rows.n

    def _rotated(self, projected: Array) -> Array:
        size = self.system.solver.basis.size
        return np.concatenate([self.system.from_basis.T @ projected[:size], projected[size:]])

    def load(self, rows: Rows) -> Array:
        system = self.system
        return self._rotated(system.moments.load(system.solver.basis, rows, system.dependence))

    def cluster_loads(self, rows: Rows) -> Array:
        system = self.system
        return self._rotated(
            system.moments.cluster_loads(system.solver.basis, rows, system.dependence)
        )

    def cluster_means(self) -> tuple[Array, Array, Array]:
        moments = self.system.moments
        assert moments.sums is not None and moments.totals is not None
        means = self._rotated(moments.sums[:, :-1].T / moments.totals).T
        features, linear = means[:, : self._rank], means[:, self._rank :]
        return linear, features @ self.coefficients, self.ridge * features**2 @ self.gain

    def crossed(self, loads: Array) -> Array:
        explained = self.coefficients[:, :-1].T @ loads[: self._rank]
        return (loads[self._rank :] - explained) / self.ridge

    def mean(self, question: Question, loads: Array) -> Array:
        return self.system.features(question) @ (loads[: self._rank] * self.gain[:, None])

    def curve(self, load: Array) -> Callable[[Points], Array]:
        coefficients = self.system.from_basis @ (load[: self._rank] * self.gain)
        return partial(self.system.solver.basis.evaluate, coefficients)

    def expansion(self, load: Array) -> tuple[Points, Array]:
        landmarks = self.system.landmarks
        return landmarks.points, landmarks.unwhiten(
            self.system.rotation @ (load[: self._rank] * self.gain)
        )

    def residual_load(self, load: Array) -> Array:
        return self.ridge * np.append(load[: self._rank] * self.gain, self.crossed(load))

    def trace(self) -> float:
        return float(self.system.values @ self.gain)

    def sandwich(self, excess: Excess | None) -> "FeatureSandwich":
        system = self.system
        if excess is None:
            rank = self._rank
            meat = np.diag(np.concatenate([system.values, system.plain.diagonal()]))
            meat[:rank, rank:], meat[rank:, :rank] = system.cross, system.cross.T
            meat[rank:, rank:] = system.plain
            return FeatureSandwich(self, meat)
        if system.meat is None:
            solver = system.solver
            (gram,) = solver.rows.mapped(partial(_inflated, excess)).total(solver.basis.gram)
            turn = block_diag(system.from_basis, np.eye(len(system.plain)))
            system.meat = turn.T @ gram @ turn
        return FeatureSandwich(self, system.meat)


def _inflated(excess: Excess, block: Block) -> Block:
    return replace(block, weight=block.weighted(excess(block)))


@dataclass(eq=False)
class FeatureSandwich:
    factor: FeatureFactor
    meat: Array  # [features, R]' Omega^-1 V Omega^-1 [features, R]

    @cached_property
    def _solved(self) -> Array:
        """C^-1 R, as a combination of [features, R]."""
        coefficients = self.factor.coefficients
        return np.vstack([-coefficients, np.eye(coefficients.shape[1])]) / self.factor.ridge

    @property
    def gram(self) -> Array:
        return self._solved.T @ self.meat @ self._solved

    def forms(self, question: Question, joint: bool) -> tuple[Array, Array]:
        weights = self.factor.system.features(question) * self.factor.gain
        rank = weights.shape[1]
        pushed = weights @ self.meat[:rank]
        return pushed @ self._solved, inner(pushed[:, :rank], weights, joint)
